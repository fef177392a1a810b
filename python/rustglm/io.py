"""Reading svmlight files, plain or compressed with gzip, bzip2, xz or Zstandard."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from . import _core
from ._input.checks import Floats, count, flag
from ._input.matrices import MOST_COLUMNS
from ._spec.runtime import Runtime, thread_count
from ._storage import Schema, Stored

__all__ = ["SvmlightStream", "read_svmlight", "stream_svmlight"]

_Path = str | os.PathLike[str]


class SvmlightStream(Stored):
    """Batches (X, y) from svmlight files; see `stream_svmlight`. Each loop reads them anew."""

    _schema = Schema(("paths", "n_features", "_base", "_batch_bytes", "_threads"))
    _version = 2
    _has_parameters = False

    def __init__(
        self,
        paths: _Path | Iterable[_Path],
        n_features: int | None,
        zero_based: bool,
        batch_bytes: int,
        n_jobs: int | None,
    ) -> None:
        self.paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        if not self.paths:
            raise ValueError("paths names no file")
        self.n_features = (
            n_features if n_features is None else count(n_features, "n_features", MOST_COLUMNS)
        )
        self._base = 0 if flag(zero_based, "zero_based") else 1
        self._batch_bytes = count(batch_bytes, "batch_bytes")
        # A missing file is reported now, not hours into the stream.
        size = sum(os.path.getsize(path) for path in self.paths)
        self._threads = thread_count(n_jobs, size)

    def _batches(self, *, whole: bool) -> Iterator[tuple[Any, Floats]]:
        width = self.n_features or 0
        for path in self.paths:
            limit = self.n_features or MOST_COLUMNS
            reader = _core.SvmlightReader(path, self._base, limit, self._batch_bytes)
            while len((rows := reader.read(whole, Runtime(self._threads)))["labels"]):
                labels, width = rows["labels"], max(width, rows["width"], 1)
                parts = rows["values"], rows["indices"].view(np.int32), rows["indptr"].view(np.intp)
                yield sparse.csr_matrix(parts, shape=(len(labels), width)), labels

    def __iter__(self) -> Iterator[tuple[Any, Floats]]:
        batches = self._batches(whole=False)
        if self._threads == 1:
            yield from batches
            return
        # The next batch is parsed while the caller learns from this one.
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, batches, None)
            while (batch := ahead.result()) is not None:
                ahead = reader.submit(next, batches, None)
                yield batch


def stream_svmlight(
    paths: _Path | Iterable[_Path],
    *,
    n_features: int | None = None,
    zero_based: bool = True,
    batch_bytes: int = 1 << 22,
    n_jobs: int | None = None,
) -> SvmlightStream:
    """Reads one or more files in order, as batches (X, y), in constant memory.

    Each batch covers about `batch_bytes` of text. Without `n_features`, a batch is as wide as the
    widest row so far, and `fit_stream` widens its model to match. The other options are those of
    `read_svmlight`.
    """
    return SvmlightStream(paths, n_features, zero_based, batch_bytes, n_jobs)


def read_svmlight(
    path: _Path,
    *,
    n_features: int | None = None,
    zero_based: bool = True,
    n_jobs: int | None = None,
) -> tuple[Any, Floats]:
    """Reads a whole file into a float64 CSR matrix and its labels.

    Parameters
    ----------
    n_features : int, optional
        The width; by default one more than the last column used.
    zero_based : bool
        Index j is column j; with False, column j - 1. This is never guessed.
    n_jobs : int, optional
        Threads, as in `GLMClassifier`.

    Raises
    ------
    ValueError
        For a bad line, with the file's name and the line's number; or if there are no rows.
    """
    stream = stream_svmlight([path], n_features=n_features, zero_based=zero_based, n_jobs=n_jobs)
    for rows in stream._batches(whole=True):
        return rows
    raise ValueError(f"{os.fspath(path)} has no rows")
