"""A buffer that mixes the rows of a stream."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from .._input.checks import Floats, Indices, count
from .._input.matrices import MOST_ROWS, as_matrix
from .._input.rows import Rows


class _Piece(NamedTuple):
    X: Any
    y: Any
    weights: Floats

    def take(self, rows: Any) -> "_Piece":
        return _Piece(self.X[rows], self.y[rows], self.weights[rows])


def _joined(pieces: list[_Piece]) -> _Piece:
    matrices, y, weights = zip(*pieces, strict=True)
    if any(map(sparse.issparse, matrices)):
        # Earlier batches may be narrower.
        width = max(X.shape[1] for X in matrices)
        parts = [
            sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))
            for X in map(sparse.csr_array, matrices)
        ]
        X = sparse.vstack(parts, format="csr")
    else:
        X = np.concatenate(matrices)
    return _Piece(X, np.concatenate(y), np.concatenate(weights))


class ShuffleBuffer:
    """Each time it is full, it gives up a random half of its rows.

    So their order depends only on the size and the seed, and not on where batches end.
    """

    def __init__(self, size: int, random_state: Any) -> None:
        self.size = count(size, "shuffle_buffer", MOST_ROWS)
        self._generator = check_random_state(random_state)
        self._pieces: list[_Piece] = []
        self._held = 0

    def add(self, rows: Rows) -> Iterator[tuple[Rows, Indices]]:
        """Yields rows, and the order in which to learn some of them."""
        n, start = len(rows.y), 0
        weights = np.ones(n) if rows.weights is None else rows.weights
        whole = _Piece(rows.matrix.as_array(), rows.y, weights)
        while start < n:
            end = min(n, start + self.size - self._held)
            # This copies, since a reader may fill the same arrays again.
            self._pieces.append(whole.take(np.arange(start, end)))
            self._held, start = self._held + end - start, end
            if self._held == self.size:
                yield self._release(self.size // 2)

    def drain(self) -> Iterator[tuple[Rows, Indices]]:
        if self._held:
            yield self._release(0)

    def _release(self, kept: int) -> tuple[Rows, Indices]:
        held = _joined(self._pieces)
        order = self._generator.permutation(self._held).astype(np.uintp)
        self._pieces.clear()
        self._pieces, self._held = [held.take(order[:kept])] if kept else [], kept
        return Rows(as_matrix(held.X), held.y, held.weights), order[kept:]
