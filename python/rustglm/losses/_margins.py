"""Losses of the margin m = y z."""

from dataclasses import dataclass

from .._input.checks import number
from ._base import Loss, _Kinked, _named
from ._families import Binomial


class _Margin(Loss):
    classifies = True


@_named
class Logistic(_Margin):
    """log(1 + exp(-m)). With more than two classes, the multinomial loss."""

    name = "logistic"
    _is_likelihood = True
    _is_log_odds = True

    @property
    def _as_binomial(self) -> "Binomial":
        return Binomial()


@_named
class Hinge(_Margin, _Kinked):
    """max(0, 1 - m)."""

    name = "hinge"


@_named
class QuadraticHinge(_Margin):
    """max(0, 1 - m)^2 / 2."""

    name = "quadratic_hinge"


@_named
@dataclass(frozen=True)
class SmoothedHinge(_Margin):
    """The hinge, with a parabola from m = 1 - `smoothness` to 1. A smoothness of 0 is the hinge."""

    name = "smoothed_hinge"
    smoothness: float = 1.0

    def __post_init__(self) -> None:
        number(self.smoothness, "smoothness", 1)

    @property
    def _is_smooth(self) -> bool:
        return self.smoothness > 0


@_named
class ModifiedHuber(_Margin):
    """max(0, 1 - m)^2 for m >= -1, else -4 m."""

    name = "modified_huber"
