"""What Python needs of the binomial's links. The losses themselves are in the core."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, expit, exprel, log_ndtr, ndtr

from ._input.checks import Floats


class Link(NamedTuple):
    """Functions of the linear prediction z."""

    mean: Callable[[Floats], Floats]
    log_odds: Callable[[Floats], Floats]
    #: The derivative of the logarithm of Fisher's information.
    log_information_slope: Callable[[Floats], Floats]
    #: The z at which the mean is 1/2.
    boundary: float = 0.0


def _normal_hazard(z: Floats) -> Floats:
    return np.asarray(math.sqrt(2 / math.pi) / erfcx(z / math.sqrt(2)))


def _rate(z: Floats) -> Floats:
    return np.exp(np.clip(z, -700, 700))


LINKS = {
    "logit": Link(expit, lambda z: z, lambda z: -np.tanh(z / 2)),
    "probit": Link(
        ndtr,
        lambda z: log_ndtr(z) - log_ndtr(-z),
        lambda z: _normal_hazard(z) - _normal_hazard(-z) - 2 * z,
    ),
    "cloglog": Link(
        lambda z: -np.expm1(-_rate(z)),
        lambda z: _rate(z) + np.log(-np.expm1(-_rate(z))) + np.minimum(z + 700, 0),
        # Beyond z = 6 the core's information is a tiny stand-in, which a true slope would inflate.
        lambda z: 2 - 1 / exprel(-_rate(np.minimum(z, 6))),
        math.log(math.log(2)),
    ),
}
