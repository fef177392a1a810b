"""Dask collections as aligned partitions of rows, which stay on the workers."""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from dask.base import compute
from dask.delayed import delayed
from dask.highlevelgraph import HighLevelGraph

from ..._input.checks import is_dask, naming
from ..._input.rows import Inputs

#: The results that one task combines.
_FAN_IN = 16
#: The tasks that receive a frame's rows in whatever order they arrive, after a merge or a shuffle.
_SHUFFLES = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


def is_array(values: Any) -> bool:
    """Looks at the type, since a frame with a column "chunks" has that attribute too."""
    return hasattr(type(values), "chunks")


def is_stored(values: Any) -> bool:
    """Whether a collection is its blocks, or futures of them, with no task to run."""
    return is_array(values) and all(
        hasattr(block, "shape") or hasattr(block, "result")
        for block in values.__dask_graph__().values()
    )


def row_counts(X: Any) -> tuple[float, ...]:
    """Of each partition; NaN where Dask does not know."""
    return tuple(X.chunks[0]) if is_array(X) else (np.nan,) * X.npartitions


def n_columns(X: Any) -> int:
    width = (
        len(X.columns) if hasattr(X, "columns") else X.shape[1] if getattr(X, "ndim", 0) == 2 else 0
    )
    if not width >= 1:
        raise ValueError(
            "X must be a 2D Dask array with a known number of columns, or a Dask data frame"
        )
    return int(width)


def _shuffles(values: Any) -> set[str]:
    """The names of the shuffle tasks in a collection's graph."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in values.__dask_graph__()}
    return {name for name in names if name.startswith(_SHUFFLES)}


def _refuse_separate_shuffles(values: Any, name: str, X: Any) -> None:
    """An array has no index that would show its rows to be in another order."""
    if not (is_dask(values) and (is_array(X) or is_array(values))):
        return
    if (own := _shuffles(values)) and (of_X := _shuffles(X)) and own.isdisjoint(of_X):
        raise ValueError(
            f"X and {name} are shuffled separately, so their rows would not match. Pass both as "
            "columns of the merged or shuffled frame, or persist() it before making arrays of it"
        )


def _optimised(inputs: dict[str, Any]) -> dict[str, Any]:
    """With the arrays in blocks of whole rows, and optimised together.

    One at a time, as in `dask.optimize`, each would get its own copy of the tasks that they share,
    and so might get the rows in its own order.
    """
    arrays = {
        name: values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
        for name, values in inputs.items()
        if is_dask(values) and is_array(values)
    }
    if not arrays:
        return inputs
    graph = next(iter(arrays.values())).__dask_optimize__(
        HighLevelGraph.merge(*(array.__dask_graph__() for array in arrays.values())),
        [array.__dask_keys__() for array in arrays.values()],
    )
    for name, array in arrays.items():
        rebuild, arguments = array.__dask_postpersist__()
        arrays[name] = rebuild(graph, *arguments)
    return inputs | arrays


def _blocks(values: Any) -> list[Any]:
    if is_array(values):
        return list(values.to_delayed(optimize_graph=False).ravel())
    # Simplifying reads only the needed columns. Optimising further would merge the small
    # partitions of y, and not those of X.
    blocks = values.simplify().to_delayed(optimize_graph=False)
    # But it would give X and y a shuffle each, of their own columns. They must share one.
    return list(values.to_delayed(optimize_graph=False) if _shuffles(blocks[0]) else blocks)


def _in_memory(block: Any) -> Any:
    """A block of pydata's `sparse` becomes SciPy's, or a dense vector."""
    if type(block).__module__.partition(".")[0] != "sparse":
        return block
    if block.ndim != 2 or block.fill_value != 0:
        return block.todense()
    return (block if hasattr(block, "to_scipy_sparse") else block.to_coo()).to_scipy_sparse()


def _beside(values: Any, name: str, X: Any) -> list[Any]:
    """The blocks of a per-row input, one for each partition of X."""
    counts = row_counts(X)
    if not is_dask(values):
        if values is None or np.ndim(values) == 0:
            return [values] * len(counts)
        if len(values) != sum(counts):
            raise ValueError(
                f"{name} must be a Dask collection that is partitioned like X, "
                "or have X's known number of rows"
            )
        pieces = np.split(np.asarray(values), np.cumsum(counts[:-1], dtype=np.intp))
        return [delayed(piece, traverse=False) for piece in pieces]
    blocks = _blocks(values)
    if len(blocks) != len(counts):
        raise ValueError(
            f"X has {len(counts)} partitions and {name} has {len(blocks)}, so partition "
            f"{min(len(blocks), len(counts))} has no match; partition them alike"
        )
    return blocks


def _visit(
    work: Callable[..., Any], number: int, X: Any, y: Any, weight: Any, offset: Any, *more: Any
) -> Any:
    part = Inputs(*map(_in_memory, (X, y, weight, offset)))
    with naming(f"partition {number}"):
        for name, block in zip(Inputs._fields[1:], part[1:], strict=True):
            if np.ndim(block) and block.shape[0] != X.shape[0]:
                raise ValueError(
                    f"X has {X.shape[0]} rows and {name} has {block.shape[0]}; partition them alike"
                )
            if hasattr(X, "iloc") and hasattr(block, "iloc") and not X.index.equals(block.index):
                raise ValueError(f"X and {name} have different indexes; partition them alike")
        return work(part, *more)


class _Both(NamedTuple):
    preparation: list[Any]
    shared: Any


def _prepare_and(work: Callable[..., Any], part: Inputs, shared: Any, *more: Any) -> Any:
    (prepare, argument), own = shared
    return work(prepare(part, argument), own, *more)


class Partitions:
    #: A function of each partition, with its second argument, that runs before any work.
    _preparation: list[Any] | None = None

    def __init__(self, inputs: Inputs) -> None:
        self.n_columns = n_columns(inputs.X)
        for name, values in zip(Inputs._fields[1:], inputs[1:], strict=True):
            _refuse_separate_shuffles(values, name, inputs.X)
        others = _optimised(inputs._asdict())
        X = others.pop("X")
        beside = (_beside(values, name, X) for name, values in others.items())
        self._blocks = list(zip(_blocks(X), *beside, strict=True))

    def __len__(self) -> int:
        return len(self._blocks)

    def prepared(self, prepare: Callable[..., Inputs], shared: Any, width: int) -> "Partitions":
        """The same rows, each partition as ``prepare(part, shared)`` with this many columns."""
        other = copy(self)
        other._preparation, other.n_columns = [prepare, shared], width
        return other

    def tasks(self, work: Callable[..., Any], shared: Any, own: Any = None) -> list[Any]:
        """``work(part, shared)`` on each partition, or ``work(part, shared, own[number])``."""
        if self._preparation is not None:
            work, shared = partial(_prepare_and, work), _Both(self._preparation, shared)
        visit, once, tasks = delayed(_visit), delayed(shared, traverse=False), []
        for number, blocks in enumerate(self._blocks):
            extra = [] if own is None else [delayed(own[number], traverse=False)]
            tasks.append(visit(work, number, *blocks, once, *extra))
        return tasks

    def each(self, work: Callable[..., Any], shared: Any) -> list[Any]:
        """One round, with a small result from each partition."""
        return list(compute(*self.tasks(work, shared), optimize_graph=False))

    def total(self, work: Callable[..., Any], shared: Any, own: Any) -> list[Any]:
        """One round, whose results are lists. The workers add them entry by entry, in order."""
        return list(self.combined(work, shared, _add, own))

    def combined(
        self, work: Callable[..., Any], shared: Any, combine: Callable[..., Any], own: Any = None
    ) -> Any:
        """One round. The workers reduce its results with ``combine(*results)``, in order."""
        tasks, step = self.tasks(work, shared, own), delayed(combine)
        while len(tasks) > 1:
            tasks = [step(*tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
        return tasks[0].compute(optimize_graph=False)


def _add(*lists: list[Any]) -> list[Any]:
    """A partition without rows gives an empty list."""
    return [sum(entries) for entries in zip_longest(*lists, fillvalue=0.0)]
