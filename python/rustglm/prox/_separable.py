"""Operators that treat each entry on its own."""

from functools import partial
from typing import Any, ClassVar

from .._input.checks import Floats, finite_values, non_negative, number
from ._base import Prox

_Range = tuple[int, int] | None


class ProxZero(Prox):
    """No penalty."""

    def __init__(self, range: _Range = None) -> None:
        self._store_parameters(locals())


class ProxPositive(Prox):
    """The constraint v >= 0, whatever `positive` is. Its value is always 0."""

    def __init__(self, range: _Range = None, positive: bool = False) -> None:
        self._store_parameters(locals())

    def _stage(self, length: int) -> dict[str, Any]:
        return {"positive": True}


class _Scaled(Prox):
    strength: float

    def __init__(self, strength: float, range: _Range = None, positive: bool = False) -> None:
        self._store_parameters(locals())


class ProxL1(_Scaled):
    """``strength * sum(abs(v))``."""

    def _stage(self, length: int) -> dict[str, Any]:
        return {"strength": self.strength}


class ProxL2Sq(_Scaled):
    """``strength * sum(v ** 2) / 2``."""

    def _stage(self, length: int) -> dict[str, Any]:
        return {"ridge": self.strength}


def _weights(value: Any, name: str) -> Floats:
    return non_negative(finite_values(value, name), name).copy()


class ProxL1w(_Scaled):
    """``strength * sum(weights * abs(v))``, with a weight for each entry in range."""

    _checks: ClassVar = Prox._checks | {"weights": _weights}
    weights: Floats

    def __init__(
        self, strength: float, weights: Any, range: _Range = None, positive: bool = False
    ) -> None:
        self._store_parameters(locals())

    def _stage(self, length: int) -> dict[str, Any]:
        if len(self.weights) != length:
            raise ValueError(f"weights has {len(self.weights)} entries, but the range has {length}")
        return {"strength": self.strength, "weights": self.weights}


class ProxElasticNet(_Scaled):
    """`ratio` times `ProxL1`, plus the rest times `ProxL2Sq`."""

    _checks: ClassVar = Prox._checks | {"ratio": partial(number, most=1)}
    ratio: float

    def __init__(
        self, strength: float, ratio: float, range: _Range = None, positive: bool = False
    ) -> None:
        self._store_parameters(locals())

    def _stage(self, length: int) -> dict[str, Any]:
        return {"strength": self.strength * self.ratio, "ridge": self.strength * (1 - self.ratio)}
