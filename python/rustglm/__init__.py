"""Penalised generalized linear models, fitted to a certified optimum."""

from importlib import import_module
from types import ModuleType

from . import io, losses, penalties, prox
from ._core import __version__
from ._estimators.cox import CoxRegressor, CoxRegressorCV
from ._estimators.cv import GLMClassifierCV, GLMRegressorCV
from ._estimators.glm import GLMClassifier, GLMRegressor
from ._estimators.glm_path import glm_path
from ._estimators.path import GLMPath
from ._estimators.reports import compare
from ._input.survival import Surv
from ._online.curve import LearningCurve, online_learning_curve
from ._online.estimators import (
    OnlineGLMClassifier,
    OnlineGLMRegressor,
    OnlineLogisticRegressionClassifier,
    OnlineSVMClassifier,
)
from ._online.search import OnlineSearchCV
from ._storage import load
from ._storage import publish as _publish

__all__ = [
    "CoxRegressor",
    "CoxRegressorCV",
    "GLMClassifier",
    "GLMClassifierCV",
    "GLMPath",
    "GLMRegressor",
    "GLMRegressorCV",
    "LearningCurve",
    "OnlineGLMClassifier",
    "OnlineGLMRegressor",
    "OnlineLogisticRegressionClassifier",
    "OnlineSVMClassifier",
    "OnlineSearchCV",
    "Surv",
    "__version__",
    "compare",
    "glm_path",
    "io",
    "load",
    "losses",
    "online_learning_curve",
    "penalties",
    "prox",
]
_publish(globals())

_LAZY = (
    "dataset",
    "linear_model",
    "metrics",
    "plot",
    "preprocessing",
    "robust",
    "simulation",
    "solver",
)


def __getattr__(name: str) -> ModuleType:
    """tick's modules load on first use, which keeps `import rustglm` quick."""
    if name in _LAZY:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
