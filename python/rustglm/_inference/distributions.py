"""Tails and quantiles. Infinite degrees of freedom turn t into z, and F into chi-squared."""

from typing import Any

import numpy as np
from scipy import special

from .._input.checks import Floats, fraction


def quantile(level: Any, df: float) -> float:
    """The half-width of an interval, in standard errors."""
    tail = (1 - fraction(level, "level")) / 2
    return -float(special.ndtri(tail) if df == np.inf else special.stdtrit(df, tail))


def two_sided(statistics: Floats, df: float) -> Floats:
    below = -np.abs(statistics)
    return np.asarray(2 * (special.ndtr(below) if df == np.inf else special.stdtr(df, below)))


def joint_test(square: float, count: float, df: float) -> tuple[float, float]:
    """The statistic and p-value of a chi-squared `square` on `count` degrees of freedom."""
    if df == np.inf:
        return square, float(special.chdtrc(count, square))
    return square / count, float(special.fdtrc(count, df, square / count))
