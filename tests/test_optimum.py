"""Converged fits are within their gap of an independent optimum."""

import numpy as np
import pytest
import rustglm as rg
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.special import expit
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from support import (
    L1_RATIOS,
    LOSSES,
    Objective,
    estimator,
    fitted,
    relative_excess,
    sample,
    storages,
)

RNG = np.random.default_rng(1)
ROW_OPTIONS = {"sample_weight": RNG.integers(0, 4, 80) * 0.7, "offset": RNG.normal(0, 0.5, 80)}
OPTIONS = {
    "plain": {},
    "weights": {"sample_weight": ROW_OPTIONS["sample_weight"]},
    "offset": {"offset": ROW_OPTIONS["offset"]},
    "no intercept": {"fit_intercept": False},
    "standardize": {"standardize": True},
    "standardize, no intercept": {"standardize": True, "fit_intercept": False},
    "factors": {"penalty_factor": np.array([0, 1, 2, np.inf, 0.5, 1, 0, 3])},
    "positive": {"bounds": (0, np.inf)},
    "box": {"bounds": (np.array([0.1, -1, -0.05, -np.inf, 0, -2, 0.2, -1]), 0.2)},
}
OPTIONS["all"] = ROW_OPTIONS | OPTIONS["standardize"] | OPTIONS["factors"] | OPTIONS["box"]


def fit_and_check(X, y, loss, **options):
    rows = {name: options[name] for name in ROW_OPTIONS if name in options}
    model = estimator(loss, **{k: v for k, v in options.items() if k not in rows}).fit(X, y, **rows)
    assert model.converged_
    Objective(X, y, loss, **options).check(*fitted(model), model.gap_)
    return model


@storages
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("penalty", L1_RATIOS)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_penalty_and_option(loss, penalty, option, store):
    X, y = sample(loss)
    options = OPTIONS[option] | {"penalty": penalty, "alpha": 0.03}
    if penalty == "none":
        options = {k: v for k, v in options.items() if k not in ("alpha", "penalty_factor")}
    fit_and_check(store(X), y, loss, **options)


@settings(max_examples=120)
@given(
    loss=st.sampled_from(LOSSES),
    n=st.integers(20, 120),
    d=st.integers(1, 150),
    l1_ratio=st.sampled_from([0, 0.1, 0.9, 1, 1]),
    log_alpha=st.floats(-3, 0),
    store=st.sampled_from([np.asarray, np.asfortranarray, np.float32, sparse.csr_array]),
    option=st.sampled_from(["plain", "no intercept", "standardize", "positive"]),
    seed=st.integers(0, 1000),
)
def test_random_problems(loss, n, d, l1_ratio, log_alpha, store, option, seed):
    X, y = sample(loss, n, d, seed)
    penalty = dict(penalty="elasticnet", l1_ratio=l1_ratio, alpha=10**log_alpha)
    fit_and_check(store(X), y, loss, **penalty, **OPTIONS[option])


@storages
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        dict(penalty="l2", alpha=0.1),
        dict(penalty="elasticnet", l1_ratio=0.005, alpha=0.1),
        dict(penalty="l2", alpha=0.1, bounds=(0, np.inf)),
        dict(penalty="l2", alpha=0.1, penalty_factor=np.arange(1500) > 2),
    ],
    ids=["ridge", "nearly ridge", "positive", "free columns"],
)
def test_working_sets_too_large_for_a_gram_matrix(loss, options, store):
    X, y = sample(loss, 40, 1500, density=0.2)
    fit_and_check(store(X), y, loss, **options)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("max_iter", [1, 2])
def test_an_early_stop_reports_a_true_bound(loss, penalty, max_iter, recwarn):
    X, y = sample(loss, 60, 400)
    model = estimator(loss, penalty=penalty, alpha=0.002, max_iter=max_iter).fit(X, y)
    objective = Objective(X, y, loss, penalty, 0.002)
    assert relative_excess(objective(*fitted(model)), objective.minimum()) <= model.gap_ + 1e-12
    assert [w.category for w in recwarn] == [ConvergenceWarning] * (not model.converged_)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("loss", LOSSES)
def test_tall_data_meets_the_optimality_conditions(loss, order):
    X, y = sample(loss, 60_000, 30)
    w, b = fitted(estimator(loss, penalty="l1", alpha=0.005, tol=1e-12).fit(X.copy(order), y))
    residual = {"squared": np.asarray, "logistic": expit, "poisson": np.exp}[loss](X @ w + b) - y
    gradient = X.T @ residual / len(y)
    assert abs(residual.mean()) < 1e-6
    np.testing.assert_allclose(gradient[w != 0], -0.005 * np.sign(w[w != 0]), atol=2e-6)
    assert np.abs(gradient[w == 0]).max() <= 0.005


def test_defaults_are_scikit_learns_problems():
    weights = ROW_OPTIONS["sample_weight"]
    X, y = sample("logistic")
    for options in {}, {"class_weight": "balanced"}, {"class_weight": {0: 3}}:
        theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)
        ours = rg.GLMClassifier(tol=1e-14, **options).fit(X, y, weights)
        np.testing.assert_allclose(ours.coef_, theirs.fit(X, y, weights).coef_, atol=1e-6)
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@storages
@pytest.mark.parametrize("shape", [(80, 8), (20, 50), (30, 2000)])
def test_least_squares_has_the_least_norm(shape, store):
    X, y = sample("squared", *shape)
    X[:, -1] = X[:, 0] - 2 * X[:, 1]
    expected = np.linalg.lstsq(X - X.mean(0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(rg.GLMRegressor().fit(store(X), y).coef_, expected, atol=1e-9)


@storages
@pytest.mark.parametrize("loss", LOSSES)
def test_full_sets_of_indicators_with_rare_levels(loss, store):
    rng = np.random.default_rng(0)
    odds = 0.75 ** np.arange(24)
    X = np.hstack([np.eye(24)[rng.choice(24, 100_000, p=odds / odds.sum())] for _ in range(4)])
    y = (rng.random(100_000) < 0.4).astype(float)
    reduced = np.delete(X, np.arange(0, 96, 24), axis=1)
    expected = estimator(loss, alpha=0).fit(reduced, y)._linear_prediction(reduced, None)
    w, b = fitted(estimator(loss, alpha=0).fit(store(X), y))
    np.testing.assert_allclose(X @ w + b, expected, atol=1e-9)
    np.testing.assert_allclose(w.reshape(4, 24).sum(1), 0, atol=1e-8)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("alpha", "tol"), [(1, 1e-6), (1e-3, 1e-6), (1e-3, 1e-13)])
def test_a_wide_ridge_on_raw_columns_equals_its_closed_form(alpha, tol, order):
    X, y = sample("squared", 40, 900)
    X = X * np.geomspace(0.01, 100, 900) + 1e4
    u, s, vt = np.linalg.svd(X - X.mean(0), full_matrices=False)
    expected = vt[:-1].T @ (s / (s**2 + 40 * alpha) * (u.T @ (y - y.mean())))[:-1]
    model = rg.GLMRegressor(alpha=alpha, tol=tol).fit(X.copy(order), y)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("degree", [6, 10, 13])
def test_least_squares_beyond_the_digits_of_a_gram_matrix(degree):
    x = np.linspace(0, 1, 200)
    y = np.sin(25 * x)
    expected = np.polynomial.Legendre.fit(x, y, degree)(x)
    X = x[:, None] ** np.arange(1, degree + 1)
    np.testing.assert_allclose(rg.GLMRegressor().fit(X, y).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_non_negative_least_squares(shape):
    X, y = sample("squared", *shape)
    X = np.abs(X)
    model = rg.GLMRegressor(bounds=(0, None), fit_intercept=False).fit(X, y)
    assert np.linalg.norm(model.predict(X) - y) == pytest.approx(optimize.nnls(X, y)[1], rel=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_warm_start_reaches_the_same_optimum_sooner(loss):
    X, y = sample(loss, 100, 300)
    model = estimator(loss, penalty="l1", alpha=0.01, warm_start=True).fit(X, y)
    cold_iterations = model.n_iter_
    assert model.fit(X, y).n_iter_ < cold_iterations
    model.set_params(alpha=0.02, bounds=(-0.1, 0.1)).fit(X * 50, y)
    Objective(X * 50, y, loss, "l1", 0.02, bounds=(-0.1, 0.1)).check(*fitted(model), model.gap_)
