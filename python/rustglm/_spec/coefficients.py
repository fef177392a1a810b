"""The core's layout of a model: with several outputs, each one's coefficients, then intercept."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._input.checks import Floats
from .problem import Problem
from .records import Point


def flattened(coef: Any, intercept: Any) -> Point:
    coef = np.atleast_2d(np.array(coef, np.float64))
    if len(coef) == 1:
        return Point(coef[0], float(np.ravel(intercept)[0]))
    return Point(np.column_stack([coef, np.broadcast_to(intercept, len(coef))]).ravel(), 0.0)


def unflattened(problem: Problem, coefs: Floats, intercepts: Any) -> tuple[Floats, Any]:
    """Of one model or of a stack of them. Several outputs get an axis of their own."""
    if problem.outputs.size == 1:
        return coefs, intercepts
    by_class = coefs.reshape(*coefs.shape[:-1], problem.outputs.size, -1)
    return by_class[..., :-1].copy(), by_class[..., -1].copy()


def point_at(path: _core.Path, index: int, problem: Problem) -> Point:
    coef = np.zeros(problem.n_coefficients)
    path.scatter(index, coef)
    return Point(coef, path.intercepts[index])


def points_at(pieces: Sequence[_core.Path], places: Any, problem: Problem) -> tuple[Floats, Floats]:
    """Coefficients and intercepts, with a row for each output at its own place in the pieces."""
    solutions = [(path, k) for path in pieces for k in range(len(path.alphas))]
    coefs, intercepts = np.empty((len(places), problem.shape[1])), np.empty(len(places))
    for place in set(places):
        path, index = solutions[place]
        coef, intercept = unflattened(problem, *point_at(path, index, problem))
        is_own = np.equal(places, place)
        coefs[is_own], intercepts[is_own] = np.atleast_2d(coef)[is_own], np.ravel(intercept)[is_own]
    return coefs, intercepts
