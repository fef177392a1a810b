"""Penalty options and grids of alphas, checked and put in the core's terms."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._checks import (
    Floats,
    count,
    flag,
    floats,
    is_integer,
    non_negative,
    number,
    one_of,
    refuse_where,
    vector,
)

MOST_ALPHAS = 100_000

#: Each penalty's share of L1; the elastic net's is the default of `l1_ratio`.
L1_RATIOS = {"none": None, "l1": 1.0, "l2": 0.0, "elasticnet": 0.5}

#: Values that never rise, or a count and the last over the first.
Alphas = Floats | tuple[int, float]
Places = NDArray[np.intp]


class Penalty(NamedTuple):
    l1_ratio: float | None
    factors: Floats | None
    bounds: tuple[Floats, Floats] | None
    standardize: bool


def _bounds(bounds: Any, n_features: int) -> tuple[Floats, Floats]:
    if not (
        isinstance(bounds, tuple | list | np.ndarray) and np.iterable(bounds) and len(bounds) == 2
    ):
        raise ValueError(f"bounds must be a pair (lower, upper); got {bounds!r}")
    lower, upper = (
        vector(default if side is None else side, f"bounds[{k}]", n_features, infinite=True)
        for k, (side, default) in enumerate(zip(bounds, (-np.inf, np.inf), strict=True))
    )
    empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    refuse_where(empty, lower, "bounds[0]", "must leave a finite value up to bounds[1]")
    return lower, upper


def make_penalty(options: Any, l1_ratio: Any, n_features: int) -> Penalty:
    """`options` has the estimators' penalty options as attributes."""
    name = one_of(options.penalty, "penalty", L1_RATIOS)
    ignored = {
        "l1_ratio": l1_ratio is not None and name != "elasticnet",
        "penalty_factor": options.penalty_factor is not None and name == "none",
        "feature_groups": options.feature_groups is not None,
    }
    for option in filter(ignored.get, ignored):
        raise ValueError(f"{option} has no effect with penalty={name!r}; leave it as None")

    bounds = None if options.bounds is None else _bounds(options.bounds, n_features)
    factors = None
    if options.penalty_factor is not None:
        factors = vector(options.penalty_factor, "penalty_factor", n_features, infinite=True)
        non_negative(factors, "penalty_factor")
        if bounds is not None:
            clash = np.isinf(factors) & ((bounds[0] > 0) | (bounds[1] < 0))
            refuse_where(clash, factors, "penalty_factor", "must be finite where bounds exclude 0")
    ratio = L1_RATIOS[name] if l1_ratio is None else number(l1_ratio, "l1_ratio", 1)
    return Penalty(ratio, factors, bounds, flag(options.standardize, "standardize"))


def make_grid(options: Any, penalty: Penalty, shape: tuple[int, int]) -> tuple[Alphas, Places]:
    """The grid for the core, and where each of its alphas stands in the user's order."""
    if penalty.l1_ratio is None:
        raise ValueError("penalty='none' has no alpha to vary; use GLMClassifier or GLMRegressor")
    if is_integer(options.alphas):
        if options.alpha_min_ratio is not None:
            ratio = number(options.alpha_min_ratio, "alpha_min_ratio", 1, positive=True)
        else:
            # A ridge's grid starts three decades above the lasso's, and ends where that does.
            ratio = (1e-4 if shape[0] > shape[1] else 1e-2) * (1e-3 if penalty.l1_ratio == 0 else 1)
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
