"""A frame of any library, read by column."""

import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .checks import is_dask
from .columns import Column, Labels, from_arrow, from_pandas, from_polars
from .frames import _is_instance, _other_than_numbers, column_keys, column_name, is_frame

_LIBRARIES = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame",),
    "pyarrow": ("Table", "RecordBatch"),
}


def _library(X: Any) -> str | None:
    return next((name for name, kinds in _LIBRARIES.items() if _is_instance(X, name, *kinds)), None)


def collected(X: Any) -> Any:
    """A lazy frame, computed. A frame of another library that narwhals knows, as one of ours."""
    if type(X) is np.ndarray or not is_frame(X) or _library(X) or is_dask(X):
        return X
    import narwhals.stable.v1 as narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return X
    return frame.to_native() if _library(frame.to_native()) else frame.to_pandas()


def is_table(X: Any) -> bool:
    return type(X) is not np.ndarray and _library(X) is not None


class Table:
    """Reads each column once, and only if it is asked for."""

    def __init__(self, frame: Any) -> None:
        self.frame, self._library = frame, _library(frame)
        self.keys: list[Hashable] = (
            frame.columns.tolist() if self._library == "pandas" else column_keys(frame) or []
        )
        self.n_rows = len(frame)
        self._places = {key: place for place, key in enumerate(self.keys)}
        self._repeated = set()
        if len(self._places) < len(self.keys):
            self._repeated = {key for j, key in enumerate(self.keys) if self._places[key] != j}
        self._read: dict[Hashable, Column] = {}

    def _place(self, key: Hashable) -> int:
        if key in self._repeated:
            raise ValueError(f"X has more than one column named {key!r}")
        if key not in self._places:
            raise ValueError(f"X has no column {key!r}, which the model needs")
        return self._places[key]

    def native(self, key: Hashable) -> Any:
        """The library's own column."""
        place = self._place(key)
        if self._library == "pandas":
            return self.frame[key] if type(key) is str else self.frame.iloc[:, place]
        return (
            self.frame.to_series(place) if self._library == "polars" else self.frame.column(place)
        )

    def column(self, key: Hashable) -> Column:
        if key not in self._read:
            read: Callable[[Any, str], Column] = {"pandas": from_pandas, "polars": from_polars}.get(
                self._library or "", from_arrow
            )
            self._read[key] = read(self.native(key), column_name(key))
        return self._read[key]

    def first(self, key: Hashable) -> Any:
        """The value in the first row, unchecked."""
        place = self._place(key)
        if self._library == "pandas":
            return self.frame.iat[0, place]
        value = self.native(key)[0]
        return value if self._library == "polars" else value.as_py()

    def has_labels(self) -> bool:
        """Whether some column is text or categories."""
        if self._library == "pandas":
            categorical = sys.modules["pandas"].CategoricalDtype
            if any(isinstance(dtype, categorical) for dtype in self.frame.dtypes.tolist()):
                return True
        others = _other_than_numbers(self.frame)
        return any(isinstance(self.column(key), Labels) for key, _ in others)
