"""Data frames and labelled vectors: their names, the types of their columns, and their rows' order.

They are told by their type, never by an attribute: pandas shows each column as an attribute too.
"""

import re
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from .checks import floats


def _is_instance(value: Any, library: str, *names: str) -> bool:
    """A library that has not been imported has no instances, so this imports nothing."""
    module = sys.modules.get(library)
    return module is not None and any(isinstance(value, getattr(module, n, ())) for n in names)


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def column_keys(X: Any) -> list[Hashable] | None:
    """A frame's column labels, of any type."""
    if not is_frame(X):
        return None
    # Arrow's `columns` are the arrays themselves.
    return list(X.column_names if hasattr(type(X), "column_names") else X.columns)


def column_names(X: Any) -> NDArray[np.object_] | None:
    """A frame's column labels, if they are all strings."""
    names = column_keys(X)
    return np.array(names, object) if names and all(isinstance(n, str) for n in names) else None


def validate_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """scikit-learn's check of the columns' count and names; with `reset`, it records them."""
    # It takes as long as a small fit, so an array skips it if there are no names to compare.
    if type(X) is np.ndarray and X.ndim == 2 and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(estimator, "n_features_in_", None):
            return
    # It sees the names of an Arrow table, but not those of a batch.
    if _is_instance(X, "pyarrow", "RecordBatch"):
        X = sys.modules["pyarrow"].Table.from_batches([X])
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def column_name(key: Hashable) -> str:
    """For messages."""
    return f"column {key!r} of X"


def with_column_name(error: ValueError, keys: Sequence[Hashable] | None) -> ValueError:
    """The core knows the column of a NaN only by its number."""
    found = re.search(r"NaN or infinity at row \d+, column (\d+)$", str(error))
    if found and keys:
        error.args = (f"{error}, which is {keys[int(found[1])]!r}",)
    return error


@contextmanager
def naming_columns(keys: Sequence[Hashable] | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise with_column_name(error, keys) from None


def is_categorical(column: Any) -> bool:
    """Whether a frame's column is declared to hold categories."""
    if _is_instance(column, "pandas", "Series"):
        arrow_type = getattr(column.dtype, "pyarrow_dtype", None)
        return column.dtype == "category" or _is_instance(arrow_type, "pyarrow", "DictionaryType")
    if _is_instance(column, "polars", "Series"):
        return _is_instance(column.dtype, "polars", "Categorical", "Enum")
    return _is_instance(getattr(column, "type", None), "pyarrow", "DictionaryType")


def _other_than_numbers(X: Any) -> list[tuple[Hashable, Any]]:
    """The labels and values of the columns whose type is not a number's."""
    if _is_instance(X, "pandas", "DataFrame"):
        kinds = enumerate(dtype.kind for dtype in X.dtypes.tolist())
        return [(X.columns[j], X.iloc[:, j]) for j, kind in kinds if kind not in "biuf"]
    if _is_instance(X, "polars", "DataFrame"):
        return [(column.name, column) for column in X if not column.dtype.is_numeric()]
    if _is_instance(X, "pyarrow", "Table", "RecordBatch"):
        types = sys.modules["pyarrow"].types
        return [
            (field.name, X.column(j))
            for j, field in enumerate(X.schema)
            if not (types.is_integer(field.type) or types.is_floating(field.type))
        ]
    return []


def _filled_with_zeros(X: Any) -> Any:
    """The same pandas frame, whose sparse columns leave out nothing but zeros, as SciPy's do."""
    pandas, given = sys.modules["pandas"], X
    for j, dtype in enumerate(given.dtypes.tolist()):
        if not isinstance(dtype, pandas.SparseDtype):
            continue
        missing = pandas.isna(dtype.fill_value)
        if missing or dtype.fill_value != 0:
            column = given.iloc[:, j].array
            if missing and column.npoints < len(column):
                raise ValueError(
                    f"{column_name(given.columns[j])} is sparse with a fill value of NaN; if the "
                    "entries that it leaves out are zeros, pass X.fillna(0)"
                )
            X = X.copy(deep=False) if X is given else X
            X.isetitem(j, pandas.arrays.SparseArray(np.asarray(column, float), fill_value=0.0))
    return X


def numeric_frame(X: Any) -> Any:
    """A frame that converts to the numbers that it shows; or an error that names the column."""
    for key, column in _other_than_numbers(X):
        floats(column, column_name(key))
    return _filled_with_zeros(X) if _is_instance(X, "pandas", "DataFrame") else X


def _has_default_index(value: Any) -> bool:
    return bool(value.index.equals(sys.modules["pandas"].RangeIndex(len(value))))


def check_aligned(X: Any, **per_row: Any) -> None:
    """Rows are paired by position, so pandas objects with X's labels must have them in X's order.

    A default index labels nothing: it is what `reset_index` and a frame made from an array have.
    """
    if type(X) is np.ndarray or not _is_instance(X, "pandas", "DataFrame"):
        return
    for name, values in per_row.items():
        if not _is_instance(values, "pandas", "Series", "DataFrame"):
            continue
        own, other = X.index, values.index
        alike = len(own) == len(other) and own.nlevels == other.nlevels
        if not alike or own.equals(other) or _has_default_index(X):
            continue
        # Indexes of two types may be unequal though their labels agree, row by row.
        reordered = own.tolist() != other.tolist()
        if reordered and own.isin(other).all() and other.isin(own).all():
            raise ValueError(
                f"{name} has the index labels of X in another order; pass {name}.loc[X.index] to "
                f"pair the rows by label, or {name}.to_numpy() to pair them by position"
            )


def is_keyed(option: Any) -> bool:
    return isinstance(option, Mapping) or _is_instance(option, "pandas", "Series")


def by_column(option: Any, name: str, keys: Sequence[Hashable], default: Any) -> Any:
    """A dict or Series as a list in the order of the columns `keys`. Anything else is as it was.

    A Series with the default index goes by position, unless those numbers are the columns' labels.
    """
    if not is_keyed(option):
        return option
    known = set(keys)
    if not isinstance(option, Mapping):
        labels = option.index.tolist()
        if labels == list(keys) or (_has_default_index(option) and set(labels) != known):
            return option.tolist()
        if not option.index.is_unique:
            raise ValueError(f"{name} has {labels[option.index.duplicated().argmax()]!r} twice")
        option = option.to_dict()
    if unknown := [key for key in option if key not in known]:
        hint = "; X has no column names, so pass an array" if isinstance(keys, range) else ""
        raise ValueError(f"{name} has {unknown[0]!r}, which is not a column of X{hint}")
    if len(known) < len(keys):
        raise ValueError(f"{name} goes by name, so the columns of X must have distinct names")
    return [option.get(key, default) for key in keys]
