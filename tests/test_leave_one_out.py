"""`cv="loo"`, beside leaving out each row in turn."""

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import RidgeCV
from sklearn.metrics import get_scorer, median_absolute_error, r2_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut
from support import Objective, cv_estimator, sample, storages, table

ALPHAS = np.logspace(1, -4, 7)


def left_out(X, y, alpha, weights, factors=1.0, intercept=True):
    """Each row's prediction by a ridge on the others, from a least-squares problem in NumPy."""
    found, roots = [], np.diag(np.sqrt(alpha * np.broadcast_to(factors, X.shape[1])))
    for i in range(len(y)):
        s = np.where(np.arange(len(y)) == i, 0, weights) / (weights.sum() - weights[i])
        centre, level = intercept * s @ X, intercept * s @ y
        stacked = np.r_[(X - centre) * np.sqrt(s)[:, None], roots]
        side = np.r_[(y - level) * np.sqrt(s), np.zeros(len(roots))]
        sizes = np.linalg.norm(stacked, axis=0)
        found.append(level + (X[i] - centre) @ (np.linalg.lstsq(stacked / sizes, side)[0] / sizes))
    return np.array(found)


def ridge(**options):
    return rg.GLMRegressorCV(**dict(penalty="l2", alphas=ALPHAS, cv="loo") | options)


@storages
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "weighted", "raw"])
@pytest.mark.parametrize("shape", [(40, 5), (25, 50), (36, 34)], ids=str)
def test_a_ridge_equals_brute_force(shape, kind, intercept, store):
    (X, y), rng = sample("squared", *shape), np.random.default_rng(1)
    weights = rng.exponential(size=len(y)) * (rng.random(len(y)) > 0.1)
    weights = np.ones(len(y)) if kind == "plain" else weights
    if kind == "raw":
        X = X * 10.0 ** rng.integers(-2, 5, shape[1]) + 100 * intercept
    offset = rng.normal(size=len(y))
    model = ridge(fit_intercept=intercept, keep_folds=True).fit(
        store(X), y + offset, weights, offset
    )
    expected = {a: left_out(X, y, a, weights, intercept=intercept) for a in ALPHAS}
    errors = [np.average((y - z) ** 2, weights=weights) for z in expected.values()]
    assert_allclose(-model.cv_results_["mean_test_score"], errors, rtol=1e-5)
    assert_allclose(model.oof_predictions_ - offset, expected[model.alpha_], atol=1e-5)
    assert not hasattr(model, "selection_frequency_")


def test_a_free_column_and_a_row_with_most_of_the_weight():
    (X, y), weights = sample("squared", 30, 6), np.r_[200.0, np.ones(29)]
    factors = np.array([0, 1, 2, 0.5, 1, 1])
    found = ridge(penalty_factor=factors).fit(X, y, weights).cv_results_["mean_test_score"]
    errors = [(y - left_out(X, y, alpha, weights, factors)) ** 2 for alpha in ALPHAS]
    assert_allclose(-found, np.average(errors, axis=1, weights=weights), rtol=1e-6)


def test_the_table_is_that_of_the_splitter():
    X, y = sample("squared", 40, 7)
    quick, slow = (ridge(cv=cv, tol=1e-12).fit(X, y) for cv in ("loo", LeaveOneOut()))
    for name, column in quick.cv_results_.items():
        assert_allclose(column, slow.cv_results_[name], rtol=1e-6, err_msg=name)
    assert (quick.alpha_best_, quick.alpha_1se_) == (slow.alpha_best_, slow.alpha_1se_)


@pytest.mark.parametrize("shape", [(700, 400), (400, 900), (500, 480)], ids=str)
@pytest.mark.parametrize("targets", [1, 30])
def test_larger_ridges_equal_scikit_learns_on_any_threads(shape, targets):
    (X, _), rng, alphas = (
        sample("squared", *shape),
        np.random.default_rng(0),
        np.logspace(2, -3, 30),
    )
    y = (
        X[:, :40] @ rng.normal(size=(40, targets)) + 4 * rng.normal(size=(len(X), targets))
    ).squeeze()
    one, two = (ridge(alphas=alphas, alpha_per_target=True, n_jobs=k).fit(X, y) for k in (1, 2))
    peer = RidgeCV(alphas * (len(X) - 1), alpha_per_target=True, store_cv_results=True).fit(X, y)
    expected = peer.cv_results_.reshape(-1, len(alphas)).mean(axis=0)
    assert_allclose(-one.cv_results_["mean_test_score"], expected, rtol=1e-7)
    assert_allclose(one.alpha_ * (len(X) - 1), peer.alpha_)
    assert_array_equal(one.path_.coefs, two.path_.coefs)
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])


@storages
@pytest.mark.parametrize("shape", [(300, 40), (40, 120), (90, 85)], ids=str)
def test_a_decomposed_path_is_within_its_gaps(shape, store, capsys):
    X, y = sample("squared", *shape)
    X, weights = X * np.logspace(-2, 3, shape[1]), np.linspace(0, 2, len(y))
    options = dict(penalty="l2", sample_weight=weights)
    path = rg.glm_path(
        store(X), y, loss="squared", alphas=np.logspace(8, -9, 35), verbose=2, **options
    )
    assert "one decomposition" in capsys.readouterr().out
    for k in range(0, 26, 5):
        objective = Objective(X, y, "squared", alpha=path.alphas[k], **options)
        objective.check(path.coefs[k], path.intercepts[k], path.gaps[k])


def real_rows(name):
    if name == "cancer":
        X, y = load_breast_cancer(return_X_y=True)
        return ((X - X.mean(0)) / X.std(0))[::3], y[::3], {}
    if name == "colon":
        X = table("colon")
        X, y = np.log(X.iloc[:, 1:301].to_numpy(float)), X.iloc[:, 0]
        return X - X.mean(0), y, {}
    cars = table("datacar").iloc[::40]
    cars = pd.concat([cars[cars.numclaims > 0], cars[cars.numclaims == 0][:120]])
    return (
        cars[["veh_value", "veh_body", "area", "gender"]],
        cars.numclaims,
        dict(offset=np.log(cars.exposure)),
    )


@pytest.mark.parametrize("penalty", ["l1", "l2", "elasticnet"])
@pytest.mark.parametrize(
    ("name", "loss"), [("cancer", "logistic"), ("colon", "logistic"), ("cars", "poisson")]
)
def test_the_approximation_is_within_two_percent_on_real_rows(name, loss, penalty):
    X, y, rows = real_rows(name)
    ratio = 1e-5 if penalty == "l2" else 0.1 if name == "colon" else 0.01
    quick = cv_estimator(loss, penalty=penalty, alphas=7, alpha_min_ratio=ratio, cv="loo")
    found = quick.fit(X, y, **rows).cv_results_["mean_test_score"]
    slow = cv_estimator(loss, penalty=penalty, alphas=quick.alphas_, cv=LeaveOneOut())
    assert_allclose(found, slow.fit(X, y, **rows).cv_results_["mean_test_score"], rtol=0.02)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_interpolated_leverages_on_rows_too_many_to_refit(loss, penalty):
    X, y = sample(loss, n=6000, d=60)
    alphas = rg.glm_path(X, y, loss=loss, penalty=penalty).alphas
    model = cv_estimator(loss, penalty=penalty, alphas=alphas, cv="loo", tol=1e-10).fit(X, y)
    for k in 25, 52, 77, 90:
        # Rad and Maleki's formula.
        w, z = model.path_.coefs[k], model.path_.decision_function(X)[k]
        A, mean = (
            np.c_[np.ones(len(y)), X[:, w != 0]],
            np.exp(z) if loss == "poisson" else 1 / (1 + np.exp(-z)),
        )
        curvature = mean if loss == "poisson" else mean * (1 - mean)
        ridges = (penalty == "l2") * alphas[k] * len(y) * np.diag(np.arange(A.shape[1]) > 0)
        q = np.sum(A * np.linalg.solve(A.T * curvature @ A + ridges, A.T).T, axis=1)
        moved = z + (mean - y) * q / (1 - curvature * q)
        expected = 2 * Objective(np.zeros((len(y), 1)), y, loss, offset=moved)(np.zeros(1), 0)
        assert -model.cv_results_["mean_test_score"][k] == pytest.approx(expected, rel=5e-4)


@pytest.mark.filterwarnings("ignore:The best score is at the smallest alpha")
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_alphas_with_leverages_near_one_cannot_win(loss):
    X, y = sample(loss, n=40, d=150)
    model = cv_estimator(loss, cv="loo", alphas=20, alpha_min_ratio=1e-5).fit(X, y)
    scores = model.cv_results_["mean_test_score"]
    assert np.isneginf(scores[-3:]).all()
    assert np.isfinite(scores[model.alphas_ == model.alpha_]).all()
    with pytest.raises(ValueError, match=r"leverage near 1.*folds"):
        cv_estimator(loss, cv="loo", alphas=model.alphas_[-2:]).fit(X, y)


def test_a_win_at_the_last_trusted_alpha_warns():
    X, _ = sample("squared", n=30, d=26, density=1)
    with pytest.warns(UserWarning, match=r"cannot be trusted below.*folds"):
        rg.GLMRegressorCV(cv="loo").fit(
            np.c_[X, X[:, 0] * X[:, 1]], X.sum(axis=1) + X[:, 0] * X[:, 1]
        )


@pytest.mark.parametrize(
    "scoring", ["r2", "deviance_explained", "neg_median_absolute_error", "roc_auc"]
)
def test_other_scores_are_those_of_the_pooled_predictions(scoring):
    loss = "logistic" if scoring == "roc_auc" else "squared"
    X, y = sample(loss)
    model = cv_estimator(
        loss, penalty="l2", alphas=ALPHAS, cv="loo", scoring=scoring, keep_folds=True
    ).fit(X, y)
    metric = {"roc_auc": roc_auc_score, "neg_median_absolute_error": median_absolute_error}.get(
        scoring, r2_score
    )
    expected = metric(y, model.oof_predictions_.reshape(len(y), -1)[:, -1])
    assert abs(model.cv_results_["mean_test_score"].max()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        (dict(loss="quantile"), "loss='quantile'"),
        (dict(loss="huber"), "loss='huber'"),
        (dict(loss=rg.losses.Poisson("identity")), "loss=Poisson"),
        (dict(penalty="tv"), "penalties 'l1'"),
        (dict(relax=True), "relax=True"),
    ],
)
def test_what_is_not_covered_points_to_folds(options, fault):
    with pytest.raises(ValueError, match=f"cv='loo'.*{fault}.*use folds"):
        rg.GLMRegressorCV(cv="loo", **options).fit(*sample("poisson"))


def test_other_refusals():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match=r"more than two classes; use folds"):
        rg.GLMClassifierCV(cv="loo").fit(X, y)
    with pytest.raises(ValueError, match=r"groups.*use folds"):
        ridge().fit(X, y, groups=y)
    with pytest.raises(ValueError, match="selection='1se' needs"):
        ridge(scoring=get_scorer("r2"), selection="1se").fit(X, y)
    with pytest.raises(ValueError, match="at least two rows"):
        ridge().fit(X, y, np.arange(150) == 3)
    with pytest.raises(ValueError, match="NaN or infinity at row 7, column 2"):
        ridge().fit(np.where(np.arange(600).reshape(150, 4) == 30, np.nan, X), y)
    wide = sparse.random_array((5000, 6000), density=1e-3, rng=0)
    with pytest.raises(ValueError, match=r"cannot factorise.*use folds"):
        rg.GLMClassifierCV(penalty="l2", alphas=[1.0], cv="loo").fit(wide, np.arange(5000) % 2)


def test_a_constant_target_and_a_constant_column():
    X, y = sample("squared", 30, 40)
    X[:, 3] = 0.1
    assert not ridge().fit(X, y).path_.coefs[:, 3].any()
    flat = ridge().fit(X, np.full(30, 0.3))
    assert (flat.intercept_, flat.coef_.any(), flat.converged_) == (0.3, False, True)
