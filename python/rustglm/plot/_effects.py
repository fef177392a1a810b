"""The numbers in the plot of one term: its effect along one variable, at settings of the rest."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._input.checks import Floats
from .._terms.encoding import Encoding, Layout
from .._terms.reading import Numbers
from .._terms.variables import FactorVariable, NumberVariable

#: More curves than this cannot be told apart.
MOST_CURVES = 8
#: Past this many curves, an interaction of factors is a heat map, with at most this many rows.
MOST_BESIDE, MOST_ROWS = 4, 16
N_POINTS = 200


class Fitted(NamedTuple):
    encoding: Encoding
    coef: Floats
    #: Of `coef`.
    covariance: Floats | None


class Curve(NamedTuple):
    #: The settings of the term's other variables; empty if it has none.
    label: str
    effects: Floats
    errors: Floats | None
    #: Of each level on this curve. None along a number.
    weights: Floats | None


class Panel(NamedTuple):
    title: str
    #: The variable along the horizontal axis.
    variable: FactorVariable | NumberVariable
    #: The places of its levels, or its values. A last NaN stands for a missing value.
    points: Any
    curves: list[Curve]
    #: What is left out.
    notes: list[str]


def _entries(encoding: Encoding, layout: Layout, at: dict[int, Any]) -> tuple[Any, Floats]:
    """The columns of X, or -1, and their values: a row for each point."""
    cell: Any = 0
    for place in reversed(layout.factors):
        cell = cell * encoding.variables[place].size + at[place]
    first, bases = np.atleast_1d(layout.cells[cell])[:, np.newaxis], []
    for place in reversed(layout.numbers):
        variable, x = encoding.variables[place], np.atleast_1d(at[place]).astype(float)
        assert isinstance(variable, NumberVariable)
        bases.append(variable.columns(Numbers(x, np.isnan(x))))
    products = [reduce(np.multiply, chosen, np.ones(1)) for chosen in product(*bases)]
    columns, values = np.broadcast_arrays(
        np.where(first < 0, -1, first + np.array(layout.shifts)), np.column_stack(products)
    )
    return columns, np.where(columns < 0, 0.0, values)


def _effects(fit: Fitted, layout: Layout, at: dict[int, Any]) -> tuple[Floats, Floats | None]:
    """With their standard errors. A number on its own is measured from its mean."""
    columns, values = _entries(fit.encoding, layout, at)
    if len(at) == 1 and isinstance(alone := fit.encoding.variables[min(at)], NumberVariable):
        values = values - _entries(fit.encoding, layout, {min(at): alone.mean})[1]
    effects = (np.append(fit.coef, 0.0)[columns] * values).sum(axis=1)
    if fit.covariance is None or not fit.covariance.size:
        return effects, None
    variances = np.zeros(len(effects))
    for k in range(columns.shape[1]):
        # A coefficient without an error spoils only the points that use it.
        weights = values[:, [k]] * values
        entries = np.where(weights == 0, 0.0, fit.covariance[columns[:, [k]], columns])
        variances += (weights * entries).sum(axis=1)
    return effects, np.sqrt(np.maximum(variances, 0))


def _heaviest(weights: Floats, most: int) -> Any:
    """Their places, in order."""
    return np.sort(np.argsort(-weights, kind="stable")[:most])


def _typical(variable: NumberVariable) -> list[float]:
    """A low, a middle and a high value: about the 10th, 50th and 90th percentiles."""
    shares = np.r_[0, variable.weights.cumsum()]
    values = np.interp(np.array([0.1, 0.5, 0.9]) * shares[-1], shares, variable.edges)
    return list(dict.fromkeys(values.tolist()))


def _setting(variable: FactorVariable | NumberVariable, value: Any) -> str:
    shown = variable.level_names[value] if isinstance(variable, FactorVariable) else f"{value:.4g}"
    return f"{variable.name} = {shown}"


def _cell_weights(encoding: Encoding, number: int, order: Sequence[int]) -> Floats:
    """With an axis for each of the term's factors, in this order."""
    weights, factors = encoding.terms[number].weights, encoding.layouts[number].factors
    if weights is None:
        return encoding.variables[factors[0]].weights if factors else np.ones(())
    return weights.transpose([factors.index(place) for place in order])


def panel(fit: Fitted, number: int, max_levels: int) -> Panel:
    """Along the term's first number; or, if it has none, along its factor with most levels."""
    encoding, notes = fit.encoding, []
    layout, variables = encoding.layouts[number], encoding.variables
    along = (layout.numbers or sorted(layout.factors, key=lambda k: -variables[k].size))[0]
    variable = variables[along]
    factors, numbers = ([k for k in own if k != along] for own in (layout.factors, layout.numbers))
    if isinstance(variable, FactorVariable):
        table = _cell_weights(encoding, number, [*factors, along]).reshape(-1, variable.size)
        points = _heaviest(variable.weights, variable.size if variable.ordered else max_levels)
        if len(points) < variable.size:
            share = variable.weights[points].sum() / variable.weights.sum()
            notes.append(f"{len(points)} of {variable.size:,} levels, {share:.0%} of the weight")
    else:
        table = _cell_weights(encoding, number, factors).reshape(-1, 1)
        points = np.linspace(variable.edges[0], variable.edges[-1], N_POINTS)
        points = points if variable.missing_weight is None else np.append(points, np.nan)

    totals = table.sum(axis=1)
    values = [_typical(own) for k in numbers if isinstance(own := variables[k], NumberVariable)]
    per_cell = prod(map(len, values))
    most = MOST_ROWS if isinstance(variable, FactorVariable) else MOST_CURVES
    cells = [cell for cell in _heaviest(totals, max(most // per_cell, 1)) if totals[cell]]
    curves = []
    for cell, *chosen in islice(product(cells, *values), most):
        levels = np.unravel_index(cell, [variables[k].size for k in factors]) if factors else ()
        at: dict[int, Any] = dict(zip([*factors, *numbers], [*levels, *chosen], strict=True))
        label = ", ".join(_setting(variables[k], value) for k, value in at.items())
        effects, errors = _effects(fit, layout, at | {along: points})
        weights = table[cell, points] if isinstance(variable, FactorVariable) else None
        if weights is not None and factors:
            effects[weights == 0] = np.nan
        curves.append(Curve(label, effects, errors, weights))
    if len(curves) < (count := np.count_nonzero(totals) * per_cell):
        notes.append(f"{len(curves)} of {count:,} {'curves' if layout.numbers else 'rows'}")
    return Panel(encoding.terms[number].name, variable, points, curves, notes)
