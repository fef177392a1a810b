"""Jeffreys' penalty for binomial fits (Firth 1993; Kosmidis and Firth 2021).

It minimises the summed loss less half the log-determinant of the information. The method is L-BFGS
about the current information, in a basis of [1, X] that makes raw and aliased columns harmless.
"""

import warnings
from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning

from .. import _core
from .._backends.local import LocalProblem
from .._backends.predict import linear_predictions
from .._input.checks import Floats
from .._spec.problem import Problem, solve_path
from .._spec.records import Penalty, Point
from .._spec.runtime import Progress, Runtime, progress, thread_count
from ..losses import Binomial

#: The pairs of steps and changes of gradient that L-BFGS keeps.
_MEMORY = 10
#: The relative rounding error that the objective may have.
_ROUNDING = 1e-12
#: A step is halved at most this often.
_MOST_HALVINGS = 40
#: The information is a dense matrix, and several of its size are alive at once.
_MOST_COLUMNS = 5000


class FirthFit(NamedTuple):
    point: Point
    objective: float
    #: What a scoring step would gain, over the summed loss or over 1 if that is more.
    gap: float
    n_iter: int


class _State(NamedTuple):
    #: The intercept and then the coefficients.
    x: Floats
    objective: float
    #: The summed loss, and at least 1.
    scale: float
    #: This and `root` are in the basis. The inverse of the information is root' root.
    gradient: Floats
    root: Floats

    @property
    def gain(self) -> float:
        return float(np.sum((self.root @ self.gradient) ** 2) / 2)


class _Objective:
    def __init__(self, problem: LocalProblem, family: Binomial) -> None:
        self._data, self._family = problem.data, family
        self._weights = self._data.weights * problem.total_weight
        matrix, options, d = self._data.matrix, problem.options, problem.shape[1]
        self._runtime = runtime = Runtime(thread_count(options.n_jobs, self._data.work * d))
        sums = _core.fit_sums(self._data, Point(np.zeros(d), 0.0), (True, False), None, runtime)
        assert sums["gram"] is not None
        self._centres = centres = sums["gram"][1] * options.fit_intercept
        self.basis: Floats = _core.factorise(
            _core.bordered_gram(matrix, self._weights, centres, runtime),
            centres,
            list(range(not options.fit_intercept, d + 1)),
            sums["precision"],
            lambda own: _core.gram_products(matrix, self._weights, centres, own, runtime),
        )[0]

    def at(self, x: Floats) -> _State | None:
        """None where the information is singular to rounding."""
        data, runtime, basis, matrix = self._data, self._runtime, self.basis, self._data.matrix
        terms = _core.row_terms(data, Point(x[1:], x[0]), runtime)
        terms[self._weights == 0] = 0
        with np.errstate(over="ignore"):
            losses, slopes, information = self._weights * np.ascontiguousarray(terms.T[:3])
            loss = float(losses.sum())
        if not (np.isfinite(loss) and np.isfinite(information).all()):
            return None
        try:
            lower = np.linalg.cholesky(
                _core.whitened_gram(matrix, information, basis, None, runtime)
            )
        except np.linalg.LinAlgError:
            return None
        root = solve_triangular(lower, np.eye(len(lower)), lower=True)
        leverages = information * _core.whitened_squares(matrix, root @ basis, runtime)
        z = linear_predictions(matrix, x[1:], x[0], data.options.n_jobs)[0]
        z = z if data.offsets is None else z + data.offsets
        slopes = slopes - leverages * self._family._log_information_slope(z) / 2
        # The product with the intercept's direction is [1, X - centres]' slopes.
        sums = _core.gram_products(matrix, slopes, self._centres, np.eye(1, len(x)), runtime)[0]
        gradient = basis[:, 1:] @ sums[1:-1] + (basis @ np.r_[1, self._centres]) * sums[0]
        objective = loss - float(np.log(lower.diagonal()).sum())
        return _State(x, objective, max(loss, 1.0), gradient, root)


def _direction(state: _State, pairs: deque[tuple[Floats, Floats]]) -> Floats:
    """The two loops of L-BFGS."""
    direction, shares = -state.gradient, []
    for step, change in reversed(pairs):
        shares.append(step @ direction / (step @ change))
        direction = direction - shares[-1] * change
    direction = state.root.T @ (state.root @ direction)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        direction = direction + (share - change @ direction / (step @ change)) * step
    return direction


def _search(objective: _Objective, state: _State, step: Floats) -> tuple[_State, Floats] | None:
    """Halves the step until the objective falls; or, where rounding hides that, the gradient."""
    noise = _ROUNDING * (state.scale + abs(state.objective))
    for _ in range(_MOST_HALVINGS):
        trial = objective.at(state.x + step @ objective.basis)
        expected = -float(state.gradient @ step)
        if trial is not None:
            fall = state.objective - trial.objective
            if fall > max(1e-4 * expected, noise) or (fall > -noise and trial.gain < state.gain):
                return trial, step
        if expected < 1e-3 * noise:
            break
        step = step / 2
    return None


def _descend(objective: _Objective, state: _State, problem: Problem, bar: Progress) -> FirthFit:
    """It goes far below `tol`, since the information may overstate the objective's curvature."""
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    n_iter, options = 0, problem.options
    while n_iter < options.max_iter and state.gain > 1e-2 * min(options.tol, 1e-3) ** 2:
        found = _search(objective, state, _direction(state, pairs))
        if found is None:
            if not pairs:
                break
            pairs.clear()
            continue
        change = found[0].gradient - state.gradient
        if found[1] @ change > 0:
            pairs.append((found[1], change))
        state, n_iter = found[0], n_iter + 1
        bar.add(1)
    point = Point(state.x[1:], float(state.x[0]))
    return FirthFit(point, state.objective, state.gain / state.scale, n_iter)


def _starts(problem: LocalProblem, family: Binomial, warm: Point | None) -> list[Point]:
    """A row of high leverage can make two local minima, one on the side of each of these starts.

    The first fits y shrunk towards 1/2. The second fits y, under a weak ridge if it is separable.
    """

    def fit(problem: Problem, penalty: Penalty, alpha: float) -> tuple[Point, bool]:
        path, coefs = solve_path(problem, penalty, np.array([alpha]), [0], None, verbose=0)
        return Point(coefs[0], path.intercepts[0]), path.stops[0] == "converged"

    options = problem.options._replace(loss=family, tol=1e-6)
    y = problem.data.targets if problem.classes is None else (problem.data.targets + 1) / 2
    plain, share = problem.replaced(options=options, targets=y), 1 / problem.total_weight
    added = (problem.shape[1] + 1) * share
    shrunk = plain.replaced(targets=(y + added / 2) / (1 + added))
    likeliest, exists = fit(plain, Penalty(None), 0.0)
    second = likeliest if exists else fit(plain, Penalty(0.0), share)[0]
    return [warm or fit(shrunk, Penalty(None), 0.0)[0], second]


def fit_firth(problem: Problem, warm: Point | None) -> FirthFit:
    """The lower of the minima from two starts."""
    options, d = problem.options, problem.shape[1]
    family = options.loss._as_binomial
    if not isinstance(family, Binomial) or problem.outputs.size > 1:
        raise ValueError(
            "penalty='firth' needs loss='binomial', or loss='logistic' with two classes; "
            f"got loss={options.given_loss!r}"
            + f" with {problem.outputs.size} classes"
            * (problem.outputs.size > 1)
        )
    if not isinstance(problem, LocalProblem):
        raise ValueError("penalty='firth' does not take Dask input; compute X and y first")
    if d > _MOST_COLUMNS:
        raise ValueError(
            f"penalty='firth' takes at most {_MOST_COLUMNS} columns, and X has {d}; use 'l2'"
        )
    starts, objective = _starts(problem, family, warm), _Objective(problem, family)
    if not len(objective.basis):
        return FirthFit(Point(np.zeros(d), 0.0), 0.0, 0.0, 0)
    states = [objective.at(np.r_[start.intercept, start.coef]) for start in starts]
    with progress(options.verbose, "step") as bar:
        fits = [_descend(objective, state, problem, bar) for state in states if state is not None]
    if not fits:
        raise ValueError("penalty='firth' found no start with any information; check the offset")
    least = min(fit.objective for fit in fits)
    ties = [fit for fit in fits if fit.objective <= least + _ROUNDING * (1 + abs(least))]
    return min(ties, key=lambda fit: fit.gap)


def warn_unless_stationary(fit: FirthFit, problem: Problem) -> None:
    tol, max_iter = problem.options.tol, problem.options.max_iter
    if not fit.gap <= tol:
        cause = f"max_iter={max_iter} was reached; raise it"
        if fit.n_iter < max_iter:
            cause = "rounding error hides further progress; raise tol, or rescale extreme columns"
        message = f"The fit did not converge (gap {fit.gap:.2g}, tol {tol:g}): {cause}."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
