"""Sums over some rows, for `Problem.sum_rows`. The results of several parts add up.

`data.weights` sum to 1 over all parts. Arrays that came over the network may be unaligned, so the
core gets copies of them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats, Indices
from .._spec.dataset import Dataset
from .._spec.records import Point
from .._spec.runtime import Runtime

#: A Newton step takes about all of a separated row's slope, and next to none of another's.
_SEPARATED_SHARE = 0.3
#: A row whose slope and information are both below this is at its limit already.
_AT_LIMIT = 1e-12
#: A leverage this near to 1 is 1.
_LEVERAGE_ROUNDING = 1e-9
_MANY_ROWS = 500


class At(NamedTuple):
    """A fit, at which the rows are weighed."""

    point: Point
    centres: Floats
    #: For a fit without a minimiser, Newton steps that show which rows are separated.
    steps: tuple[Floats, ...] | None = None
    #: Whether every row has an information of 1, which leaves the rank of X alone to matter.
    is_flat: bool = False


def _own(point: Point) -> Point:
    return Point(np.array(point.coef), point.intercept)


def _terms(data: Dataset, at: At, runtime: Runtime) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Each row's slope and information, both 0 unless it counts; and whether it counts."""
    _, slopes, information, recession = _core.row_terms(data, _own(at.point), runtime).T
    counts = data.weights > 0
    if at.is_flat:
        return np.zeros(len(counts)), counts.astype(float), counts
    if at.steps is not None:
        counts &= (recession == 0) | (np.maximum(np.abs(slopes), information) > _AT_LIMIT)
        for step in at.steps:
            moves = np.empty((1, len(counts)))
            _core.predict(data.matrix, np.array(step[np.newaxis, 1:]), moves, runtime)
            taken = recession * (moves[0] + step[0]) * information
            counts &= taken <= _SEPARATED_SHARE * np.abs(slopes)
    return np.where(counts, slopes, 0.0), np.where(counts, information, 0.0), counts


def _distinct_targets(data: Dataset) -> tuple[Floats, Floats]:
    """The targets and their weights. Many small counts become a table, which spares logarithms."""
    y = data.targets
    if data.options.loss._is_of_counts and len(y) >= _MANY_ROWS and y.max() < len(y):
        counts = y.astype(np.intp)
        if (counts == y).all():
            totals = np.bincount(counts, data.sample_weights if data.weighted else None)
            return np.arange(float(len(totals))), totals.astype(float)
    return y, data.sample_weights


def likelihood(
    data: Dataset, asked: tuple[Point, tuple[bool, bool], Floats | None], runtime: Runtime
) -> list[Any]:
    """The core's `fit_sums`, and then sums of the weights as they were given.

    `asked` has the fit, whether the information and the residuals are wanted, and any centres.
    """
    (point, wanted, centres), weights = asked, data.sample_weights
    if centres is not None:
        point, centres = _own(point), np.array(centres)
    found = _core.fit_sums(data, point, wanted, centres, runtime)
    loss, uneven, logs = data.options.loss, 0, 0.0
    if data.weighted:
        others = weights[(weights != 1) & (weights != 0)]
        uneven, logs = len(others), float(np.log(others).sum()) if loss._has_dispersion else 0.0
    constant = loss._saturated_log_likelihood(*_distinct_targets(data))
    gram = found["gram"] or (0.0, 0.0)
    return [*found["sums"], constant, uneven, logs, *gram, found["precision"]]


def information(data: Dataset, at: At, runtime: Runtime) -> list[Any]:
    """The information and the gradient on [1, X - centres], and the count of their rows."""
    (slopes, weights, counts), centres = _terms(data, at, runtime), np.array(at.centres)
    gram = _core.bordered_gram(data.matrix, data.weights * weights, centres, runtime)
    ones = np.eye(1, len(gram))
    gradient = _core.gram_products(data.matrix, data.weights * slopes, centres, ones, runtime)
    return [gram, gradient[0, :-1], int(counts.sum())]


def products(data: Dataset, asked: tuple[At, Floats], runtime: Runtime) -> list[Any]:
    at, directions = asked
    weights, centres = data.weights * _terms(data, at, runtime)[1], np.array(at.centres)
    return [_core.gram_products(data.matrix, weights, centres, np.array(directions), runtime)]


def rows_above(data: Dataset, asked: tuple[At, float], runtime: Runtime) -> list[Any]:
    """How many rows have more information than this."""
    return [int((_terms(data, asked[0], runtime)[1] > asked[1]).sum())]


class Sandwich(NamedTuple):
    at: At
    #: As in `Statistics`.
    basis: Floats
    is_weak: bool
    #: A row's squared score is divided by this power of 1 - leverage.
    power: int = 0
    #: Whether a row of weight w counts as w rows.
    is_copies: bool = False


def score_squares(data: Dataset, asked: Sandwich, runtime: Runtime) -> list[Any]:
    """The middle of the sandwich, and how many rows have a leverage of 1."""
    (slopes, weights, _), basis = _terms(data, asked.at, runtime), np.array(asked.basis)
    own = 1.0 if asked.is_copies else data.sample_weights
    squares, is_alone = data.sample_weights * own * slopes**2, np.zeros(1, bool)
    if asked.power:
        rest = 1 - own * weights * _core.whitened_squares(data.matrix, basis, runtime)
        is_alone = rest < _LEVERAGE_ROUNDING
        squares /= np.where(is_alone, 1.0, rest) ** asked.power
    centres = None if asked.is_weak else np.array(asked.at.centres)
    return [_core.whitened_gram(data.matrix, squares, basis, centres, runtime), int(is_alone.sum())]


def cluster_squares(
    data: Dataset, asked: tuple[Sandwich, list[Indices]], runtime: Runtime
) -> list[Any]:
    """For each column of codes: the middle of the sandwich, and the clusters that have weight."""
    (at, basis, *_), columns = asked
    scores, has_weight = data.sample_weights * _terms(data, at, runtime)[0], data.weights > 0
    return [
        (
            _core.cluster_gram(data.matrix, scores, codes, basis, runtime),
            int(np.count_nonzero(np.bincount(codes[has_weight].view(np.intp)))),
        )
        for codes in columns
    ]
