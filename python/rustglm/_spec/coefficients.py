"""The core's layout of a model: with several classes, each one's coefficients and intercept."""

from typing import Any

import numpy as np

from .. import _core
from .._input.checks import Floats
from .problem import AnyProblem, Start


def flattened(coef: Any, intercept: Any) -> Start:
    coef = np.atleast_2d(np.array(coef, np.float64))
    if len(coef) == 1:
        return coef[0], float(np.ravel(intercept)[0])
    return np.column_stack([coef, np.broadcast_to(intercept, len(coef))]).ravel(), 0.0


def unflattened(problem: AnyProblem, coefs: Floats, intercepts: Any) -> tuple[Floats, Any]:
    """Of one model or of a stack of them. Several classes get an axis of their own."""
    if problem.outputs[0] == 1:
        return coefs, intercepts
    by_class = coefs.reshape(*coefs.shape[:-1], problem.outputs[0], -1)
    return by_class[..., :-1].copy(), by_class[..., -1].copy()


def start_at(path: _core.Path, index: int, problem: AnyProblem) -> Start:
    coef = np.zeros(problem.n_coefficients)
    path.scatter(index, coef)
    return coef, path.intercepts[index]
