"""The levels of a model's factors, for its rating table."""

from itertools import product
from typing import Any, NamedTuple

from .._terms.encoding import Encoding
from .._terms.variables import FactorVariable


class Level(NamedTuple):
    term: str
    #: For an interaction, the names of its factors' levels, joined by colons.
    level: Any
    weight: float
    #: Its column of X; None for a base level.
    column: int | None


def levels_of(encoding: Encoding | None) -> list[Level]:
    """Of the terms that are made of factors alone."""
    if encoding is None:
        return []
    found = []
    for term, layout in zip(encoding.terms, encoding.layouts, strict=True):
        variables = [encoding.variables[place] for place in term.variables]
        factors = [each for each in variables if isinstance(each, FactorVariable)]
        if len(factors) < len(variables):
            continue
        if term.weights is None:
            pairs = zip(factors[0].levels, factors[0].level_names, strict=True)
            levels = [name if level is None else level for level, name in pairs]
            weights = factors[0].weights
        else:
            # The first factor varies fastest.
            cells = product(*(factor.level_names for factor in reversed(factors)))
            levels, weights = [":".join(cell[::-1]) for cell in cells], term.weights.ravel("F")
        columns = [None if column < 0 else column for column in layout.cells[:-1].tolist()]
        found += [Level(term.name, *row) for row in zip(levels, weights, columns, strict=True)]
    return found
