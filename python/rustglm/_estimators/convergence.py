"""The one warning of a call that did not converge."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .. import _core
from .._spec.problem import Problem

#: A list in a message ends after this many.
_MOST_NAMED = 10
#: A move below this share of the largest is the solver's error.
_LEAST_SHARE = 1e-4


def _listed(kind: str, plural: str, items: Sequence[object]) -> str:
    named = ", ".join(map(repr, items[:_MOST_NAMED]))
    more = f" and {len(items) - _MOST_NAMED} more" * (len(items) > _MOST_NAMED)
    return f"{kind if len(items) == 1 else plural} {named}{more}"


def _separation(recession: list[tuple[int, float]], problem: Problem) -> str:
    """`recession` has the non-zero entries of a direction in which the objective falls for ever."""
    outputs, d = problem.outputs.size, problem.shape[1]
    moves = np.zeros(problem.n_coefficients)
    for index, move in recession:
        moves[index] = move
    moves = moves.reshape(outputs, -1)[:, :d]
    if outputs > 1 and not problem.outputs.are_targets:
        # Moving a column in all classes alike changes nothing.
        moves -= np.sort(moves, axis=0)[outputs // 2]
    sizes = np.abs(moves) * (np.abs(moves) > _LEAST_SHARE * np.abs(moves).max())
    if not sizes.any():
        limit = "0, or every one is 1" if problem.options.loss._is_binary else "0"
        return f"no minimiser exists, as every target with weight is {limit}"

    def largest_first(sizes: np.ndarray) -> list[int]:
        return [int(k) for k in np.argsort(-sizes, kind="stable") if sizes[k] > 0]

    keys = problem.columns or range(d)
    columns = _listed("column", "columns", [keys[j] for j in largest_first(sizes.max(axis=0))])
    if problem.options.loss._is_survival:
        return (
            f"no minimiser exists, as the likelihood rises for ever with {columns}, so the "
            "estimate is infinite; penalise, bound or drop those columns"
        )
    if problem.classes is None and problem.options.loss._is_binary:
        subject = "some or all targets of 0 or 1 are separable"
    elif problem.classes is None:
        subject = "the zero targets are separable from the rest"
    elif outputs == 1:
        subject = "some or all rows of the two classes are separable"
    else:
        labels = problem.classes[largest_first(sizes.max(axis=1))].tolist()
        subject = f"some or all rows of {_listed('class', 'classes', labels)} are separable"
    return f"no minimiser exists, as {subject} by {columns}; penalise, bound or drop those columns"


def _cause(stop: str, path: _core.Path, problem: Problem) -> str:
    max_iter = problem.options.max_iter
    if stop == "max_iter":
        return f"max_iter={max_iter} was reached; raise it"
    if stop == "passes":
        return (
            f"the iterative solver used up the passes that max_iter={max_iter} allows, on "
            "too many coefficients to factorise; raise max_iter or alpha"
        )
    if stop == "stalled":
        return "rounding error hides further progress; raise tol, or rescale extreme columns"
    return _separation(path.recession, problem)


def warn_unless_converged(paths: Iterable[_core.Path], problem: Problem) -> None:
    fits = [(path, *fit) for path in paths for fit in zip(path.stops, path.gaps, strict=True)]
    failed = [fit for fit in fits if fit[1] != "converged"]
    if failed:
        subject = "The fit" if len(fits) == 1 else f"{len(failed)} of {len(fits)} fits"
        gap, tol = max(gap for _, _, gap in failed), problem.options.tol
        firsts = {stop: path for path, stop, _ in reversed(failed)}
        causes = ". Also, ".join(_cause(stop, firsts[stop], problem) for stop in sorted(firsts))
        message = f"{subject} did not converge (gap {gap:.2g}, tol {tol:g}): {causes}."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
