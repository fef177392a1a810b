"""Losses, for the `loss` option. Each class's name in snake case stands for it with its defaults.

z is the linear prediction, r = z - y, and m = y z for labels coded -1 and +1.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from scipy.special import xlogy

from ._input.checks import Floats, fraction, non_negative, number, one_of, refuse_where
from ._storage import Stored

__all__ = [
    "Absolute",
    "EpsilonInsensitive",
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "ModifiedHuber",
    "Poisson",
    "QuadraticHinge",
    "Quantile",
    "SmoothedHinge",
    "Squared",
    "Tweedie",
]

_BY_NAME: dict[str, "Loss"] = {}
_Kind = TypeVar("_Kind", bound=type["Loss"])


class _CoreLoss(NamedTuple):
    """A name in the core's registry, and that loss's parameters."""

    name: str
    parameters: dict[str, float]


@dataclass(frozen=True)
class Loss(Stored):
    """What Python knows of a loss. Its formulas are in the core."""

    name: ClassVar[str]
    classifies: ClassVar[bool] = False
    #: Whether z is the log-odds. Such a loss gives probabilities, and fits all classes jointly.
    _is_log_odds: ClassVar[bool] = False
    #: Whether one Newton step solves it.
    _is_quadratic: ClassVar[bool] = False
    #: Whether y must not be negative.
    _non_negative: ClassVar[bool] = False

    @property
    def _core(self) -> _CoreLoss:
        return _CoreLoss(self.name, {name: float(value) for name, value in vars(self).items()})

    @property
    def _is_smooth(self) -> bool:
        """Whether the slope is continuous."""
        return True

    @property
    def _constrains_domain(self) -> bool:
        """Whether the loss is infinite for a negative z."""
        return False

    def _saturated(self, y: Floats, weights: Floats) -> float:
        """The least weighted sum of tick's formula. The core's formula has this subtracted."""
        return 0.0

    def _check_targets(self, y: Floats) -> Floats:
        return non_negative(y, "y") if self._non_negative else y

    def _mean(self, z: Floats) -> Floats:
        return z


class _Margin(Loss):
    classifies = True


class _Kinked(Loss):
    _is_smooth = False


class _LogLink(Loss):
    _non_negative = True

    def _mean(self, z: Floats) -> Floats:
        return np.exp(z)


def _named(kind: _Kind) -> _Kind:
    _BY_NAME[kind.name] = kind()
    return kind


@_named
class Logistic(_Margin):
    """log(1 + exp(-m)). With more than two classes, the multinomial loss."""

    name = "logistic"
    _is_log_odds = True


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


@_named
class Squared(Loss):
    """r^2 / 2."""

    name = "squared"
    _is_quadratic = True


@_named
@dataclass(frozen=True)
class Poisson(_LogLink):
    """mean - y log(mean), for y >= 0.

    The mean is exp(z) with `link="log"`, which tick calls "exponential". With "identity" it is z,
    which the fit keeps from being negative on any training row.
    """

    name = "poisson"
    link: str = "log"

    def __post_init__(self) -> None:
        one_of(self.link, "link", ["log", "exponential", "identity"])

    @property
    def _core(self) -> _CoreLoss:
        return _CoreLoss("poisson_identity" if self.link == "identity" else "poisson", {})

    @property
    def _constrains_domain(self) -> bool:
        return self.link == "identity"

    def _saturated(self, y: Floats, weights: Floats) -> float:
        return float(weights @ (y - xlogy(y, y)))

    def _mean(self, z: Floats) -> Floats:
        return z if self.link == "identity" else np.exp(z)


@_named
class Gamma(_LogLink):
    """y exp(-z) + z, for y > 0."""

    name = "gamma"

    def _check_targets(self, y: Floats) -> Floats:
        refuse_where(y <= 0, y, "y", "must be positive")
        return y


@_named
@dataclass(frozen=True)
class Tweedie(_LogLink):
    """exp((2 - p) z) / (2 - p) + y exp((1 - p) z) / (p - 1), for y >= 0 and the `power` p.

    p runs from 1, which is Poisson, to 2, which is Gamma. Beyond those the loss is not convex.
    """

    name = "tweedie"
    power: float = 1.5

    def __post_init__(self) -> None:
        real = isinstance(self.power, Real) and not isinstance(self.power, bool)
        if not (real and 1 <= self.power <= 2):
            raise ValueError(
                f"power must be from 1 to 2, where the loss is convex; got {self.power!r}"
            )

    @property
    def _core(self) -> _CoreLoss:
        return super()._core if 1 < self.power < 2 else self._limit._core

    @property
    def _limit(self) -> Loss:
        """The loss with the same range of y. At a power of 1 or 2 it is the same loss."""
        return Gamma() if self.power == 2 else Poisson()

    def _check_targets(self, y: Floats) -> Floats:
        return self._limit._check_targets(y)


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


def _as_loss(loss: Any, classifies: bool | None = None) -> Loss:
    """The object for a `loss` option. `classifies` says which kind it must be."""
    found = _lookup(loss)
    if hasattr(found, "name") and classifies in (None, found.classifies):
        return found
    names = [repr(name) for name, each in _BY_NAME.items() if classifies in (None, each.classifies)]
    raise ValueError(
        f"loss must be one of {', '.join(names)}, or one of those from rustglm.losses; got {loss!r}"
    )


def _lookup(loss: Any) -> Loss:
    """As `_as_loss`, but a bad option gives a bare `Loss`. Tags and `hasattr` must not fail."""
    found = _BY_NAME.get(loss) if isinstance(loss, str) else loss
    return found if isinstance(found, Loss) else Loss()


def _has_probabilities(estimator: Any) -> bool:
    return _lookup(getattr(estimator, "_fitted_loss", estimator.loss))._is_log_odds
