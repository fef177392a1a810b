# R's numbers for the models of cases.py, which runs this script.
library(survival)
invisible(Sys.setlocale("LC_COLLATE", "C"))
stopifnot(packageVersion("glmnet") >= "5")
C <- factor
asked <- jsonlite::fromJSON(file("stdin"))
control <- coxph.control(eps = 1e-12, toler.chol = 1e-14, iter.max = 100)

# glmnet's alphas, and at each the objective of its coefficients by coxph's likelihood.
path <- function(model, d, case, mix) {
  X <- model.matrix(model)
  group <- if (case$has_strata) d$stratum else rep(1, nrow(d))
  y <- if (case$has_strata) glmnet::stratifySurv(model$y, as.integer(factor(group))) else model$y
  shift <- d$shift * case$has_weights
  found <- glmnet::glmnet(
    X, y, "cox", d$w, shift, mix, nlambda = 8, lambda.min.ratio = 1e-3, standardize = FALSE,
    cox.ties = case$ties, control = list(thresh = 1e-12, fdev = 0, maxit = 1e7)
  )
  objective <- function(k) {
    b <- found$beta[, k]
    z <- drop(X %*% b) + shift
    loglik <- coxph(model$y ~ offset(z) + strata(group), weights = d$w, ties = case$ties)$loglik
    -loglik / sum(d$w) + found$lambda[k] * sum(mix * abs(b) + (1 - mix) * b^2 / 2)
  }
  stopifnot(length(found$lambda) == 8)
  list(l1_ratio = mix, alphas = found$lambda, objectives = sapply(seq_along(found$lambda), objective))
}

numbers <- function(case) {
  d <- read.csv(file.path(commandArgs(TRUE), paste0(case$data, ".csv")))
  d$w <- if (case$has_weights) d$weight else 1
  formula <- as.formula(case$formula)
  model <- coxph(formula, d, w, ties = case$ties, control = control, robust = FALSE, model = TRUE)
  d$row <- seq_len(nrow(d))
  errors <- function(v) unname(sqrt(diag(v)))
  robust <- function(labels) {
    errors(vcov(coxph(formula, d, w, ties = case$ties, control = control, cluster = labels)))
  }
  environment(formula) <- environment()
  hazards <- function(row) {
    curve <- survfit(model, d[row + 1, ], se.fit = FALSE)
    c(0, curve$cumhaz)[findInterval(asked$times, curve$time) + 1]
  }
  labels <- d$row
  by_rows <- robust(labels)
  labels <- d$cluster
  list(
    coef = unname(coef(model)), errors = errors(vcov(model)), loglik = model$loglik,
    aic = AIC(model), bic = BIC(model), robust = by_rows, clustered = robust(labels),
    concordance = concordance(model)$concordance, hazards = lapply(asked$rows, hazards),
    martingale = unname(residuals(model)[asked$rows + 1]),
    deviance = unname(residuals(model, "deviance")[asked$rows + 1]),
    paths = if (case$is_penalised) lapply(c(1, 0.5), function(mix) path(model, d, case, mix))
  )
}

cat(jsonlite::toJSON(lapply(asked$cases, numbers), digits = I(12), auto_unbox = TRUE))
