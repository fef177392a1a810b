"""Losses, for the `loss` option. Each class's name in snake case stands for it with its defaults.

z is the linear prediction, r = z - y, and m = y z for labels coded -1 and +1.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from ._input.checks import Floats, fraction, non_negative, number, one_of, refuse_where
from ._links import LINKS
from ._storage import Stored

__all__ = [
    "Absolute",
    "Binomial",
    "EpsilonInsensitive",
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "ModifiedHuber",
    "NegativeBinomial",
    "Poisson",
    "QuadraticHinge",
    "Quantile",
    "SmoothedHinge",
    "Squared",
    "Tweedie",
]

_BY_NAME: dict[str, "Loss"] = {}
#: Within these the negative binomial's formulas keep their digits.
_THETA_RANGE = 1e-12, 1e15
_Kind = TypeVar("_Kind", bound=type["Loss"])


class _CoreLoss(NamedTuple):
    """A name in the core's registry, and that loss's parameters."""

    name: str
    parameters: dict[str, float]


class _Observations(NamedTuple):
    size: float
    total_weight: float
    #: The sum of the logarithms of their precisions.
    log_precision: float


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
    #: Whether a classifier with this loss has probabilities, and takes only two classes.
    _is_binary: ClassVar[bool] = False
    _learns_online: ClassVar[bool] = True
    #: Whether it is half the deviance of an exponential family, and so has standard errors.
    _is_likelihood: ClassVar[bool] = False
    #: Whether that family has a dispersion to estimate.
    _has_dispersion: ClassVar[bool] = False
    _weights_are_trials: ClassVar[bool] = False
    #: Whether y is a count as a rule, and so has few distinct values.
    _is_of_counts: ClassVar[bool] = False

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

    @property
    def _theta(self) -> float | None:
        """What a fitted model reports as `theta_`."""
        return None

    @property
    def _estimates_theta(self) -> bool:
        return False

    @property
    def _boundary(self) -> float:
        """The z at which a classifier's two classes tie."""
        return 0.0

    @property
    def _as_binomial(self) -> "Binomial | None":
        """The same likelihood for proportions, if there is one."""
        return None

    def _for_labels(self) -> "Loss":
        """The form that a classifier fits."""
        return self

    def _log_odds(self, z: Floats) -> Floats:
        return z

    def _saturated(self, y: Floats, weights: Floats) -> float:
        """The least weighted sum of tick's formula. The core's formula has this subtracted."""
        return 0.0

    def _saturated_log_likelihood(self, y: Floats, weights: Floats) -> float:
        """The part of the log-likelihood that depends on neither the fit nor a dispersion."""
        return 0.0

    def _log_likelihood(self, deviance: float, rows: "_Observations") -> float | None:
        """The rest of it, with a dispersion as R's `logLik` takes it. None without a formula."""
        return None if self._has_dispersion else -deviance / 2

    def _check_targets(self, y: Floats) -> Floats:
        return non_negative(y, "y") if self._non_negative else y

    def _mean(self, z: Floats) -> Floats:
        return z


class _Margin(Loss):
    classifies = True


class _Kinked(Loss):
    _is_smooth = False


class _LogLink(Loss):
    _is_likelihood = True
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


@_named
class Squared(Loss):
    """r^2 / 2."""

    name = "squared"
    _is_quadratic = True
    _is_likelihood = True
    _has_dispersion = True

    def _log_likelihood(self, deviance: float, rows: _Observations) -> float:
        spread = xlogy(rows.size, 2 * np.pi * np.e * deviance / rows.size)
        return float(rows.log_precision - spread) / 2


@_named
@dataclass(frozen=True)
class Poisson(_LogLink):
    """mean - y log(mean), for y >= 0.

    The mean is exp(z) with `link="log"`, which tick calls "exponential". With "identity" it is z,
    which the fit keeps from being negative on any training row.
    """

    name = "poisson"
    _is_of_counts = True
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

    def _saturated_log_likelihood(self, y: Floats, weights: Floats) -> float:
        return float((weights * (xlogy(y, y) - y - gammaln(y + 1))).sum())

    def _mean(self, z: Floats) -> Floats:
        return z if self.link == "identity" else np.exp(z)


@_named
@dataclass(frozen=True)
class Binomial(Loss):
    """-y log(p) - (1 - y) log(1 - p), for a proportion y. Its trials go in `sample_weight`.

    p is 1 / (1 + exp(-z)) with `link="logit"`, the normal distribution function with "probit", and
    1 - exp(-exp(z)) with "cloglog". A classifier takes it too, for two classes.
    """

    name = "binomial"
    _is_likelihood = True
    _weights_are_trials = True
    _non_negative = True
    _is_binary = True
    _learns_online = False
    link: str = "logit"

    def __post_init__(self) -> None:
        one_of(self.link, "link", list(LINKS))

    @property
    def _core(self) -> _CoreLoss:
        return _CoreLoss(self.link, {"labels": float(self.classifies)})

    @property
    def _boundary(self) -> float:
        return LINKS[self.link].boundary

    @property
    def _as_binomial(self) -> "Binomial":
        return Binomial(self.link)

    def _for_labels(self) -> Loss:
        return _BinomialLabels(self.link)

    def _check_targets(self, y: Floats) -> Floats:
        fault = "must be a proportion from 0 to 1, with the trials in sample_weight"
        refuse_where((y < 0) | (y > 1), y, "y", fault)
        return y

    def _mean(self, z: Floats) -> Floats:
        return LINKS[self.link].mean(z)

    def _log_odds(self, z: Floats) -> Floats:
        return LINKS[self.link].log_odds(z)

    def _log_information_slope(self, z: Floats) -> Floats:
        return LINKS[self.link].log_information_slope(z)

    def _saturated_log_likelihood(self, y: Floats, weights: Floats) -> float:
        # A row of all successes or all failures adds nothing.
        if not (mixed := (y > 0) & (y < 1)).any():
            return 0.0
        y, weights = y[mixed], weights[mixed]
        successes, failures = weights * y, weights * (1 - y)
        ways = gammaln(weights + 1) - gammaln(successes + 1) - gammaln(failures + 1)
        return float(np.sum(ways + xlogy(successes, y) + xlogy(failures, 1 - y)))


class _BinomialLabels(Binomial):
    classifies = True
    _weights_are_trials = False

    def _saturated_log_likelihood(self, y: Floats, weights: Floats) -> float:
        return 0.0


@_named
@dataclass(frozen=True)
class NegativeBinomial(_LogLink):
    """(y + theta) log(mean + theta) - y log(mean), for y >= 0 and the mean exp(z).

    The variance is mean + mean^2 / `theta`, so an infinite theta is Poisson. None estimates it by
    maximum likelihood. The fitted model has it as `theta_`.
    """

    name = "negative_binomial"
    _is_of_counts = True
    _learns_online = False
    theta: float | None = None

    def __post_init__(self) -> None:
        theta, (least, most) = self.theta, _THETA_RANGE
        real = isinstance(theta, Real) and not isinstance(theta, bool)
        if theta is not None and not (real and (least <= theta <= most or theta == np.inf)):
            raise ValueError(
                f"theta must be None, infinity or a number from {least:g} to {most:g}; "
                f"got {theta!r}"
            )

    @property
    def _core(self) -> _CoreLoss:
        """An estimate of theta starts from Poisson's fit."""
        return Poisson()._core if self.theta in (None, np.inf) else super()._core

    @property
    def _theta(self) -> float | None:
        return None if self.theta is None else float(self.theta)

    @property
    def _estimates_theta(self) -> bool:
        return self.theta is None

    def _saturated_log_likelihood(self, y: Floats, weights: Floats) -> float:
        theta, rows = self.theta, xlogy(y, y) - gammaln(y + 1)
        if theta is None or theta == np.inf:
            return float((weights * (rows - y)).sum())
        # log(gamma(y + theta) / gamma(theta)), in a form that keeps its digits for a large theta.
        some = np.where(y > 0, y, 1)
        rising = (gammaln(some) - betaln(some, theta)) * (y > 0)
        rows += rising - xlogy(y, y + theta) - theta * np.log1p(y / theta)
        return float((weights * rows).sum())


@_named
class Gamma(_LogLink):
    """y exp(-z) + z, for y > 0."""

    name = "gamma"
    _has_dispersion = True

    def _saturated_log_likelihood(self, y: Floats, weights: Floats) -> float:
        return -float((weights * np.log(y)).sum())

    def _log_likelihood(self, deviance: float, rows: _Observations) -> float:
        if deviance == 0:
            return np.inf
        shape = rows.total_weight / deviance
        each = shape * (np.log(shape) - 1) - gammaln(shape)
        if shape > 1e6:
            # Stirling's series, where those terms cancel.
            each = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
        return float(rows.total_weight * (each - 0.5))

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
    _has_dispersion = True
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
    found = _lookup(loss)._for_labels() if classifies else _lookup(loss)
    if hasattr(found, "name") and classifies in (None, found.classifies):
        return found
    forms = [each._for_labels() if classifies else each for each in _BY_NAME.values()]
    names = [repr(each.name) for each in forms if classifies in (None, each.classifies)]
    raise ValueError(
        f"loss must be one of {', '.join(names)}, or one of those from rustglm.losses; got {loss!r}"
    )


def _lookup(loss: Any) -> Loss:
    """As `_as_loss`, but a bad option gives a bare `Loss`. Tags and `hasattr` must not fail."""
    found = _BY_NAME.get(loss) if isinstance(loss, str) else loss
    return found if isinstance(found, Loss) else Loss()


def _has_probabilities(estimator: Any) -> bool:
    loss = _lookup(getattr(estimator, "_fitted_loss", estimator.loss))
    return loss._is_log_odds or loss._is_binary
