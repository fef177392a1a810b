"""All that a fit learns of a frame: its variables, and the columns of X that each term fills."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._input.checks import Floats
from .._storage import INTERNAL, Schema, Stored
from .calls import MOST_COMPUTED, MOST_DEGREE, MOST_DF
from .effects import FixedEffect
from .expressions import Tree
from .variables import FactorVariable, NumberVariable, Variable

#: The combinations of levels and basis functions in all interactions together.
MOST_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class ModelTerm(Stored):
    __module__ = INTERNAL

    name: str
    #: Places in the encoding's variables. The first varies fastest along the term's columns.
    variables: tuple[int, ...]
    #: For each of them, whether it is a factor whose base level has no column.
    drops_base: tuple[bool, ...]
    #: With several factors, the total sample weight of each cell, with an axis for each factor.
    weights: Floats | None = None


class Layout(NamedTuple):
    """A row's column is the entry of its cell plus the shift of each product of its numbers."""

    #: The term's columns of X.
    span: slice
    #: The places of its factors and of its numbers, among the encoding's variables.
    factors: list[int]
    numbers: list[int]
    #: For each combination of levels, the first varying fastest; -1 if it has no column. One more
    #: -1 at the end serves the rows that have no level.
    cells: NDArray[np.int32]
    #: For each combination of the numbers' columns, the first varying fastest.
    shifts: list[int]


def check_size(variables: list[Variable], terms: list[ModelTerm]) -> None:
    cells = computed = 0
    for term in terms:
        own = [variables[place] for place in term.variables]
        numbers = [each for each in own if isinstance(each, NumberVariable)]
        if len(own) > 1:
            cells += prod(each.size for each in own)
        if len(numbers) > 1 or any(each.basis for each in numbers):
            computed += prod(each.size for each in numbers)
        if any(n.n_functions > MOST_DF or n.degree > MOST_DEGREE["bs"] for n in numbers):
            raise ValueError(f"{term.name} is past the limits on df and degree")
        if cells > MOST_CELLS or computed > MOST_COMPUTED:
            limit = f"{MOST_CELLS:,} columns of interactions"
            if cells <= MOST_CELLS:
                limit = f"{MOST_COMPUTED:,} columns of splines and products"
            raise ValueError(f"with {term.name}, the formula expands past the limit of {limit}")


def _layout(term: ModelTerm, variables: list[Variable], start: int) -> Layout:
    factors, numbers, stride = [], [], 1
    cells, shifts = np.array([start]), np.array([0])
    for place, drops in zip(term.variables, term.drops_base, strict=True):
        variable = variables[place]
        steps = np.arange(variable.size)[:, np.newaxis] * stride
        if isinstance(variable, FactorVariable):
            factors.append(place)
            if drops:
                steps[variable.base :] -= stride
                steps[variable.base] = -1
            cells = np.where((steps < 0) | (cells < 0), -1, steps + cells).ravel()
        else:
            numbers.append(place)
            shifts = (steps + shifts).ravel()
        stride *= variable.size - drops
    span = slice(start, start + stride)
    return Layout(span, factors, numbers, np.append(cells, -1).astype(np.int32), shifts.tolist())


@dataclass(frozen=True, eq=False, repr=False)
class Encoding(Stored):
    __module__ = INTERNAL
    _schema = Schema(caches=("layouts", "coef_names", "coef_terms"))

    variables: list[Variable]
    terms: list[ModelTerm]
    #: The frame's column labels. Without a formula, later frames must have the same.
    keys: list[Hashable]
    has_formula: bool
    #: The source and the text of the left side, and of each offset.
    response: tuple[Tree, str] | None
    offsets: list[tuple[Tree, str]]
    intercept: bool
    missing: str
    unseen: str
    effects: list[FixedEffect]
    #: The source and the text of each variable of a Cox model's strata.
    strata: list[tuple[Tree, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_size(self.variables, self.terms)

    @cached_property
    def layouts(self) -> list[Layout]:
        """One for each term."""
        found: list[Layout] = []
        for term in self.terms:
            found.append(_layout(term, self.variables, found[-1].span.stop if found else 0))
        return found

    @property
    def n_columns(self) -> int:
        return int(self.layouts[-1].span.stop) if self.terms else 0

    @property
    def term_numbers(self) -> NDArray[np.intp]:
        """The place of each column's term."""
        sizes = [layout.span.stop - layout.span.start for layout in self.layouts]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def coef_terms(self) -> NDArray[np.object_]:
        return np.array([term.name for term in self.terms], object)[self.term_numbers]

    @cached_property
    def coef_names(self) -> NDArray[np.object_]:
        found = []
        for term in self.terms:
            names = None
            for place, drops in zip(term.variables, term.drops_base, strict=True):
                variable = self.variables[place]
                own = variable.column_names()
                if drops and isinstance(variable, FactorVariable):
                    del own[variable.base]
                names = own if names is None else [f"{a}:{b}" for b in own for a in names]
            found += names or []
        return np.array(found, object)


class CoefNames(Sequence[Hashable]):
    """The names of an encoding's columns, which are spelt out only if one is asked for."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding

    def __len__(self) -> int:
        return self._encoding.n_columns

    def __getitem__(self, index: Any) -> Any:
        return self._encoding.coef_names[index]
