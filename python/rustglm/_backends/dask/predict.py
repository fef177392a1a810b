"""Lazy predictions, and scores that add up over the partitions."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from ..._input.rows import Inputs
from ..._selection.metrics import ScoreSums, score_sums
from .partitions import Partitions, n_columns, row_counts


def _example(X: Any) -> Any:
    """One row of zeros, with X's column names."""
    zeros = np.zeros((1, n_columns(X)))
    return type(X._meta)(zeros, columns=X.columns) if hasattr(X, "columns") else zeros


def _predict(part: Inputs, shared: tuple[Callable[..., Any], Any]) -> Any:
    method, empty = shared
    return method(part.X, part.offset) if part.X.shape[0] else empty


def lazily(method: Callable[..., Any], X: Any, offset: Any, axis: int) -> Any:
    """A Dask array of ``method(rows, offset)``, whose result has the rows on this axis."""
    # The example shows the result's shape, and any fault in the columns, at once.
    empty = np.delete(method(_example(X), None if offset is None else 0.0), 0, axis)
    tasks = Partitions(Inputs(X, offset=offset)).tasks(_predict, (method, empty))
    shapes = [(*empty.shape[:axis], count, *empty.shape[axis + 1 :]) for count in row_counts(X)]
    blocks = [
        da.from_delayed(task, shape, meta=empty) for task, shape in zip(tasks, shapes, strict=True)
    ]
    return da.concatenate(blocks, axis)


def _sums(part: Inputs, shared: tuple[Callable[..., Any], bool]) -> ScoreSums:
    predict, classifies = shared
    if not part.X.shape[0]:
        return ScoreSums()
    return score_sums(predict(part.X, part.offset), part.y, part.sample_weight, classifies)


def partition_sums(
    predict: Callable[..., Any], inputs: Inputs, classifies: bool
) -> list[ScoreSums]:
    return Partitions(inputs).each(_sums, (predict, classifies))
