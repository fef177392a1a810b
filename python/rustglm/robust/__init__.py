"""tick's robust models, learner and estimates of scale."""

from .._storage import publish as _publish
from ._learner import RobustLinearRegression
from ._models import (
    ModelAbsoluteRegression,
    ModelEpsilonInsensitive,
    ModelHuber,
    ModelLinRegWithIntercepts,
    ModelModifiedHuber,
)
from ._scale import std_iqr, std_mad

__all__ = [
    "ModelAbsoluteRegression",
    "ModelEpsilonInsensitive",
    "ModelHuber",
    "ModelLinRegWithIntercepts",
    "ModelModifiedHuber",
    "RobustLinearRegression",
    "std_iqr",
    "std_mad",
]
_publish(globals())
