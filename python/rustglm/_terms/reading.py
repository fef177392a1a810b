"""The values of variables on some rows, checked. An error names the column and the row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._input.checks import Floats, naming
from .._input.columns import Column, Labels, as_levels, as_numbers
from .._input.frames import column_name
from .._input.survival import Surv
from .._input.tables import Table
from .calls import Call
from .expressions import Tree, columns_of, evaluate

#: For each value of `missing`, what ends the error for a missing value, if that is one.
_HINTS = {"error": "; fill it in, or pass missing='indicator'", "indicator": None, None: ""}


class Numbers(NamedTuple):
    #: NaN where they are missing, and otherwise finite.
    values: Floats
    #: None if none is.
    missing: NDArray[np.bool_] | None = None
    #: Whether they were stored as float32.
    single: bool = False


Values = Numbers | Labels


def described(source: Tree, name: str) -> str:
    """For messages."""
    return column_name(source[1]) if source[0] == "column" else name


def _missing_rows(column: Column) -> NDArray[np.bool_]:
    if isinstance(column, Labels):
        return np.array([value is None for value in column.values], bool)[column.codes]
    return np.asarray(np.isnan(column))


def _checked(source: Tree, name: str, table: Table, hint: str | None) -> tuple[Column, Any]:
    """The values, and the mask of those that are missing. A `hint` makes those an error."""
    column = evaluate(source, table)
    if isinstance(column, Labels):
        if hint is None or None not in column.values:
            return column, None
        bad = _missing_rows(column)
    elif column.dtype.kind != "f" or (finite := np.isfinite(column)).all():
        return column, None
    else:
        bad = ~finite
    keys, unexplained = list(dict.fromkeys(columns_of(source))), bad.copy()
    for key in keys:
        missing = _missing_rows(table.column(key)) & bad
        if hint is not None and missing.any():
            raise ValueError(
                f"{column_name(key)} has a missing value (NaN or null) in row "
                f"{missing.argmax()}{hint}"
            )
        unexplained &= ~missing
    if isinstance(column, Labels):
        return column, None
    if unexplained.any():
        row = int(unexplained.argmax())
        inputs = [(key, table.column(key)) for key in keys if source[0] != "column"]
        where = " and ".join(
            f"{column_name(key)} is {own[row]}"
            for key, own in inputs
            if isinstance(own, np.ndarray)
        )
        raise ValueError(
            f"{described(source, name)} must not be NaN or infinity, but is {column[row]} in row "
            f"{row}{', where ' if where else ''}{where}"
        )
    return np.where(bad, np.nan, column), bad


def read_numbers(source: Tree, name: str, table: Table, missing: str | None) -> Numbers:
    """`missing` is the option of that name, or None where no option allows a missing value."""
    column, mask = _checked(source, name, table, _HINTS[missing])
    if isinstance(column, Labels):
        column = as_numbers(column, described(source, name))
        if (infinite := np.isinf(column)).any():
            raise ValueError(f"{described(source, name)} is infinity in row {infinite.argmax()}")
        mask = unknown if (unknown := np.isnan(column)).any() else None
    return Numbers(
        np.require(column, np.float64, ["C", "A"]),
        mask,
        column.itemsize < 8 and column.dtype.kind == "f",
    )


def read_labels(source: Tree, name: str, table: Table, missing: str | None) -> Labels:
    column, _ = _checked(source, name, table, _HINTS[missing])
    return as_levels(column, described(source, name))


def read_call(call: Call, table: Table, missing: str) -> Values:
    """For a fit, where the type of a bare column says whether it is a factor."""
    bare = not call.function and call.source[0] == "column"
    if call.function == "C" or (bare and isinstance(table.column(call.source[1]), Labels)):
        return read_labels(call.source, call.name, table, missing)
    return read_numbers(call.source, call.name, table, missing)


def read_response(source: Tree, name: str, table: Table) -> NDArray[Any]:
    """Numbers, the labels of classes, or survival times."""
    if source[0] == "Surv":
        *entry, time, event = (read_numbers(part, name, table, None).values for part in source[1:])
        with naming(name):
            return Surv(time, event, *entry)
    column, _ = _checked(source, name, table, "; drop the rows that have no target")
    if not isinstance(column, Labels):
        return column
    known = next((value for value in column.values if value is not None), 0)
    values = [known if value is None else value for value in column.values]
    labels = np.fromiter(values, object, len(values))
    if len(set(map(type, values))) == 1 and isinstance(known, int | float):
        labels = np.array(values)
    return labels[column.codes]
