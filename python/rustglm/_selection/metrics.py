"""The estimators' own `score`, accuracy or R2, from sums that add up over parts of the rows."""

import warnings
from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import assert_all_finite

from .._input.checks import vector
from .._input.targets import (
    as_column,
    check_total_weight,
    distinct_labels,
    sample_weights,
    target_columns,
)


class ScoreSums(NamedTuple):
    n_rows: int = 0
    weight: float = 0.0
    #: The weight of the correct labels, or the weighted squared error.
    total: float = 0.0
    #: For a regression: y's mean, and its weighted squares about that.
    mean: float = 0.0
    squares: float = 0.0


def _label_kind(label: Any) -> str:
    kinds: dict[str, Any] = {"strings": str, "bytes": bytes, "numbers": Number | np.bool_}
    return next((name for name, kind in kinds.items() if isinstance(label, kind)), "objects")


def score_sums(
    predictions: NDArray[Any], y: Any, sample_weight: Any, classifies: bool
) -> ScoreSums:
    """Reads y and the weights as `fit` does, so it takes labels that scikit-learn's refuse."""
    n = len(predictions)
    y, weights = as_column(y, n, warn=False), sample_weights(sample_weight, n, partial=True)
    with np.errstate(over="ignore"):
        if not 0 < (weight := weights.sum()) < np.inf:
            return ScoreSums(n, weight)
    if classifies:
        given, fitted = map(_label_kind, (distinct_labels(y, several=True)[0], predictions[0]))
        if given != fitted:
            raise ValueError(f"y holds {given}, but the model's classes are {fitted}")
        return ScoreSums(n, weight, (weights * (y == predictions)).sum())
    y = vector(y, "y", n)
    assert_all_finite(predictions)
    mean, error = (weights * y).sum() / weight, (weights * (y - predictions) ** 2).sum()
    return ScoreSums(n, weight, error, mean, (weights * (y - mean) ** 2).sum())


def mean_r2(predictions: NDArray[Any], y: Any, sample_weight: Any) -> float:
    """Of several targets, which are the columns of `predictions`."""
    pairs = zip(predictions.T, target_columns(y, predictions.shape).T, strict=True)
    sums = (score_sums(*pair, sample_weight, classifies=False) for pair in pairs)
    return float(np.mean([total_score([own], classifies=False) for own in sums]))


def r2(errors: Any, variance: float) -> Any:
    """As in scikit-learn, a constant y scores 1 if it is predicted exactly, and else 0."""
    return 1 - errors / variance if variance > 0 else np.where(errors == 0, 1.0, 0.0)


def total_score(parts: Sequence[ScoreSums], classifies: bool) -> float:
    n_rows, weights, totals, means, squares = np.transpose(parts)
    check_total_weight(weight := weights.sum())
    if classifies:
        return float(totals.sum() / weight)
    if n_rows.sum() < 2:
        message = "R^2 score is not well-defined with less than two samples."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return np.nan
    between = weights @ (means - (weights / weight) @ means) ** 2
    return float(r2(totals.sum(), squares.sum() + between))
