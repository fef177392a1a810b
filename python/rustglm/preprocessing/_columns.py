"""A table as columns, each of which keeps its own type."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

Column = NDArray[Any]


def is_numeric(column: Column) -> bool:
    return column.dtype.kind in "biuf"


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value or value in (np.inf, -np.inf))
    except TypeError:  # pandas' NA has no truth value
        return True


def _checked(values: Any, key: Hashable) -> Column:
    # One gather from a row-major table saves several strided passes.
    column = np.ascontiguousarray(values)
    if column.dtype.kind in "cMm" or column.ndim != 1:
        raise ValueError(f"column {key!r} of X must hold real numbers or strings: {column.dtype}")
    if is_numeric(column):
        missing = not np.isfinite(column).all()
    else:
        try:
            missing = any(map(_is_missing, set(column.tolist())))
        except TypeError as error:
            raise TypeError(
                f"each entry of the X argument must be a string or a number; column {key!r} "
                f"has an {error}"
            ) from None
    if missing:
        raise ValueError(f"column {key!r} of X contains NaN, infinity or a missing value")
    return column


def as_table(X: Any) -> Any:
    """A data frame as it is; anything else as a 2D array."""
    if sparse.issparse(X):
        raise TypeError("X must be an array or a data frame; sparse input is not supported")
    if np.ma.is_masked(X):
        raise ValueError("X has masked entries; fill them in or drop their rows")
    if not hasattr(X, "columns"):
        # NumPy would turn the numbers in a list into strings, if it has any string.
        mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
        return check_array(X, dtype=object if mixed else None, ensure_all_finite=False)
    if 0 in X.shape or len(set(column_keys(X))) != X.shape[1]:
        raise ValueError(f"X must have rows, and columns with distinct names; got shape {X.shape}")
    return X


def column_keys(table: Any) -> list[Hashable]:
    if isinstance(table, np.ndarray):
        return [str(index) for index in range(table.shape[1])]
    return list(table.column_names if hasattr(type(table), "column_names") else table.columns)


def columns(table: Any) -> Iterator[Column]:
    """One at a time, so that only one is ever copied."""
    for index, key in enumerate(column_keys(table)):
        yield _checked(table[:, index] if isinstance(table, np.ndarray) else table[key], key)
