"""Dask collections as aligned partitions of rows, which stay on the workers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from .._checks import is_dask, naming

#: The results that one task combines.
_FAN_IN = 16


class Part(NamedTuple):
    """One partition's blocks."""

    number: int
    X: Any
    y: Any
    sample_weight: Any
    offset: Any


def row_counts(X: Any) -> tuple[float, ...]:
    """Of each partition; NaN where Dask does not know."""
    return tuple(X.chunks[0]) if hasattr(X, "chunks") else (np.nan,) * X.npartitions


def n_columns(X: Any) -> int:
    width = (
        len(X.columns) if hasattr(X, "columns") else X.shape[1] if getattr(X, "ndim", 0) == 2 else 0
    )
    if not width >= 1:
        raise ValueError(
            "X must be a 2D Dask array with a known number of columns, or a Dask data frame"
        )
    return int(width)


def _blocks(values: Any) -> list[Any]:
    if not hasattr(values, "chunks"):
        # Simplifying reads only the needed columns. Optimising further would merge the small
        # partitions of y, and not those of X.
        return list(values.simplify().to_delayed(optimize_graph=False))
    whole_rows = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return list(whole_rows.to_delayed().ravel())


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
    part = Part(number, X, y, weight, offset)
    with naming(f"partition {number}"):
        for name, block in zip(Part._fields[2:], part[2:], strict=True):
            if np.ndim(block) and block.shape[0] != X.shape[0]:
                raise ValueError(
                    f"X has {X.shape[0]} rows and {name} has {block.shape[0]}; partition them alike"
                )
            if hasattr(X, "iloc") and hasattr(block, "iloc") and not X.index.equals(block.index):
                raise ValueError(f"X and {name} have different indexes; partition them alike")
        return work(part, *more)


class Partitions:
    def __init__(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> None:
        self.n_columns = n_columns(X)
        others = {"y": y, "sample_weight": sample_weight, "offset": offset}
        self._blocks = list(
            zip(
                _blocks(X),
                *(_beside(values, name, X) for name, values in others.items()),
                strict=True,
            )
        )

    def __len__(self) -> int:
        return len(self._blocks)

    def tasks(
        self, work: Callable[..., Any], shared: Any, own: Sequence[Any] | None = None
    ) -> list[Any]:
        """``work(part, shared)`` on each partition, or ``work(part, shared, own[number])``."""
        visit, once = delayed(_visit), delayed(shared, traverse=False)
        extras = (
            [()] * len(self) if own is None else [(delayed(each, traverse=False),) for each in own]
        )
        return [
            visit(work, number, *blocks, once, *extra)
            for number, (blocks, extra) in enumerate(zip(self._blocks, extras, strict=True))
        ]

    def each(
        self, work: Callable[..., Any], shared: Any, own: Sequence[Any] | None = None
    ) -> list[Any]:
        """One round, with a small result from each partition."""
        return list(compute(*self.tasks(work, shared, own), optimize_graph=False))

    def total(
        self, work: Callable[..., Any], shared: Any, own: Sequence[Any] | None = None
    ) -> list[Any]:
        """One round, whose results are lists. The workers add them entry by entry, in order."""
        tasks = self.tasks(work, shared, own)
        while len(tasks) > 1:
            tasks = [delayed(_add)(*tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
        return list(tasks[0].compute(optimize_graph=False))


def _add(*lists: list[Any]) -> list[Any]:
    return [sum(entries) for entries in zip(*lists, strict=True)]
