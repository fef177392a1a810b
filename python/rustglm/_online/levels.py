"""Frames with text or categories, as sparse rows that gain a column for each new level."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._input.columns import Labels, as_levels, as_numbers
from .._input.frames import column_name
from .._input.matrices import Matrix, check_shape
from .._input.tables import Table, is_table


class Levels:
    """The numbers come first, and then the levels in the order of their first rows.

    That order does not depend on where batches end.
    """

    def __init__(
        self, keys: list[Hashable], factors: list[int], owners: list[int], values: list[Any]
    ) -> None:
        #: The frame's column labels, and the places of those that are factors.
        self.keys, self.factors = keys, factors
        self._numbers = sorted(set(range(len(keys))) - set(factors))
        #: Each level, and the place of its factor.
        self._levels: list[tuple[int, Any]] = []
        #: For each factor, the column of each of its levels.
        self._columns: dict[int, dict[Any, int]] = {place: {} for place in factors}
        for place, value in zip(owners, values, strict=True):
            self._add(place, value)

    @classmethod
    def of(cls, X: Any) -> Self | None:
        """None unless X is a frame with a factor."""
        if not (is_table(X) and (table := Table(X)).has_labels()):
            return None
        columns = enumerate(map(table.column, table.keys))
        return cls(table.keys, [j for j, column in columns if isinstance(column, Labels)], [], [])

    def stored(self) -> dict[str, Any]:
        """The constructor's arguments."""
        owners, values = [place for place, _ in self._levels], [value for _, value in self._levels]
        return {"keys": self.keys, "factors": self.factors, "owners": owners, "values": values}

    @property
    def width(self) -> int:
        return len(self._numbers) + len(self._levels)

    def names(self) -> list[str]:
        numbers = [str(self.keys[place]) for place in self._numbers]
        return numbers + [f"{self.keys[place]}[{value}]" for place, value in self._levels]

    def _add(self, place: int, value: Any) -> None:
        self._levels.append((place, value))
        self._columns[place][value] = self.width - 1

    def truncate(self, width: int) -> None:
        """Forgets the levels past this many columns, such as those of a batch that was refused."""
        while self.width > width:
            place, value = self._levels.pop()
            self._columns[place].pop(value, None)

    def _read_factor(self, table: Table, place: int) -> Labels:
        name = column_name(self.keys[place])
        labels = as_levels(table.column(self.keys[place]), name)
        if None in labels.values:
            row = labels.first_row(value is None for value in labels.values)
            if row is not None:
                raise ValueError(f"{name} has a missing value in row {row}; fill it in")
        # A CSV reader may take a batch's digits for numbers, which would all be new levels.
        first = labels.values[labels.codes[0]]
        known = next(iter(self._columns[place]), first)
        if isinstance(first, str) != isinstance(known, str):
            raise ValueError(f"{name} has {first!r} in row 0, but had levels such as {known!r}")
        return labels

    def _read_number(self, table: Table, place: int) -> NDArray[Any]:
        name = column_name(self.keys[place])
        values = as_numbers(table.column(self.keys[place]), name)
        if not (finite := np.isfinite(values)).all():
            raise ValueError(f"{name} has NaN or infinity in row {finite.argmin()}")
        return values

    def _learn(self, factors: dict[int, Labels], n: int) -> None:
        fresh = []
        for place, (codes, values, _) in factors.items():
            known = self._columns[place]
            if unknown := [code for code, value in enumerate(values) if value not in known]:
                firsts = np.full(len(values), n)
                np.minimum.at(firsts, codes, np.arange(n))
                found = zip(firsts[unknown].tolist(), unknown, strict=True)
                fresh += [(row, place, code) for row, code in found if row < n]
        for _, place, code in sorted(fresh):
            # An Arrow dictionary may list a value twice.
            if (value := factors[place].values[code]) not in self._columns[place]:
                self._add(place, value)

    def encode(self, X: Any, *, learns: bool) -> Matrix:
        """A new level gets a column if this `learns`, and otherwise has no effect."""
        if not is_table(X):
            raise TypeError(f"X must be a frame, as in the first batch; got {type(X).__name__}")
        table = Table(X)
        if table.keys != self.keys:
            raise ValueError(f"X must have the columns {self.keys}, in order; got {table.keys}")
        check_shape(shape := (table.n_rows, len(self.keys)))
        (n, size), count = shape, len(self._numbers)
        values, indices = np.ones(shape), np.empty(shape, np.int32)
        for k, place in enumerate(self._numbers):
            values[:, k] = self._read_number(table, place)
        factors = {place: self._read_factor(table, place) for place in self.factors}
        if learns:
            self._learn(factors, n)
        indices[:, :count] = np.arange(count)
        for k, (place, labels) in enumerate(factors.items(), count):
            find = self._columns[place].get
            columns = np.array([find(value, -1) for value in labels.values], np.int32)
            indices[:, k] = columns[labels.codes]
        indices[:, count:].sort(axis=1)
        check_shape((n, self.width))
        starts = np.arange(n + 1, dtype=np.uintp) * np.uintp(size)
        if indices[:, count].min() < 0:
            kept = indices >= 0
            values, indices, starts[1:] = values[kept], indices[kept], kept.sum(axis=1).cumsum()
        return Matrix(values.ravel(), (n, self.width), (starts, indices.ravel().view(np.uint32)))
