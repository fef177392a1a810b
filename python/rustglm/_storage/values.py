"""Values of the standard library, NumPy and pandas, as the plain parts that build them again."""

import datetime as dt
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np


class Codec(NamedTuple):
    """`build(*parts(value))` equals the value."""

    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _pandas() -> Any:
    return import_module("pandas")


def _moment_parts(moment: Any) -> list[Any]:
    """The text has the offset from UTC. A zone's name is `key` in zoneinfo and `zone` in pytz."""
    zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return [moment.isoformat(), zone]


def _in_zone(moment: Any, zone: str | None) -> Any:
    return moment if zone is None else moment.astimezone(ZoneInfo(zone))


def _series_parts(series: Any) -> list[Any]:
    index = series.index
    default = isinstance(index, _pandas().RangeIndex) and (index.start, index.step) == (0, 1)
    labels = None if default else list(index)
    return [np.asarray(series), str(series.dtype), labels, series.name, list(index.names)]


def _series(values: Any, dtype: str, labels: Any, name: Any, index_names: list[Any]) -> Any:
    try:
        pandas = _pandas()
    except ImportError:
        # The options take these too, so predicting needs no pandas.
        return values if labels is None else dict(zip(labels, values.tolist(), strict=True))
    index = None if labels is None else pandas.Index(labels, tupleize_cols=len(index_names) > 1)
    series = pandas.Series(values, index, name=name).rename_axis(index_names)
    # Some extension types have a name that pandas cannot parse; their values stay as they are.
    with suppress(TypeError, ValueError, NotImplementedError):
        series = series.astype(dtype)
    return series


_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


def _bit_generator(state: dict[str, Any]) -> Any:
    name = state["bit_generator"]
    if name not in _BIT_GENERATORS:
        raise ValueError(f"{name} is not one of NumPy's bit generators")
    # NumPy reads its buffers at these positions without a check.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError(f"the position of {name} is outside its buffer")
    bits = _BIT_GENERATORS[name](0)
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    # This adds the normal number that it may hold in reserve.
    generator.set_state(state)
    return generator


def mersenne_twister(name: str, key: Any, pos: int, has_gauss: int, gauss: float) -> Any:
    """A RandomState, from the tuple that its `get_state` gives."""
    state = {"key": key, "pos": pos}
    return _random_state(
        {"bit_generator": name, "state": state, "has_gauss": has_gauss, "gauss": gauss}
    )


#: By the package and the name of the type, so that pandas is imported only for its own values.
CODECS = {
    "builtins.bytes": Codec(lambda v: [v.hex()], bytes.fromhex),
    "builtins.complex": Codec(lambda v: [v.real, v.imag], complex),
    "builtins.frozenset": Codec(list, lambda *items: frozenset(items)),
    "builtins.set": Codec(list, lambda *items: set(items)),
    "datetime.date": Codec(lambda v: [v.isoformat()], dt.date.fromisoformat),
    "datetime.datetime": Codec(
        _moment_parts, lambda text, zone: _in_zone(dt.datetime.fromisoformat(text), zone)
    ),
    "datetime.time": Codec(lambda v: [v.isoformat()], dt.time.fromisoformat),
    "datetime.timedelta": Codec(lambda v: [v.days, v.seconds, v.microseconds], dt.timedelta),
    "decimal.Decimal": Codec(lambda v: [str(v)], Decimal),
    "fractions.Fraction": Codec(
        lambda v: [v.numerator, v.denominator], lambda p, q: Fraction(p, q)
    ),
    "uuid.UUID": Codec(lambda v: [v.hex], UUID),
    "numpy.Generator": Codec(
        lambda v: [v.bit_generator.state], lambda state: np.random.Generator(_bit_generator(state))
    ),
    "numpy.RandomState": Codec(lambda v: [v.get_state(legacy=False)], _random_state),
    **{f"numpy.{name}": Codec(lambda v: [v.state], _bit_generator) for name in _BIT_GENERATORS},
    "pandas.Interval": Codec(
        lambda v: [v.left, v.right, v.closed], lambda *parts: _pandas().Interval(*parts)
    ),
    "pandas.NAType": Codec(lambda v: [], lambda: _pandas().NA),
    "pandas.NaTType": Codec(lambda v: [], lambda: _pandas().NaT),
    "pandas.Period": Codec(
        lambda v: [v.ordinal, v.freqstr],
        lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
    ),
    "pandas.Series": Codec(_series_parts, _series),
    "pandas.Timedelta": Codec(
        lambda v: [v.to_timedelta64()], lambda ticks: _pandas().Timedelta(ticks)
    ),
    "pandas.Timestamp": Codec(
        lambda v: [*_moment_parts(v), v.unit],
        lambda text, zone, unit: _in_zone(_pandas().Timestamp(text).as_unit(unit), zone),
    ),
}


def codec_name(kind: type[Any]) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
