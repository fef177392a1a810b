"""Each library's way to solve the problems of `table_cases`, as in `racers`."""

import numpy as np
from racers import SQUARED, THREADS, Racer, by_columns, fitted
from table_cases import FDR, GROUP_SIZE, POWER, QUANTILE


def rustglm(p, tol):
    import rustglm as rg

    named = {"multinomial": "logistic", "quantile": rg.losses.Quantile(QUANTILE)}
    options = dict(
        loss=named.get(p.loss, p.loss),
        penalty=rg.penalties.Slope(FDR) if p.penalty == "slope" else p.penalty,
        feature_groups=np.arange(p.d) // GROUP_SIZE if p.penalty == "group" else None,
        fit_intercept=p.intercept,
        tol=tol,
    )
    if p.kind == "path":
        path = rg.glm_path(p.X, p.y, alphas=p.alphas, **options)
        return path.coefs, path.intercepts
    classifies = p.loss in ("multinomial", "logistic", "hinge", "quadratic_hinge")
    return fitted(
        (rg.GLMClassifier if classifies else rg.GLMRegressor)(alpha=p.alpha, **options), p
    )


def liblinear(dual):
    def solve(p, tol):
        from sklearn.svm import LinearSVC

        loss, share = ("hinge", 1) if p.loss == "hinge" else ("squared_hinge", 0.5)
        options = dict(dual=dual, tol=tol, fit_intercept=False, max_iter=10**6, random_state=0)
        return fitted(LinearSVC(loss=loss, C=share / (p.n * p.alpha), **options), p)

    return Racer(solve, lambda p: p.loss == "quadratic_hinge" or (dual and p.loss == "hinge"))


def snapml(p, tol):
    from snapml import SupportVectorMachine

    loss = "hinge" if p.loss == "hinge" else "squared_hinge"
    options = dict(fit_intercept=False, max_iter=20_000, n_jobs=THREADS, tol=tol)
    return SupportVectorMachine(loss=loss, regularizer=p.n * p.alpha, **options).fit(
        p.X, p.y
    ).coef_, 0.0


def sklearn(solver):
    def solve(p, tol):
        from sklearn import linear_model

        options = dict(solver=solver, tol=tol, max_iter=10_000)
        if p.loss == "multinomial":
            return fitted(linear_model.LogisticRegression(C=1 / (p.n * p.alpha), **options), p)
        power = 2 if p.loss == "gamma" else POWER
        return fitted(linear_model.TweedieRegressor(power=power, alpha=p.alpha, **options), p)

    losses = ["multinomial"] if solver == "newton-cg" else ["multinomial", "gamma", "tweedie"]
    return Racer(solve, lambda p: p.loss in losses and p.penalty == "l2")


def sklearn_quantile(p, tol):
    from sklearn.linear_model import QuantileRegressor

    return fitted(QuantileRegressor(quantile=QUANTILE, alpha=0, solver="highs-ipm"), p)


def statsmodels(p, tol):
    from statsmodels.api import QuantReg

    found = QuantReg(p.y, np.c_[p.X, np.ones(p.n)]).fit(QUANTILE, p_tol=tol, max_iter=5000).params
    return found[:-1], found[-1]


def adelie(threads):
    def solve(p, tol):
        import adelie

        options = dict(
            tol=tol, irls_tol=tol, early_exit=False, progress_bar=False, n_threads=threads
        )
        if p.loss != "multinomial":
            family = (adelie.glm.gaussian if p.loss == "squared" else adelie.glm.binomial)(p.y)
            groups = np.arange(0, p.d, GROUP_SIZE)
            state = adelie.grpnet(
                by_columns(p.X), family, groups=groups, lmda_path=p.alphas, **options
            )
            return state.betas, state.intercepts
        # Its multinomial loss is divided by the number of classes, and its groups span them, so
        # only the ridge is the same problem.
        family = adelie.glm.multinomial(np.eye(10)[p.y.astype(int)])
        options |= dict(alpha=0.0, penalty=np.ones(p.d), lmda_path=p.alphas / 10)
        state = adelie.grpnet(by_columns(p.X), family, **options)
        return state.betas.toarray().reshape(-1, p.d, 10).swapaxes(1, 2), state.intercepts

    return Racer(
        solve,
        lambda p: p.penalty == "group" or (p.loss, p.penalty) == ("multinomial", "l2"),
        SQUARED,
    )


def glmnet(p, tol):
    from glmnet import LogitNet

    options = dict(standardize=False, n_splits=0, max_iter=10**7, tol=tol)
    model = LogitNet(alpha=float(p.penalty == "l1"), lambda_path=p.alphas, **options).fit(p.X, p.y)
    return model.coef_path_.transpose(2, 0, 1), model.intercept_path_.T


def warm_path(model, p, set_alpha):
    found = []
    for alpha in p.alphas:
        set_alpha(alpha)
        found.append(tuple(map(np.copy, fitted(model, p))))
    return tuple(map(np.array, zip(*found, strict=True)))


def group_lasso(library):
    def solve(p, tol):
        module = __import__(library)
        model = module.GroupLasso(groups=GROUP_SIZE, tol=tol, warm_start=True)
        return warm_path(model, p, lambda alpha: model.set_params(alpha=alpha * GROUP_SIZE**0.5))

    return Racer(solve, lambda p: (p.loss, p.penalty) == ("squared", "group"))


def skglm_huber(p, tol):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    solver = solvers.AndersonCD(tol=tol, max_iter=500)
    return fitted(GeneralizedLinearEstimator(datafits.Huber(1.0), penalties.L1(p.alpha), solver), p)


def sortedl1(p, tol):
    from sortedl1 import Slope

    return fitted(Slope(lam=p.slope_weights, alpha=p.alpha, tol=tol), p)


def glum(p, tol):
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    family = TweedieDistribution(2 if p.loss == "gamma" else POWER)
    options = dict(alpha=p.alpha, l1_ratio=0, link="log", gradient_tol=tol)
    return fitted(GeneralizedLinearRegressor(family=family, **options), p)


def tick(solver):
    def solve(p, tol):
        from tick import linear_model, prox
        from tick import solver as solvers

        kind, y = (
            (linear_model.ModelLinReg, p.y)
            if p.loss == "squared"
            else (linear_model.ModelLogReg, 2 * p.y - 1)
        )
        model = kind(n_threads=THREADS).fit(p.X, y)
        options = dict(tol=tol, max_iter=100_000, verbose=False)
        # Its line search stalls under a penalty, so it gets a fixed step.
        if solver == "AGD":
            options |= dict(step=1 / model.get_lip_best(), linesearch=False)
        else:
            options |= dict(step=1 / model.get_lip_max(), rand_type="perm", seed=1)
        x = (
            getattr(solvers, solver)(**options)
            .set_model(model)
            .set_prox(prox.ProxTV(p.alpha, (0, p.d)))
            .solve()
        )
        return x[:-1], x[-1]

    return Racer(solve, lambda p: p.penalty == "tv")


RACERS = {
    "rustglm, table": Racer(rustglm, lambda p: True, [1e-6]),
    "liblinear, dual": liblinear(True),
    "liblinear, primal": liblinear(False),
    "snapml SVM": Racer(snapml, lambda p: "hinge" in p.loss),
    **{
        f"scikit-learn ({name})": sklearn(name)
        for name in ("newton-cg", "lbfgs", "newton-cholesky")
    },
    "statsmodels": Racer(statsmodels, lambda p: p.loss == "quantile"),
    "scikit-learn (HiGHS)": Racer(sklearn_quantile, lambda p: p.loss == "quantile", [1]),
    "adelie, groups": adelie(1),
    "adelie, groups, threaded": adelie(THREADS),
    "glmnet, multinomial": Racer(glmnet, lambda p: p.loss == "multinomial", SQUARED),
    "celer, groups": group_lasso("celer"),
    "skglm, groups": group_lasso("skglm"),
    "skglm, Huber": Racer(skglm_huber, lambda p: p.loss == "huber"),
    "sortedl1": Racer(sortedl1, lambda p: p.penalty == "slope"),
    "glum, Tweedie": Racer(glum, lambda p: p.loss in ("gamma", "tweedie")),
    "tick SVRG": tick("SVRG"),
    "tick AGD": tick("AGD"),
}
