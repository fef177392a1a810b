"""The oracles themselves: they find known minima, and they catch a fit that claims too much."""

from math import log

import numpy as np
import pytest
import rustglm as rg
from support import TOY_A, TOY_B, TOY_C, TOY_D, Objective, fitted, sample
from table import Oracle


@pytest.mark.parametrize("kind", [Objective, Oracle])
@pytest.mark.parametrize(
    ("data", "loss", "penalty", "alpha", "w", "b"),
    [
        (TOY_A, "squared", "l2", 5, [1], 5),
        (TOY_B, "logistic", "l1", 1 / 16, [2 * log(5 / 3)], log(3 / 5)),
        (TOY_C, "poisson", "none", 0, [log(3)], log(2)),
        (TOY_D, "squared", "l1", 0.1, [0.8, -0.7], 0),
    ],
)
def test_a_known_minimum_is_found(data, loss, penalty, alpha, w, b, kind):
    objective = kind(*data, loss, penalty, alpha)
    assert objective.minimum() == pytest.approx(objective(np.array(w, float), b), rel=2e-12, abs=0)


def test_a_minimum_on_an_unbounded_set_is_found():
    # The second column fits its row for any large coefficient. The other rows cost 1 on average.
    X, y = np.array([[1.0, 0], [1, 0], [-1, 0], [-1, 0], [0, 1]]), np.array([0, 1, 0, 1, 1])
    assert Oracle(X, y, "hinge", "none").minimum() == pytest.approx(0.8, rel=2e-12, abs=0)


@pytest.mark.parametrize("kind", [Objective, Oracle])
def test_an_understated_gap_is_caught(kind):
    X, y = sample("poisson")
    w, b = fitted(rg.GLMRegressor("poisson", "l1", 0.03, tol=1e-13).fit(X, y))
    objective = kind(X, y, "poisson", "l1", 0.03)
    excess = 1 - objective(w, b) / objective(w, b + 5e-5)
    assert 1e-9 < excess < 1e-8
    objective.check(w, b + 5e-5, 1.1 * excess)
    with pytest.raises(AssertionError):
        objective.check(w, b + 5e-5, 0.9 * excess)
