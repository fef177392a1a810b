"""tick's learners, models and simulators. tick's `C` is scikit-learn's `C` times n."""

from .._storage import publish as _publish
from ._learners import LinearRegression, LogisticRegression, PoissonRegression
from ._models import (
    ModelHinge,
    ModelLinReg,
    ModelLogReg,
    ModelPoisReg,
    ModelQuadraticHinge,
    ModelSmoothedHinge,
)
from ._simulators import SimuLinReg, SimuLogReg, SimuPoisReg

__all__ = [
    "LinearRegression",
    "LogisticRegression",
    "ModelHinge",
    "ModelLinReg",
    "ModelLogReg",
    "ModelPoisReg",
    "ModelQuadraticHinge",
    "ModelSmoothedHinge",
    "PoissonRegression",
    "SimuLinReg",
    "SimuLogReg",
    "SimuPoisReg",
]
_publish(globals())
