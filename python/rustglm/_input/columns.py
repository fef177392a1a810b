"""One column of a pandas, polars or Arrow table, as numbers or as labels.

Each library lends its own codes and does its own hashing, which no common interface offers.
"""

import sys
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .checks import _TIMES, _TIMES_NEED_A_UNIT

Codes = NDArray[np.unsignedinteger[Any]]
#: Whether levels are to be sorted, or come in an order, which may also have a meaning.
Order = Literal["sorted", "given", "ordered"]


class Labels(NamedTuple):
    """Row i holds `values[codes[i]]`. None is a missing value. A value may be in no row."""

    codes: Codes
    values: list[Any]
    order: Order = "sorted"

    def first_row(self, marked: Iterable[bool]) -> int | None:
        """The first row that holds one of the marked values."""
        marks = np.fromiter(marked, bool, len(self.values))
        if not marks.any():
            return None
        found = marks[self.codes]
        return int(found.argmax()) if found.any() else None


#: Numbers keep their type. A missing one is NaN.
Column = NDArray[Any] | Labels


def code_type(count: int) -> np.dtype[Any]:
    """The narrowest type that holds every code up to `count`."""
    return np.min_scalar_type(count)


def _labels(codes: NDArray[Any], values: list[Any], order: Order, name: str) -> Labels:
    """A code of -1 is a missing value. Narrow codes are not copied."""
    count = len(values)
    if order != "sorted" and any(issubclass(kind, _TIMES) for kind in set(map(type, values))):
        raise ValueError(f"{_times(name)}, or make them text to get a level for each")
    if codes.itemsize == code_type(count).itemsize or codes.itemsize <= 2:
        codes = np.require(codes, requirements=["C", "A"]).view(f"u{codes.itemsize}")
    else:
        codes = codes.astype(code_type(count))
    if codes.max(initial=0) >= count:
        codes, values = np.minimum(codes, codes.dtype.type(count)), [*values, None]
    return Labels(codes, values, order)


def _times(name: str) -> ValueError:
    return ValueError(f"{name} must hold numbers or labels: {_TIMES_NEED_A_UNIT}")


def _unsupported(name: str, kind: object) -> ValueError:
    return ValueError(f"{name} must hold real numbers, text or categories; got {kind}")


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def as_numbers(column: Column, name: str) -> NDArray[Any]:
    """Labels pass if they are numbers."""
    if not isinstance(column, Labels):
        return column
    row = column.first_row(not (v is None or is_number(v)) for v in column.values)
    if row is not None:
        value = column.values[column.codes[row]]
        raise ValueError(f"{name} must hold numbers; row {row} is {value!r}")
    numbers = np.array([float(v) if is_number(v) else np.nan for v in column.values])
    return numbers[column.codes]


def as_levels(column: Column, name: str) -> Labels:
    """A label for each distinct number. Whole numbers become integers, whatever their type."""
    if isinstance(column, Labels):
        return column
    if column.dtype == bool:
        return Labels(np.ascontiguousarray(column).view(np.uint8), [False, True])
    if len(column):
        low, high = column.min().item(), column.max().item()
        # A short range of whole numbers needs no hashing.
        short = high - low < min(len(column), 2**16) and abs(low) < 2**52
        if short and (column.dtype.kind != "f" or np.array_equal(np.rint(column), column)):
            wide = column.dtype.kind == "f" or column.itemsize < 4
            shifted = np.subtract(column, low, dtype=np.float64 if wide else None)
            codes = shifted.astype(code_type(int(high - low) + 1))
            return Labels(codes, list(range(int(low), int(high) + 1)))
    import pandas

    codes, distinct = pandas.factorize(column.astype(column.dtype.newbyteorder("="), copy=False))
    values = distinct.tolist()
    if column.dtype.kind == "f":
        values = [int(v) if abs(v) < 2**53 and v.is_integer() else v for v in values]
    return _labels(codes, values, "sorted", name)


def _from_objects(objects: Any, name: str) -> Column:
    """Text or numbers, but not both."""
    try:
        codes, distinct = sys.modules["pandas"].factorize(objects)
    except TypeError as error:
        raise _unsupported(name, error) from None
    values = list(distinct)
    kinds = set(map(type, values))
    if any(issubclass(kind, _TIMES) for kind in kinds):
        raise _times(name)
    if all(issubclass(kind, str) for kind in kinds):
        return _labels(codes, values if kinds == {str} else list(map(str, values)), "sorted", name)
    labels = _labels(codes, values, "sorted", name)
    text = labels.first_row(isinstance(v, str) for v in labels.values)
    other = labels.first_row(not (v is None or isinstance(v, str)) for v in labels.values)
    if text is not None and other is not None:
        raise ValueError(
            f"{name} mixes text with other values: row {text} is {objects[text]!r} and row "
            f"{other} is {objects[other]!r}; convert it to one type"
        )
    if odd := [value for value in values if not is_number(value)]:
        raise _unsupported(name, type(odd[0]).__name__)
    if (codes < 0).any():
        # To pandas, the missing date is one more missing value.
        if any(value is sys.modules["pandas"].NaT for value in objects[codes < 0]):
            raise _times(name)
    elif (exact := np.array(values)).dtype.kind in "biu":
        return np.asarray(exact[codes])
    return as_numbers(labels, name)


def from_pandas(series: Any, name: str) -> Column:
    dtype, pandas = series.dtype, sys.modules["pandas"]
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return np.asarray(series.to_numpy())
    array = series.array
    if isinstance(dtype, pandas.CategoricalDtype):
        codes, categories = array.codes, dtype.categories
        if len(categories) > 16 * len(codes):
            used, codes = np.unique(codes, return_inverse=True)
            categories, codes = categories[used[used >= 0]], codes - int((used < 0).any())
        return _labels(codes, categories.tolist(), "ordered" if dtype.ordered else "given", name)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return from_arrow(array.__arrow_array__(), name)
    if dtype.kind in "mM" or isinstance(dtype, pandas.PeriodDtype):
        raise _times(name)
    if dtype.kind == "c":
        raise _unsupported(name, dtype)
    if dtype.kind not in "biuf":
        return _from_objects(np.asarray(array, object), name)
    if series.hasnans:
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    return np.asarray(array, getattr(dtype, "numpy_dtype", None))


def from_arrow(array: Any, name: str) -> Column:
    arrow = sys.modules["pyarrow"]
    types, kind = arrow.types, array.type
    if types.is_temporal(kind):
        raise _times(name)
    if (
        types.is_decimal(kind)
        or types.is_null(kind)
        or (types.is_boolean(kind) and array.null_count)
    ):
        array = array.cast(arrow.float64())
    if types.is_primitive(array.type):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    order: Order = "sorted"
    if types.is_dictionary(kind):
        order = "ordered" if kind.ordered else "given"
    elif str(kind) in ("string", "large_string", "string_view"):
        array = array.dictionary_encode()
    else:
        raise _unsupported(name, kind)
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    codes = array.indices
    if codes.null_count:
        codes = codes.cast(arrow.int64()).fill_null(-1)
    return _labels(codes.to_numpy(), array.dictionary.to_pylist(), order, name)


def from_polars(series: Any, name: str) -> Column:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype.is_temporal():
        raise _times(name)
    if dtype.is_numeric() or dtype in (polars.Boolean, polars.Null):
        lent = dtype.is_float() or (
            (dtype.is_integer() or dtype == polars.Boolean)
            and not (series.null_count() or str(dtype).endswith("128"))
        )
        return np.asarray((series if lent else series.cast(polars.Float64)).to_numpy())
    order: Order = "sorted"
    if dtype == polars.Enum:
        values, order = dtype.categories.to_list(), "ordered"
    elif dtype == polars.Categorical and (series.to_physical().max() or 0) < len(series):
        # Columns share their categories, so the codes have gaps and their order means nothing.
        distinct = series.unique().drop_nulls()
        known = dict(zip(distinct.to_physical().to_list(), distinct.to_list(), strict=True))
        values = [known.get(code) for code in range(max(known, default=-1) + 1)]
    elif dtype in (polars.String, polars.Categorical):
        series = series.cast(polars.String)
        distinct = series.unique().drop_nulls()
        values, series = distinct.to_list(), series.cast(polars.Enum(distinct))
    else:
        raise _unsupported(name, dtype)
    codes = series.to_physical()
    if codes.null_count():
        codes = codes.cast(polars.Int64).fill_null(-1)
    return _labels(codes.to_numpy(), values, order, name)
