"""Sums that show whether each round reads the same rows, in any order and up to rounding.

Each row gives six statistics: 1, its weight, a random projection of its x, its y, its offset and
its fold. A fingerprint is the sum of their outer products. So it also changes when the same values
are paired differently, as when X and y are shuffled separately.
"""

from typing import NamedTuple

import numpy as np

from ... import _core
from ..._input.checks import Counts, Floats
from ..._spec.dataset import Dataset
from ..._spec.runtime import Runtime
from ..._spec.scales import Scales

#: Above the rounding of float32 columns that are computed again. Pairing n rows anew moves a sum
#: by about 1 / sqrt(n), which is more.
_TOLERANCE = 1e-6
#: The places of the statistics.
_ONE, _WEIGHT, _X, _Y, _OFFSET, _FOLD = range(6)


class Projection(NamedTuple):
    """How rows become statistics."""

    #: None for an X that cannot change. A row's place then stands for it, which saves a pass.
    direction: Floats | None
    #: The weighted means of the projection, y and the offset, which are subtracted.
    centres: Floats

    def statistics(self, data: Dataset) -> Floats:
        """A row for each statistic; the fold's is 0. Rows without weight only add to the count."""
        statistics = np.zeros((_FOLD + 1, len(data.targets)))
        if self.direction is None:
            statistics[_X] = np.random.default_rng(0).random(len(data.targets)) - 0.5
        else:
            direction = self.direction[np.newaxis].copy()
            _core.predict(data.matrix, direction, statistics[_X:_Y], Runtime(1))
        statistics[_ONE], statistics[_WEIGHT], statistics[_Y] = 1, data.weights, data.targets
        if data.offsets is not None:
            statistics[_OFFSET] = data.offsets
        statistics[_X:_FOLD] -= self.centres[:, np.newaxis]
        statistics[_X:_FOLD, data.weights == 0] = 0
        return statistics


def sorted_rows(statistics: Floats) -> Counts:
    """An order that depends on the rows' values alone."""
    return np.lexsort(statistics[[_OFFSET, _WEIGHT, _Y, _X]])


def fingerprint(statistics: Floats, folds: Counts | None) -> Floats:
    if folds is not None:
        statistics[_FOLD] = folds
    with np.errstate(all="ignore"):
        return statistics @ statistics.T


class RowsMoved(Exception):
    """The rows are the same, but some are in other folds than before."""


class ChangeDetector:
    """Compares each round's fingerprint with the summary of the data, and with the first one."""

    def __init__(
        self, scales: Scales, n_rows: int, target: float, offset: float, *, stored: bool
    ) -> None:
        """`stored` says that X is in memory, and is not computed again."""
        means = scales.means[:-1]
        # The floor keeps the projection's digits where a column's mean is far above its deviation.
        sizes = np.fmax(scales.deviations[:-1], 1e-6 * np.abs(means))
        usable = (sizes > np.finfo(float).tiny) & (not stored)
        draws = np.random.default_rng(0).uniform(1, 2, len(means))
        direction = np.divide(draws, sizes, out=np.zeros(len(means)), where=usable)
        self.projection = Projection(
            None if stored else direction, np.array([means @ direction, target, offset])
        )
        self._n_rows, self._weight = n_rows, scales.weight
        # A constant statistic is all rounding error once it is centred.
        magnitudes = [0, 0, np.abs(means) @ direction, abs(target), abs(offset), 0]
        self._floors = 1e-3 * np.sqrt(n_rows) * np.array(magnitudes)
        self._first: Floats | None = None
        self._first_folds: Floats | None = None

    def forget_folds(self) -> None:
        self._first_folds = None

    def check(self, found: Floats, *, with_folds: bool) -> None:
        if self._first is None:
            self._first = found.copy()
            self._first[_ONE, :_X] = self._n_rows, self._weight
            self._first[_WEIGHT, _Y if self.projection.direction is None else _X : _FOLD] = 0
        if with_folds and self._first_folds is None:
            self._first_folds = found[_FOLD].copy()
        with np.errstate(all="ignore"):
            sizes = np.sqrt(np.diag(found)) + self._floors
            allowed = _TOLERANCE * np.outer(sizes, sizes)
            changed = (np.abs(found - self._first) > allowed)[:_FOLD, :_FOLD].any()
            moved = with_folds and (np.abs(found[_FOLD] - self._first_folds) > allowed[_FOLD]).any()
        if changed or found[_ONE, _ONE] != self._n_rows:
            raise data_changed()
        if moved:
            raise RowsMoved


def data_changed() -> ValueError:
    return ValueError(
        "the data changed between two rounds of the fit: each time they are computed, the "
        "partitions must give the same rows of X, with the same y, sample_weight and offset. "
        "Call persist() on the collection that they all come from"
    )
