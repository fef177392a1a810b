"""Computes the statistics of a fit from sums over its rows, in memory or on Dask."""

import math

import numpy as np

from .. import _core
from .._backends.cox import CoxProblem
from .._input.checks import Floats, Indices
from .._input.clusters import crossed
from .._spec.problem import Problem, solve_path
from .._spec.records import Penalty, Point
from ..losses._base import _lookup
from . import sums
from .cox import measure_cox
from .identification import Information, aliased, held_coefficients, swollen
from .options import Request
from .record import AT_BOUND, SEPARATED, Statistics
from .sums import At, Sandwich

#: A fit that stalls below this gap is as good as one at the default `tol`.
_CLOSE_ENOUGH = 1e-6
#: Under a domain constraint, a mean below this share of y's is at the edge.
_EDGE = 1e-5
#: Squared residuals below this share of y's squares are rounding.
_EXACT = 1e-28
_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
UNCONVERGED = "the fit did not converge, so it has no statistics; its warning says what to change"


def measure(
    problem: Problem,
    request: Request | str,
    penalty: Penalty,
    path: _core.Path,
    point: Point,
    losses: tuple[float, float] | None = None,
    rounding: float = 0.0,
) -> Statistics | str:
    """A string says why there are none. `losses` stand in for the fit's and the null model's.

    `rounding` is the relative error of X's columns, if they come from an earlier regression.
    """
    if isinstance(request, str):
        return request
    stop = path.stops[0]
    if stop not in ("converged", "no_minimiser") and not path.gaps[0] <= _CLOSE_ENOUGH:
        return UNCONVERGED
    try:
        if isinstance(problem, CoxProblem):
            return measure_cox(problem, request, penalty, path, point)
        losses = losses or (path.objectives[0], null_loss(problem, path))
        return _measured(problem, request, penalty, path, point, losses, rounding)
    except (ValueError, MemoryError) as error:
        if not request.is_automatic:
            raise
        return f"the statistics could not be computed: {error}"


def null_loss(problem: Problem, path: _core.Path) -> float:
    if (known := path.null_loss) is not None:
        return known
    options = problem.options
    if options.loss._constrains_domain and not (options.fit_intercept or problem.needs_offset):
        # A mean of 0 cannot give a count.
        return np.inf
    nothing = Penalty(0.0, np.full(problem.shape[1], np.inf))
    return solve_path(problem, nothing, np.ones(1), [0], None, 0)[0].objectives[0]


def _measured(
    problem: Problem,
    request: Request,
    penalty: Penalty,
    path: _core.Path,
    point: Point,
    losses: tuple[float, float],
    rounding: float,
) -> Statistics:
    options, total = problem.options, problem.total_weight
    by_rows = request.kind.startswith("HC") and not request.clusters
    # The solver's Gram matrix is about the means, which a sparse pass cannot subtract.
    known = None if by_rows else path.gram()
    shared = problem.partitioning
    # Least squares has its deviance for Pearson's statistic, and the solver has found that.
    is_free = options.loss._has_dispersion or request.kind == "quasi"
    wanted = known is None, is_free and not options.loss._is_quadratic
    found = problem.sum_rows(sums.likelihood, (point, wanted, shared and shared.centres))
    _, pearson, *signature, n_rows, constant, uneven, logs, gram, centres, precision = found
    deviance = 2 * losses[0]
    if shared is not None:
        gram, (centres, precision) = np.array(gram), shared
    gram, centres = known or (gram, centres)
    precision, mean_information = max(precision, rounding), gram[0, 0]
    if options.loss._is_quadratic:
        is_exact = deviance <= _EXACT * signature[1]
    else:
        # Under the log link, the information is a mean's square in the units of Pearson's terms.
        is_exact = is_free and pearson <= _EXACT * mean_information

    at, held = At(point, centres), held_coefficients(penalty, point.coef)
    members = list(range(not options.fit_intercept, len(gram)))
    information = Information(problem, sorted({*members} - {*held}) if held else members, precision)
    if path.stops[0] == "no_minimiser":
        flat, gram, *_ = information.measure(at._replace(is_flat=True))
        at, factors, marks = information.without_separated_rows(at)
        if len(factors.basis) == len(flat.basis):
            marks |= {j + 1: SEPARATED for j, _ in path.recession}
        if rounding:
            marks |= dict.fromkeys(swollen(factors, flat, mean_information), SEPARATED)
        rank, marks = len(flat.basis), marks | aliased(flat.null, gram, point.coef)
    else:
        factors = information.factorise(gram, at)
        rank, marks = len(factors.basis), aliased(factors.null, gram, point.coef)

    basis = factors.basis
    basis /= math.sqrt(total)
    statistics = Statistics(
        # The form of a loss that a classifier fits has no public name to be stored under.
        loss=_lookup(options.given_loss) if options.loss.classifies else options.loss,
        kind=request.kind,
        weight_kind=request.weight_kind or (None if uneven else "precision"),
        has_intercept=options.fit_intercept,
        n_rows=int(n_rows),
        total_weight=total,
        rank=rank,
        deviance=total * deviance,
        null_deviance=2 * total * losses[1],
        pearson=total * (pearson if wanted[1] else deviance) if is_free else None,
        constant=constant,
        log_weights=logs,
        # A row's place is known only in memory.
        signature=signature if shared is None else signature[:-1],
        basis=basis,
        null=factors.null,
        marks=marks | dict.fromkeys(held, AT_BOUND),
        family_parameters=request.family_parameters,
    )
    if options.loss._constrains_domain and _is_at_edge(problem, at, signature[0]):
        statistics.fault = (
            "some fitted means are 0, at the edge of the loss's domain, where standard errors do "
            "not hold; fit with the log link"
        )
    elif is_exact and n_rows > rank:
        statistics.fault = (
            "the fit is exact, so its residuals are rounding errors and give no variance; drop any "
            "column that was computed from y"
        )
    elif statistics.is_sandwich:
        _add_middle(statistics, problem, Sandwich(at, basis, factors.is_weak), request.clusters)
    if problem.encoding is not None and not problem.encoding.n_columns:
        # The intercept was fitted beside a column of zeros, which the model does not have.
        statistics.basis, statistics.null = basis[:, :1].copy(), factors.null[:-1, :1].copy()
        statistics.marks.pop(1, None)
    return statistics


def _is_at_edge(problem: Problem, at: At, mean: float) -> bool:
    return mean <= 0 or bool(problem.sum_rows(sums.rows_above, (at, 1 / (_EDGE * mean)))[0])


def _add_middle(
    statistics: Statistics, problem: Problem, sandwich: Sandwich, clusters: list[Indices]
) -> None:
    if not len(sandwich.basis):
        statistics.middle = np.zeros((0, 0))
    elif clusters:
        statistics.middle, statistics.clusters = clustered(problem, sandwich, clusters)
    elif statistics.weight_kind is not None:
        power, copies = _LEVERAGE_POWERS.get(statistics.kind, 0), statistics.weight_kind
        sandwich = sandwich._replace(power=power, is_copies=copies == "frequency")
        statistics.middle, alone = problem.sum_rows(sums.score_squares, sandwich)
        if alone:
            statistics.fault = (
                f"covariance={statistics.kind!r} divides by 1 - leverage, which is 0 in {alone:g} "
                "of the rows, as for a level with one row; merge such levels, or use 'HC1'"
            )


def clustered(
    problem: Problem, sandwich: Sandwich, clusters: list[Indices]
) -> tuple[Floats, tuple[int, ...]]:
    """The middle, and the counts of clusters. Two columns combine as in Cameron, Gelbach and
    Miller (2011): the sum of their own, less that of their pairs.
    """
    columns = clusters if len(clusters) == 1 else [*clusters, crossed(*clusters)]
    found = problem.sum_rows(sums.cluster_squares, (sandwich, columns))
    if min(count for _, count in found) < 2:
        raise ValueError("each column of clusters needs at least two labels that have weight")
    parts = [middle * (count / (count - 1)) for middle, count in found]
    middle = parts[0] if len(parts) == 1 else parts[0] + parts[1] - parts[2]
    return middle, tuple(count for _, count in found[: len(clusters)])
