# Writes model_matrix.json, which test_formulas.py reads: `Rscript model_matrix.R` in this folder.
library(splines)
i <- 1:24
data <- data.frame(
  a = c("p", "q", "r")[i^2 %% 7 %% 3 + 1],
  b = c("u", "v")[i^3 %% 5 %% 2 + 1],
  k = c(2, 10, 30)[i %% 3 + 1],
  x = (i^3 %% 101) / 8 + 0.25,
  z = (i^2 %% 53 - 20) / 4,
  t = pmax(i - 10, 0)
)

# Each formula as rustglm spells it, and then as R does if that differs.
formulas <- list(
  "a + x", "a * b", "b:a + a", "a:b", "a:x", "x + a:x", "a * x", "a / b", "a + b %in% a",
  "a + b - 1", "0 + x + b + a", "a:b - 1", "a * b - 1", "x:a + b + 0", "a * b * x - a:b:x",
  "(a + b + x)^2", "(a + b):(x + z)", "a:b + a:x", "x:z + b:x:z", "a:x + a:b:x", "b + x:a:z",
  c("a:b + a:C(k)", "a:b + a:factor(k)"),
  c("a * b * C(k)", "a * b * factor(k)"),
  c("C(a, base='q') * b", "relevel(factor(a), 'q') * b"),
  c("C(k, base=30)", "relevel(factor(k), '30')"),
  ". - t", "log(x) + sqrt(x) + I(x^2 + 1) + I(-z^2) + abs(z):exp(z / 4) + log1p(t)",
  c("np.minimum(x, 3) + maximum(z, t) + clip(z, -1, 2)", "pmin(x, 3) + pmax(z, t) + pmin(pmax(z, -1), 2)"),
  c("I(x > 3) + I(a == 'q') + I(0 < z <= 4)", "I(x > 3) + I(a == 'q') + I(0 < z & z <= 4)"),
  "bs(x, df=5)", "bs(x, df=3)", "bs(z, df=4, degree=1)", "bs(log(x), df=6, degree=2)",
  "bs(t, df=6)", "bs(-t, df=6)", "b * bs(x, df=4)", "bs(x, df=3):a", "poly(x, 3)", "poly(x, 2):poly(z, 2)",
  c("cut(x, [0, 2.5, 7, 20])", "cut(x, c(0, 2.5, 7, 20))"),
  c("cut(t, [-inf, 0, 5, inf]):b", "cut(t, c(-Inf, 0, 5, Inf)):b"),
  c("cut(x, 4)", "cut(x, quantile(x), include.lowest=TRUE)")
)
expand <- function(formula) {
  X <- model.matrix(as.formula(paste("~", formula)), data)
  kept <- colnames(X) != "(Intercept)"
  list(intercept = !all(kept), names = I(colnames(X)[kept]), columns = t(X[, kept, drop = FALSE]))
}
cases <- setNames(lapply(formulas, function(f) expand(tail(f, 1))), sapply(formulas, head, 1))
new <- c(-5, 0, 1, 6.5, 13, 40)
found <- list(
  data = as.list(data), cases = cases, new = new,
  poly = t(predict(poly(data$x, 3), new)), ns = t(predict(ns(data$x, df = 4), c(data$x, new)))
)
writeLines(jsonlite::toJSON(found, digits = 12, auto_unbox = TRUE), "model_matrix.json")
