"""Splines and orthogonal polynomials: what they learn from a column, and their values."""

from math import factorial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.checks import Floats

#: Values evaluated at a time, so that the temporaries stay in the cache.
_CHUNK = 2**15


def quantiles(ordered: Floats, parts: int, counts: Any = None) -> Floats:
    """The ends of `parts` equal shares of sorted values, by R's default rule.

    Here and below, `counts` has the rows that each value stands for. The values are then sorted.
    """
    last = (len(ordered) if counts is None else counts.sum()) - 1
    places = np.arange(parts + 1) * last / parts
    below = places.astype(np.intp)
    ranks = np.array([below, np.minimum(below + 1, last)])
    low, high = ordered[ranks if counts is None else counts.cumsum().searchsorted(ranks, "right")]
    return np.asarray(low + (places - below) * (high - low))


def count_below(edges: Floats, x: Floats, *, or_equal: bool) -> NDArray[np.integer]:
    """How many of the sorted edges are below each x."""
    if len(edges) > 32 or len(x) < 1000:
        return np.searchsorted(edges, x, "right" if or_equal else "left")
    # A few comparisons are quicker than a search whose branches cannot be predicted.
    counts = np.zeros(len(x), np.uint8)
    for edge in edges:
        counts += (x >= edge if or_equal else x > edge).view(np.uint8)
    return counts


def _distinct(values: Floats, needed: int) -> Floats:
    ordered = np.sort(values)
    distinct = ordered[np.r_[True, ordered[1:] != ordered[:-1]]] if len(ordered) else ordered
    if len(distinct) < needed:
        raise ValueError(f"it needs {needed} distinct values, and has {len(distinct)}")
    return distinct


def bs_knots(values: Floats, df: int, degree: int, counts: Any = None) -> Floats:
    """The two boundary knots, with the inner ones between them, as in R's `bs`."""
    ordered = np.sort(values)
    if not len(ordered) or ordered[0] == ordered[-1]:
        _distinct(ordered, 2)
    knots = quantiles(ordered, df - degree + 1, counts)
    inner = knots[1:-1]
    # R moves a knot off the boundary, by an eighth of the way to the next inner one.
    for end in knots[0], knots[-1]:
        if (others := inner[inner != end]).size:
            inner[inner == end] += (others[np.abs(others - end).argmin()] - end) / 8
    return knots


def cr_knots(values: Floats, df: int) -> Floats:
    return quantiles(_distinct(values, df + 1), df)


class Spline:
    """Functions that are polynomials between knots, and straight lines outside them."""

    def __init__(self, knots: Floats, degree: int | None) -> None:
        """B-splines of this degree (de Boor 1978); with None, the natural cubic splines that are
        1 at one knot and 0 at the others (Wood 2017, 5.3.1). The first function is left out.
        """
        from scipy.interpolate import BSpline, CubicSpline

        self._breaks, span = np.unique(knots), knots[-1] - knots[0]
        unit, starts = (knots - knots[0]) / span, (self._breaks - knots[0]) / span
        if degree is None:
            degree, spline = 3, CubicSpline(unit, np.eye(len(knots))[:, 1:], bc_type="natural")
        else:
            padded = np.r_[np.zeros(degree), unit, np.ones(degree)]
            spline = BSpline(padded, np.eye(len(knots) + degree - 1)[:, 1:], degree)
        # By power, function and piece. Each piece's own variable runs from 0 to 1.
        powers, widths = np.arange(degree + 1), np.diff(starts)
        inner = np.array([spline(starts[:-1], p).T * widths**p / factorial(p) for p in powers])
        self._table = np.pad(inner, ((0, 0), (0, 0), (1, 1)))
        self._table[:2, :, 0] = inner[:2, :, 0]
        last = inner[:, :, -1]
        self._table[:2, :, -1] = last.sum(axis=0), (powers[:, np.newaxis] * last).sum(axis=0)
        self._origins = np.r_[self._breaks[0], self._breaks]
        self._widths = np.pad(np.diff(self._breaks), 1, "edge")

    def __call__(self, x: Floats) -> Floats:
        """A row for each function."""
        out = np.empty((self._table.shape[1], len(x)))
        step = max(_CHUNK // len(out), 1024)
        for start in range(0, len(x), step):
            part = x[start : start + step]
            pieces = count_below(self._breaks, part, or_equal=True).astype(np.intp)
            local = (part - self._origins[pieces]) / self._widths[pieces]
            total = self._table[-1].take(pieces, axis=1, mode="clip")
            for coefficients in self._table[-2::-1]:
                total *= local
                total += coefficients.take(pieces, axis=1, mode="clip")
            out[:, start : start + step] = total
        return out


def poly_recurrence(values: Floats, degree: int, counts: Any = None) -> Floats:
    """Of the orthonormal polynomials on these values, which are those of R's `poly`.

    Row 0 has the mean, and the constant polynomial. Row k has a and b in
    ``b p[k] = (x - mean - a) p[k - 1] - b' p[k - 2]``, with the b' of the row before.
    """
    if len(np.unique(values[:1000])) <= degree:
        _distinct(values, degree + 1)
    n_rows = len(values) if counts is None else counts.sum()
    rows = [(np.average(values, weights=counts), n_rows**-0.5)]
    x, before, current = values - rows[0][0], 0.0, np.full(len(values), rows[0][1])
    if counts is not None:
        current *= np.sqrt(counts)
    for _ in range(degree):
        centre = np.einsum("i,i,i", x, current, current)
        following = (x - centre) * current - before
        norm = np.sqrt(np.einsum("i,i", following, following))
        before, current = norm * current, following / norm
        rows.append((centre, norm))
    return np.array(rows)


def poly_values(recurrence: Floats, x: Floats) -> Floats:
    """A row for each degree."""
    out = np.empty((len(recurrence) - 1, len(x)))
    x, before, current = x - recurrence[0, 0], 0.0, recurrence[0, 1]
    for row, (centre, norm) in zip(out, recurrence[1:], strict=True):
        np.divide((x - centre) * current - before, norm, out=row)
        before, current = norm * current, row
    return out
