"""tick's models."""

import json
import pickle

import cvxpy as cp
import numpy as np
import pytest
from rustglm import linear_model as lm
from rustglm import robust
from scipy import optimize, sparse
from toolbox import MODELS, data_for, mean_loss

CURVATURES = {"logistic": 0.25, "smoothed hinge": 2.5, "modified huber": 2}
CURVATURES |= dict.fromkeys(["linear", "quadratic hinge", "huber", "intercepts"], 1)
forms = pytest.mark.parametrize(
    "store", [np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array]
)


@forms
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_loss_and_gradient_follow_the_formula(name, intercept, store):
    X, y = data_for(name)
    X[:, 0] += 0.1
    model = MODELS[name][0](fit_intercept=intercept).fit(store(X), y)
    x = np.random.default_rng(0).uniform(0.1 if name == "identity" else -1, 1, model.n_coeffs)
    loss, gradient = model.loss_and_grad(x)
    assert loss == pytest.approx(mean_loss(name, X, y, cp.Constant(x), intercept).value, rel=1e-12)
    assert model.loss(x) == pytest.approx(loss, rel=1e-14)
    np.testing.assert_allclose(model.grad(x), optimize.approx_fprime(x, model.loss), atol=1e-5)
    single = pickle.loads(pickle.dumps(model.astype("float32")))
    assert single.grad(x).dtype == single.dtype == np.float32
    np.testing.assert_allclose(single.grad(x), gradient, atol=1e-5)


@forms
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", CURVATURES)
def test_lipschitz_constants(name, intercept, store):
    X, y = data_for(name)
    model = MODELS[name][0](fit_intercept=intercept).fit(np.ones_like(X), y).fit(store(X + 1), y)
    A = np.hstack(
        [X + 1, np.ones((len(y), int(intercept))), np.eye(len(y))[:, : 99 * (name == "intercepts")]]
    )
    squares = (A**2).sum(axis=1)
    expected = squares.max(), squares.mean(), np.linalg.norm(A, 2) ** 2 / len(y)
    found = model.get_lip_max(), model.get_lip_mean(), model.get_lip_best()
    np.testing.assert_allclose(found, CURVATURES[name] * np.array(expected))


def test_the_description_and_the_counters():
    model = lm.ModelLogReg(fit_intercept=True).fit(np.ones((2000, 50)), np.ones(2000))
    counters = ["n_calls_grad", "n_calls_loss", "n_calls_loss_and_grad", "n_passes_over_data"]
    expected = dict(dtype="float64", fit_intercept=True, n_coeffs=51, n_features=50, n_samples=2000)
    expected |= dict(n_threads=1, name="ModelLogReg") | dict.fromkeys(counters, 0)
    assert str(model) == json.dumps(expected, sort_keys=True, indent=2)
    model.loss_and_grad(np.zeros(51))
    model.loss(np.zeros(51))
    assert [getattr(model, name) for name in counters] == [1, 2, 1, 3]
    assert json.loads(str(robust.ModelHuber()))["threshold"] == 1


def test_slopes_at_kinks():
    for model, slope in (lm.ModelHinge(False), -1), (robust.ModelAbsoluteRegression(False), 0):
        assert model.fit([[1.0]], [1]).grad([1]).tolist() == [slope]


def test_parameters_change_a_fitted_model():
    model = robust.ModelHuber().fit([[1.0]], [3])
    model.threshold, model.fit_intercept = 2, False
    with pytest.raises(RuntimeError, match="threshold"):
        model.threshold = -1
    assert (model.threshold, model.loss([0])) == (2, 4)
    with pytest.raises(RuntimeError, match="smoothness"):
        lm.ModelSmoothedHinge(smoothness=2).fit([[1.0]], [1])


def test_the_hessian_norm():
    X, y = data_for("identity")
    model, point, v = lm.ModelPoisReg(False, "identity").fit(X + 1, y), np.ones(6), np.arange(6.0)
    expected = np.sqrt(np.mean(y * ((X + 1) @ v / ((X + 1) @ point)) ** 2))
    assert model.hessian_norm(v, point) == pytest.approx(expected)
    assert model.n_calls_hessian_norm == 1


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: lm.ModelLinReg().fit([[np.nan]], [1]), "NaN"),
        (lambda: lm.ModelLogReg().fit([[1], [2]], [0, 1]), "-1 or"),
        (lambda: lm.ModelPoisReg().fit([[1]], [-1]), "negative"),
        (lambda: lm.ModelLinReg().loss([1]), "fit"),
        (lambda: lm.ModelLinReg().fit([[1]], [1]).loss([1]), "coeffs"),
        (lambda: lm.ModelHinge().fit([[1]], [1]).grad([1, np.nan]), "coeffs"),
        (lambda: lm.ModelPoisReg(link="identity").fit([[1]], [1]).loss([0, 0]), "positive"),
        (lambda: lm.ModelPoisReg(link="log2"), "link"),
    ],
)
def test_bad_input_is_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()
