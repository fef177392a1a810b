"""Losses, for the `loss` option. Each class's name in snake case stands for it with its defaults.

z is the linear prediction, r = z - y, and m = y z for labels coded -1 and +1.
"""

from .._storage import publish as _publish
from ._base import Loss
from ._families import Binomial, Gamma, NegativeBinomial, Poisson, Squared, Tweedie
from ._margins import Hinge, Logistic, ModifiedHuber, QuadraticHinge, SmoothedHinge
from ._residuals import Absolute, EpsilonInsensitive, Huber, Quantile
from ._survival import Cox

__all__ = [
    "Absolute",
    "Binomial",
    "Cox",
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

_publish(globals())
