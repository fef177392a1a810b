"""The statistics of an unpenalised Cox model, as R's `coxph` gives them."""

import math
from dataclasses import dataclass

import numpy as np

from .. import _core
from .._backends.cox import CoxProblem
from .._backends.predict import class_scores
from .._input.checks import Floats, Indices
from .._input.clusters import crossed
from .._spec.records import Penalty, Point
from .._spec.runtime import Runtime, thread_count
from .._storage import INTERNAL
from .distributions import joint_test
from .identification import aliased, held_coefficients
from .options import Request
from .record import AT_BOUND, SEPARATED, Statistics

#: Below this share of the null loss, the separation is complete.
_COMPLETE = 1e-5


@dataclass(eq=False, repr=False)
class CoxStatistics(Statistics):
    __module__ = INTERNAL

    #: The events that have weight, and their weight.
    n_events: int = 0
    event_weight: float = 0.0
    #: Of the rows of the fit; None if no pair of them is comparable.
    concordance: float | None = None

    def bic(self) -> float:
        """The events count as the observations (Volinsky and Raftery 2000)."""

        def bic(count: float, is_precision: bool) -> float:
            events = self.n_events if is_precision else self.event_weight
            return self.rank * math.log(events) - 2 * self._loglik(count, is_precision)

        return self._by_count("bic_", bic)

    def fit_facts(self) -> list[str]:
        facts = [f"{self.n_events:,} events", f"log partial likelihood {self.loglik():.7g}"]
        if self.concordance is not None:
            facts.append(f"concordance {self.concordance:.4f}")
        if self.rank and not self.is_sandwich:
            gain, p_value = joint_test(
                max(self.null_deviance - self.deviance, 0), self.rank, np.inf
            )
            facts.append(f"likelihood ratio {gain:.5g} (p = {p_value:.3g})")
        return facts


def _signature(problem: CoxProblem) -> list[float]:
    """The loss of equal scores tells the strata and the entries apart."""
    weights, times = problem.data.weights, problem.survival["time"]
    times = times / (np.abs(times).max() or 1.0)
    placed = times * problem.data.targets * np.linspace(0, 1, len(times))
    loss = problem.timeline.gradient(np.zeros(len(times)), weights)[0]
    return [loss, float((weights * times**2).sum()), float((weights * placed).sum())]


def measure_cox(
    problem: CoxProblem, request: Request, penalty: Penalty, path: _core.Path, point: Point
) -> CoxStatistics:
    data, total, point = problem.data, problem.total_weight, Point(point.coef, 0.0)
    runtime = Runtime(thread_count(problem.options.n_jobs, data.work))
    gram, sizes, precision, saturated = _core.cox_information(data, point, runtime)
    held = held_coefficients(penalty, point.coef)
    members = sorted({*range(1, len(gram))} - {*held})

    def products(directions: Floats) -> Floats:
        return _core.cox_products(data, point, directions, runtime)

    basis, null, _ = _core.factorise(gram, sizes, members, precision, products)
    # There is no intercept to make up for the columns' centres.
    basis[:, 0] = null[:, 0] = 0
    basis /= math.sqrt(total)
    marks = aliased(null, gram, point.coef) | {j + 1: SEPARATED for j, _ in path.recession}
    assert path.null_loss is not None
    if path.recession and path.objectives[0] < _COMPLETE * path.null_loss:
        # Every event outranks its risk set, which leaves nothing to determine any coefficient.
        marks = dict.fromkeys(members, SEPARATED)

    weights, has_weight = data.sample_weights, data.weights > 0
    scores = class_scores(data.matrix, point.coef[None], 0.0, data.offsets, problem.options.n_jobs)
    concordant, comparable = problem.timeline.concordance(scores, data.weights)
    event_weight = float((weights * data.targets).sum())
    is_even = not data.weighted or bool((weights[has_weight] == 1).all())
    statistics = CoxStatistics(
        loss=problem.options.loss,
        kind=request.kind,
        weight_kind=request.weight_kind or ("precision" if is_even else None),
        has_intercept=False,
        n_rows=int(has_weight.sum()),
        total_weight=total,
        rank=len(basis),
        deviance=2 * total * path.objectives[0],
        null_deviance=2 * total * path.null_loss,
        pearson=None,
        constant=total * saturated - event_weight * math.log(total),
        log_weights=0.0,
        signature=_signature(problem),
        basis=basis,
        null=null,
        marks=marks | dict.fromkeys(held, AT_BOUND),
        n_events=int(np.count_nonzero(data.targets[has_weight])),
        event_weight=event_weight,
        concordance=concordant / comparable if comparable else None,
    )
    if statistics.is_sandwich:
        _add_middle(statistics, problem, point, request.clusters, runtime)
    if problem.encoding is not None and not problem.encoding.n_columns:
        # The baseline was fitted beside a column of zeros, which the model does not have.
        statistics.basis, statistics.null, statistics.marks = (
            basis[:, :1].copy(),
            np.empty((0, 1)),
            {},
        )
    return statistics


def _add_middle(
    statistics: Statistics,
    problem: CoxProblem,
    point: Point,
    clusters: list[Indices],
    runtime: Runtime,
) -> None:
    """Lin and Wei (1989). As in `coxph`, no factor corrects for the count of clusters."""
    data = problem.data

    def middle(codes: Indices, copies: Floats | None = None) -> Floats:
        scores = _core.cox_scores(data, point, codes, statistics.basis, runtime)
        scores *= problem.total_weight
        if copies is not None:
            scores /= np.sqrt(np.where(copies > 0, copies, 1.0))[:, np.newaxis]
        return np.asarray(scores.T @ scores)

    if clusters:
        statistics.clusters = tuple(len(np.unique(codes[data.weights > 0])) for codes in clusters)
        if min(statistics.clusters) < 2:
            raise ValueError("each column of clusters needs at least two labels that have weight")
        statistics.middle = middle(clusters[0])
        if len(clusters) > 1:
            statistics.middle += middle(clusters[1]) - middle(crossed(*clusters))
    elif statistics.weight_kind is not None:
        copies = data.sample_weights if statistics.weight_kind == "frequency" else None
        statistics.middle = middle(np.arange(problem.shape[0], dtype=np.uintp), copies)
