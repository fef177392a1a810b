"""Cox models against R's survival and glmnet. survival/cases.py writes their numbers."""

import json
from functools import cache

import numpy as np
import pytest
import rustglm as rg
from numpy.testing import assert_allclose
from survival.cases import CASES, NUMBERS, PENALISED, ROWS, TIMES, frame

R = json.loads(NUMBERS.read_text())


@cache
def fitted(name, covariance="auto", clustered=False):
    case, data = CASES[name], frame(CASES[name].data)
    model = rg.CoxRegressor(
        formula=case.formula, ties=case.ties, covariance=covariance, weight_kind="precision"
    )
    return model.fit(data, None, case.weights(), clusters=data.cluster if clustered else None)


@pytest.mark.parametrize("name", CASES)
def test_the_table_and_the_likelihood(name):
    model, r = fitted(name), R[name]
    table = model.summary().coefficients
    assert model.converged_
    assert_allclose(table.estimate, r["coef"], rtol=1e-7)
    assert_allclose(table.std_error, r["errors"], rtol=1e-7)
    null = model.loglik_ - (model.null_deviance_ - model.deviance_) / 2
    found = [null, model.loglik_, model.aic_, model.bic_]
    assert_allclose(found, [*r["loglik"], r["aic"], r["bic"]], rtol=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_robust_errors(name):
    for key, model in ("robust", fitted(name, "HC0")), ("clustered", fitted(name, clustered=True)):
        assert_allclose(np.sqrt(model.covariance_.diagonal()), R[name][key], rtol=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_curves_concordance_and_residuals(name):
    model, r, weights, data = fitted(name), R[name], CASES[name].weights(), frame(CASES[name].data)
    rows = data.iloc[ROWS]
    assert_allclose(model.predict_cumulative_hazard(rows, TIMES), r["hazards"], rtol=1e-7)
    assert_allclose(model.predict_survival(rows, TIMES), np.exp(-np.array(r["hazards"])), rtol=1e-6)
    assert_allclose(model.score(data, sample_weight=weights), r["concordance"], rtol=1e-10)
    assert f"concordance {r['concordance']:.4f}" in str(model.summary())
    for kind in "martingale", "deviance":
        found = model.residuals(data, kind=kind, sample_weight=weights)
        assert_allclose(found[ROWS], r[kind], rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", PENALISED)
def test_objectives_are_as_low_as_glmnets(name):
    case, data = CASES[name], frame(CASES[name].data)
    X, weights = fitted(name).design_matrix(data), case.weights()
    entry, strata = (
        data.entry if case.has_entry else None,
        data.stratum if case.has_strata else None,
    )
    y, offset = rg.Surv(data.time, data.event, entry, strata), data["shift"] * case.has_weights
    total = len(data) if weights is None else weights.sum()

    def loss(coef):
        """By a fit with no free coefficient, whose likelihood the tests above check."""
        held = rg.CoxRegressor(ties=case.ties, penalty_factor=np.inf, weight_kind="precision")
        return -held.fit(X, y, weights, X @ coef + offset).loglik_ / total

    for r in R[name]["paths"]:
        mix = r["l1_ratio"]
        options = dict(loss="cox", ties=case.ties, penalty="elasticnet", l1_ratio=mix, tol=1e-10)
        path = rg.glm_path(
            X, y, alphas=r["alphas"], sample_weight=weights, offset=offset, **options
        )
        sizes = (mix * np.abs(path.coefs) + (1 - mix) * path.coefs**2 / 2).sum(axis=1)
        objectives = [loss(coef) for coef in path.coefs] + path.alphas * sizes
        assert (objectives <= np.array(r["objectives"]) * (1 + 1e-10)).all()
        assert_allclose(objectives, r["objectives"], rtol=1e-4)
