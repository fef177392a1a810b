"""Grids of alphas, checked and put in the core's terms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._checks import Floats, count, floats, is_integer, non_negative, number, vector
from ._penalty import Penalty
from ._problem import AnyProblem

MOST_ALPHAS = 100_000

#: Values that never rise, or a count and the last over the first.
Alphas = Floats | tuple[int, float]
Places = NDArray[np.intp]


def make_grid(options: Any, penalty: Penalty, problem: AnyProblem) -> tuple[Alphas, Places]:
    """The grid for the core, and where each of its alphas stands in the user's order."""
    if penalty.l1_ratio is None and not penalty.blocks:
        raise ValueError("penalty='none' has no alpha to vary; use GLMClassifier or GLMRegressor")
    if is_integer(options.alphas):
        if options.alpha_min_ratio is not None:
            ratio = number(options.alpha_min_ratio, "alpha_min_ratio", 1, positive=True)
        else:
            # A ridge's grid starts three decades above the lasso's, and ends where that does.
            n, d = problem.shape
            ratio = (1e-4 if n > d else 1e-2) * (1e-3 if penalty.l1_ratio == 0 else 1)
        size = count(options.alphas, "alphas", MOST_ALPHAS)
        return (size, ratio), np.arange(size)
    if options.alpha_min_ratio is not None:
        raise ValueError("alpha_min_ratio has no effect when alphas gives the values")
    alphas = floats(options.alphas, "alphas")
    if alphas.ndim != 1 or not 1 <= len(alphas) <= MOST_ALPHAS:
        raise ValueError(f"alphas must be a count, or a list of 1 to {MOST_ALPHAS} values")
    non_negative(vector(alphas, "alphas", len(alphas)), "alphas")
    places = np.argsort(-alphas, kind="stable")
    return alphas[places], places
