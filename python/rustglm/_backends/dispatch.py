"""Sends a fit to the core, in memory or on Dask."""

from typing import Any

import numpy as np

from .. import _core
from .._input.checks import Floats, is_dask
from .._spec.grid import Alphas, Places
from .._spec.penalty import Penalty
from .._spec.problem import AnyProblem, Problem, Start, make_problem
from .._spec.runtime import Runtime, progress, thread_count


def any_problem(
    options: Any, classifies: bool | None, X: Any, y: Any, sample_weight: Any, offset: Any
) -> AnyProblem:
    """As `make_problem`, but X may be a Dask collection."""
    if not is_dask(X):
        return make_problem(options, classifies, X, y, sample_weight, offset)
    from .dask.problem import DaskProblem

    return DaskProblem(options, classifies, X, y, sample_weight, offset)


def solve_path(
    options: Any,
    problem: AnyProblem,
    penalty: Penalty,
    grid: Alphas,
    places: Places,
    start: Start | None,
) -> tuple[_core.Path, Floats]:
    """The core's report, and the coefficients with the k-th alpha's in the row `places[k]`."""
    coefs = np.zeros((len(places), problem.n_coefficients))
    if not isinstance(problem, Problem):
        with progress(options.verbose, "round") as bar:
            path = problem.path(penalty, grid, start, bar)
        for index, place in enumerate(places):
            path.scatter(index, coefs[place])
        return path, coefs
    threads = thread_count(options.n_jobs, problem.work * len(places))
    with progress(options.verbose) as bar:
        runtime = Runtime(threads, bar.expect(len(places) * problem.n_fits))
        return _core.fit_path(
            problem, penalty, grid, start, (coefs, places.tolist()), runtime
        ), coefs
