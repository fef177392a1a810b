"""One model at one alpha."""

from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._input.checks import Floats
from .._spec.coefficients import unflattened
from .._spec.problem import Problem, solve_path
from .._spec.records import Penalty, Point
from .firth import FirthFit, fit_firth
from .theta import ThetaFit, fit_theta


class Fit(NamedTuple):
    coef: Floats
    intercept: Any
    gap: float
    n_iter: int
    #: The reports of the methods that took part.
    path: _core.Path | None = None
    theta: ThetaFit | None = None
    firth: FirthFit | None = None


def fit_one(
    problem: Problem, penalty: Penalty, alpha: float, start: Point | None
) -> tuple[_core.Path, Floats, Any]:
    """The core's report, the coefficients and the intercept."""
    path, coefs = solve_path(
        problem, penalty, np.array([alpha]), [0], start, problem.options.verbose
    )
    return path, *unflattened(problem, coefs[0], path.intercepts[0])


def fit_model(
    problem: Problem, penalty: Penalty, alpha: float, start: Point | None, *, is_firth: bool
) -> Fit:
    """As `fit_one`, but it also estimates theta, or takes Jeffreys' penalty."""
    if is_firth:
        firth = fit_firth(problem, start)
        return Fit(*firth.point, firth.gap, firth.n_iter, firth=firth)
    theta = None
    if problem.options.loss._estimates_theta:
        theta = fit_theta(problem, penalty, np.array([alpha]), start)
    path, coef, intercept = fit_one(problem, penalty, alpha, theta.point if theta else start)
    gap = path.gaps[0] if theta is None or theta.is_settled else np.inf
    n_iter = path.iterations[0] + (theta.n_iter if theta else 0)
    return Fit(coef, intercept, gap, n_iter, path, theta)
