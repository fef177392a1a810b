"""Hard fits on R data sets, reduced to generated columns of the same kinds."""

import warnings

import dask.array as da
import numpy as np
import pytest
import rustglm as rg
from raw_tables import hard_case
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from table import Oracle, model_for

#: The loss, its classes, the penalty, alpha, the columns, the rows and a seed.
CASES = [
    ("logistic", 2, "slope", 0.0001, "7 9 n s p p p", 91, 0),  # stevedata/DAPO
    ("hinge", 4, "none", None, "c s", 55, 11),  # Stat2Data/Political
    ("hinge", 2, "none", None, "m 9", 96, 0),  # dslabs/stars
    ("logistic", 7, "none", None, "2 n 5 8 8 9 7 2", 200, 3),  # openintro/smoking
    ("hinge", 2, "slope", 0.0001, "m 3 c 9", 200, 5),  # openintro/blizzard_salary
    ("poisson", 0, "tv", 0.0001, "s c p n 2 m 3", 200, 0),  # openintro/email_test
    ("poisson", 0, "slope", 0.0001, "s c p n 2 m 3", 200, 0),  # openintro/email_test
    ("hinge", 5, "none", None, "2 c 2 s n 6 8 7 7", 83, 0),  # openintro/yrbss_samp
    ("squared", 0, "tv", 0.0001, "u n s c", 200, 0),  # wooldridge/catholic
    ("hinge", 3, "none", None, "m d d 2 2 4 3 4 s", 200, 1),  # mlmRev/guImmun
    ("hinge", 2, "none", None, "n 9 u 2 2 s 4 c", 200, 1),  # survival/cgd
    ("squared", 0, "tv", 0.0001, "2 n c 3 2 m m", 200, 0),  # Ecdat/Treatment
    ("gamma", 0, "tv", 0.0001, "u m 7 y n c", 200, 0),  # mosaicData/Births
    ("hinge", 7, "none", None, "y n c 2 s", 100, 0),  # Stat2Data/Film
    ("logistic", 4, "tv", 0.0001, "u u c n", 32, 0),  # stevedata/recessions
    ("logistic", 2, "tv", 0.0001, "n c u", 200, 0),  # openintro/cpu
    ("huber", 0, "slope", 0.0007, "m 9 p d c n s", 200, 0),  # stevedata/ESS9GB
    ("quantile", 0, "tv", 0.01, "m 9 p c n s", 200, 0),  # stevedata/ESS9GB
    ("modified_huber", 2, "slope", 0.01, "m p c s n", 200, 0),  # mlmRev/egsingle
    ("quantile", 0, "slope", 0.01, "m u n c 5 7 4 7 4", 200, 0),  # mosaicData/Gestation
    ("quantile", 0, "slope", 0.0001, "m u n 5 7 c 4 7 4", 200, 0),  # mosaicData/Gestation
    ("poisson", 0, "tv", 0.01, "m u n c 5 7 4 7 4", 200, 0),  # mosaicData/Gestation
    ("logistic", 4, "none", None, "m u n c 5 7 4 7 9", 200, 3),  # mosaicData/Gestation
    ("modified_huber", 8, "tv", 0.001, "m u n c 5 7 4 7 4", 200, 0),  # mosaicData/Gestation
    ("squared", 0, "tv", 0.0001, "m u n c 5 7 4 7 4", 200, 0),  # mosaicData/Gestation
    ("logistic", 2, "tv", 0.006, "s p", 169, 1),  # causaldata/avocado
    ("quantile", 0, "tv", 0.01, "p n c p p", 200, 0),  # openintro/cia_factbook
    ("squared", 0, "tv", 1.0, "y 4 4 m n c m s u", 50, 0),  # Ecdat/terrorism
    ("hinge", 2, "none", None, "9 n", 200, 0),  # drc/metals
]


def is_separable(X, y):
    """By a linear program: can every margin to another class rise or stay, and some rise?"""
    varied = X[:, np.ptp(X, axis=0) > 0]
    design = np.c_[np.ones(len(y)), (varied - varied.mean(0)) / varied.std(0)]
    units = np.eye(y.max() + 1)
    pairs = [(units[y] - unit)[:, :, None] * design[:, None, :] for unit in units]
    margins = np.concatenate(pairs).reshape(-1, len(units) * design.shape[1])
    return -linprog(-margins.sum(0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-6


def fit_and_warning(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X, y)
    return " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize(("loss", "classes", "penalty", "alpha", "columns", "n", "seed"), CASES)
def test_a_hard_table(loss, classes, penalty, alpha, columns, n, seed):
    X, y, _ = hard_case(loss, classes, columns, n, seed)
    model = model_for(loss, penalty=penalty, alpha=alpha)
    said = fit_and_warning(model, X, y)
    free = {"none": X, "tv": X.sum(axis=1, keepdims=True)}.get(penalty, X[:, :0])
    if loss == "logistic" and is_separable(free, y):
        assert "no minimiser" in said
        return
    assert model.converged_
    assert not said
    oracle = Oracle(X, y, loss, penalty, alpha or 0.0)
    least = oracle.minimum()
    assert oracle(model.coef_, model.intercept_) - least <= 1e-6 * max(least, 1e-6)


def far_rows(classes, is_crossed):
    """The second column is 0 but in two rows, which the first fits with margins of over 100.

    It separates them, unless it `is_crossed`: then it can help one only at the other's cost.
    """
    rng = np.random.default_rng(0)
    x = np.r_[150, 400, rng.normal(size=98)]
    y = np.digitize(x + rng.logistic(size=100), np.linspace(-1, 1, classes + 1)[1:-1])
    return np.c_[x, np.r_[1, -1 if is_crossed else 1, np.zeros(98)]], y


@pytest.mark.parametrize("on_dask", [False, True])
@pytest.mark.parametrize("is_crossed", [False, True])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_huge_margins_are_told_from_separation(classes, is_crossed, on_dask):
    X, y = far_rows(max(classes, 2), is_crossed)
    assert is_separable(X, y) != is_crossed
    model = rg.GLMClassifier(penalty="none") if classes else rg.GLMRegressor("poisson")
    y = y if classes else 1 - y
    said = fit_and_warning(model, *(da.from_array(a, 50) if on_dask else a for a in (X, y)))
    assert model.converged_ == is_crossed
    assert ("by column 1;" in said) != is_crossed


def test_a_ridge_whose_tube_holds_every_target_is_exactly_zero():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 110)) * np.geomspace(1e-2, 1e5, 110), rng.uniform(0.1, 1.3, 1500)
    model = rg.GLMRegressor("epsilon_insensitive", alpha=1).fit(X, y)
    assert not model.coef_.any()
    assert np.abs(y - model.intercept_).max() < 1
