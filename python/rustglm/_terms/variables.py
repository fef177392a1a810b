"""What a fit learns of each variable. It is plain data, which a saved model holds."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._input.checks import Floats
from .._input.columns import Codes, Labels, code_type
from .._input.tables import Table
from .._storage import INTERNAL, Schema, Stored
from .bases import Spline, count_below, poly_values
from .expressions import Tree
from .reading import Numbers, Values, described, read_labels, read_numbers

#: The label of the values that `cut` puts in no bin.
OUTSIDE = "outside the edges"


class Coded(NamedTuple):
    """Row i has the level `places[codes[i]]` of a factor, or none for -1."""

    codes: Codes
    places: NDArray[np.intp]


def bin_names(edges: Floats) -> list[str]:
    """As in R, with as many digits as tell the edges apart."""
    for digits in range(6, 18):
        shown = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(shown)) == len(shown):
            break
    return [f"({low},{high}]" for low, high in pairwise(shown)]


def binned(numbers: Numbers, edges: Floats) -> Labels:
    codes = count_below(edges, numbers.values, or_equal=False).astype(code_type(len(edges) + 1))
    values: list[Any] = [OUTSIDE, *bin_names(edges), OUTSIDE]
    if numbers.missing is not None:
        codes[numbers.missing] = len(values)
        values.append(None)
    return Labels(codes, values, "ordered")


@dataclass(frozen=True, eq=False, repr=False)
class FactorVariable(Stored):
    __module__ = INTERNAL
    _schema = Schema(caches=("places", "level_names"))

    name: str
    #: As the formula has it.
    text: str
    source: Tree
    #: Those that some row had. None, which comes last, stands for a missing value.
    levels: list[Any]
    #: The total sample weight of each level.
    weights: Floats
    #: The place of the base level, which a term may still keep.
    base: int
    ordered: bool
    #: For `cut`, whose levels are the names of its bins.
    edges: Floats | None = None

    @property
    def size(self) -> int:
        return len(self.levels)

    @cached_property
    def places(self) -> dict[Any, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def level_names(self) -> list[str]:
        missing = "(missing)" if "missing" in self.places else "missing"
        return [missing if level is None else str(level) for level in self.levels]

    def column_names(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.level_names]

    def read(self, table: Table, missing: str) -> Values:
        read = read_labels if self.edges is None else read_numbers
        return read(self.source, self.name, table, missing)

    def coded(self, values: Values, unseen: str) -> Coded:
        """Levels match by value. If the fit saw no missing value, one has no effect."""
        if isinstance(values, Numbers):
            assert self.edges is not None
            labels = binned(values, self.edges)
        else:
            labels = values
        if labels.values == self.levels:
            return Coded(labels.codes, np.arange(self.size))
        find = self.places.get
        places = np.array([find(value, -1) for value in labels.values], np.intp)
        if unseen == "error" and places.min() < 0:
            pairs = zip(places.tolist(), labels.values, strict=True)
            row = labels.first_row(place < 0 and value is not None for place, value in pairs)
            if row is not None:
                level = labels.values[labels.codes[row]]
                what = f"the level {level!r}"
                if isinstance(values, Numbers):
                    what = f"the value {values.values[row]} ({level} of {self.name})"
                raise ValueError(
                    f"{described(self.source, self.name)} has {what} in row {row}, which the fit "
                    "did not see; unseen='zero' gives such a level no effect"
                )
        return Coded(labels.codes, places)


@dataclass(frozen=True, eq=False, repr=False)
class NumberVariable(Stored):
    __module__ = INTERNAL
    _schema = Schema(caches=("_spline",))

    name: str
    #: As the formula has it.
    text: str
    source: Tree
    #: The weighted mean, which stands in for a missing value.
    mean: float
    #: The ends of equal ranges, from the least value to the greatest.
    edges: Floats
    #: The total sample weight of each range.
    weights: Floats
    #: That of the missing values. If there were any, they have the last column; if not, None.
    missing_weight: float | None = None
    #: "bs", "cr", "poly", or "" for the number itself.
    basis: str = ""
    #: A spline's knots, or a polynomial's recurrence.
    parameters: Any = None
    degree: int = 0

    @property
    def n_functions(self) -> int:
        if not self.basis:
            return 1
        return len(self.parameters) - 1 + (self.degree - 1 if self.basis == "bs" else 0)

    @property
    def size(self) -> int:
        return self.n_functions + (self.missing_weight is not None)

    @cached_property
    def _spline(self) -> Spline:
        return Spline(self.parameters, self.degree if self.basis == "bs" else None)

    def column_names(self) -> list[str]:
        names = [f"{self.name}[{k + 1}]" for k in range(self.n_functions)]
        indicator = [] if self.missing_weight is None else [f"{self.name}[missing]"]
        return (names if self.basis else [self.name]) + indicator

    def read(self, table: Table, missing: str) -> Values:
        return read_numbers(self.source, self.name, table, missing)

    def columns(self, numbers: Numbers) -> list[Floats]:
        """The values of each of its columns."""
        x, missing, _ = numbers
        if missing is not None:
            x = np.where(missing, self.mean, x)
        found = [x]
        if self.basis:
            with np.errstate(all="ignore"):
                basis = poly_values(self.parameters, x) if self.basis == "poly" else self._spline(x)
            found = list(basis)
        if self.missing_weight is not None:
            found.append(np.zeros(len(x)) if missing is None else missing.astype(np.float64))
        return found


Variable = FactorVariable | NumberVariable
