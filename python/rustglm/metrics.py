"""How well estimated coefficients recover the support of the true ones."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning

from ._input.checks import finite_values, number

__all__ = ["support_fdp", "support_recall"]


def _supports(x_truth: Any, x: Any, eps: Any) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    x_truth, x, eps = finite_values(x_truth, "x_truth"), finite_values(x, "x"), number(eps, "eps")
    if len(x) != len(x_truth):
        raise ValueError(f"x has {len(x)} entries, but x_truth has {len(x_truth)}")
    return np.abs(x_truth) > eps, np.abs(x) > eps


def support_fdp(x_truth: Any, x: Any, eps: float = 1e-8) -> float:
    """The false discovery proportion: the share of the non-zeros of `x` that `x_truth` lacks.

    An entry is non-zero if its magnitude exceeds `eps`. With no non-zeros in `x`, this is 0.
    """
    true, found = _supports(x_truth, x, eps)
    return int(np.count_nonzero(found & ~true)) / max(int(np.count_nonzero(found)), 1)


def support_recall(x_truth: Any, x: Any, eps: float = 1e-8) -> float:
    """The share of the non-zeros of `x_truth` that are non-zeros of `x` too.

    An entry is non-zero if its magnitude exceeds `eps`. With no non-zeros in `x_truth`, this is
    NaN, with a warning.
    """
    true, found = _supports(x_truth, x, eps)
    if not true.any():
        message = "x_truth has no entry above eps, so the recall is undefined"
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return np.nan
    return float(np.count_nonzero(found & true) / np.count_nonzero(true))
