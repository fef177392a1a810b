"""tick's learners, and their plots."""

import json
import pickle

import cvxpy as cp
import numpy as np
import pytest
import rustglm as rg
from matplotlib import pyplot
from rustglm import linear_model as lm
from rustglm import prox as P
from rustglm.plot import plot_history, plot_losses
from rustglm.robust import ModelHuber, RobustLinearRegression
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import storages
from toolbox import data_for, least_objective, mean_loss, penalty

LEARNERS = {
    "linear": lm.LinearRegression,
    "logistic": lm.LogisticRegression,
    "poisson": lm.PoissonRegression,
}
SPAN = 0, 6
PENALTIES = {
    "none": P.ProxZero(),
    "l2": P.ProxL2Sq(0.05, SPAN),
    "l1": P.ProxL1(0.05, SPAN),
    "elasticnet": P.ProxElasticNet(0.05, 0.95, SPAN),
    "tv": P.ProxTV(0.05, SPAN),
    "binarsity": P.ProxBinarsity(0.05, [0, 3], [2, 3], SPAN),
}


@storages
@pytest.mark.parametrize("solver", ["auto", "gd", "agd", "bfgs", "svrg", "saga", "sdca"])
@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("model", LEARNERS)
def test_learners_reach_the_optimum(model, name, solver, store):
    X, y = data_for(model)
    options = dict(blocks_start=[0, 3], blocks_length=[2, 3], step=None, random_state=0)
    learner = LEARNERS[model](penalty=name, C=20, solver=solver, tol=1e-7, max_iter=5000, **options)
    if solver == "bfgs" and name not in ("none", "l2"):
        with pytest.raises(ValueError, match=f"penalty='{name}'; use 'agd'"):
            learner.fit(X, y)
        return
    assert learner.fit(store(X), y).converged_
    x = cp.Variable(7)
    objective = mean_loss(model, X, y, x) + penalty(PENALTIES[name], x)[0]
    least = least_objective(model, X, y, PENALTIES[name])
    x.value = np.append(learner.weights, learner.intercept)
    assert objective.value == pytest.approx(least, abs=3e-7)
    assert learner.history_.last_values["obj"] == pytest.approx(objective.value)


@parametrize_with_checks(
    [*(learner() for learner in LEARNERS.values()), RobustLinearRegression(20, verbose=False)],
    expected_failed_checks=lambda learner: (
        {"check_regressors_no_decision_function": "tick's has one"}
        if learner.loss == "poisson"
        else {}
    ),
)
def test_learners_are_scikit_learn_estimators(estimator, check):
    check(estimator)


def test_ticks_names(tmp_path):
    X, y = data_for("logistic")
    learner = lm.LogisticRegression(fit_intercept=False)
    assert (learner.weights, learner.intercept, learner.classes) == (None, None, None)
    learner.fit(X, y).save(tmp_path / "model")
    assert (learner.intercept, learner.classes.tolist()) == (None, [-1, 1])
    for copy in rg.load(tmp_path / "model"), pickle.loads(pickle.dumps(learner)):
        assert np.array_equal(copy.weights, learner.coef_[0])
    assert json.loads(str(learner))["C"] == 1e3
    assert not hasattr(rg, "LogisticRegression")

    X, y = data_for("poisson")
    counts = lm.PoissonRegression().fit(X, y)
    means = np.exp(X @ counts.weights + counts.intercept)
    np.testing.assert_allclose(counts.decision_function(X), means)
    assert np.array_equal(counts.predict(X), means.round())
    assert counts.loglik(X, y) == pytest.approx(-stats.poisson.logpmf(y, means).mean())


@pytest.mark.parametrize("solver", ["auto", "sgd", "adagrad", "svrg", "sdca", "bfgs"])
def test_an_unfinished_fit_warns(solver):
    with pytest.warns(ConvergenceWarning, match="gap"):
        learner = lm.LogisticRegression(solver=solver, max_iter=1).fit(*data_for("logistic"))
    assert not learner.converged_


@pytest.mark.parametrize("solver", ["auto", "agd", "saga"])
def test_weights_count_as_copies(solver):
    (X, y), copies = data_for("logistic"), np.arange(60) % 3
    learner = lm.LogisticRegression(C=20, solver=solver, tol=1e-11, max_iter=5000)
    expected = learner.fit(X.repeat(copies, axis=0), y.repeat(copies)).weights
    np.testing.assert_allclose(learner.fit(X, y, copies).weights, expected, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [dict(C=0), dict(penalty="l3"), dict(solver="newton"), dict(random_state=-1), dict(step=-1)],
    ids=str,
)
def test_bad_options_are_named_at_fit(options):
    learner = lm.LinearRegression(**options)
    with pytest.raises(ValueError, match=next(iter(options))):
        learner.fit(*data_for("linear"))


@storages
@pytest.mark.parametrize("solver", ["auto", "agd"])
@pytest.mark.parametrize("name", ["none", "l1", "l2", "elasticnet", "slope"])
def test_the_robust_optimum(name, solver, store):
    X, y = data_for("linear")
    learner = RobustLinearRegression(
        60, 20, penalty=name, solver=solver, max_iter=3000, verbose=False
    )
    x = cp.Variable(67)
    on_weights = PENALTIES.get(name, P.ProxSlope(0.05, 0.05, SPAN))
    proxs = [on_weights, P.ProxSlope(1 / 60, 0.05, (7, 67))]
    objective = mean_loss("intercepts", X, y, x) + penalty(proxs, x)[0]
    least, x.value = least_objective("intercepts", X, y, proxs), learner.fit(store(X), y).coeffs
    assert objective.value == pytest.approx(least, abs=3e-7)


def test_a_refit_is_least_squares_without_the_outliers():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y = X @ [1, 2, 3] + 0.1 * rng.standard_normal(200) + 10 * (np.arange(200) < 5)
    learner = RobustLinearRegression(200 / 0.15, refit=True, verbose=False).fit(X, y)
    assert np.flatnonzero(learner.sample_intercepts).tolist() == [0, 1, 2, 3, 4]
    expected = np.linalg.lstsq(np.c_[X, np.ones(200)][5:], y[5:], rcond=None)[0]
    np.testing.assert_allclose(learner.coeffs[:4], expected)
    assert learner.score(X[5:], y[5:]) > 0.99


def test_plots():
    X, y = data_for("linear")
    learners = [lm.LinearRegression(solver=name).fit(X, y) for name in ("auto", "agd")]
    lines = plot_history(learners, dist_min=True, log_scale=True).axes[0].lines
    assert [line.get_label() for line in lines] == ["LinearRegression", "AGD"]
    assert min(line.get_ydata().min() for line in lines) == 0
    with pytest.raises(ValueError, match="y must"):
        plot_history(learners, y="speed")
    lines = plot_losses([ModelHuber(), "hinge"], z=[-2, 1.5]).lines
    assert [line.get_ydata().tolist() for line in lines] == [[2.5, 0.125], [3, 0]]
    pyplot.close("all")


@pytest.mark.parametrize("solver", ["auto", "agd"])
@pytest.mark.parametrize("model", LEARNERS)
def test_ticks_results_have_the_dtype_of_the_features(model, solver):
    X, y = data_for(model)
    learner = LEARNERS[model](solver=solver, max_iter=1000)
    for dtype in np.float32, np.float64:
        learner.fit(X.astype(dtype), y)
        results = learner.weights, learner.intercept, learner.history_.last_values["x"]
        assert [np.asarray(result).dtype for result in results] == [dtype] * 3
        np.testing.assert_allclose(learner.weights, learner.coef_.ravel(), rtol=1e-7)


@pytest.mark.parametrize("ridge", [1e-3, 0.1])
@pytest.mark.parametrize("max_iter", [3, 300])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_gap_of_sdca_is_about_the_stated_objective(ridge, max_iter):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y = np.sign(X @ [1, 2, 3] + 0.5 * rng.standard_normal(200))

    def objective(x):
        return np.logaddexp(0, -y * (X @ x[:3] + x[3])).mean() + x[:3] @ x[:3] / 2e4

    least = optimize.minimize(objective, np.zeros(4), tol=1e-10).fun
    learner = lm.LogisticRegression(
        C=1e4, solver="sdca", sdca_ridge_strength=ridge, max_iter=max_iter, random_state=0
    ).fit(X, y)
    found = objective(np.append(learner.weights, learner.intercept))
    assert learner.gap_ == pytest.approx(1 - least / found, abs=2e-7)
    assert learner.converged_ == (max_iter == 300)
