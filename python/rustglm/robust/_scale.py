"""Estimates of a normal sample's standard deviation that resist outliers."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._input.checks import finite_values

_NORMAL_QUARTILE = float(ndtri(0.75))


def std_mad(x: Any) -> float:
    """The median absolute deviation from the median, over a standard normal's (0.6745)."""
    values = finite_values(x, "x")
    return float(np.median(np.abs(values - np.median(values)))) / _NORMAL_QUARTILE


def std_iqr(x: Any) -> float:
    """The interquartile range, over a standard normal's (1.349)."""
    lower, upper = np.percentile(finite_values(x, "x"), [25, 75])
    return float(upper - lower) / (2 * _NORMAL_QUARTILE)
