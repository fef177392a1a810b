"""Estimates the negative binomial's theta by maximum likelihood (Lawless 1987).

The coefficients and theta take turns, and each turn lowers the penalised negative log-likelihood.
These functions leave the problem with the loss at the estimate.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import digamma
from sklearn.exceptions import ConvergenceWarning

from .. import _core
from .._backends.local import LocalProblem
from .._backends.predict import linear_predictions
from .._input.checks import Floats
from .._selection.choice import choose
from .._selection.search import Rules, Search
from .._spec.coefficients import point_at
from .._spec.problem import CrossValidation, Problem, solve_path
from .._spec.records import AutoGrid, Destination, Grid, Penalty, Point
from .._spec.runtime import progress
from ..losses import NegativeBinomial
from ..losses._families import _THETA_RANGE

#: The gap of the fits between estimates, so that theta gets about six digits.
_INNER_TOL = 1e-12


def _digamma_less_log(y: Floats, theta: float) -> Floats:
    """How much digamma(x) - log(x) rises from theta to theta + y."""
    if theta < 50:
        return np.asarray(digamma(theta + y) - digamma(theta) - np.log1p(y / theta))
    a, b = 1 / theta, 1 / (theta + y)
    series = (a**2 - b**2) / 12 - (a**4 - b**4) / 120 + (a**6 - b**6) / 252
    return np.asarray(y * a * b / 2 + series)


def best_theta(y: Floats, means: Floats, weights: Floats) -> float:
    """The theta of greatest likelihood at these means. The weights are positive."""
    from scipy.optimize import brentq

    counts, places = np.unique(y, return_inverse=True)
    totals = np.bincount(places, weights)

    def slope(log_theta: float) -> float:
        """Of the log-likelihood in log(theta). Its terms do not cancel where theta is large."""
        theta = math.exp(log_theta)
        u = (y - means) / (means + theta)
        small = np.clip(u, -1e-3, 1e-3)
        series = small * small * (small * (1 / 3 + small * (small / 5 - 1 / 4)) - 1 / 2)
        rest = np.where(u == small, series, np.log((y + theta) / (means + theta)) - u)
        return theta * float(totals @ _digamma_less_log(counts, theta) + weights @ rest)

    if not counts.any():
        return math.inf
    least, most = np.log(_THETA_RANGE)
    # With unequal means, Poisson's fit can be a local maximum beside a better one. So a scan from
    # above finds the maxima, and the slope's integral says how far each is above Poisson's.
    top = min(most, math.log(1e6 * max(counts[-1], 1)))
    is_overdispersed = weights @ ((y - means) ** 2 - y) > 0
    if is_overdispersed:
        low = high = 0.0
        while low > least and slope(low) < 0:
            low, high = max(low - 2, least), low
        while high < most and slope(high) >= 0:
            low, high = high, min(high + 2, most)
    else:
        grid = np.arange(top, -10, -0.5)
        slopes = np.array([slope(each) for each in grid])
        gains = -np.cumsum(slopes[1:] + slopes[:-1])
        peaks = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0) & (gains > 0))
        if not len(peaks):
            return math.inf
        peak = peaks[gains[peaks].argmax()]
        low, high = grid[peak + 1], grid[peak]
    if slope(high) >= 0:
        return math.inf
    found = low if slope(low) < 0 else brentq(slope, low, high, xtol=1e-12)
    return float(np.clip(math.exp(found), *_THETA_RANGE))


def update_theta(problem: Problem, point: Point) -> float:
    """Gives the problem the theta that suits this model's means."""
    assert isinstance(problem, LocalProblem)
    data = problem.data
    z = linear_predictions(data.matrix, point.coef, point.intercept, data.options.n_jobs)[0]
    kept = data.weights > 0
    z = z if data.offsets is None else z + data.offsets
    means = np.exp(np.clip(z[kept], -300, 300))
    theta = best_theta(data.targets[kept], means, data.weights[kept])
    problem.set_options(loss=NegativeBinomial(theta))
    return theta


class ThetaFit(NamedTuple):
    theta: float
    #: The last fit, from which one at `theta` is a step away at most.
    point: Point
    alpha: float
    n_iter: int
    is_settled: bool


def fit_theta(problem: Problem, penalty: Penalty, grid: Grid, start: Point | None) -> ThetaFit:
    """At the grid's first alpha. It starts from the problem's theta, or else from Poisson's fit."""
    assert isinstance(problem, LocalProblem)
    if problem.outputs.are_targets:
        raise ValueError(
            "each of several targets needs a theta of its own, which only GLMRegressor can "
            "estimate, and not under a group penalty; pass NegativeBinomial(theta), or fit one "
            "target at a time"
        )
    options, n_iter, is_settled = problem.options, 0, False
    theta = options.loss._theta or math.inf
    first = AutoGrid(1, 1.0) if isinstance(grid, AutoGrid) else grid[:1]
    problem.set_options(loss=NegativeBinomial(theta), tol=min(options.tol, _INNER_TOL))
    for _ in range(options.max_iter):
        path, coefs = solve_path(problem, penalty, first, [0], start, verbose=0)
        start, n_iter = Point(coefs[0], path.intercepts[0]), n_iter + path.iterations[0]
        previous, theta = theta, update_theta(problem, start)
        closeness = max(options.tol / 10, 1e-10)
        if is_settled := math.isclose(1 / theta, 1 / previous, rel_tol=closeness, abs_tol=1e-14):
            break
    problem.set_options(tol=options.tol)
    assert start is not None
    return ThetaFit(theta, start, path.alphas[0], n_iter, is_settled)


def theta_path(
    problem: Problem, penalty: Penalty, grid: Grid, most: int | None
) -> tuple[list[_core.Path], Floats, list[ThetaFit]]:
    """As `limited_path`, with a report and a theta of its own for each alpha."""
    if isinstance(grid, AutoGrid):
        grid = np.array(_core.grid_below(grid, fit_theta(problem, penalty, grid, None).alpha))
    coefs = np.zeros((grid.size, problem.n_coefficients))
    paths: list[_core.Path] = []
    fits: list[ThetaFit] = []
    with progress(problem.options.verbose, problem.progress_unit) as bar:
        for k in range(grid.size):
            alpha = grid[k : k + 1]
            fits.append(fit_theta(problem, penalty, alpha, fits[-1].point if fits else None))
            out = Destination(coefs[k : k + 1], [0])
            paths.append(problem.solve(penalty, alpha, fits[-1].point, out, bar))
            if most is not None and np.count_nonzero(coefs[k]) > most:
                break
    return paths, coefs[: len(paths)], fits


def choose_theta(
    problem: Problem, cv: CrossValidation, penalties: list[Penalty], grids: list[Grid]
) -> None:
    """Gives the problem one theta for a whole search, since deviances at two do not compare.

    It suits the means of the best model of a first search, at the theta of the largest alpha.
    """
    fit_theta(problem, penalties[0], grids[0], None)
    search = Search(cv, problem, penalties, grids, Rules())
    with progress(problem.options.verbose, problem.progress_unit) as bar:
        search.run(None, bar)
    candidate, best = choose(search.alphas, search.scores).best
    fits = [(path, k) for path in search.on_all_rows(candidate) for k in range(len(path.alphas))]
    update_theta(problem, point_at(*fits[best], problem))


def warn_unless_settled(fits: list[ThetaFit], problem: Problem) -> None:
    if not all(fit.is_settled for fit in fits):
        message = (
            f"theta did not converge: max_iter={problem.options.max_iter} was reached; raise it, "
            "or give NegativeBinomial a theta."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
