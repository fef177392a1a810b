"""The factors after a formula's bar. They have no columns of X, and predict as an offset does."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._input.checks import Floats
from .._input.tables import Table
from .._storage import INTERNAL, Stored
from .variables import Coded, FactorVariable

#: The core gives a level that has no finite effect a whole multiple of this one.
LIMIT = 1e3
#: A limit is kept this many times larger, so that it outweighs the other terms of any row.
_LIMIT_SCALE = 1e6


class Absorbed(NamedTuple):
    """Each row's level of one fixed effect, and the count of levels."""

    codes: NDArray[np.uint32]
    size: int


def _cells(variables: list[FactorVariable], coded: list[Coded]) -> NDArray[np.int64]:
    """Each row's combination of levels, the last varying fastest; -1 if it lacks a level."""
    cells = coded[0].places[coded[0].codes]
    for variable, (codes, places) in zip(variables[1:], coded[1:], strict=True):
        own = places[codes]
        cells = np.where((cells < 0) | (own < 0), -1, cells * variable.size + own)
    return cells


@dataclass(frozen=True, eq=False, repr=False)
class FixedEffect(Stored):
    __module__ = INTERNAL

    variables: list[FactorVariable]
    #: With several variables, the combinations that some row had, in rising order.
    cells: NDArray[np.int64] | None
    #: The effect of each level or combination, and whether that is at its limit.
    values: Floats
    at_limit: NDArray[np.bool_]

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables)

    def described(self) -> str:
        """For a summary."""
        text, count = f"fixed effect {self.name}: {len(self.values):,} levels", self.at_limit.sum()
        return f"{text}, {count:,} at their limit, whose rows are not counted" if count else text

    def on_rows(self, table: Table, missing: str, unseen: str) -> Floats:
        coded = [each.coded(each.read(table, missing), unseen) for each in self.variables]
        places = cells = _cells(self.variables, coded)
        if self.cells is not None:
            places = np.minimum(np.searchsorted(self.cells, cells), len(self.cells) - 1)
            is_new = self.cells[places] != cells
            if unseen == "error" and (refused := is_new & (cells >= 0)).any():
                raise ValueError(
                    f"{self.name} has a combination of levels in row {refused.argmax()}, which "
                    "the fit did not see; unseen='zero' gives it no effect"
                )
            places[is_new] = -1
        return np.where(places < 0, 0.0, self.values[places])

    def as_series(self) -> Any:
        import pandas

        levels, names = [each.levels for each in self.variables], [v.name for v in self.variables]
        if self.cells is None:
            index = pandas.Index(levels[0], name=names[0])
        else:
            codes = np.unravel_index(self.cells, [len(own) for own in levels])
            columns = [pandas.Index(own)[at] for own, at in zip(levels, codes, strict=True)]
            index = pandas.MultiIndex.from_arrays(columns, names=names)
        values = np.where(self.at_limit, np.copysign(np.inf, self.values), self.values)
        return pandas.Series(values, index, name=self.name)


def total_effect(effects: list[FixedEffect], table: Table, missing: str, unseen: str) -> Floats:
    """Each row's sum of the effects. Opposite limits that cancel leave a row without one."""
    parts = np.array([effect.on_rows(table, missing, unseen) for effect in effects])
    total, half = parts.sum(axis=0), LIMIT * _LIMIT_SCALE / 2
    limited = [k for k, effect in enumerate(effects) if effect.at_limit.any()]
    is_infinite = np.abs(parts[limited]) > half
    if (cancels := is_infinite.any(axis=0) & (np.abs(total) < half)).any():
        row = cancels.argmax()
        names = [effects[k].name for k in np.compress(is_infinite[:, row], limited)]
        raise ValueError(
            f"row {row} has no prediction: its levels of {' and '.join(names)} have infinite "
            "effects of opposite signs"
        )
    return np.asarray(total)


def learn_effect(
    variables: list[FactorVariable], coded: list[Coded]
) -> tuple[FixedEffect, Absorbed]:
    """Its values are left for `with_values`."""
    cells, size = None, prod(variable.size for variable in variables)
    codes: NDArray[np.integer[Any]]
    if len(variables) == 1:
        codes = coded[0].places.astype(np.uint32)[coded[0].codes]
    elif size >= 2**63:
        name = ":".join(variable.name for variable in variables)
        raise ValueError(f"{name} has too many combinations of levels; make one column of them")
    elif size <= len(rows := _cells(variables, coded)):
        is_used = np.bincount(rows, minlength=size) > 0
        cells, codes = np.flatnonzero(is_used), (is_used.cumsum() - 1).astype(np.uint32)[rows]
    else:
        cells, codes = np.unique(rows, return_inverse=True)
    size = size if cells is None else len(cells)
    effect = FixedEffect(variables, cells, np.zeros(size), np.zeros(size, bool))
    return effect, Absorbed(codes.astype(np.uint32, copy=False), size)


def with_values(effects: list[FixedEffect], values: Floats, has_limits: bool) -> list[FixedEffect]:
    """`values` holds those of each effect in turn."""
    # A finite effect can be as large, where it makes up for a column that is far from 0.
    sizes = np.abs(values)
    at_limit = has_limits & (sizes >= LIMIT)
    at_limit[at_limit] = (sizes[at_limit] % LIMIT == 0) | (sizes[at_limit] > 2**53)
    values = np.where(at_limit, _LIMIT_SCALE * values, values)
    ends = np.cumsum([len(effect.values) for effect in effects[:-1]], dtype=int)
    parts = zip(effects, np.split(values, ends), np.split(at_limit, ends), strict=True)
    return [replace(effect, values=own.copy(), at_limit=mask.copy()) for effect, own, mask in parts]
