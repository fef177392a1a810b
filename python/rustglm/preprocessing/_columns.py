"""A table as columns, each of which keeps its own type."""

import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from .._input import frames
from .._input.checks import is_masked, refuse_times

Column = NDArray[Any]

_ZERO_PADDED = re.compile(r"0\d")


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
    refuse_times(column, frames.column_name(key))
    if column.dtype.kind == "c" or column.ndim != 1:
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
    if is_masked(X):
        raise ValueError("X has masked entries; fill them in or drop their rows")
    if not frames.is_frame(X):
        # NumPy would turn the numbers in a list into strings, if it has any string.
        mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
        return check_array(X, dtype=object if mixed else None, ensure_all_finite=False)
    if 0 in X.shape or len(set(column_keys(X))) != X.shape[1]:
        raise ValueError(f"X must have rows, and columns with distinct names; got shape {X.shape}")
    return X


def column_keys(table: Any) -> list[Hashable]:
    return frames.column_keys(table) or [str(index) for index in range(table.shape[1])]


def holds_codes(table: Any, key: Hashable, column: Column) -> bool:
    """Whether values that may pass for numbers are names: declared categories, or text of digits.

    An array of strings has turned its numbers into text too, so there only a leading zero tells.
    """
    if frames.is_frame(table) and frames.is_categorical(table[key]):
        return True
    if is_numeric(column):
        return False
    texts = [value for value in set(column.tolist()) if isinstance(value, str)]
    if any(_ZERO_PADDED.match(text) for text in texts):
        return True
    all_text = isinstance(table, np.ndarray) and table.dtype != object
    return not all_text and bool(texts) and all(text.isdigit() for text in texts)


def columns(table: Any) -> Iterator[Column]:
    """One at a time, so that only one is ever copied."""
    for index, key in enumerate(column_keys(table)):
        yield _checked(table[:, index] if isinstance(table, np.ndarray) else table[key], key)
