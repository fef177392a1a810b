# Writes relaxed.json, which test_relaxed.py reads: `Rscript relaxed.R` in this folder.
library(glmnet)
glmnet.control(fdev = 0, devmax = 1, thresh = 1e-14)

# Integer arithmetic gives the same rows in Python.
columns <- function(n, d) outer(1:n, 1:d, function(i, j) ((i * i * j + 31 * i * j * j + 7 * j) %% 211 - 105) / 60)
cases <- list(
  tall = list("gaussian", 90, 12, 0.01), wide = list("gaussian", 30, 70, 0.004),
  binomial = list("binomial", 200, 8, 0.02), poisson = list("poisson", 120, 8, 0.02)
)
found <- lapply(cases, function(case) {
  family <- case[[1]]
  x <- columns(case[[2]], case[[3]])
  i <- seq_len(nrow(x))
  z <- x[, 1] - 0.8 * x[, 2] + 0.5 * x[, 3] + (i^3 %% 103 - 51) / 25
  y <- switch(family, gaussian = z, binomial = as.numeric(z > 0), poisson = floor(exp(z / 2)))
  top <- glmnet(x, y, family, standardize = FALSE)$lambda[1]
  alphas <- 0.97 * top * case[[4]]^seq(0, 1, length.out = 15)
  fit <- cv.glmnet(x, y, family = family, lambda = alphas, foldid = i %% 5 + 1, relax = TRUE, standardize = FALSE)
  relaxed <- fit$relaxed
  list(
    family = family, shape = dim(x), y = y, alphas = alphas, gammas = relaxed$gamma,
    means = unname(lapply(relaxed$statlist, `[[`, "cvm")), errors = unname(lapply(relaxed$statlist, `[[`, "cvsd")),
    best = c(relaxed$lambda.min, relaxed$gamma.min, as.numeric(coef(fit, s = "lambda.min", gamma = "gamma.min"))),
    `1se` = c(relaxed$lambda.1se, relaxed$gamma.1se, as.numeric(coef(fit, s = "lambda.1se", gamma = "gamma.1se")))
  )
})
writeLines(jsonlite::toJSON(found, digits = 10, auto_unbox = TRUE), "relaxed.json")
