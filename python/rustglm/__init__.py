"""Penalised generalized linear models, fitted to a certified optimum."""

from ._cv import GLMClassifierCV, GLMRegressorCV
from ._glm import GLMClassifier, GLMRegressor
from ._path import GLMPath, glm_path

__all__ = [
    "GLMClassifier",
    "GLMClassifierCV",
    "GLMPath",
    "GLMRegressor",
    "GLMRegressorCV",
    "glm_path",
]
