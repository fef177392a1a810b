"""Robust losses of the residual r = z - y."""

from dataclasses import dataclass

from .._input.checks import fraction, number
from ._base import Loss, _Kinked, _named


@_named
@dataclass(frozen=True)
class Huber(Loss):
    """r^2 / 2 up to abs(r) = `threshold`, and linear beyond. The threshold has the units of y."""

    name = "huber"
    threshold: float = 1.0

    def __post_init__(self) -> None:
        number(self.threshold, "threshold", 1e150, positive=True)


@_named
class Absolute(_Kinked):
    """abs(r)."""

    name = "absolute"


@_named
@dataclass(frozen=True)
class Quantile(_Kinked):
    """q (y - z) where y is above z, else (1 - q) (z - y). It predicts the `quantile` q of y."""

    name = "quantile"
    quantile: float = 0.5

    def __post_init__(self) -> None:
        fraction(self.quantile, "quantile")


@_named
@dataclass(frozen=True)
class EpsilonInsensitive(_Kinked):
    """max(0, abs(r) - `threshold`). The threshold has the units of y."""

    name = "epsilon_insensitive"
    threshold: float = 1.0

    def __post_init__(self) -> None:
        number(self.threshold, "threshold")
