"""The depth of automatic grids."""

import numpy as np
import pytest
import rustglm as rg
from scipy import sparse
from sklearn.linear_model import LinearRegression
from support import storages


def unequal(scales, n=300):
    """y follows column 1, and R2 is about 0.92 at best."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, len(scales)))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X * scales, X[:, 1] + 0.3 * rng.normal(size=n)


def decades(X, y, **options):
    first, last = rg.glm_path(X, y, **dict(loss="squared", alphas=2) | options).alphas
    return round(np.log10(first / last), 9)


def least_squares(X, y):
    X = X / X.std(axis=0)
    return LinearRegression().fit(X, y).score(X, y)


@pytest.mark.parametrize("scales", [(1e7, 1, 1), (1, 1e-7, 1)], ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"loss": "huber"},
        {"penalty": "l2"},
        {"penalty": "elasticnet", "l1_ratio": [0.5, 1]},
    ],
    ids=str,
)
def test_a_search_reaches_the_small_columns(options, scales):
    X, y = unequal(scales)
    model = rg.GLMRegressorCV(**options).fit(X, y)
    assert model.score(X, y) == pytest.approx(least_squares(X, y), abs=0.005)


@pytest.mark.parametrize("penalty", ["tv", "slope", "group"])
def test_a_path_under_a_coupled_penalty_reaches_them(penalty):
    X, y = unequal((1e5, 1, 1e5))
    options = dict(penalty=penalty, feature_groups=[0, 1, 0] if penalty == "group" else None)
    fitted = rg.glm_path(X, y, loss="squared", alphas=20, **options).predict(X)[-1]
    assert 1 - np.var(y - fitted) / np.var(y) == pytest.approx(least_squares(X, y), abs=1e-4)


def test_wide_data_reaches_them():
    X, y = unequal([1e7] + [1] * 99, n=60)
    y += 3 * X[:, 0] / 1e7
    assert rg.GLMRegressorCV().fit(X, y).coef_[1] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1), (1, 1e9)])
def test_a_ridge_term_lets_go_whatever_the_units(x_unit, y_unit, penalty):
    X, y = unequal([x_unit] * 3)
    path = rg.glm_path(X, y * y_unit, loss="squared", penalty=penalty)
    expected = LinearRegression().fit(X, y * y_unit).coef_
    assert path.coefs[-1, 1] == pytest.approx(expected[1], rel=0.01)


@storages
@pytest.mark.parametrize(
    ("scales", "options", "expected"),
    [
        ((1, 1, 1), {}, 4),
        ((9, 1, 1), {}, 4),
        ((1e7, 1, 1), {}, 11),
        ((1e7, 1, 1), {"standardize": True}, 4),
        ((1e7, 1, 1), {"alpha_min_ratio": 1e-3}, 3),
        ((1e7, 1, 1), {"penalty_factor": [1e7, 1, 1]}, 4),
        ((1e7, 1, 1), {"penalty_factor": [0, 1, 1]}, 4),
        ((1, 1, 1e-7), {"penalty_factor": [1, 1, np.inf]}, 4),
        ((1, 1, 1e-7), {"bounds": ([-9, -9, 0], [9, 9, 0])}, 4),
        ((1, 1, 1), {"penalty_factor": [1e-5, 1, 1], "standardize": True}, 9),
        ((1, 1, 1), {"penalty": "l2"}, 7),
        ((1, 1e-3, 1), {"penalty": "l2"}, 13),
        ((1, 1, 1e-100), {}, 34),
    ],
    ids=str,
)
def test_the_depth_of_the_default_grid(scales, options, expected, store):
    X, y = unequal(scales)
    assert decades(store(X), y, **options) == expected


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_columns_without_a_scale_do_not_deepen_the_grid(dtype, store):
    (X, y), rows = unequal((1, 1, 1)), np.arange(300)
    noise = np.where(rows % 3, dtype(0.3), np.nextafter(dtype(0.3), dtype(1)))
    others = [noise, np.zeros(300), np.full(300, 1e9), rows == 5, 1e9 * (rows == 0)]
    X = np.column_stack([X, *others]).astype(dtype)
    assert decades(store(X), y, sample_weight=rows > 0) == 4


def test_rare_words_do_not_deepen_the_grid():
    rng = np.random.default_rng(0)
    counts = rng.poisson(1 / np.arange(1, 2001), (500, 2000))
    X = sparse.csr_array(counts / np.linalg.norm(counts, axis=1, keepdims=True))
    assert decades(X, rng.normal(size=500)) == 2


def test_a_deep_search_keeps_fine_steps_and_a_path_its_count():
    X, y = unequal((1e8, 1, 1))
    assert -np.diff(np.log10(rg.GLMRegressorCV().fit(X, y).alphas_)).min() <= 1.5 * 4 / 99
    assert len(rg.glm_path(X, y, loss="squared").alphas) == 100


def test_a_search_finds_the_difference_of_two_nearly_equal_columns():
    rng = np.random.default_rng(0)
    start, duration = 1.7e12 + rng.uniform(0, 3e8, 200), rng.uniform(0, 2000, 200)
    X, y = np.c_[start, start + duration], duration / duration.std() + 0.3 * rng.normal(size=200)
    expected = least_squares(np.c_[start, duration], y)
    assert rg.GLMRegressorCV().fit(X, y).score(X, y) == pytest.approx(expected, abs=0.005)
    # A column that is an exact copy has nothing to add.
    assert len(rg.GLMRegressorCV().fit(np.c_[duration, -duration / 2], y).alphas_) == 100


def test_a_score_that_has_levelled_off_is_chosen_inside_the_grid():
    def scoring(model, X, y):
        return -1 - model.alpha

    model = rg.GLMRegressorCV(scoring=scoring).fit(*unequal((1, 1, 1)))
    assert model.alphas_[-1] < model.alpha_ == model.alpha_1se_ < model.alphas_[-1] + 5e-5
    assert len(model.alphas_) == 100


def test_the_grid_grows_on_while_its_gains_shrink():
    def scoring(model, X, y):
        return -(model.alpha**0.35)

    model = rg.GLMRegressorCV(scoring=scoring).fit(*unequal((1, 1, 1)))
    assert model.alphas_[-1] < model.alpha_ < 1e-10
