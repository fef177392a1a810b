"""Right answers at the defaults, on columns and targets as people have them."""

import numpy as np
import pytest
import rustglm as rg
from constructed import predictions
from raw_tables import levels, line, times
from rustglm import losses as L
from scipy import sparse
from scipy.optimize import linprog
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import QuantileRegressor
from support import storages
from table import Oracle, model_for


def residuals(model, X, y):
    return y - predictions(X, model.coef_, model.intercept_)[:, 0]


@storages
@pytest.mark.parametrize("longest", [2, 2000])
@pytest.mark.parametrize("loss", ["squared", "absolute", L.Quantile(0.8), "hinge"], ids=str)
def test_the_lasso_finds_the_duration_between_two_times(loss, longest, store):
    X, duration, y = times(longest)
    y = 1.0 * (y > np.median(y)) if loss == "hinge" else y
    model = model_for(loss, penalty="l1", alpha=0.005).fit(store(X), y)
    # The start adds nothing but noise, and the duration costs two coefficients.
    apart = np.c_[duration, (X[:, 0] - X[:, 0].mean()) / 1e10]
    oracle = Oracle(apart, y, loss, "l1", 0.005, penalty_factor=np.array([2, 0]))
    w = np.ravel(model.coef_)
    level = predictions(np.array([[X[:, 0].mean()] * 2]), w, model.intercept_)[0]
    assert model.converged_
    assert oracle([w[1], w.sum() * 1e10], level) == pytest.approx(oracle.minimum(), rel=2e-6)


@storages
def test_a_raw_polynomial_in_the_year(store):
    year = np.arange(1990.0, 2021)
    scaled = (year - 2005) / 15
    y = np.sin(3 * scaled) + 0.1 * np.random.default_rng(0).normal(size=31)
    X = year[:, None] ** np.arange(1, 6)
    model = rg.GLMRegressor().fit(store(X), y)
    least = np.polyfit(scaled, y, 5, full=True)[1][0]
    # The fifth powers are rounded, which moves the minimum by a little.
    assert np.sum(residuals(model, X, y) ** 2) == pytest.approx(least, rel=1e-2)


@pytest.mark.parametrize("code", [999999999, -1e12, 9.97e36])
@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("loss", ["absolute", "huber", L.Quantile(0.7), L.EpsilonInsensitive(0.05)])
def test_a_code_for_a_missing_target_pulls_no_harder_than_a_near_value(loss, count, code):
    X, y = line()
    y[:count] = np.sign(code) * 20
    near = rg.GLMRegressor(loss, tol=1e-10).fit(X, y)
    oracle = Oracle(X, y.copy(), loss, "none")
    y[:count] = code
    model = rg.GLMRegressor(loss).fit(X, y)
    assert model.converged_
    assert oracle(model.coef_, model.intercept_) - oracle(near.coef_, near.intercept_) < 1e-7
    np.testing.assert_allclose(model.coef_, [1, 2, 3], atol=0.06)


def test_a_path_through_a_missing_code():
    X, y = line()
    y[0] = 20
    near = rg.glm_path(X, y, loss="absolute", alphas=5)
    y[0] = 1e12
    path = rg.glm_path(X, y, loss="absolute", alphas=5)
    np.testing.assert_allclose(path.alphas, near.alphas, rtol=0.02)
    np.testing.assert_allclose(path.coefs[1:], near.coefs[1:], atol=0.01)


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "poisson"])
def test_a_wild_target_that_a_column_explains_leaves_the_others_their_digits(loss):
    X, y = line()
    y = np.round(np.exp(y / 5)) if loss == "poisson" else y
    options = dict(penalty="l1", alpha=0.01)
    rest = rg.GLMRegressor(loss, "l1", 0.01 * 300 / 299, tol=1e-10).fit(X[1:], y[1:])
    y[0] = 1e9
    model = rg.GLMRegressor(loss, penalty_factor=[1, 1, 1, 0], **options)
    model.fit(np.c_[X, np.arange(300) == 0], y)
    np.testing.assert_allclose(model.coef_[:3], rest.coef_, atol=1e-3)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "quadratic_hinge", "modified_huber"])
@pytest.mark.parametrize("penalty", ["none", "l1", "l2"])
def test_a_code_in_a_column_on_its_own_side(loss, penalty):
    X, z = line()
    y = z + 3 * np.random.default_rng(1).normal(size=300) > 0
    X[0, 2], y[0] = 1e3, True
    options = dict(penalty=penalty, alpha=None if penalty == "none" else 0.01)
    oracle = Oracle(X.copy(), y, loss, penalty, options["alpha"] or 0.0)
    X[0, 2] = 999999999
    model = rg.GLMClassifier(loss, **options).fit(X, y)
    oracle.check(model.coef_, model.intercept_, model.gap_)


@pytest.mark.parametrize("penalty", ["tv", "slope", "group", "sparse_group"])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("scale", [1e8, 1e10])
def test_one_large_column_under_a_block_penalty(penalty, loss, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = X @ [1, 1, -1, 0.5] + 0.3 * rng.normal(size=200)
    groups = dict(feature_groups=[0, 0, 1, 1]) if "group" in penalty else {}
    model = rg.GLMRegressor(loss, penalty, 0.01, **groups).fit(X * [scale, 1, 1, 1], y)
    # At any large scale that column's coefficient is all but 0 to the penalty.
    oracle = Oracle(X * [1e5, 1, 1, 1], y, loss, penalty, 0.01, **groups)
    found = oracle(model.coef_ * [scale / 1e5, 1, 1, 1], model.intercept_)
    assert model.converged_
    assert found == pytest.approx(oracle.minimum(), rel=2e-6)


@storages
@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "gamma"])
def test_float32_shares_that_sum_to_one(loss, store):
    rng = np.random.default_rng(0)
    X = rng.dirichlet([1, 1, 1], 200)
    y = X @ [1, 2, 3] + 0.1 * rng.normal(size=200)
    single, double = (rg.GLMRegressor(loss).fit(store(X.astype(t)), y) for t in ("f4", "f8"))
    np.testing.assert_allclose(single.coef_, double.coef_, atol=1e-3)
    assert single.predict([[0.3333] * 3])[0] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_column_that_is_merely_small_stays(dtype):
    X, y = line()
    scales = np.array([1e6, 1, 1e-12])
    model = rg.GLMRegressor().fit((X * scales).astype(dtype), y)
    np.testing.assert_allclose(model.coef_ * scales, [1, 2, 3], atol=0.02)


@storages
@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson"])
@pytest.mark.parametrize("options", [{}, dict(standardize=True), dict(standardize=True, alpha=0.1)])
def test_a_column_that_varies_by_rounding_is_constant(loss, options, store):
    X, y = np.c_[[-3, -1, 1, 3], [0.3, 0.1 + 0.2, 0.3, 0.3]], [1, 4, 5, 7]
    model, alone = (rg.GLMRegressor(loss, **options).fit(store(Z), y) for Z in (X, X[:, :1]))
    np.testing.assert_allclose(model.coef_, [alone.coef_[0], 0], atol=1e-6)


@pytest.mark.parametrize("drop", [[], ["a"]])
def test_a_separated_fit_names_the_column_every_time(drop):
    X, labels, counts = levels()
    fits = [(rg.GLMClassifier(penalty="none"), labels)]
    fits += [(rg.GLMRegressor(loss), counts) for loss in ("poisson", "tweedie")]
    for model, y in fits * 8:
        with pytest.warns(ConvergenceWarning, match="no minimiser.* by column 'c';"):
            model.set_params(warm_start=True).fit(X.drop(columns=drop), y)
        assert not model.converged_


def test_a_separated_reference_level_names_the_other_levels():
    X, labels, _ = levels()
    model = rg.GLMClassifier(penalty="none", warm_start=True)
    for _ in range(8):
        with pytest.warns(ConvergenceWarning, match=r"by columns '[abd]', '[abd]', '[abd]';"):
            model.fit(X.drop(columns="c"), labels)


def test_a_separated_multinomial_names_the_class():
    X, labels, _ = levels(4)
    with pytest.warns(ConvergenceWarning, match="class 'q' are separable by column 2;"):
        rg.GLMClassifier(penalty="none").fit(X.to_numpy(), np.array(list("pqrs"))[labels])


def test_complete_separation_names_the_column_that_is_enough():
    X, _ = line()
    with pytest.warns(ConvergenceWarning, match="by column 1;"):
        rg.GLMClassifier(penalty="none").fit(X, X[:, 1] > 0.2)


def test_a_path_beside_a_separating_column_fits_the_other_rows():
    X, labels, _ = levels()
    labels = np.where(X.c, 1, labels | (X.age > 55))
    options = dict(loss="logistic", alphas=np.geomspace(0.05, 1e-4, 60))
    with pytest.warns(ConvergenceWarning, match="60 of 60.*by column 'c'"):
        path = rg.glm_path(X, labels, penalty_factor=[1, 1, 0, 1, 1], **options)
    kept = X.c == 0
    options["alphas"] /= kept.mean()
    rest = rg.glm_path(X[kept], labels[kept], **options)
    np.testing.assert_allclose(path.predict_proba(X[kept]), rest.predict_proba(X[kept]), atol=2e-3)


@pytest.mark.parametrize("drop", [[], ["a"], ["c"]])
def test_the_hinge_has_a_minimum_though_a_level_has_one_class(drop):
    X, labels, _ = levels()
    X, signs = X.drop(columns=drop).to_numpy(), 2 * labels - 1
    model = rg.GLMClassifier("hinge", "none").fit(X, labels)
    rows, (n, d) = signs[:, None] * np.c_[X, np.ones(len(X))], X.shape
    bounds = [(None, None)] * (d + 1) + [(0, None)] * n
    least = linprog(
        [0] * (d + 1) + [1] * n, -np.c_[rows, np.eye(n)], -np.ones(n), bounds=bounds
    ).fun
    assert model.converged_
    assert np.maximum(0, 1 - signs * model.decision_function(X)).sum() == pytest.approx(least)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "modified_huber"])
@pytest.mark.parametrize("penalty", ["none", "l2", "l1", "group", "tv"])
@pytest.mark.parametrize("absent", [0, 2])
def test_a_class_without_weight_is_never_predicted(loss, penalty, absent):
    X, z = line()
    y = np.digitize(z + 4 * np.random.default_rng(1).normal(size=300), [-3, 0, 3])
    groups = dict(feature_groups=[0, 1, 2]) if penalty == "group" else {}
    model = rg.GLMClassifier(loss, penalty, tol=1e-9, **groups)
    kept = y != absent
    scores = model.fit(X[kept], y[kept]).decision_function(X)
    found = model.fit(X, y, kept).decision_function(X)
    assert absent not in found.argmax(axis=1)
    found = np.delete(found, absent, axis=1)
    np.testing.assert_allclose(np.diff(found), np.diff(scores), atol=2e-3)
    if loss == "logistic":
        assert model.predict_proba(X)[:, absent].max() < 1e-8


def test_rare_classes_in_bagging_and_in_a_search():
    X, z = line(60)
    y = np.r_[2, 2, z[2:] > 0]
    bagged = BaggingClassifier(rg.GLMClassifier(), 20, random_state=0).fit(X, y)
    searched = rg.GLMClassifierCV(alphas=20).fit(X[1:], y[1:])
    for model in bagged, searched:
        assert model.score(X[2:], y[2:]) > 0.9


def test_total_variation_passes_over_a_column_that_is_constant_in_a_fold():
    X, y = line(60)
    model = rg.GLMRegressor(penalty="tv", alpha=0.3, standardize=True, tol=1e-12)
    expected = np.insert(model.fit(X, y).coef_, 1, 0)
    np.testing.assert_allclose(model.fit(np.insert(X, 1, 7, axis=1), y).coef_, expected, atol=1e-6)
    search = rg.GLMRegressorCV(penalty="tv", standardize=True)
    assert search.fit(np.c_[X, np.arange(60) == 0], y).score(np.c_[X, np.zeros(60)], y) > 0.99


def test_a_sparse_median_regression_is_that_of_a_linear_program():
    rng = np.random.default_rng(0)
    X = sparse.random(1500, 400, 0.01, "csr", random_state=rng)
    y = X @ rng.standard_normal(400) + rng.standard_normal(1500)
    ours, theirs = rg.GLMRegressor("absolute", "l1", 2e-4), QuantileRegressor(alpha=1e-4)
    values = [
        np.abs(m.fit(X, y).predict(X) - y).mean() + 2e-4 * np.abs(m.coef_).sum()
        for m in (ours, theirs)
    ]
    assert values[0] == pytest.approx(values[1], rel=2e-6)
