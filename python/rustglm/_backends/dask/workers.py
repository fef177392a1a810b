"""What runs on a partition. Every result is small, and depends on its arguments alone.

Arrays that came over the network may be unaligned, so the core gets copies of them.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._input.checks import Counts, Floats
from ..._input.matrices import as_matrix
from ..._input.rows import Inputs, Rows, read_rows
from ..._input.targets import distinct_labels
from ..._selection.folds import Folds, count_strata
from ..._spec.dataset import Dataset, make_dataset
from ..._spec.options import FitOptions
from ..._spec.problem import RowWork
from ..._spec.records import Destination, FoldModels, Outputs, Penalty
from ..._spec.runtime import ONE_THREAD
from ..._spec.scales import Scales, measure_scales
from .fingerprint import Projection, fingerprint, sorted_rows

#: The rows for each coefficient that a partition's own fit needs, to be near the whole one.
_ROWS_A_COEFFICIENT = 50


class Fit(NamedTuple):
    """One problem: which rows and which targets."""

    #: The fold that it leaves out, and the class that it sets against the rest.
    fold: int | None
    against: int | None
    #: For each class, or for all rows: the class weight over the total weight.
    factors: Floats


class PartitionSummary(NamedTuple):
    """The first round's result. The first four have an entry for each class, or one in all."""

    labels: NDArray[Any]
    counts: Counts
    first_rows: Counts
    totals: Floats
    #: None if no row has weight.
    scales: Scales | None
    #: As in `DataSummary`.
    centres: Floats
    pass_cost: float
    gram_entry_cost: float
    precision: float


class Partition(NamedTuple):
    """A partition that has rows. Its weights are the sample weights as they were given."""

    data: Dataset
    #: Each row's class number, or zeros; and its fold, in a search.
    numbers: Counts
    folds: Counts | None = None


class Round(NamedTuple):
    """What every partition is asked in one round after the first."""

    work: Callable[[Partition, Any], list[Any]]
    arguments: Any
    options: FitOptions
    classes: NDArray[Any] | None
    projection: Projection
    folds: Folds | None
    #: Whether rows are ranked by their values, since their order is not to be relied on.
    sorts: bool


def _read(part: Inputs) -> Rows:
    weights = 1.0 if part.sample_weight is None else part.sample_weight
    return read_rows(part.X, part.y, weights, partial=True)


def _totals(data: Dataset, groups: NDArray[np.intp], count: int) -> Floats:
    """Of each group: the sums of the weights, and of those times y and times the offset."""
    terms: list[Any] = [1.0, data.targets, 0.0 if data.offsets is None else data.offsets]
    return np.column_stack([np.bincount(groups, data.weights * term, count) for term in terms])


def summarise(part: Inputs, options: FitOptions) -> PartitionSummary | None:
    if not part.X.shape[0]:
        return None
    rows = _read(part)
    classes = distinct_labels(rows.y, several=True) if options.loss.classifies else None
    data = make_dataset(options, rows, classes, part.offset)
    design, numbers = _core.summarise(data, ONE_THREAD), data.strata()
    counts, first_rows = count_strata(numbers)
    totals = _totals(data, numbers, len(counts))
    scales = measure_scales(data, ONE_THREAD, densities=True) if totals[:, 0].any() else None
    labels = np.zeros(1) if classes is None else classes
    return PartitionSummary(labels, counts, first_rows, totals, scales, **design)


def run_round(part: Inputs, asked: Round, starts: Any = None) -> list[Any]:
    """The fingerprint, and then the work's sums. `starts` is as in `Folds.of_rows`."""
    if not part.X.shape[0]:
        return []
    data = make_dataset(asked.options, _read(part), asked.classes, part.offset)
    numbers, statistics, folds = data.strata(), asked.projection.statistics(data), None
    if asked.folds is not None:
        order = sorted_rows(statistics) if asked.sorts else slice(None)
        folds = np.empty_like(numbers)
        folds[order] = asked.folds.of_rows(numbers[order], starts)
    sums = asked.work(Partition(data, numbers, folds), asked.arguments)
    return [fingerprint(statistics, folds), *sums]


def fold_totals(rows: Partition, arguments: tuple[int, float]) -> list[Any]:
    """`_totals` by fold and class; and each fold's weighted squares of y about `centre`."""
    (data, numbers, folds), (n_folds, centre) = rows, arguments
    assert folds is not None
    classes = 1 if data.classes is None else len(data.classes)
    totals = _totals(data, folds * classes + numbers, n_folds * classes).reshape(n_folds, -1, 3)
    return [totals, np.bincount(folds, data.weights * (data.targets - centre) ** 2, n_folds)]


def _data_of(fit: Fit, rows: Partition) -> Dataset:
    data, numbers, folds = rows
    weights = data.weights * (fit.factors[numbers] if np.ptp(fit.factors) else fit.factors[0])
    data = data._replace(weights=weights if fit.fold is None else weights * (folds != fit.fold))
    if fit.against is None:
        return data
    signs = 2.0 * (numbers == fit.against) - 1
    return data._replace(targets=signs, classes=np.arange(2), outputs=Outputs())


def answer(rows: Partition, requests: list[tuple[Fit, bytes]]) -> list[Any]:
    """The core's sums for each request; 0 where no row here has weight."""
    datasets = ((_data_of(fit, rows), request) for fit, request in requests)
    return [
        _core.answer(own, request, ONE_THREAD) if own.weights.any() else 0.0
        for own, request in datasets
    ]


def sum_rows(part: Partition, arguments: tuple[Fit, RowWork, Any]) -> list[Any]:
    """As `Problem.sum_rows`; nothing if no row here has weight."""
    fit, work, own = arguments
    data = _data_of(fit, part)
    return work(data, own, ONE_THREAD) if data.weights.any() else []


def local_fit(part: Partition, arguments: tuple[Fit, Penalty, float]) -> list[Any]:
    """A rough fit on a sample of these rows, times their weight; and that weight."""
    fit, penalty, alpha = arguments
    whole, numbers, n = _data_of(fit, part), part.numbers, len(part.numbers)
    size = whole.outputs.n_coefficients(whole.matrix.shape[1])
    stride = min(n // (_ROWS_A_COEFFICIENT * size), 32)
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
        options=whole.options._replace(tol=1e-3, max_iter=12),
    )
    out = Destination(np.zeros((1, size)), [0])
    try:
        path = _core.fit_path(sample, deepcopy(penalty), np.array([alpha]), None, out, ONE_THREAD)
    except ValueError:
        # The fit on all rows reports bad data, with the right row numbers.
        return [0.0, 0.0]
    weight = whole.weights.sum() * (path.stops == ["converged"])
    return [weight * np.append(out.coefs, path.intercepts), weight]


def scores(part: Partition, arguments: tuple[str, list[FoldModels]]) -> list[Any]:
    """Each model's score on its fold's rows here, times their weight."""
    (metric, by_fold), found = arguments, []
    for models in by_fold:
        rows = np.flatnonzero(part.folds == models.fold).view(np.uintp)
        if weighted := part.data.weights[rows].sum():
            aligned = models._replace(coefs=models.coefs.copy())
            weighted *= np.array(_core.score(part.data, aligned, rows, metric, ONE_THREAD))
        found.append(weighted)
    return found
