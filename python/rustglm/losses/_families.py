"""Losses that are half the deviance of an exponential family."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from .._input.checks import Floats, one_of, refuse_where
from .._links import LINKS
from ._base import Loss, _CoreLoss, _named, _Observations

#: Within these the negative binomial's formulas keep their digits.
_THETA_RANGE = 1e-12, 1e15


class _LogLink(Loss):
    _is_likelihood = True
    _non_negative = True

    def _mean(self, z: Floats) -> Floats:
        return np.exp(z)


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
