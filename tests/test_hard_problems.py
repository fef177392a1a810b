"""Problems on which a solver must change its method, or its working set, to converge at all."""

import numpy as np
import pytest
import rustglm as rg
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import QuantileRegressor
from table import Oracle


def test_slope_admits_a_cluster_of_more_columns_than_join_at_once():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 500))
    X[:, :150] = X[:, :150] / 3 + rng.standard_normal((150, 1))
    y = X[:, :150].mean(axis=1) + rng.standard_normal(150)
    model = rg.GLMRegressor(penalty=rg.penalties.Slope(0.6), alpha=0.5).fit(X, y)
    # Only the minimiser is a fixed point of a proximal gradient step.
    gradient = (model.predict(X) - y) @ X / 150
    moved = rg.prox.ProxSlope(0.5, 0.6).call(model.coef_ - gradient / 200, 1 / 200)
    assert np.count_nonzero(model.coef_) > 100
    np.testing.assert_allclose(moved, model.coef_, atol=1e-6)


def test_a_square_ridge_with_a_kink():
    rng = np.random.default_rng(0)
    X = rng.binomial(2, rng.uniform(0.05, 0.5, 1000), (1000, 1000)).astype(float)
    y = X[:, :20].sum(axis=1) / 3 + rng.standard_normal(1000)
    model = rg.GLMRegressor("absolute", alpha=1e-3, fit_intercept=False).fit(X, y)
    # The slopes that give these coefficients are a dual point, which bounds the optimum.
    slopes = np.linalg.solve(X.T, model.coef_).clip(-1, 1)
    bound = slopes @ y / 1000 - np.sum((slopes @ X) ** 2) / 2000
    value = np.abs(model.predict(X) - y).mean() + model.coef_ @ model.coef_ / 2000
    assert value == pytest.approx(bound, rel=1e-5)


def test_wide_indicators_under_the_absolute_loss():
    rng = np.random.default_rng(0)
    columns = np.arange(5000) % 10 * 250 + (250 * rng.random(5000) ** 2).astype(int)
    X = sparse.csc_matrix((np.ones(5000), (np.arange(5000) // 10, columns)))
    X = X @ sparse.diags(np.maximum(X.getnnz(axis=0), 1) ** -0.5)
    y = X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(500)
    ours = rg.GLMRegressor("absolute", "l1", 2e-4).fit(X, y)
    theirs = QuantileRegressor(alpha=1e-4).fit(X, y)
    values = [
        np.abs(m.predict(X) - y).mean() + 2e-4 * np.abs(m.coef_).sum() for m in (ours, theirs)
    ]
    assert values[0] == pytest.approx(values[1], rel=2e-6)


def test_a_hinge_path_that_runs_into_separation():
    rng = np.random.default_rng(0)
    X = rng.binomial(2, rng.uniform(0.05, 0.5, 100), (500, 100)).astype(float)
    z = X @ rng.standard_normal(100)
    y = z - z.mean() + 0.3 * z.std() * rng.standard_normal(500) > 0
    options = dict(penalty="l1", fit_intercept=False)
    path = rg.glm_path(X, y, loss="hinge", alphas=20, **options)
    assert path.n_iter.max() < 50
    oracle = Oracle(X, y, "hinge", alpha=path.alphas[-1], **options)
    assert oracle(path.coefs[-1], 0) == pytest.approx(oracle.minimum(), rel=3e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_sparse_path_with_nearly_as_many_non_zeros_as_rows(loss):
    rng = np.random.default_rng(0)
    X = sparse.random(700, 1200, density=0.004, format="csr", random_state=rng)
    y = (X @ rng.standard_normal(1200) + rng.standard_normal(700) > 0).astype(float)
    path = rg.glm_path(X, y, loss=loss, alpha_min_ratio=1e-4, tol=1e-12)
    z = path.decision_function(X)
    pulls = (y - (z if loss == "squared" else expit(z))) @ X / 700 / path.alphas[:, None]
    assert np.abs(pulls).max() < 1 + 1e-3
    np.testing.assert_allclose(
        pulls[path.coefs != 0], np.sign(path.coefs[path.coefs != 0]), atol=1e-3
    )
