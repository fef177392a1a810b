"""Lazy predictions, and scores that add up over the partitions."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from ..._input.matrices import Matrix
from ..._input.rows import Inputs
from ..._input.tables import Table, is_table
from ..._selection.metrics import ScoreSums, score_sums
from ..._terms.encoding import Encoding
from ..._terms.expressions import columns_of
from ..._terms.predicting import read_table
from ..._terms.reading import read_response
from .partitions import Partitions, is_array, n_columns, row_counts


def _encoded_example(X: Any, encoding: Encoding) -> Matrix:
    """A row of the design, since a made-up row of the frame may have no level or no logarithm."""
    table = read_table(encoding, X._meta_nonempty if is_table(X._meta) else X)
    variables = encoding.variables + [each for own in encoding.effects for each in own.variables]
    for source in [each.source for each in variables] + [s for s, _ in encoding.offsets]:
        for key in columns_of(source):
            table.native(key)
    structure = np.zeros(2, np.uintp), np.zeros(0, np.uint32)
    return Matrix(np.zeros(0), (1, encoding.n_columns), structure)


def _example(X: Any) -> Any:
    """One row of zeros, with X's column names."""
    zeros = np.zeros((1, n_columns(X)))
    return type(X._meta)(zeros, columns=X.columns) if hasattr(X, "columns") else zeros


def _predict(part: Inputs, shared: tuple[Callable[..., Any], Any]) -> Any:
    method, empty = shared
    return method(part.X, part.offset) if part.X.shape[0] else empty


def _same(value: Any) -> Any:
    return value


def _without_alias_chains(array: Any) -> Any:
    """Dask's optimiser of arrays loses an alias of an alias, which `dd.from_delayed` makes."""
    graph = array.__dask_graph__()
    layers = dict(graph.layers)
    for name, layer in graph.layers.items():
        if layer.is_materialized():
            targets = {
                key: next(iter(task.dependencies))
                for key, task in layer.items()
                if type(task).__name__ == "Alias"
            }
            if chained := {key: (_same, to) for key, to in targets.items() if to in targets}:
                layers[name] = {**layer, **chained}
    rebuild, arguments = array.__dask_postpersist__()
    return rebuild(HighLevelGraph(layers, graph.dependencies), *arguments)


def lazily(
    method: Callable[..., Any], X: Any, offset: Any, axis: int, encoding: Encoding | None
) -> Any:
    """A Dask array of ``method(rows, offset)``, whose result has the rows on this axis."""
    # The example shows the result's shape, and any fault in the columns, at once.
    example = _example(X) if encoding is None else _encoded_example(X, encoding)
    empty = np.delete(method(example, None if offset is None else 0.0), 0, axis)
    tasks = Partitions(Inputs(X, offset=offset)).tasks(_predict, (method, empty))
    shapes = [(*empty.shape[:axis], count, *empty.shape[axis + 1 :]) for count in row_counts(X)]
    blocks = [
        da.from_delayed(task, shape, meta=empty) for task, shape in zip(tasks, shapes, strict=True)
    ]
    whole = da.concatenate(blocks, axis)
    return whole if is_array(X) else _without_alias_chains(whole)


def _sums(part: Inputs, shared: tuple[Callable[..., Any], bool, Any]) -> ScoreSums:
    predict, classifies, response = shared
    if not part.X.shape[0]:
        return ScoreSums()
    y = part.y
    if y is None and response:
        y = read_response(response[0], response[1], Table(part.X))
    return score_sums(predict(part.X, part.offset), y, part.sample_weight, classifies)


def partition_sums(
    predict: Callable[..., Any], inputs: Inputs, classifies: bool, encoding: Encoding | None
) -> list[ScoreSums]:
    return Partitions(inputs).each(_sums, (predict, classifies, encoding and encoding.response))
