"""Paths that end before they have more than `max_features` non-zero coefficients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats, count
from .._spec.coefficients import unflattened
from .._spec.problem import Problem, solve_path
from .._spec.records import AutoGrid, Destination, Grid, Penalty, Point
from .._spec.runtime import progress

#: A grid is solved in about this many pieces, of at least as many alphas as share a pass over X.
_PIECES, _LEAST_PIECE = 12, 8


def read_limit(max_features: Any, problem: Problem) -> int | None:
    """None if no path can pass it."""
    most = None if max_features is None else count(max_features, "max_features")
    return None if most is None or most >= problem.shape[1] * problem.outputs.size else most


def grid_values(problem: Problem, penalty: Penalty, grid: Grid) -> Floats:
    if not isinstance(grid, AutoGrid):
        return grid
    first = solve_path(problem, penalty, AutoGrid(1, 1.0), [0], None, verbose=0)[0]
    return np.array(_core.grid_below(grid, first.alphas[0]))


def nonzeros_of(coefs: Floats, problem: Problem) -> NDArray[np.intp]:
    by_alpha = unflattened(problem, coefs, 0.0)[0].reshape(len(coefs), -1)
    return np.asarray(np.count_nonzero(by_alpha, axis=1))


def limited_path(
    problem: Problem, penalty: Penalty, alphas: Floats, most: int | None, start: Point | None = None
) -> tuple[list[_core.Path], Floats]:
    """As `solve_path` in falling order, but in pieces, up to the first that passes the limit."""
    size, paths, parts = max(len(alphas) // _PIECES, _LEAST_PIECE), [], []
    with progress(problem.options.verbose, problem.progress_unit) as bar:
        for own in np.split(alphas, range(size, len(alphas), size)):
            out = Destination(np.zeros((len(own), problem.n_coefficients)), list(range(len(own))))
            paths.append(problem.solve(penalty, own, start, out, bar))
            parts.append(out.coefs)
            if nonzeros_of(out.coefs, problem).max() > (most or np.inf):
                break
            start = Point(out.coefs[-1], paths[-1].intercepts[-1])
    return paths, np.concatenate(parts)


def within(nonzeros: Any, most: int | None) -> NDArray[np.bool_]:
    """Whether each alpha, on the last axis, comes before the first that passes the limit."""
    found = np.logical_and.accumulate(np.less_equal(nonzeros, most or np.inf), axis=-1)
    if not found.any():
        raise ValueError(
            f"max_features={most} is below the {np.min(np.asarray(nonzeros)[..., 0])} non-zero "
            "coefficients at the largest alpha; raise it or the alphas, or choose a penalty that "
            "sets coefficients to 0, such as 'l1'"
        )
    return np.asarray(found)
