"""The weight of each range of a number and each cell of an interaction, for plots and tables.

They need the learnt ranges and levels, so they take a second pass. Those of partitions add up.
"""

from dataclasses import replace

import numpy as np

from .._input.checks import Floats
from .blocks import Encoded
from .encoding import Encoding
from .reading import Numbers
from .summaries import totals
from .variables import Coded, FactorVariable

#: By ("variable", place) or ("term", place).
Tally = dict[tuple[str, int], Floats]
_CHUNK = 2**15


def _of_levels(coded: Coded, weights: Floats | None, size: int) -> Floats:
    codes, places = coded
    return totals(places[places >= 0], totals(codes, weights, len(places))[places >= 0], size)


def _of_ranges(numbers: Numbers, edges: Floats, weights: Floats | None) -> Floats:
    x, missing, _ = numbers
    if missing is not None:
        x, weights = x[~missing], None if weights is None else weights[~missing]
    size = len(edges) - 1
    found = np.zeros(size + 1)
    with np.errstate(all="ignore"):
        scale = size / (edges[-1] - edges[0])
    if not 0 < scale < np.inf:
        found[0] = len(x) if weights is None else weights.sum()
        return found[:-1]
    for start in range(0, len(x), _CHUNK):
        rows = slice(start, start + _CHUNK)
        ranges = x[rows] - edges[0]
        ranges *= scale
        own = None if weights is None else weights[rows]
        found += np.bincount(ranges.astype(np.intp), own, size + 1)
    # The last range includes its upper end.
    found[-2] += found[-1]
    return found[:-1]


def tally(rows: Encoded, weights: Floats | None) -> Tally:
    """For rows that the encoding was learnt from."""
    found, variables = {}, rows.encoding.variables
    for place, (variable, values) in enumerate(zip(variables, rows.values, strict=True)):
        if not isinstance(values, Numbers):
            continue
        if isinstance(variable, FactorVariable):
            found["variable", place] = _of_levels(rows.coded[place], weights, variable.size)
        else:
            found["variable", place] = _of_ranges(values, variable.edges, weights)
    for place, layout in enumerate(rows.encoding.layouts):
        if len(layout.factors) > 1:
            cells = _of_levels(rows.cells(layout.factors), weights, len(layout.cells) - 1)
            sizes = [variables[factor].size for factor in layout.factors]
            found["term", place] = np.ascontiguousarray(cells.reshape(sizes, order="F"))
    return found


def weighed(encoding: Encoding, found: Tally) -> Encoding:
    """The same encoding, with these weights."""
    variables = [
        replace(each, weights=found["variable", place]) if ("variable", place) in found else each
        for place, each in enumerate(encoding.variables)
    ]
    terms = [replace(t, weights=found.get(("term", k))) for k, t in enumerate(encoding.terms)]
    return replace(encoding, variables=variables, terms=terms)
