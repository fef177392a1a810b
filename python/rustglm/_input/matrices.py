"""Any kind of X, in a form that the core reads. Inputs are never written to."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from .. import _core
from .checks import Floats, Indices, holds_times, is_masked, refuse_dask, refuse_times
from .frames import column_name, is_frame, numeric_frame

#: Sparse indices are 32-bit in the core.
MOST_ROWS = 2**31 - 1
#: A fit keeps some 250 bytes a column, which is 33 GB here.
MOST_COLUMNS = 2**27

_STORED_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


class Block(NamedTuple):
    """Columns of a frame's X in which each row has at most one entry."""

    #: Unsigned. None stands for zeros.
    codes: NDArray[Any] | None
    #: None stands for ones.
    values: Floats | None
    #: For each code, the column that it fills, or -1 for none.
    columns: NDArray[np.int32]
    #: Whether the values were stored as float32.
    single: bool = False

    def entries(self, n_rows: int) -> tuple[NDArray[np.int32], Floats]:
        """Each row's column, or -1, and its value."""
        columns = self.columns if self.codes is None else self.columns[self.codes]
        values = 1.0 if self.values is None else self.values
        return np.broadcast_to(columns, n_rows), np.broadcast_to(values, n_rows)


class Matrix(NamedTuple):
    """Dense in C or Fortran order, compressed rows with sorted, distinct indices, or blocks."""

    #: An array; or, for a frame, a list of `Block`.
    values: Any
    shape: tuple[int, int]
    structure: tuple[Indices, NDArray[np.uint32]] | None = None

    @property
    def n_stored(self) -> int:
        """The entries that a pass reads."""
        values = self.values
        return len(values) * self.shape[0] if isinstance(values, list) else int(values.size)

    @property
    def epsilon(self) -> float:
        """The machine epsilon of the coarsest type that X was stored in."""
        if not isinstance(self.values, list):
            return float(np.finfo(self.values.dtype).eps)
        single = any(block.single for block in self.values)
        return float(np.finfo(np.float32 if single else np.float64).eps)

    def as_array(self) -> Any:
        """A NumPy or SciPy array on the same values. Blocks are copied, to CSR if coded."""
        if isinstance(self.values, list):
            return _expanded(self.values, self.shape)
        if self.structure is None:
            return self.values
        indptr, indices = self.structure
        parts = self.values, indices.view(np.int32), indptr.view(np.intp)
        return sparse.csr_array(parts, shape=self.shape)


def _expanded(blocks: list[Block], shape: tuple[int, int]) -> Any:
    if all(block.codes is None for block in blocks):
        dense = np.zeros(shape, order="F")
        for block in blocks:
            dense[:, block.columns[0]] = block.entries(shape[0])[1]
        return dense
    entries = [block.entries(shape[0]) for block in blocks]
    columns, values = (np.column_stack(part) for part in zip(*entries, strict=True))
    kept = (columns >= 0) & (values != 0)
    starts = np.r_[0, kept.sum(axis=1).cumsum()]
    # scikit-learn takes only 32-bit indices.
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    expanded = sparse.csr_array((values[kept], columns[kept], starts), shape=shape)
    expanded.sort_indices()
    return expanded


def refuse_masked(X: Any) -> None:
    if is_masked(X):
        raise ValueError("X has masked entries; fill them in or drop their rows")


def as_matrix(X: Any) -> Matrix:
    # check_array takes longer than a small fit, so plain arrays skip it.
    if not (type(X) is np.ndarray and X.dtype in _STORED_TYPES and X.ndim == 2 and X.size):
        if isinstance(X, Matrix):
            return X
        if sparse.issparse(X):
            return _from_sparse(X)
        refuse_dask(X, "X")
        refuse_masked(X)
        X = numeric_frame(X) if is_frame(X) else _without_times(X)
        # The core finds NaN and infinity during its first pass.
        X = check_array(
            X, accept_sparse=True, dtype=_STORED_TYPES, ensure_all_finite=False, input_name="X"
        )
        if sparse.issparse(X):  # a frame of sparse columns
            return _from_sparse(X)
    check_shape(X.shape)
    if not (X.flags.forc and X.flags.aligned):
        X = np.array(X, order="K")
    return Matrix(X, X.shape)


def _without_times(X: Any) -> Any:
    array = np.asarray(X)
    if array.ndim == 2 and holds_times(array):
        for number, column in enumerate(array.T):
            refuse_times(column, column_name(number))
    # check_array has messages of its own for a Series and for np.matrix.
    return X if array.ndim != 2 or isinstance(X, np.ndarray) else array


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"X must be 2D, with at least one row and column; got shape {shape}")
    if shape[0] > MOST_ROWS or shape[1] > MOST_COLUMNS:
        raise ValueError(f"X has shape {shape}, above the limit of ({MOST_ROWS}, {MOST_COLUMNS})")


def _corrupt(fault: object) -> ValueError:
    return ValueError(f"X has a corrupt sparse structure: {fault}")


def _structure(X: Any, shape: tuple[int, int]) -> tuple[tuple[Indices, NDArray[np.uint32]], bool]:
    """The checked indptr and indices of `shape[0]` compressed lines, and if they are canonical."""
    indptr, indices = np.asarray(X.indptr), np.asarray(X.indices)
    if any(part.ndim != 1 or part.dtype.kind not in "iu" for part in (indptr, indices)):
        raise _corrupt("indptr and indices must be vectors of integers")
    if indices.dtype == np.int32:
        # A negative index reads as 2^31 or more, which is out of range.
        narrow = np.require(indices, requirements=["C", "A"]).view(np.uint32)
    elif indices.size and not 0 <= indices.min() <= indices.max() < shape[1]:
        raise _corrupt(f"indices has an entry outside 0..{shape[1]}")
    else:
        narrow = indices.astype(np.uint32)
    structure = indptr.astype(np.uintp), narrow
    return structure, _core.check_sparse(*structure, len(X.data), shape)


def _summed_type(X: Any) -> Any:
    """That in which repeated entries add up. True + True is True, and integers must not wrap."""
    return X.dtype if X.dtype in (*_STORED_TYPES, bool) else np.float64


def _to_rows(X: Any) -> Any:
    """CSR. SciPy's conversions trust their input, so it is checked first."""
    n, d = X.shape
    if X.format == "csc":
        _structure(X, (d, n))
    elif X.format == "bsr":
        _structure(X, (n // X.blocksize[0], d // X.blocksize[1]))
    elif X.format == "lil":
        if len(X.rows) != n or list(map(len, X.rows)) != list(map(len, X.data)):
            raise _corrupt("rows and data disagree in length")
    elif X.format in ("coo", "dia"):
        parts = X.data, ((X.row, X.col) if X.format == "coo" else X.offsets)
        try:
            X = type(X)(parts, shape=X.shape)
        except ValueError as error:
            raise _corrupt(error) from None
    return X.astype(_summed_type(X), copy=False).tocsr()


def _from_sparse(X: Any) -> Matrix:
    check_shape(X.shape)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X must hold real numbers; got {X.dtype}")
    if X.format != "csr":
        X = _to_rows(X)
    if X.data.ndim != 1:
        raise _corrupt("data must be a vector")
    structure, canonical = _structure(X, X.shape)
    if not canonical:
        X = sparse.csr_array((X.data, X.indices, X.indptr), X.shape, _summed_type(X), copy=True)
        X.sum_duplicates()
        return _from_sparse(X)
    values = np.require(X.data, X.dtype if X.dtype in _STORED_TYPES else np.float64, ["C", "A"])
    return Matrix(values, X.shape, structure)
