"""Each library's way to solve a problem at a given tolerance.

A racer returns (coefs, intercepts) at each of the problem's alphas. A cross-validation does all
its folds and the path on all rows, and is timed at the tolerance that the path needs.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
PLAIN = [10.0**-k for k in range(1, 13)]
#: For libraries whose tolerance is on a squared quantity.
SQUARED = [10.0**-k for k in range(4, 17)]


class Racer(NamedTuple):
    solve: Callable
    accepts: Callable
    tolerances: list = PLAIN
    cross_validate: Callable | None = None


def fitted(model, p):
    model.fit(p.X, p.y)
    return model.coef_, model.intercept_


def rustglm(p, tol):
    import rustglm as rg

    options = dict(loss=p.loss, penalty=p.penalty, fit_intercept=p.intercept, tol=tol)
    if p.kind == "fit":
        estimator = rg.GLMClassifier if p.loss == "logistic" else rg.GLMRegressor
        return fitted(estimator(alpha=p.alpha, **options), p)
    path = rg.glm_path(p.X, p.y, alphas=p.alphas, **options)
    return path.coefs, path.intercepts


def rustglm_cv(p, tol):
    import rustglm as rg

    estimator = rg.GLMClassifierCV if p.loss == "logistic" else rg.GLMRegressorCV
    estimator(loss=p.loss, alphas=p.alphas, cv=p.folds, tol=tol).fit(p.X, p.y)


def sklearn_model(p, solver, tol):
    from sklearn import linear_model

    options = dict(solver=solver, tol=tol, fit_intercept=p.intercept, max_iter=10_000)
    if p.loss == "poisson":
        return linear_model.PoissonRegressor(alpha=p.alpha, **options)
    ratio = float(p.penalty == "l1")
    return linear_model.LogisticRegression(C=1 / (p.n * p.alpha), l1_ratio=ratio, **options)


def sklearn_glm(solver):
    def accepts(p):
        if p.kind != "fit" or p.loss == "squared":
            return False
        if solver in ("liblinear", "saga"):
            return p.loss == "logistic" and (solver == "saga" or not p.intercept)
        return p.penalty == "l2" and (solver != "newton-cholesky" or p.X.shape[1] < 5000)

    return Racer(lambda p, tol: fitted(sklearn_model(p, solver, tol), p), accepts)


def sklearn_lasso(p, tol):
    from sklearn.linear_model import Lasso, lasso_path

    if p.kind == "fit":
        tall = p.n > p.X.shape[1]
        return fitted(Lasso(p.alpha, tol=tol, max_iter=100_000, precompute=tall), p)
    means, mean = p.X.mean(0), p.y.mean()
    coefs = lasso_path(p.X - means, p.y - mean, alphas=p.alphas, tol=tol, max_iter=100_000)[1].T
    return coefs, mean - coefs @ means


def sklearn_lasso_cv(p, tol):
    from sklearn.linear_model import LassoCV

    LassoCV(alphas=p.alphas, cv=p.folds, tol=tol, max_iter=100_000, n_jobs=THREADS).fit(p.X, p.y)


def by_columns(X):
    return sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)


def adelie_path(p, X, tol, threads, weights=None):
    import adelie

    family = {"squared": "gaussian", "logistic": "binomial", "poisson": "poisson"}[p.loss]
    state = adelie.grpnet(
        adelie.matrix.sparse(X, n_threads=threads) if sparse.issparse(X) else X,
        getattr(adelie.glm, family)(p.y.astype(X.dtype), weights=weights),
        alpha=float(p.penalty == "l1"),
        lmda_path=p.alphas,
        intercept=p.intercept,
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        progress_bar=False,
        n_threads=threads,
    )
    return state.betas, state.intercepts


def each_fold(p, path_of, n_jobs):
    """Each fold's path, scored on its held-out rows, and the path on all rows."""
    from joblib import Parallel, delayed

    def score(train, test):
        coefs, intercepts = path_of(train)
        z = coefs @ p.X[test].T
        z = z.toarray() if sparse.issparse(z) else z
        return p.mean_loss(p.y[test], z + np.reshape(intercepts, (-1, 1)))

    tasks = [delayed(path_of)(np.arange(p.n)), *(delayed(score)(*fold) for fold in p.folds)]
    Parallel(n_jobs, prefer="threads")(tasks)


def adelie_cv(p, tol, threads):
    # adelie's own cv_grpnet takes neither folds nor a grid; this is its loop, a fold at a time.
    X = by_columns(p.X)
    weights = lambda rows: np.bincount(rows, minlength=p.n) / len(rows)  # noqa: E731
    each_fold(p, lambda rows: adelie_path(p, X, tol, threads, weights(rows)), 1)


def adelie(threads):
    return Racer(
        lambda p, tol: adelie_path(p, by_columns(p.X), tol, threads),
        lambda p: p.penalty == "l1" or p.X.shape[1] < 1000,
        SQUARED,
        lambda p, tol: adelie_cv(p, tol, threads),
    )


def glmnet_path(p, X, y, tol):
    from glmnet import ElasticNet, LogitNet

    estimator = LogitNet if p.loss == "logistic" else ElasticNet
    options = dict(standardize=False, fit_intercept=p.intercept, n_splits=0, max_iter=10**7)
    model = estimator(alpha=float(p.penalty == "l1"), lambda_path=p.alphas, tol=tol, **options)
    model.fit(X, y)
    return model.coef_path_.reshape(X.shape[1], -1).T, model.intercept_path_


def glum_options(p, tol):
    family = {"squared": "normal", "logistic": "binomial", "poisson": "poisson"}[p.loss]
    ratio = float(p.penalty == "l1")
    return dict(family=family, l1_ratio=ratio, fit_intercept=p.intercept, gradient_tol=tol)


def glum(p, tol):
    from glum import GeneralizedLinearRegressor

    if p.kind == "fit":
        return fitted(GeneralizedLinearRegressor(alpha=p.alpha, **glum_options(p, tol)), p)
    model = GeneralizedLinearRegressor(
        alpha=list(p.alphas), alpha_search=True, **glum_options(p, tol)
    )
    model.fit(p.X, p.y)
    return model.coef_path_, model.intercept_path_


def glum_cv(p, tol):
    from glum import GeneralizedLinearRegressorCV

    options = dict(alphas=p.alphas, cv=p.folds, n_jobs=THREADS, **glum_options(p, tol))
    GeneralizedLinearRegressorCV(**options).fit(p.X, p.y)


def skglm(p, tol):
    from skglm import GeneralizedLinearEstimator, Lasso, SparseLogisticRegression
    from skglm.datafits import Poisson
    from skglm.penalties import L1
    from skglm.solvers import ProxNewton

    options = dict(tol=tol, fit_intercept=p.intercept, max_iter=200)
    if p.loss == "squared":
        return fitted(Lasso(p.alpha, **options), p)
    if p.loss == "logistic":
        return fitted(SparseLogisticRegression(p.alpha, **options), p)
    return fitted(GeneralizedLinearEstimator(Poisson(), L1(p.alpha), ProxNewton(**options)), p)


def celer(p, tol):
    from celer import Lasso, celer_path

    if p.kind == "fit":
        return fitted(Lasso(p.alpha, tol=tol), p)
    means, mean = p.X.mean(0), p.y.mean()
    centred = np.subtract(p.X, means, order="F")
    coefs = celer_path(centred, p.y - mean, "lasso", alphas=p.alphas, tol=tol, prune=True)[1].T
    return coefs, mean - coefs @ means


def cyanure(p, tol):
    from cyanure.estimators import Classifier

    options = dict(tol=tol, fit_intercept=p.intercept, verbose=False, max_iter=2000)
    model = Classifier(loss="logistic", penalty=p.penalty, lambda_1=p.alpha, **options)
    model.fit(p.X, 2 * p.y - 1)
    return model.coef_, model.intercept_ if p.intercept else 0.0


def snapml(p, tol):
    from snapml import LogisticRegression

    options = dict(fit_intercept=p.intercept, max_iter=5000, n_jobs=THREADS, tol=tol)
    model = LogisticRegression(
        regularizer=p.n * p.alpha, penalty=p.penalty, dual=p.penalty == "l2", **options
    )
    model.fit(p.X, p.y)
    return model.coef_, model.intercept_ if p.intercept else 0.0


def is_logistic_fit(p):
    return p.kind == "fit" and p.loss == "logistic"


SKLEARN_SOLVERS = ["newton-cholesky", "lbfgs", "newton-cg", "liblinear", "saga"]

#: Likely winners go first, since a racer is dropped once it is far behind the best.
RACERS = {
    "rustglm": Racer(rustglm, lambda p: True, [1e-6], rustglm_cv),
    "adelie": adelie(1),
    "adelie, threaded": adelie(THREADS),
    "scikit-learn": Racer(sklearn_lasso, lambda p: p.loss == "squared", PLAIN, sklearn_lasso_cv),
    **{f"scikit-learn {solver}": sklearn_glm(solver) for solver in SKLEARN_SOLVERS},
    "glmnet": Racer(
        lambda p, tol: glmnet_path(p, p.X, p.y, tol),
        lambda p: p.loss != "poisson" and (p.penalty == "l1" or p.X.shape[1] < 1000),
        SQUARED,
        lambda p, tol: each_fold(
            p, lambda rows: glmnet_path(p, p.X[rows], p.y[rows], tol), THREADS
        ),
    ),
    "glum": Racer(glum, lambda p: p.X.shape[1] < 9000, PLAIN, glum_cv),
    "skglm": Racer(skglm, lambda p: p.kind == "fit" and p.penalty == "l1"),
    "celer": Racer(celer, lambda p: p.kind != "cv" and p.loss == "squared"),
    "cyanure": Racer(cyanure, is_logistic_fit),
    "snapml": Racer(snapml, is_logistic_fit),
}
