"""What learning needs to know of some rows. The summaries of two sets of rows can be merged."""

from typing import Any, NamedTuple

import numpy as np

from .._input.checks import Floats
from .._input.columns import Labels, Order
from .calls import Call
from .reading import Numbers, Values, described
from .variables import OUTSIDE, binned

#: Rows counted at a time, since `bincount` first widens its codes.
_CHUNK = 2**16


class LevelSummary(NamedTuple):
    #: Every category, if they have an order. None is a missing value.
    levels: list[Any]
    #: The rows and the sample weight of each.
    counts: Floats
    weights: Floats
    order: Order


class NumberSummary(NamedTuple):
    #: Of the values that are not missing.
    weight: float
    mean: float
    low: float
    high: float
    #: None if no value is missing.
    missing_weight: float | None
    #: The values that are not missing, in any order, if knots or quantiles are learnt from them.
    values: Floats | None
    #: If given, the values are sorted and distinct, and each stands for this many rows.
    counts: Any = None


Summary = LevelSummary | NumberSummary


def totals(codes: Any, weights: Floats | None, size: int) -> Floats:
    """The weight of each code below `size`."""
    found, step = np.zeros(size), max(_CHUNK, 4 * size)
    for start in range(0, len(codes), step):
        rows = slice(start, start + step)
        found += np.bincount(codes[rows], None if weights is None else weights[rows], size)[:size]
    return found


def summarise_levels(labels: Labels, weights: Floats | None) -> LevelSummary:
    size = len(labels.values)
    counts = totals(labels.codes, None, size)
    own = counts if weights is None else totals(labels.codes, weights, size)
    return LevelSummary(labels.values, counts, own, labels.order)


def _summarise_numbers(numbers: Numbers, weights: Floats | None, keep: bool) -> NumberSummary:
    x, missing, _ = numbers
    missing_weight = None
    if missing is not None:
        missing_weight = float(missing.sum() if weights is None else weights[missing].sum())
        x, weights = x[~missing], None if weights is None else weights[~missing]
    weight = float(len(x) if weights is None else weights.sum())
    low, high = float(x.min(initial=np.inf)), float(x.max(initial=-np.inf))
    with np.errstate(all="ignore"):
        total = x.sum() if weights is None else np.einsum("i,i", x, weights)
    mean = min(max(float(total) / weight, low), high) if weight else 0.0
    return NumberSummary(weight, mean, low, high, missing_weight, x if keep else None)


def summarise(call: Call, values: Values, weights: Floats | None) -> Summary:
    """`weights` is None if all are 1."""
    if isinstance(values, Labels):
        return summarise_levels(values, weights)
    if not call.edges:
        return _summarise_numbers(values, weights, keep=bool(call.function))
    labels = binned(values, np.array(call.edges))
    summary = summarise_levels(labels, weights)
    if summary.counts[0] or summary.counts[len(call.edges)]:
        row = labels.first_row(value == OUTSIDE for value in labels.values)
        raise ValueError(
            f"{described(call.source, 'the expression')} is {values.values[row]} in row {row}, "
            f"outside the edges of {call.name}. A bin leaves out its lower edge, and the outer "
            "edges may be -inf and inf"
        )
    return summary


def merge(call: Call, first: Summary, second: Summary) -> Summary:
    """Categories keep the order in which they first appear."""
    if isinstance(first, LevelSummary) and isinstance(second, LevelSummary):
        levels = [*first.levels, *second.levels]
        places = {level: place for place, level in enumerate(dict.fromkeys(levels))}
        codes = np.array([places[level] for level in levels], np.intp)
        counts = totals(codes, np.r_[first.counts, second.counts], len(places))
        weights = totals(codes, np.r_[first.weights, second.weights], len(places))
        order = first.order if first.order == second.order else "sorted"
        return LevelSummary(list(places), counts, weights, order)
    if isinstance(first, LevelSummary) or isinstance(second, LevelSummary):
        name = described(call.source, call.name)
        raise ValueError(f"{name} holds numbers in some partitions and labels in others")
    weight = first.weight + second.weight
    missing = [each.missing_weight for each in (first, second) if each.missing_weight is not None]
    return NumberSummary(
        weight,
        first.mean + (second.mean - first.mean) * (second.weight / weight if weight else 0),
        min(first.low, second.low),
        max(first.high, second.high),
        sum(missing) if missing else None,
        None if first.values is None else np.r_[first.values, second.values],
    )
