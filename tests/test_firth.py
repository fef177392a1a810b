"""Jeffreys' penalty, against `firthmodels` and against its definition."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from barrier import binomial_logs, binomial_losses
from families import cases
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from table import LINKS

EXPECTED, LABELS = json.loads(cases.NUMBERS.read_text())["firth"], cases.labels()


def parameters(model):
    return np.r_[model.intercept_, model.coef_.ravel()]


def objective(x, link, A, y, weights, offset):
    z = A @ x + offset
    success, failure, density, _ = binomial_logs(link, z)
    information = (A.T * weights * np.exp(2 * density - success - failure)) @ A
    return weights @ binomial_losses(link, y, z) - np.linalg.slogdet(information)[1] / 2


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", LABELS)
def test_it_gives_the_numbers_of_firthmodels(name, store):
    X, *rest = LABELS[name]
    for model in rg.GLMClassifier(penalty="firth"), rg.GLMRegressor("binomial", "firth"):
        assert model.fit(store(X), *rest).converged_
        assert parameters(model) == pytest.approx(EXPECTED[name], rel=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", ["rare", "split", "star98"])
@pytest.mark.parametrize("loss", LINKS, ids=str)
def test_no_nearby_point_is_better(loss, name, intercept):
    X, *rest = (LABELS | cases.proportions())[name]
    model = rg.GLMRegressor(loss, "firth", fit_intercept=intercept).fit(X, *rest)
    skip = int(not intercept)
    given = loss.link, np.c_[np.ones(len(X)), X][:, skip:], *rest
    x = parameters(model)[skip:]
    with np.errstate(all="ignore"):
        best = optimize.minimize(objective, x, given).fun
    assert model.converged_
    assert objective(x, *given) <= best + 1e-9


def test_a_table_gains_half_a_count_in_each_cell(tmp_path):
    model = rg.GLMRegressor("binomial", "firth").fit([[0], [1], [7]], [0, 1, 1], [4, 9, 0])
    model.save(tmp_path / "model")
    found = rg.load(tmp_path / "model").predict([[0], [1]])
    assert found == pytest.approx([0.5 / 5, 9.5 / 10])
    assert model.fit([[1], [1]], [0, 0]).predict([[1]]) == pytest.approx(0.5 / 3)


def test_raw_and_aliased_columns_change_no_probability():
    X, y, _, _ = LABELS["rare"]
    expected = rg.GLMClassifier(penalty="firth").fit(X, y).predict_proba(X)
    raw = np.c_[X * [1e6, 1, 1e-5, 1] + [0, 1.7e9, 0, 0], 1 - X[:, 3], 0 * y]
    fits = [rg.GLMClassifier(penalty="firth", n_jobs=k).fit(raw, y) for k in (1, 2)]
    assert fits[0].predict_proba(raw) == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(fits[0].coef_, fits[1].coef_)


def test_one_wild_row_does_not_trap_the_fit():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(500)
    y = x + rng.logistic(size=500) > 0
    clean = rg.GLMClassifier(penalty="firth").fit(x[:, None], y)
    wild = rg.GLMClassifier(penalty="firth").fit(np.r_[x, 1e6][:, None], np.r_[y, True])
    assert parameters(wild) == pytest.approx(parameters(clean), abs=1e-5)


@pytest.mark.parametrize("loss", LINKS, ids=str)
def test_many_separated_trials_converge(loss):
    X = np.random.default_rng(0).standard_normal((300, 4))
    assert rg.GLMClassifier(loss, "firth").fit(X, X[:, 0] > 0, np.full(300, 1e6)).converged_


def test_a_factor_drops_its_base_level():
    frame = pd.DataFrame({"arm": list("aaaabbb")})
    model = rg.GLMClassifier(penalty="firth").fit(frame, [0, 0, 0, 0, 1, 1, 1])
    assert parameters(model) == pytest.approx(np.log([1 / 9, 63]))


def test_too_few_steps_are_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not rg.GLMClassifier(penalty="firth", max_iter=1).fit(*LABELS["split"]).converged_


X3, Y3 = np.eye(3), np.array([0, 1, 1])


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (rg.GLMClassifier(alpha=0.0), X3, Y3, "alpha"),
        (rg.GLMClassifier(bounds=(0, 1)), X3, Y3, "bounds"),
        (rg.GLMClassifier(standardize=True), X3, Y3, "standardize"),
        (rg.GLMClassifier("hinge"), X3, Y3, "loss"),
        (rg.GLMRegressor("poisson"), X3, Y3, "loss"),
        (rg.GLMClassifier(), X3, [0, 1, 2], "3 classes"),
        (rg.GLMClassifier(), da.from_array(X3), Y3, "Dask"),
        (rg.GLMClassifier(), sparse.eye_array(3, 6000), Y3, "columns"),
        (rg.GLMClassifierCV(), X3, Y3, "no alpha to vary"),
        (rg.OnlineGLMClassifier(), X3, Y3, "penalty"),
    ],
)
def test_refusals_name_the_cause(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(penalty="firth").fit(X, y)
