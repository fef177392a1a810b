# R's numbers for the models of cases.py, which runs this script.
library(sandwich)
invisible(Sys.setlocale("LC_COLLATE", "C"))
C <- factor
control <- glm.control(1e-15, 500)

tweedie <- quasi("log", list(
  name = "mu^1.5",
  varfun = function(mu) mu^1.5,
  validmu = function(mu) all(mu > 0),
  dev.resids = function(y, mu, wt) 4 * wt * (sqrt(y) - sqrt(mu))^2 / sqrt(mu),
  initialize = expression({ n <- rep.int(1, nobs); mustart <- y + 0.1 })
))
families <- list(
  poisson = poisson(), identity = poisson("identity"), gamma = Gamma("log"), tweedie = tweedie,
  theta_2 = MASS::negative.binomial(2),
  logit = binomial("logit"), probit = binomial("probit"), cloglog = binomial("cloglog")
)

fit <- function(text, family, d) {
  formula <- as.formula(text)
  switch(family,
    lm = lm(formula, d, weights = w),
    negative_binomial = MASS::glm.nb(formula, d, weights = w, control = glm.control(1e-13, 500)),
    glm(formula, families[[family]], d, weights = w, control = control)
  )
}

numbers <- function(name, case) {
  d <- read.csv(file.path(commandArgs(TRUE), paste0(name, ".csv")))
  small <- fit(case$small, case$family, d)
  large <- fit(paste(case$small, "+", case$more), case$family, d)
  is_lm <- case$family == "lm"
  is_free <- case$family %in% c("lm", "gamma", "tweedie")
  # R would estimate a dispersion beside a given theta, unless it is told not to.
  given <- if (case$family == "theta_2") 1
  table <- if (is_lm) summary(large) else summary(large, dispersion = given)
  classical <- if (is_lm) vcov(large) else table$cov.scaled
  pearson <- sum(residuals(large, "pearson")^2) / df.residual(large)
  errors <- function(v) unname(sqrt(diag(v)))

  # The sandwiches come from orthogonal columns, as they would lose their digits on Longley's.
  X <- model.matrix(large)
  back <- if (is_lm) backsolve(qr.R(qr(X)), diag(ncol(X))) else diag(ncol(X))
  stable <- large
  if (is_lm) {
    Q <- X %*% back
    rest <- residuals(large)
    stable <- lm(rest ~ Q - 1, weights = d$w)
  }
  robust <- function(v) errors(back %*% v %*% t(back))
  clustered <- function(columns, ...) robust(vcovCL(stable, d[columns], ...))

  rows <- c(1, 2, nrow(d))
  link <- if (is_lm) predict(large, d[rows, ], se.fit = TRUE) else
    predict(large, d[rows, ], se.fit = TRUE, dispersion = given)
  width <- link$se.fit * if (is_free) qt(0.95, df.residual(large)) else qnorm(0.95)
  mean_of <- if (is_lm) identity else family(large)$linkinv
  test <- if (is_lm) anova(small, large) else if (case$family == "negative_binomial")
    anova(small, large) else
    anova(small, large, test = if (is_free) "F" else "LRT", dispersion = given)
  null <- if (is_lm) glm(formula(large), gaussian, d, weights = w) else large
  wald <- function(term) {
    own <- attr(X, "assign") == term
    z <- coef(large)[own] / errors(classical)[own]
    drop(z %*% solve(cov2cor(classical[own, own, drop = FALSE]), z)) / if (is_free) sum(own) else 1
  }
  list(
    estimate = unname(coef(large)),
    p_value = unname(coef(table)[, 4]),
    first_row = unname(classical[1, ]),
    errors = c(
      list(classical = errors(classical)),
      list(quasi = errors(table$cov.unscaled * pearson)),
      sapply(paste0("HC", 0:3), function(type) robust(vcovHC(stable, type)), simplify = FALSE)
    ),
    one_way = clustered(case$clusters[1]),
    one_way_HC1 = clustered(case$clusters[1], type = "HC1"),
    two_way = clustered(case$clusters),
    deviance = deviance(large),
    null_deviance = null$null.deviance,
    dispersion = if (is_free) pearson else 1,
    loglik = as.numeric(logLik(large)), aic = AIC(large), bic = BIC(large),
    interval = unname(cbind(mean_of(link$fit - width), mean_of(link$fit + width))),
    residuals = sapply(c("response", "pearson", "deviance"), function(kind) {
      unname(residuals(large, kind)[rows])
    }, simplify = FALSE),
    wald = sapply(seq_len(max(attr(X, "assign"))), wald),
    compare = test[2, ncol(test)]
  )
}

cases <- jsonlite::fromJSON(file("stdin"))
found <- suppressWarnings(Map(numbers, names(cases), cases))
cat(jsonlite::toJSON(found, digits = I(9), auto_unbox = TRUE, na = "null"))
