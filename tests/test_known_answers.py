"""Tiny problems with closed forms, on which other libraries have gone wrong."""

from math import log

import numpy as np
import pytest
import rustglm as rg
from rustglm.linear_model import LinearRegression
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import (
    LOSSES,
    TOY_A,
    TOY_B,
    TOY_C,
    TOY_D,
    Objective,
    estimator,
    fitted,
    sample,
    storages,
)

(XA, YA), (XB, YB), (XC, YC) = TOY_A, TOY_B, TOY_C
EXPOSURES = np.log([1, 1, 2, 2])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("data", "loss", "options", "w", "b"),
    [
        (TOY_A, "squared", dict(penalty="l1", alpha=5), [1], 5),
        (TOY_A, "squared", dict(penalty="l2", alpha=5), [1], 5),
        (TOY_A, "squared", {}, [2], 5),
        ((XA + 3, YA), "squared", dict(penalty="l1", alpha=5), [1], 2),
        ((np.hstack([XA, XA]), YA), "squared", {}, [1, 1], 5),
        ((np.hstack([XA, XA]), YA), "squared", dict(alpha=10), [0.5, 0.5], 5),
        (TOY_B, "logistic", dict(alpha=0), [2 * log(3)], -log(3)),
        (TOY_B, "logistic", dict(penalty="l1", alpha=1 / 16), [2 * log(5 / 3)], log(3 / 5)),
        (
            (np.eye(10, 2), np.arange(10) == 0),
            "logistic",
            dict(penalty="l1", alpha=1e9),
            0,
            -log(9),
        ),
        (TOY_C, "poisson", {}, [log(3)], log(2)),
        ((XC * 3000, YC), "poisson", {}, [log(3) / 3000], log(2)),
        (TOY_D, "squared", dict(penalty="l1", alpha=0.1), [0.8, -0.7], 0),
        (TOY_D, "squared", dict(penalty="l1", alpha=0.1, penalty_factor=[1, 0.5]), [0.85, -0.8], 0),
        (TOY_D, "squared", dict(penalty="l1", alpha=0.1, penalty_factor=[0, 0]), [1, -1], 0),
        (TOY_D, "squared", dict(penalty="l1", alpha=0.1, penalty_factor=[1, np.inf]), [0.45, 0], 0),
    ],
)
def test_closed_forms(data, loss, options, w, b, store):
    found_w, found_b = fitted(estimator(loss, tol=1e-14, **options).fit(store(data[0]), data[1]))
    np.testing.assert_allclose(found_w, w, rtol=1e-6)
    assert found_b == pytest.approx(b, rel=1e-6, abs=1e-12)


@storages
def test_exposures(store):
    model = rg.GLMRegressor("poisson").fit(store(XC), YC, offset=EXPOSURES)
    assert model.coef_[0] == pytest.approx(log(1.5), rel=1e-12)
    np.testing.assert_allclose(model.predict(XC, offset=EXPOSURES), [2, 2, 6, 6])
    np.testing.assert_allclose(model.predict(XC, offset=0), [2, 2, 3, 3])
    with pytest.raises(ValueError, match="routing"):
        model.score(XC, YC)


@storages
@pytest.mark.parametrize("standardize", [False, True])
def test_a_weight_counts_as_copies(store, standardize):
    model = rg.GLMRegressor(penalty="l1", alpha=2, standardize=standardize)
    weighted = fitted(model.fit(store(XA), YA, [3, 1, 1, 1]))
    rows = [0, 0, 0, 1, 2, 3]
    np.testing.assert_allclose(
        np.hstack(weighted), np.hstack(fitted(model.fit(XA[rows], YA[rows])))
    )


@storages
def test_balanced_classes_count_sample_weights(store):
    model = rg.GLMClassifier(class_weight="balanced").fit(store(np.zeros((2, 1))), [0, 1], [3, 1])
    assert model.intercept_[0] == pytest.approx(0, abs=1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["svrg", "saga"])
def test_no_seed_gives_a_false_convergence(solver):
    """An epoch that draws only the rows of zeros moves nothing, which looks like convergence."""
    X = np.array([[-2.0], [0], [0], [2]])
    y, options = 1.5 * X[:, 0], dict(penalty="l1", fit_intercept=False)
    assert rg.GLMRegressor(alpha=1, **options).fit(X, y).coef_[0] == pytest.approx(1)
    options |= dict(C=1, solver=solver, step=0.1, tol=1e-10, max_iter=300)
    fits = [LinearRegression(random_state=seed, **options).fit(X, y) for seed in range(200)]
    claims = [fit.weights[0] for fit in fits if fit.converged_]
    assert len(claims) > 100
    assert len(set(claims)) > 1, "the seed must change the solver's course"
    np.testing.assert_allclose(claims, 1, atol=2e-5)


@pytest.mark.parametrize("tol", [1e-4, 1e-8, 1e-12])
def test_each_tolerance_is_met(tol):
    model = rg.GLMClassifier(penalty="l1", alpha=1 / 16, tol=tol).fit(XB, YB)
    objective = Objective(XB, YB, "logistic", "l1", 1 / 16)
    minimum = objective(np.array([2 * log(5 / 3)]), log(3 / 5))
    assert objective(*fitted(model)) / minimum - 1 <= model.gap_ + 1e-15 <= tol + 1e-15


@storages
@pytest.mark.parametrize(("scale", "shift"), [(1e4, 1e6), (1, 1.7e9), (1e150, 0), (1e-150, 0)])
def test_raw_columns_need_no_scaling(scale, shift, store):
    X = store(scale * XB + shift)
    probabilities = rg.GLMClassifier(alpha=0).fit(X, YB).predict_proba(X)
    np.testing.assert_allclose(probabilities[[0, -1], 1], [0.25, 0.75], rtol=1e-6)


@storages
@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"penalty": "l1"}, {"standardize": True}])
def test_values_whose_squares_overflow_are_refused(options, store):
    with pytest.raises(ValueError, match="overflows"):
        rg.GLMClassifier(**options).fit(store(XB * 1e300), YB)


def test_values_whose_squares_underflow_are_not_passed_over():
    with pytest.raises(ValueError, match="column 0 underflows"):
        rg.GLMRegressor(alpha=1, standardize=True).fit(XA * 1e-300, YA)
    with pytest.warns(ConvergenceWarning, match="rescale"):
        rg.GLMClassifier(alpha=0).fit(XB * 1e-300, YB)


def test_extreme_scores_have_finite_log_probabilities():
    model = rg.GLMClassifier(alpha=0).fit(XB, YB)
    np.testing.assert_array_equal(model.predict_proba([[-2000], [2000]]), [[1, 0], [0, 1]])
    assert model.predict_log_proba([[-2000]])[0, 1] == pytest.approx(-4001 * log(3))


SEPARABLE = {
    "complete": ("logistic", [[-2], [-1], [1], [2]], [0, 0, 1, 1]),
    "one tie": ("logistic", [[-2], [-1], [0], [0], [1], [2]], [0, 0, 0, 1, 1, 1]),
    "one rare row": ("logistic", np.eye(1000, 1), np.arange(1000) % 2),
    "the reference level": ("logistic", 1 - np.eye(1000, 1), np.arange(1000) % 2),
    "wide": ("logistic", *sample("logistic", 20, 60)),
    "very wide": ("logistic", *sample("logistic", 20, 2000)),
    "zero counts": ("poisson", XC, [0, 0, 4, 8]),
}


@storages
@pytest.mark.parametrize("case", SEPARABLE)
def test_no_minimiser_never_converges(case, store):
    loss, X, y = SEPARABLE[case]
    X = store(np.array(X, float))
    for options in dict(alpha=0), dict(penalty="l1", alpha=1, penalty_factor=0, tol=0.1):
        with pytest.warns(ConvergenceWarning, match="separable"):
            model = estimator(loss, **options).fit(X, y)
        assert not model.converged_
        assert model.gap_ == np.inf
        assert np.isfinite(model.coef_).all()
    assert estimator(loss, alpha=0.1).fit(X, y).converged_
    assert estimator(loss, alpha=0, bounds=(-1, 1)).fit(X, y).converged_


def test_counts_that_are_all_zero_have_no_minimiser():
    with pytest.warns(ConvergenceWarning, match="no minimiser"):
        model = rg.GLMRegressor("poisson", alpha=1).fit(XC, np.zeros(4))
    assert model.predict(XC).max() < 1e-12


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9])
def test_a_far_row_on_its_own_side_changes_nothing(outlier):
    model = rg.GLMClassifier(alpha=0).fit(np.vstack([XB, [outlier]]), np.append(YB, 1))
    assert model.coef_[0, 0] == pytest.approx(2 * log(3))


@storages
@pytest.mark.parametrize("options", [dict(alpha=1, standardize=True), dict(alpha=1), {}])
def test_a_constant_column_stays_at_zero(options, store):
    weights, model = [0.3, 1.7, 2.9, 0.1], rg.GLMRegressor(**options)
    w, b = fitted(model.fit(XA, YA, weights))
    model.fit(store(np.hstack([XA, np.full((4, 1), 0.1)])), YA, weights)
    assert model.coef_[1] == 0
    np.testing.assert_allclose([model.coef_[0], model.intercept_], [w[0], b])


@storages
@pytest.mark.parametrize("loss", LOSSES)
def test_a_row_without_weight_has_no_effect(loss, store):
    X, y = sample(loss)
    model = estimator(loss, penalty="l1", alpha=0.01, standardize=True, tol=1e-12)
    expected = model.fit(X[1:], y[1:]).coef_
    X[0] = 1e200
    np.testing.assert_allclose(model.fit(store(X), y, np.arange(80) > 0).coef_, expected, atol=1e-6)


@pytest.mark.parametrize("shift", [-300, 300])
def test_the_intercept_absorbs_a_large_offset(shift):
    model = rg.GLMRegressor("poisson").fit(XC, YC * 1e9, offset=shift + EXPOSURES)
    assert model.coef_[0] == pytest.approx(log(1.5))
    assert model.intercept_ == pytest.approx(log(2e9) - shift)


@pytest.mark.parametrize("weights", [None, [1, 1, 1, 1, 0]])
def test_one_class_is_refused(weights):
    with pytest.raises(ValueError, match="one class"):
        rg.GLMClassifier().fit(np.eye(5), [1, 1, 1, 1, int(weights is None)], weights)


def test_a_class_that_no_column_helps_does_not_set_the_grid():
    X, y = np.array([[1.0], [-1], [1], [1], [-1], [-1]] * 20), [0, 0, 1, 1, 2, 2] * 20
    plain, tiny = (rg.glm_path(X * scale, y, loss="quadratic_hinge") for scale in (1, 1e-6))
    np.testing.assert_allclose(tiny.alphas, 1e-6 * plain.alphas)


@pytest.mark.parametrize("model", [rg.GLMClassifier(), rg.OnlineGLMClassifier()])
def test_two_classes_may_be_fractions(model):
    X, y = np.array([[-1.0], [1]] * 20), np.array([0.5, 1.5] * 20)
    assert model.fit(X, y).score(X[:4], [0.5, 1.5, 0.5, 0.5], [1, 1, 1, 2]) == pytest.approx(0.6)


def test_probabilities_follow_the_loss_of_the_fit():
    model = rg.GLMClassifier("hinge", verbose=np.False_).fit([[-1.0], [1]], [0, 1])
    assert not hasattr(model.set_params(loss="logistic"), "predict_proba")
