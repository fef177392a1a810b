"""Regressors with several targets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import rustglm as rg
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, MultiTaskLasso, MultiTaskLassoCV, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from support import run_script, sample, storages, table
from table import PENALTIES, REGRESSIONS, Oracle, draw, options_for

FOLDS = KFold(4, shuffle=True, random_state=0)


def several(n=60, d=10, k=3, seed=0):
    (X, _), rng = sample("squared", n, d, seed), np.random.default_rng(seed)
    return X, X[:, :4] @ rng.normal(size=(4, k)) + rng.normal(size=(n, k)) + np.arange(k) * 10


class SeveralOracle(Oracle):
    """The targets' losses add up, and a group spans them."""

    def __init__(self, X, Y, *given, **more):
        super().__init__(X, Y[:, 0], *given, **more)
        self.targets, self.spans = list(Y.T), True


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", REGRESSIONS, ids=str)
def test_every_loss_and_penalty_is_at_its_minimum(loss, penalty):
    X, y, weights, groups = draw(loss, n=40, d=6)
    Y, options = np.c_[y, np.roll(y, 1)], options_for(penalty, groups, 0.03)
    store = sparse.csr_array if len(str(loss) + penalty) % 2 else np.asarray
    model = rg.GLMRegressor(loss, **options).fit(store(X), Y, weights)
    oracle = SeveralOracle(X, Y, loss, sample_weight=weights, **options)
    oracle.check(model.coef_, model.intercept_, model.gap_)


@storages
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(80, 12, 3), (25, 60, 9)], ids=str)
def test_the_multi_task_lasso_is_scikit_learns(shape, intercept, store):
    X, Y = several(*shape)
    weights = np.linspace(0, 2, len(X))
    path = rg.glm_path(
        store(X),
        Y,
        loss="squared",
        penalty="group",
        alphas=12,
        alpha_min_ratio=0.01,
        fit_intercept=intercept,
        sample_weight=weights,
        tol=1e-10,
    )
    assert not path.coefs[0].any()
    assert path.coefs[1].any()
    for k in 1, 6, 11:
        peer = MultiTaskLasso(path.alphas[k], fit_intercept=intercept, tol=1e-12, max_iter=10**5)
        peer.fit(X, Y, weights)
        assert_allclose(path.coefs[k], peer.coef_, atol=1e-5)
        assert_array_equal(path.coefs[k] == 0, peer.coef_ == 0)
        assert_allclose(path.predict(X)[k], peer.predict(X), atol=1e-4)


def test_its_search_is_scikit_learns():
    X, Y = several()
    peer = MultiTaskLassoCV(alphas=15, cv=FOLDS, tol=1e-12, max_iter=10**5).fit(X, Y)
    model = rg.GLMRegressorCV(
        penalty="group", alphas=15, alpha_min_ratio=1e-3, cv=FOLDS, tol=1e-10
    ).fit(X, Y)
    assert_allclose(model.alphas_, peer.alphas_)
    assert_allclose(-model.cv_results_["mean_test_score"], peer.mse_path_.mean(axis=1), rtol=1e-6)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5)


@pytest.mark.parametrize("standardize", [False, True])
def test_spectra_whose_columns_are_nearly_equal(standardize):
    meats = table("tecator_meats")
    Y = meats[["water", "fat", "protein"]]
    X = meats.drop(columns=list(Y)).iloc[:, ::8].to_numpy()
    options = dict(penalty="group", standardize=standardize)
    path = rg.glm_path(X, Y, loss="squared", alphas=10, alpha_min_ratio=1e-5, **options)
    oracle = SeveralOracle(X, Y.to_numpy(), "squared", alpha=path.alphas[-1], **options)
    oracle.check(path.coefs[-1], path.intercepts[-1], path.gaps[-1])


@storages
@pytest.mark.parametrize("shape", [(60, 10, 2), (20, 45, 8)], ids=str)
def test_least_squares_has_scikit_learns_values_and_shapes(shape, store):
    X, Y = several(*shape)
    alphas = np.linspace(0.1, 1, shape[2])
    for alpha, peer in (
        (None, LinearRegression()),
        (0.3, Ridge(0.3 * len(X))),
        (alphas, Ridge(alphas * len(X))),
    ):
        model = rg.GLMRegressor(alpha=alpha, tol=1e-12).fit(store(X), Y)
        assert_allclose(model.predict(X), peer.fit(X, Y).predict(X), atol=1e-5)
        assert (model.coef_.shape, model.intercept_.shape) == (
            peer.coef_.shape,
            peer.intercept_.shape,
        )
        assert model.score(X, Y) == pytest.approx(r2_score(Y, model.predict(X)))


@pytest.mark.parametrize(
    "options",
    [
        dict(loss="negative_binomial"),
        dict(loss="binomial", penalty="firth"),
        dict(loss="poisson", penalty="l1", alpha=0.05, standardize=True, bounds=(-0.1, 1)),
    ],
    ids=str,
)
def test_targets_that_share_no_penalty_are_as_alone(options):
    X, y, *_ = draw(options["loss"], d=4)
    Y, offset = np.c_[y, y[::-1]], np.linspace(0, 0.5, len(y))
    model = rg.GLMRegressor(**options, tol=1e-12, warm_start=True).fit(X, Y, offset=offset)
    alone = [clone(model).fit(X, own, offset=offset) for own in Y.T]
    assert_allclose(model.fit(X, Y, offset=offset).coef_, [own.coef_ for own in alone], atol=1e-5)
    if hasattr(model, "theta_"):
        assert_allclose(model.theta_, [own.theta_ for own in alone], rtol=1e-4)


@pytest.mark.parametrize(
    ("penalty", "cv"), [("l1", FOLDS), ("l2", FOLDS), ("l2", "loo"), ("l1", "loo")]
)
def test_each_target_may_choose_its_own_alpha(penalty, cv, tmp_path):
    X, Y = several(k=6)
    Y[:, 1] = np.sin(np.arange(60))
    options = dict(penalty=penalty, alphas=np.logspace(-2, 1, 9), cv=cv, keep_folds=True, tol=1e-12)
    rg.GLMRegressorCV(alpha_per_target=True, **options).fit(X, Y).save(tmp_path / "model")
    model, alone = (
        rg.load(tmp_path / "model"),
        [rg.GLMRegressorCV(**options).fit(X, y) for y in Y.T],
    )
    assert len(set(model.alpha_)) > 1
    for name in "alpha_", "alpha_1se_", "coef_", "intercept_", "oof_predictions_":
        expected = np.array([getattr(own, name) for own in alone])
        assert_allclose(getattr(model, name), expected.T if "oof" in name else expected, atol=1e-5)
    assert_allclose(
        model.cv_results_["target1_mean_test_score"],
        alone[1].cv_results_["mean_test_score"],
        rtol=1e-6,
    )
    assert_allclose(clone(model.at("best")).fit(X, Y).coef_, model.coef_, atol=1e-5)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("penalty", ["group", "multitype", "l2"])
def test_a_frame_fits_as_its_matrix(penalty, library):
    cars = table("datacar")[:400]
    X, Y = (
        library(cars[["veh_value", "area", "gender"]].to_dict("list")),
        library(cars[["exposure", "agecat"]].to_dict("list")),
    )
    model = rg.GLMRegressor(penalty=penalty, alpha=0.01, tol=1e-12).fit(X, Y)
    if penalty != "multitype":
        groups = model.coef_terms_ if penalty == "group" else None
        plain = (
            clone(model)
            .set_params(feature_groups=groups)
            .fit(model.design_matrix(X), np.asarray(Y))
        )
        assert_allclose(model.coef_, plain.coef_, atol=1e-5)
    parts = model.contributions(X)
    assert_allclose(parts[1].sum(axis=1) + model.intercept_[1], model.predict(X)[:, 1])
    assert "area[B]" in str(model.summary())
    assert_allclose(model.residuals(X, Y, "response"), np.asarray(Y) - model.predict(X))


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_threads_change_no_bit(loss):
    X, Y = several(3000, 30, 5)
    one, two = (
        rg.GLMRegressorCV(loss, "group", 6, cv=2, n_jobs=k, alpha_min_ratio=0.01).fit(X, Y)
        for k in (1, 2)
    )
    assert_array_equal(one.path_.coefs, two.path_.coefs)


def test_one_wild_value_does_not_loosen_the_other_rows():
    X, Y = several()
    wild, mild = Y.copy(), Y.copy()
    wild[3, 1], mild[3, 1] = 1e15, 1e3
    found, expected = (
        rg.GLMRegressor("huber", "group", 0.05).fit(X, y).coef_ for y in (wild, mild)
    )
    assert_allclose(found, expected, atol=1e-3)


def test_separation_names_its_column():
    X = pd.DataFrame({"rare": np.arange(30) < 3, "x": np.sin(np.arange(30))}).astype(float)
    Y = np.c_[1 + np.arange(30) % 3, np.arange(30) >= 3]
    with pytest.warns(ConvergenceWarning, match="by column 'rare'"):
        rg.GLMRegressor("poisson").fit(X, Y)


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (rg.GLMRegressor(), np.nan, r"target 2: y must not contain NaN or infinity; y\[4\]"),
        (rg.GLMRegressor("poisson"), -1, r"target 2: y must not be negative; y\[4\]"),
        (rg.GLMRegressor(), 1e200, "rescale y"),
        (rg.GLMRegressor(alpha=[1, 2]), 1, r"alpha must have shape \(3,\)"),
        (rg.GLMRegressor(penalty="group", alpha=[1, 2, 3]), 1, "alpha must be one number"),
        (rg.GLMRegressor(covariance="HC0"), 1, "several outputs"),
        (rg.GLMRegressorCV("negative_binomial"), 1, "theta of its own"),
        (rg.GLMRegressorCV(penalty="group", alpha_per_target=True), 1, "alpha_per_target.*spans"),
        (rg.GLMRegressorCV(scoring="max_error", cv="loo"), 1, "scoring"),
    ],
)
def test_bad_input_is_named(model, change, message):
    X, Y = several()
    Y = np.abs(Y)
    Y[4, 2] = change
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


def test_a_target_of_text_is_named():
    X, Y = several()
    with pytest.raises(ValueError, match="target 3: y must hold real numbers"):
        rg.GLMRegressor().fit(X, pd.DataFrame(Y).assign(name="a"))


def test_a_score_needs_every_target():
    X, Y = several()
    with pytest.raises(ValueError, match="each of the model's 3 targets"):
        rg.GLMRegressor().fit(X, Y).score(X, Y[:, 0])


@pytest.mark.parametrize("options", ["penalty='l2', cv='loo'", "penalty='l2'", "penalty='group'"])
def test_memory_grows_with_neither_rows_times_alphas_nor_copies_of_x(options):
    grown = run_script(f"""
        import resource, numpy as np, rustglm as rg
        rng = np.random.default_rng(0)
        X, Y = rng.random((20_000, 20)), rng.random((100, 20_000)).T
        model = rg.GLMRegressorCV({options}, alphas=np.logspace(0, -3, 40), n_jobs=2)
        model.fit(X[:100], Y[:100, :2])
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        model.fit(X, Y)
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / Y.nbytes)
    """)
    # All predictions would be 40 times Y, and an X for each target 20 times.
    assert float(grown) < 8
