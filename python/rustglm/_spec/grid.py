"""Grids of alphas, checked and put in the core's terms."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._input.checks import Floats, count, floats, is_integer, non_negative, number, vector
from .options import GridOptions
from .problem import Problem
from .records import AutoGrid, Grid, Penalty
from .scales import Scales

MOST_ALPHAS = 100_000
#: Unequal scales add no more than this, so that the alphas stay far from underflow.
_MOST_EXTRA_DECADES = 30

#: For each alpha of a falling grid, its position in the user's order.
Places = NDArray[np.intp]


def ranks(places: Places) -> Places:
    """The places of the first alphas among themselves."""
    return np.argsort(np.argsort(places))


def _predicts_in_units_of_y(problem: Problem) -> bool:
    """Whether the link is the identity, which alone maps 0 to 0."""
    return problem.classes is None and not problem.options.loss._mean(np.zeros(1))[0]


def _extra_decades(scales: Scales, penalty: Penalty, problem: Problem) -> int:
    """The whole decades between the columns that set alpha_max and those that enter last.

    A column of scale s and penalty factor f enters a lasso at an alpha in proportion to s / f. A
    ridge stops shrinking it near s^2 / f, and its grid starts in proportion to s / f times the
    scale of the prediction.
    """
    deviations = scales.deviations
    sizes = deviations if problem.options.fit_intercept else np.hypot(deviations, scales.means)
    factors = np.ones(problem.shape[1]) if penalty.factors is None else penalty.factors
    counted = (sizes[:-1] > 0) & (sizes[:-1] < np.inf) & (factors > 0) & (factors < np.inf)
    if penalty.bounds is not None:
        counted &= penalty.bounds[0] < penalty.bounds[1]
    if not counted.any():
        return 0
    columns = np.flatnonzero(counted)
    # All sizes are in decades. A rare dummy has a small deviation but can add little to a fit, so
    # deviations are divided by densities. Otherwise all sparse data would get deep, slow grids.
    large, factors = np.log10(sizes[columns]), np.log10(factors[columns])
    small = np.log10(np.where(deviations > 0, deviations, sizes)[columns])
    small -= np.log10(scales.densities[columns])
    if penalty.standardize:
        large, small = np.zeros_like(large), small - large
    start, mix = (large - factors).max(), 1 if penalty.l1_ratio is None else penalty.l1_ratio
    gaps = [0.0]
    if mix > 0:
        gaps.append(start - (small - factors).min())
    if mix < 1:
        unit = np.log10(sizes[-1]) if _predicts_in_units_of_y(problem) and sizes[-1] > 0 else 0
        gaps.append(start + unit - (2 * small - factors).min())
    # An exact power of ten counts, however it rounds.
    return int(min(max(gaps) + 1e-6, _MOST_EXTRA_DECADES))


def _extras(penalties: Sequence[Penalty], problem: Problem) -> list[int]:
    # The densities can only lower the counts, so most data needs no pass for them.
    for scales in problem.scales():
        extras = [_extra_decades(scales, penalty, problem) for penalty in penalties]
        if not any(extras):
            break
    return extras


def _usual_decades(penalty: Penalty, problem: Problem) -> int:
    n, d = problem.shape
    # A ridge's grid starts three decades above the lasso's.
    return (4 if n > d else 2) + (3 if penalty.l1_ratio == 0 else 0)


def _given_alphas(options: GridOptions) -> tuple[Floats, Places]:
    if options.alpha_min_ratio is not None:
        raise ValueError("alpha_min_ratio has no effect when alphas gives the values")
    alphas = floats(options.alphas, "alphas")
    if alphas.ndim != 1 or not 1 <= len(alphas) <= MOST_ALPHAS:
        raise ValueError(f"alphas must be a count, or a list of 1 to {MOST_ALPHAS} values")
    non_negative(vector(alphas, "alphas", len(alphas)), "alphas")
    places = np.argsort(-alphas, kind="stable")
    return alphas[places], places


def make_grids(
    options: GridOptions,
    penalties: Sequence[Penalty],
    problem: Problem,
    *,
    exact_count: bool = False,
) -> tuple[list[Grid], Places]:
    """Grids of one length for the core, and where each alpha stands in the user's order."""
    if any(penalty.l1_ratio is None and not penalty.blocks for penalty in penalties):
        raise ValueError(
            "penalty='none' or 'firth' has no alpha to vary; use GLMClassifier or GLMRegressor"
        )
    if problem.encoding is not None and problem.encoding.effects:
        raise ValueError(
            "paths and cross-validation take no fixed effects after |; give GLMClassifier or "
            "GLMRegressor an alpha, or search it with scikit-learn's GridSearchCV"
        )
    if problem.encoding is not None and not problem.encoding.n_columns:
        raise ValueError("the formula has no term to penalise; use GLMClassifier or GLMRegressor")
    if not is_integer(options.alphas):
        alphas, places = _given_alphas(options)
        return [alphas] * len(penalties), places
    size = count(options.alphas, "alphas", MOST_ALPHAS)
    if options.alpha_min_ratio is not None:
        ratio = number(options.alpha_min_ratio, "alpha_min_ratio", 1, positive=True)
        return [AutoGrid(size, ratio)] * len(penalties), np.arange(size)
    extras = _extras(penalties, problem)
    if not exact_count:
        # More alphas keep the steps within 1.5 times those of the usual four decades.
        size += max(max(extras) - 2, 0) * (size - 1) // 4
    return [
        AutoGrid(size, 10.0 ** -(_usual_decades(penalty, problem) + extra))
        for penalty, extra in zip(penalties, extras, strict=True)
    ], np.arange(size)
