"""tick's robust models, learner and estimates of scale."""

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
