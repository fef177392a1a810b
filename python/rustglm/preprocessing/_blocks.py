"""The two ways to number a column's values. Each gives -1 to a value that has no number."""

from collections.abc import Hashable
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.checks import Floats, finite_values, floats
from .._input.frames import column_name
from .._storage import INTERNAL, Schema, Stored
from ._columns import Column, is_numeric

Codes = NDArray[np.intp]

#: Up to this many edges, a comparison with each beats a binary search, whose branches mispredict.
_MOST_COMPARED = 64


def _edges_below(edges: Column, values: Column) -> Codes:
    """For each value, how many of the sorted `edges` are less than it."""
    if len(edges) > _MOST_COMPARED:
        return np.searchsorted(edges, values)
    below = np.zeros(len(values), np.uint8)
    for index in range(len(edges)):
        # A slice, because NumPy may round a scalar to the type of `values`.
        below += (values > edges[index : index + 1]).view(np.uint8)
    return below.astype(np.intp)


def as_numbers(column: Column, key: Hashable) -> Floats:
    return finite_values(column, column_name(key))


class Bins(Stored):
    """Intervals between edges, closed on the right."""

    __module__ = INTERNAL
    _schema = Schema(("edges", "_key"))
    _has_parameters = False
    kind = "continuous"

    def __init__(self, edges: Any, key: Hashable) -> None:
        name = f"bins_boundaries[{key!r}]"
        self.edges, self._key = floats(edges, name).copy(), key
        if self.edges.ndim != 1 or len(self) < 1 or not (self.edges[:-1] < self.edges[1:]).all():
            raise ValueError(f"{name} must be two or more increasing edges; got {edges!r}")

    @classmethod
    def fitted(cls, values: Floats, key: Hashable, method: str, n_cuts: int) -> "Bins":
        if method == "quantile":
            levels = np.linspace(0, 100, n_cuts + 2)
            # NumPy's vectorised sort is quicker than its selection of several ranks.
            ranks = np.around(levels / 100 * (len(values) - 1)).astype(np.intp)
            points = np.sort(values)[ranks]
        else:
            # Halving is exact, and keeps the range finite.
            points = 2 * np.linspace(values.min() / 2, values.max() / 2, n_cuts + 2)
        return cls(np.r_[-np.inf, np.unique(points)[1:-1], np.inf], key)

    def __len__(self) -> int:
        return max(len(self.edges) - 1, 0)

    def names(self) -> list[str]:
        return [f"({low}, {high}]" for low, high in pairwise(self.edges.tolist())]

    def codes(self, column: Column) -> Codes:
        codes = _edges_below(self.edges, as_numbers(column, self._key)) - 1
        codes[codes == len(self)] = -1
        return codes


class Categories(Stored):
    """The distinct values, in order."""

    __module__ = INTERNAL
    _schema = Schema(("mapping", "_numbers"))
    _has_parameters = False
    kind = "discrete"

    def __init__(self, column: Column) -> None:
        self._numbers = np.unique(column) if is_numeric(column) else None
        if self._numbers is not None:
            values = self._numbers.tolist()
        else:
            distinct = set(column.tolist())
            try:
                values = sorted(distinct)
            except TypeError:  # mixed types have no order of their own
                values = sorted(distinct, key=lambda value: (type(value).__name__, str(value)))
        self.mapping = {value: code for code, value in enumerate(values)}

    def __len__(self) -> int:
        return len(self.mapping)

    def names(self) -> list[str]:
        return list(map(str, self.mapping))

    def codes(self, column: Column) -> Codes:
        if self._numbers is None or not is_numeric(column):
            return np.fromiter(map(self.mapping.get, column.tolist(), repeat(-1)), np.intp)
        codes = _edges_below(self._numbers[:-1], column)
        codes[self._numbers[codes] != column] = -1
        return codes
