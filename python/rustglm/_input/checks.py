"""Checks of single arguments. Each error names the argument."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.uintp]
Counts = NDArray[np.intp]
_FLOAT64 = np.dtype(np.float64)
_TIMES = date, time, timedelta, np.datetime64, np.timedelta64
_TIMES_NEED_A_UNIT = "dates and durations need a unit, as in (t - start) / np.timedelta64(1, 'D')"


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts `place` before the message of a `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def count(value: Any, name: str, most: int = 2**31) -> int:
    if not (is_integer(value) and 1 <= value <= most):
        raise ValueError(f"{name} must be an integer from 1 to {most}; got {value!r}")
    return int(value)


def number(value: Any, name: str, most: float = np.inf, *, positive: bool = False) -> float:
    """A finite number from 0 to `most`."""
    real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    found = float(value) if real else np.nan
    if not (0 <= found <= most and found < np.inf) or (positive and found == 0):
        interval = f"{'(' if positive else '['}0, {'inf)' if most == np.inf else f'{most:g}]'}"
        raise ValueError(f"{name} must be a number in {interval}; got {value!r}")
    return found


def is_dask(value: Any) -> bool:
    # An xarray object has this method too, and returns None from it when it is in memory.
    if not hasattr(type(value), "__dask_graph__"):
        return False
    return type(value).__module__.startswith("dask") or value.__dask_graph__() is not None


def refuse_dask(value: Any, name: str) -> None:
    """NumPy would silently load the whole collection into memory."""
    if is_dask(value):
        raise ValueError(
            f"{name} is a Dask collection. Only GLMClassifier, GLMRegressor, glm_path and the CV "
            "estimators take those, and then X must be one; otherwise call compute() first"
        )


def is_masked(values: Any) -> bool:
    # NumPy's own test would take a frame's column "_mask" for a mask.
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


def holds_times(values: NDArray[Any]) -> bool:
    """As numbers, dates and durations would count ticks of whatever unit they are stored in."""
    kinds = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
    return any(issubclass(kind, _TIMES) for kind in kinds)


def refuse_times(values: NDArray[Any], name: str) -> None:
    if holds_times(values):
        raise ValueError(f"{name} must hold real numbers: {_TIMES_NEED_A_UNIT}")


def floats(values: Any, name: str) -> Floats:
    """An aligned, contiguous float64 array."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64 and values.flags.carray:
        return values
    refuse_dask(values, name)
    try:
        if is_masked(values):
            raise ValueError("some are masked")
        values = np.asarray(values)
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported; got {values.dtype}")
        if holds_times(values):
            raise ValueError(_TIMES_NEED_A_UNIT)
        return np.require(values, np.float64, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def refuse_where(bad: NDArray[np.bool_], values: NDArray[Any], name: str, rule: str) -> None:
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(f"{name} {rule}; {name}[{first}] is {values[first]}")


def vector(values: Any, name: str, length: int, *, infinite: bool = False) -> Floats:
    """`length` numbers, none NaN. A single number stands for all."""
    array = floats(values, name)
    if array.ndim == 0:
        array = np.full(length, array)
    if array.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},); got {array.shape}")
    if infinite:
        refuse_where(np.isnan(array), array, name, "must not contain NaN")
    else:
        refuse_where(~np.isfinite(array), array, name, "must not contain NaN or infinity")
    return array


def non_negative(array: Floats, name: str) -> Floats:
    refuse_where(array < 0, array, name, "must not be negative")
    return array


def finite_values(values: Any, name: str) -> Floats:
    """At least one number and all finite, as a vector. A single row or column counts as one."""
    array = floats(values, name)
    if not array.size or array.squeeze().ndim > 1:
        raise ValueError(f"{name} must be a non-empty vector; got shape {array.shape}")
    return vector(array.ravel(), name, array.size)


def float_type(dtype: Any) -> str:
    """From a name, a dtype, or anything that has one."""
    try:
        name: str = np.dtype(
            dtype if isinstance(dtype, type) else getattr(dtype, "dtype", dtype)
        ).name
    except (TypeError, ValueError):
        name = ""
    if name not in ("float64", "float32"):
        raise ValueError(f"dtype must be 'float64' or 'float32'; got {dtype!r}")
    return name


def check_seed(seed: Any) -> None:
    if not (seed is None or is_integer(seed)):
        raise ValueError(f"seed must be an integer or None; got {seed!r}")


def fixed_seed(seed: Any) -> int:
    """`seed`; if it is None or negative, one from NumPy's global state."""
    check_seed(seed)
    if seed is None or seed < 0:
        return int(np.random.randint(2**63, dtype=np.uint64))  # noqa: NPY002
    return int(seed)


def fraction(value: Any, name: str) -> float:
    """A number strictly between 0 and 1."""
    if (found := number(value, name, 1)) in (0, 1):
        raise ValueError(f"{name} must be above 0 and below 1; got {value!r}")
    return found


def positive(value: Any, name: str) -> float:
    return number(value, name, positive=True)


def optional(check: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    return lambda value, name: None if value is None else check(value, name)


def check_out(out: Any, length: int) -> None:
    usable = isinstance(out, np.ndarray) and out.dtype.kind == "f" and out.flags.writeable
    if not (usable and out.shape == (length,)):
        raise ValueError(f"out must be a writeable array of {length} floats")
