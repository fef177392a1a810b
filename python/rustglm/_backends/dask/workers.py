"""What runs on a partition. Every result is small, and depends on its arguments alone.

Arrays off the wire may be unaligned, so the core gets copies of them.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._input.checks import Floats, vector
from ..._input.matrices import as_matrix
from ..._input.targets import (
    as_column,
    batch_weights,
    class_numbers,
    distinct_labels,
    label_targets,
)
from ..._selection.folds import Counts, Folds
from ..._spec.penalty import Penalty
from ..._spec.problem import Problem
from ..._spec.runtime import Runtime
from ..._spec.scales import Scales, measure_scales
from ...losses import Loss, _as_loss
from .fingerprint import Probe, fingerprint, sorted_rows
from .partitions import Part

_ONE_THREAD = Runtime(1)
#: The rows for each coefficient that a partition's own fit needs, to be near the whole one.
_ROWS_A_COEFFICIENT = 50


class Setup(NamedTuple):
    loss: str | Loss
    fit_intercept: bool
    classes: NDArray[Any] | None = None


class Fit(NamedTuple):
    """One problem: which rows and which targets."""

    #: The fold that it leaves out, and the class that it sets against the rest.
    fold: int | None
    against: int | None
    #: For each class, or for all rows: the class weight over the total weight.
    factors: Floats


class Survey(NamedTuple):
    """A partition at first sight. The arrays have an entry for each class, or one in all."""

    labels: NDArray[Any]
    counts: NDArray[np.intp]
    first_rows: NDArray[np.intp]
    totals: Floats
    #: Both are None if no row has weight.
    centres: Floats | None
    scales: Scales | None
    costs: tuple[float, float]
    #: The relative rounding of its entries.
    precision: float


class Rows(NamedTuple):
    """A partition that has rows, with its sample weights as they are."""

    problem: Problem
    #: Each row's class number, or zeros; and its fold, in a search.
    numbers: Counts
    folds: Counts | None


class Round(NamedTuple):
    """What every partition is asked, once all are surveyed."""

    work: Callable[[Rows, Any], list[Any]]
    arguments: Any
    setup: Setup
    probe: Probe
    folds: Folds | None
    #: Whether rows are ranked by their values, since their order is not to be relied on.
    sorts: bool


def _rows(part: Part, setup: Setup) -> tuple[Problem, NDArray[np.intp]]:
    """With its sample weights as they are; and each row's class number, or zeros."""
    matrix, (loss, fit_intercept, classes) = as_matrix(part.X), setup
    n = matrix.shape[0]
    y, weights = as_column(part.y, n), batch_weights(part.sample_weight, n)
    if classes is None:
        targets, numbers = _as_loss(loss)._check_targets(vector(y, "y", n)), np.zeros(n, np.intp)
    else:
        targets = label_targets(y, classes)
        numbers = np.minimum(class_numbers(targets), len(classes) - 1)
    offsets = None if part.offset is None else vector(part.offset, "offset", n)
    return Problem(
        matrix, loss, targets, weights, offsets, fit_intercept, 1.0, 1, classes, weights, 1.0
    ), numbers


def _totals(problem: Problem, groups: NDArray[np.intp], count: int) -> Floats:
    """Of each group: the sums of the weights, and of those times y and times the offset."""
    terms: list[Any] = [1.0, problem.targets, 0.0 if problem.offsets is None else problem.offsets]
    return np.column_stack([np.bincount(groups, problem.weights * term, count) for term in terms])


def survey(part: Part, setup: Setup) -> Survey | None:
    if not (n := part.X.shape[0]):
        return None
    classifies = _as_loss(setup.loss).classifies
    labels = distinct_labels(as_column(part.y, n), several=True) if classifies else np.zeros(1)
    problem, numbers = _rows(part, setup._replace(classes=labels if classifies else None))
    centres, *costs, precision = _core.survey(problem, _ONE_THREAD)
    first_rows = np.array([(numbers == k).argmax() for k in range(len(labels))])
    totals = _totals(problem, numbers, len(labels))
    weighted = totals[:, 0].any()
    return Survey(
        labels,
        np.bincount(numbers),
        first_rows,
        totals,
        centres if weighted else None,
        measure_scales(problem, _ONE_THREAD, densities=True) if weighted else None,
        (costs[0], costs[1]),
        precision,
    )


def take_part(part: Part, asked: Round, starts: Counts | None = None) -> list[Any]:
    """The fingerprint, and then the work's sums. `starts` is as in `Folds.of_rows`."""
    if not part.X.shape[0]:
        return []
    problem, numbers = _rows(part, asked.setup)
    traits, folds = asked.probe.traits(problem), None
    if asked.folds is not None:
        order = sorted_rows(traits) if asked.sorts else slice(None)
        folds = np.empty_like(numbers)
        folds[order] = asked.folds.of_rows(numbers[order], starts)
    return [fingerprint(traits, folds), *asked.work(Rows(problem, numbers, folds), asked.arguments)]


def fold_totals(rows: Rows, arguments: tuple[int, float]) -> list[Any]:
    """`_totals` by fold and class; and each fold's weighted squares of y about `centre`."""
    (problem, numbers, folds), (n_folds, centre) = rows, arguments
    assert folds is not None
    classes = 1 if problem.classes is None else len(problem.classes)
    totals = _totals(problem, folds * classes + numbers, n_folds * classes).reshape(
        n_folds, classes, 3
    )
    return [totals, np.bincount(folds, problem.weights * (problem.targets - centre) ** 2, n_folds)]


def _problem_of(fit: Fit, rows: Rows) -> Problem:
    problem, numbers, folds = rows
    weights = problem.weights * (fit.factors[numbers] if np.ptp(fit.factors) else fit.factors[0])
    problem = problem._replace(
        weights=weights if fit.fold is None else weights * (folds != fit.fold)
    )
    if fit.against is None:
        return problem
    return problem._replace(targets=2.0 * (numbers == fit.against) - 1, classes=np.arange(2))


def answer(rows: Rows, requests: list[tuple[Fit, bytes]]) -> list[Any]:
    """The core's sums for each request; 0 where no row here has weight."""
    problems = ((_problem_of(fit, rows), request) for fit, request in requests)
    return [
        _core.answer(own, request, _ONE_THREAD) if own.weights.any() else 0.0
        for own, request in problems
    ]


def local_fit(part: Rows, arguments: tuple[Fit, Penalty, float]) -> list[Any]:
    """A rough fit on a sample of these rows, times their weight; and that weight."""
    fit, penalty, alpha = arguments
    whole, numbers, n = _problem_of(fit, part), part.numbers, len(part.numbers)
    stride = min(n // (_ROWS_A_COEFFICIENT * whole.n_coefficients), 32)
    rows = slice(None, None, max(stride, 1))
    weights = whole.weights[rows]
    if not stride or not np.bincount(numbers[rows], weights, len(fit.factors)).all():
        return [0.0, 0.0]
    offsets = None if whole.offsets is None else whole.offsets[rows].copy()
    sample = whole._replace(
        matrix=as_matrix(whole.matrix.as_array()[rows]),
        targets=whole.targets[rows].copy(),
        weights=weights / weights.sum(),
        offsets=offsets,
        tol=1e-3,
        max_iter=12,
    )
    coefs = np.zeros((1, whole.n_coefficients))
    try:
        path = _core.fit_path(
            sample, deepcopy(penalty), np.array([alpha]), None, (coefs, [0]), _ONE_THREAD
        )
    except ValueError:
        # The fit on all rows reports bad data, with the right row numbers.
        return [0.0, 0.0]
    weight = whole.weights.sum() * (path.stops == ["converged"])
    return [weight * np.append(coefs, path.intercepts), weight]


def scores(part: Rows, arguments: tuple[str, list[tuple[int, Floats, list[float]]]]) -> list[Any]:
    """Each model's score on its fold's rows here, times their weight."""
    (problem, _, folds), (metric, models), found = part, arguments, []
    for fold, coefs, intercepts in models:
        rows = np.flatnonzero(folds == fold).view(np.uintp)
        weight = problem.weights[rows].sum()
        found.append(
            weight
            and weight
            * np.array(
                _core.score(problem, (coefs.copy(), intercepts), rows, fold, metric, _ONE_THREAD)
            )
        )
    return found
