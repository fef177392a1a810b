"""A fit with fixed effects, and its statistics."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._backends.local import LocalProblem
from .._inference.measure import measure, null_loss
from .._inference.options import Request
from .._inference.record import Statistics
from .._input.checks import Floats, Indices
from .._input.matrices import Matrix
from .._spec.records import Penalty, Point
from .._spec.runtime import progress, thread_count
from .._terms.effects import Absorbed, with_values

#: Most factors that are not nested in the clusters show it within this many rows.
_FIRST_ROWS = 2**14
#: The core leaves a demeaned column this relative error.
_ROUNDING = 1e-7


class AbsorbedFit(NamedTuple):
    path: _core.Path
    point: Point
    statistics: Statistics | str


def _refuse_unsupported(problem: LocalProblem, request: Request | str) -> None:
    reason = None
    if problem.outputs.size > 1:
        reason = "more than two classes"
    elif problem.options.loss._estimates_theta:
        reason = "an estimated theta; pass loss=NegativeBinomial(theta)"
    elif problem.options.loss._constrains_domain:
        reason = f"loss={problem.options.given_loss!r}; use the log link"
    elif isinstance(request, Request) and request.kind in ("HC2", "HC3"):
        reason = f"covariance={request.kind!r}, which needs leverages; use 'HC1' or clusters"
    if reason is not None:
        raise ValueError(f"fixed effects after | cannot be fitted with {reason}")


def _is_nested(factor: Absorbed, clusters: Indices) -> bool:
    """Whether each level lies within one cluster."""
    of_level = np.empty(factor.size, clusters.dtype)
    for rows in slice(_FIRST_ROWS), slice(None):
        codes, own = factor.codes[rows], clusters[rows]
        of_level[codes] = own
        if not np.array_equal(of_level[codes], own):
            return False
    return True


def _without_effects(problem: LocalProblem, demeaned: "_core._Demeaned") -> LocalProblem:
    """It has the same fit and covariance. A row at its limit has no weight."""
    data = problem.data._replace(
        options=problem.options._replace(fit_intercept=False),
        matrix=Matrix(demeaned["columns"].T, problem.shape),
        offsets=demeaned["offsets"],
    )
    if not demeaned["is_kept"].all():
        weights = data.sample_weights * demeaned["is_kept"]
        data = data._replace(sample_weights=weights, weighted=True).normalised()
    return LocalProblem(data, problem.inputs, problem.encoding)


def _nested(problem: LocalProblem, is_kept: NDArray[np.bool_], rank: int, request: Request) -> int:
    """The absorbed parameters, less the intercept and those of factors that cross the clusters."""
    rows = slice(None) if is_kept.all() else is_kept
    factors = [factor._replace(codes=factor.codes[rows]) for factor in problem.absorbed]
    crossing = [
        int(np.count_nonzero(np.bincount(factor.codes))) - 1
        for factor in factors
        if not any(_is_nested(factor, clusters[rows]) for clusters in request.clusters)
    ]
    return max(rank - 1 - sum(crossing), 0)


def fit_absorbed(
    problem: LocalProblem, penalty: Penalty, alpha: float, request: Request | str
) -> AbsorbedFit:
    """The problem's encoding gets the effects."""
    _refuse_unsupported(problem, request)
    assert problem.encoding is not None
    options, (n_rows, width) = problem.options, problem.shape
    threads = thread_count(options.n_jobs, 4 * n_rows * (width + len(problem.absorbed)))
    with progress(options.verbose, problem.progress_unit) as bar:
        demeans, runtime = isinstance(request, Request), bar.runtime(threads, 1)
        path, values, demeaned = _core.fit_absorbed(
            problem.data, problem.absorbed, penalty, alpha, demeans, runtime
        )
    coef: Floats = np.zeros(width)
    path.scatter(0, coef)
    effects = with_values(problem.encoding.effects, values, not options.loss._is_quadratic)
    problem.encoding = replace(problem.encoding, effects=effects)
    point = Point(coef, path.intercepts[0])
    if isinstance(request, str):
        return AbsorbedFit(path, point, request)
    if demeaned is None:
        return AbsorbedFit(path, point, "the fixed effects are linked too weakly for a covariance")

    within, rank = _without_effects(problem, demeaned), demeaned["rank"]
    # The effects span an intercept, whether or not one is reported.
    baseline = problem.replaced(weights=within.data.weights)
    baseline.set_options(fit_intercept=True)
    null = null_loss(baseline, path)
    # The rows at their limit have no loss, and now no weight.
    loss = path.objectives[0] * problem.total_weight / within.total_weight
    statistics = measure(within, request, penalty, path, Point(coef, 0.0), (loss, null), _ROUNDING)
    if isinstance(statistics, Statistics):
        statistics.rank = min(statistics.rank + rank, statistics.n_rows)
        if request.clusters and request.kind == "HC1":
            statistics.nested = _nested(problem, demeaned["is_kept"], rank, request)
    return AbsorbedFit(path, point, statistics)
