"""Lazy predictions, and scores that add up over the partitions."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from ..._input.checks import vector
from ..._input.targets import as_column, batch_weights
from .partitions import Part, Partitions, n_columns, row_counts


def _example(X: Any) -> Any:
    """One row of zeros, with X's column names."""
    zeros = np.zeros((1, n_columns(X)))
    return type(X._meta)(zeros, columns=X.columns) if hasattr(X, "columns") else zeros


def _predict(part: Part, shared: tuple[Callable[..., Any], Any]) -> Any:
    method, empty = shared
    return method(part.X, part.offset) if part.X.shape[0] else empty


def lazily(method: Callable[..., Any], X: Any, offset: Any, axis: int) -> Any:
    """A Dask array of ``method(rows, offset)``, whose result has the rows on this axis."""
    # The example shows the result's shape, and any fault in the columns, at once.
    empty = np.delete(method(_example(X), None if offset is None else 0.0), 0, axis)
    tasks = Partitions(X, offset=offset).tasks(_predict, (method, empty))
    shapes = [(*empty.shape[:axis], count, *empty.shape[axis + 1 :]) for count in row_counts(X)]
    blocks = [
        da.from_delayed(task, shape, meta=empty) for task, shape in zip(tasks, shapes, strict=True)
    ]
    return da.concatenate(blocks, axis)


def _errors(
    part: Part, shared: tuple[Callable[..., Any], bool]
) -> tuple[float, float, float, float]:
    """The weight, the weighted error, and for a regression y's mean and its squares about that."""
    (predict, classifies), n = shared, part.X.shape[0]
    weights = batch_weights(part.sample_weight, n)
    if not (total := weights.sum()):
        return 0.0, 0.0, 0.0, 0.0
    y, predictions = as_column(part.y, n), predict(part.X, part.offset)
    if classifies:
        return total, weights @ (y != predictions), 0.0, 0.0
    mean = weights @ (y := vector(y, "y", n)) / total
    return total, weights @ (y - predictions) ** 2, mean, weights @ (y - mean) ** 2


def score(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
    """The accuracy, or R2."""
    found = Partitions(X, y, sample_weight, offset).each(
        _errors, (model.predict, model._classifies)
    )
    weights, errors, means, squares = np.transpose(found)
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight")
    whole = (
        weights.sum()
        if model._classifies
        else squares.sum() + weights @ (means - np.average(means, weights=weights)) ** 2
    )
    return float(1 - errors.sum() / whole if whole else errors.sum() == 0)
