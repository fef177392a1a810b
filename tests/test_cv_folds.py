"""How a search splits its rows."""

import numpy as np
import pytest
import rustglm as rg
from cv_loop import ALPHAS, loop_scores, minus_deviance, rows, split_scores
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import LOSSES, cv_estimator, sample

BOOTSTRAP = [
    (rng.integers(0, 600, 600), rng.integers(0, 600, 99))
    for rng in np.random.default_rng(0).spawn(2)
]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "cv",
    [
        ms.TimeSeriesSplit(3, gap=7),
        ms.RepeatedKFold(n_splits=2, n_repeats=3, random_state=0),
        ms.ShuffleSplit(2, train_size=0.3, test_size=0.1, random_state=0),
        BOOTSTRAP,
        [(np.arange(600) % 3 > 0, np.arange(600) % 3 == 0)],
    ],
    ids=["time series", "repeated", "shuffled", "bootstrap", "masks"],
)
def test_any_splitter(loss, cv):
    X, y = sample(loss, 600)
    weights, offset = rows(600)
    folds = cv if isinstance(cv, list) else list(cv.split(X))
    model = cv_estimator(loss, alphas=ALPHAS, cv=cv, standardize=True, tol=1e-13)
    expected = loop_scores(loss, X, y, folds, weights, offset, minus_deviance, standardize=True)
    np.testing.assert_allclose(split_scores(model.fit(X, y, weights, offset)), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "grouped", "splitter"),
    [
        ("squared", False, ms.KFold),
        ("logistic", False, ms.StratifiedKFold),
        ("squared", True, ms.GroupKFold),
        ("logistic", True, ms.StratifiedGroupKFold),
    ],
)
@pytest.mark.parametrize("random_state", [None, 7])
def test_what_a_count_means(loss, grouped, splitter, random_state):
    X, y = sample(loss)
    groups = np.arange(80) % 11 if grouped else None
    folds = splitter(4, shuffle=True, random_state=random_state or 0)
    by_count, by_splitter = (
        cv_estimator(loss, alphas=ALPHAS, cv=cv, random_state=random_state).fit(X, y, groups=groups)
        for cv in (4, folds)
    )
    np.testing.assert_array_equal(split_scores(by_count), split_scores(by_splitter))


def held_out_rows(model, y, **keywords):
    """Of each fold, as a scorer sees them."""
    seen = []
    model.set_params(alphas=[1e9], scoring=lambda _, X, y: seen.append(X[:, 0].astype(int)) or 0)
    model.fit(np.arange(len(y), dtype=float)[:, None], y, **keywords)
    return seen


def test_the_folds_of_many_sorted_rows_are_mixed_and_stratified():
    y = np.repeat([2, 0, 1], [250_000, 30_000, 7])
    folds = held_out_rows(rg.GLMClassifierCV(), y)
    np.testing.assert_array_equal(np.sort(np.concatenate(folds)), np.arange(len(y)))
    for held in folds:
        np.testing.assert_allclose(np.bincount(y[held]), np.bincount(y) / 5, rtol=0.01, atol=1)
        np.testing.assert_allclose(np.bincount(held // 10_000)[:28], 2000, rtol=0.1)


def test_rows_sorted_by_y_choose_as_well_as_mixed_ones():
    X, y = sample("squared", 200)
    order = np.argsort(y)
    mixed = rg.GLMRegressorCV(cv=ms.KFold(5)).fit(X, y).cv_results_["mean_test_score"].max()
    found = rg.GLMRegressorCV().fit(X[order], y[order]).cv_results_["mean_test_score"].max()
    assert found == pytest.approx(mixed, rel=0.1)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_class_with_fewer_rows_than_folds_is_spread_without_a_warning(grouped):
    y = np.repeat([0, 1, 2], [20, 20, 2])
    folds = held_out_rows(rg.GLMClassifierCV(), y, groups=np.arange(42) % 14 if grouped else None)
    assert sorted(np.count_nonzero(y[rows] == 2) for rows in folds) == [0, 0, 0, 1, 1]


def test_an_online_search_shuffles_its_folds():
    X, y = sample("logistic")
    model, grid = rg.OnlineSVMClassifier(), {"lbd": [0.1, 1]}
    folds = ms.StratifiedKFold(3, shuffle=True, random_state=4)
    np.testing.assert_allclose(
        split_scores(rg.OnlineSearchCV(model, grid, cv=3, random_state=4).fit(X, y)),
        split_scores(ms.GridSearchCV(model, grid, cv=folds).fit(X, y)),
    )


def test_repeats_do_not_shrink_the_standard_error():
    X, y = sample("squared", 300)
    folds = list(ms.KFold(5, shuffle=True, random_state=0).split(X))

    def search(cv):
        return rg.GLMRegressorCV(alphas=20, cv=cv, selection="1se").fit(X, y)

    once, copies = search(folds), search(folds * 10)
    errors = split_scores(once).std(axis=1, ddof=1) / np.sqrt(5)
    np.testing.assert_allclose(copies.cv_results_["sem_test_score"], errors)
    assert copies.alpha_ == once.alpha_
    # The standard error of a mean of 300 squared residuals.
    best = once.cv_results_["mean_test_score"].argmax()
    expected = np.std((y - once.path_.predict(X)[best]) ** 2) / np.sqrt(300)
    for cv in (
        ms.RepeatedKFold(n_splits=5, n_repeats=20, random_state=0),
        ms.ShuffleSplit(100, test_size=0.2, random_state=0),
    ):
        assert search(cv).cv_results_["sem_test_score"][best] == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("cv", [ms.GroupKFold(3), 3], ids=str)
@pytest.mark.parametrize(
    "make",
    [
        lambda cv: rg.GLMRegressorCV(alphas=ALPHAS, cv=cv),
        lambda cv: rg.OnlineSearchCV(rg.OnlineGLMRegressor(), {"step": [0.01, 0.1]}, cv=cv),
    ],
    ids=["batch", "online"],
)
def test_a_pipeline_routes_groups_unasked(make, cv):
    (X, y), groups = sample("squared"), np.arange(80) % 7
    with config_context(enable_metadata_routing=True):
        piped = make_pipeline(FunctionTransformer(), make(cv)).fit(X, y, groups=groups)
    direct = make(cv).fit(X, y, groups=groups)
    np.testing.assert_array_equal(split_scores(piped[-1]), split_scores(direct))


def test_every_alpha_sees_the_same_folds_of_an_unseeded_splitter():
    X, y = sample("squared")
    scores = split_scores(rg.GLMRegressorCV(alphas=[1e3, 1e4], cv=ms.KFold(shuffle=True)).fit(X, y))
    np.testing.assert_array_equal(scores[0], scores[1])
