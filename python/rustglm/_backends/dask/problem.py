"""A problem whose rows are in partitions, and its paths."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._input.checks import Floats, floats
from ..._input.frames import column_keys
from ..._input.matrices import check_shape
from ..._input.targets import class_factors, distinct_labels, label_targets
from ..._selection.folds import Counts, Folds
from ..._spec.grid import Alphas
from ..._spec.penalty import Penalty
from ..._spec.problem import Start, check_classes, coefficient_count, outputs_of, settings_of
from ..._spec.runtime import Progress, Runtime
from ..._spec.scales import Scales, merge_scales
from ...losses import _as_loss
from . import workers
from .fingerprint import Watch, data_changed
from .partitions import Partitions, is_stored
from .rounds import Ask, run_together
from .workers import Fit, Round, Rows, Setup

#: A start from the partitions' own fits is worth its round once a pass takes this many nanoseconds.
_LONG_PASS = 2e7


class Census(NamedTuple):
    """All that the core knows of one `Fit` before it asks."""

    n_rows: int
    n_partitions: int
    pass_cost: float
    gram_entry_cost: float
    precision: float
    centres: list[float]
    fit_intercept: bool
    target: float
    offset: float | None
    frequencies: list[float]
    core_loss: tuple[str, float]
    tol: float
    max_iter: int


class Request(NamedTuple):
    """One path to fit. `totals` are those of `workers._totals` for its rows, class by class."""

    fold: int | None
    totals: Floats
    penalty: Penalty
    alphas: Alphas
    start: Start | None


class Division(NamedTuple):
    """The folds of a search, over the partitions."""

    folds: Folds
    #: For each partition, the rows of each stratum in earlier ones.
    starts: list[Counts]
    #: As in `Round`.
    sorts: bool


class DaskProblem:
    """It stands in for a `Problem`. Making it takes one round."""

    def __init__(
        self, options: Any, classifies: bool | None, X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> None:
        self.loss, loss = options.loss, _as_loss(options.loss, classifies)
        self.fit_intercept, self.tol, self.max_iter = settings_of(options, loss)
        self.core_loss, self.needs_offset = loss._core, offset is not None
        if not loss._is_smooth:
            raise ValueError(f"loss={self.loss!r} has a kink, and Dask input needs a smooth loss")
        if self.core_loss[0] == "poisson_identity" and not self.fit_intercept:
            raise ValueError(f"on Dask, loss={self.loss!r} needs fit_intercept=True")
        if y is None:
            raise ValueError("fitting requires y to be passed, but the target y is None")
        self._class_weight = getattr(options, "class_weight", None)
        self.columns = column_keys(X)
        self.partitions = Partitions(X, y, sample_weight, offset)
        surveys = self.partitions.each(workers.survey, Setup(self.loss, self.fit_intercept))
        seen = [survey for survey in surveys if survey]
        self.shape = int(sum(survey.counts.sum() for survey in seen)), self.partitions.n_columns
        check_shape((min(self.shape[0], 1), self.shape[1]))

        self.classes: NDArray[Any] | None = None
        if loss.classifies:
            self.classes = distinct_labels(
                np.concatenate([survey.labels for survey in seen]), several=True
            )
            check_classes(self.classes, offset)
        self.outputs = outputs_of(self.classes, self.core_loss)
        self.n_coefficients = coefficient_count(self.shape[1], self.outputs[0])
        self.setup = Setup(self.loss, self.fit_intercept, self.classes)
        self._tally(surveys)
        self.total_weight = float(self._class_factors(self.totals) @ self.totals[:, 0])
        self.scales: Scales = reduce(merge_scales, (each.scales for each in seen if each.scales))
        weights, targets, offsets = self.totals.T
        if self.classes is not None:
            # A partition's survey codes only the labels that it has.
            targets = weights * label_targets(self.classes, self.classes)
        means = targets.sum() / weights.sum(), offsets.sum() / weights.sum()
        self.watch = Watch(self.scales, self.shape[0], *means, stored=is_stored(X))

    def total(
        self, work: Callable[[Rows, Any], list[Any]], arguments: Any, division: Division | None
    ) -> list[Any]:
        """One round: the sums of `work` over the partitions, which must not have changed."""
        folds, starts, sorts = division or (None, None, False)
        asked = Round(work, arguments, self.setup, self.watch.probe, folds, sorts)
        found = self.partitions.total(workers.take_part, asked, starts)
        if not found:
            raise data_changed()
        self.watch.check(found[0], with_folds=division is not None)
        return found[1:]

    def _tally(self, surveys: Sequence[workers.Survey | None]) -> None:
        size = 1 if self.classes is None else len(self.classes)
        self.counts, self.totals = np.zeros((len(surveys), size), np.intp), np.zeros((size, 3))
        first_rows, costs, centres = np.full(size, self.shape[0]), np.zeros(2), None
        for number, survey in enumerate(surveys):
            if survey is not None:
                own = (
                    np.zeros(1, np.intp)
                    if self.classes is None
                    else np.searchsorted(self.classes, survey.labels)
                )
                first_rows[own] = np.minimum(first_rows[own], self.counts.sum() + survey.first_rows)
                self.counts[number, own] = survey.counts
                self.totals[own] += survey.totals
                costs += survey.costs
                # A sparse block can be centred only in a column that it stores in every row.
                if survey.centres is not None:
                    centres = survey.centres if centres is None else centres * (survey.centres != 0)
        if centres is None:
            raise ValueError("sample_weight must contain at least one non-zero weight")
        self.class_order, self._centres = np.argsort(first_rows), centres.tolist()
        joint = self.outputs[0] if self.outputs[1] else 1
        self._precision = max(survey.precision for survey in surveys if survey)
        self._costs = costs[0] * -(-joint // 8), costs[1]

    def _class_factors(self, totals: Floats) -> Floats:
        return (
            np.ones(1)
            if self.classes is None
            else class_factors(self._class_weight, self.classes, totals[:, 0])
        )

    def _fits(self, request: Request) -> list[tuple[Fit, Census]]:
        """One; or one for each class against the rest."""
        factors = self._class_factors(request.totals)
        factors = factors / (factors @ request.totals[:, 0])
        shares, targets, offsets = (factors[:, np.newaxis] * request.totals).T
        count, joint = self.outputs

        def of(against: int | None) -> tuple[Fit, Census]:
            target = (
                targets.sum()
                if self.classes is None
                else 2 * shares[1 if against is None else against] - 1
            )
            offset = offsets.sum() if self.needs_offset else None
            sizes = self.shape[0], len(self.partitions), *self._costs, self._precision
            means = target, offset, shares.tolist() * joint
            return Fit(request.fold, against, factors), Census(
                *sizes,
                self._centres,
                self.fit_intercept,
                *means,
                self.core_loss,
                self.tol,
                self.max_iter,
            )

        return [of(None)] if joint or count == 1 else [of(against) for against in range(count)]

    def _run(
        self,
        requests: Sequence[Request],
        division: Division | None,
        bar: Progress,
        *,
        solves: bool,
    ) -> list[list[_core.Path]]:
        """For each request, the path of each of its fits."""
        d = self.shape[1]

        def job(request: Request, fit: Fit, census: Census, ask: Ask) -> _core.Path:
            start = request.start
            if start is not None and fit.against is not None:
                own = start[0].reshape(-1, d + 1)[fit.against]
                start = own[:d].copy(), float(own[d])
            grid = request.alphas, solves
            return _core.fit_remote(
                census, request.penalty, grid, start, lambda sent: ask((fit, sent)), Runtime(1)
            )

        def answer(asked: list[Any]) -> list[Any]:
            bar.add(1)
            sums = self.total(workers.answer, asked, division)
            # Arrays off the wire may be unaligned.
            return [floats(own, "the sums") for own in sums]

        jobs = [
            [partial(job, request, *fit) for fit in self._fits(request)] for request in requests
        ]
        paths = iter(run_together([each for own in jobs for each in own], answer))
        return [[next(paths) for _ in own] for own in jobs]

    def grids(
        self, penalties: Sequence[Penalty], grids: Sequence[Alphas], bar: Progress
    ) -> list[Floats]:
        """Their values, on all rows."""
        if not isinstance(grids[0], tuple):
            return [np.asarray(grid) for grid in grids]
        requests = [
            Request(None, self.totals, *pair, None) for pair in zip(penalties, grids, strict=True)
        ]
        starts = [
            max(path.alphas[0] for path in own)
            for own in self._run(requests, None, bar, solves=False)
        ]
        return [np.array(_core.grid_below(*pair)) for pair in zip(grids, starts, strict=True)]

    def paths(
        self, requests: Sequence[Request], division: Division | None, bar: Progress
    ) -> list[_core.Path]:
        found = self._run(requests, division, bar, solves=True)
        return [
            own[0] if len(own) == 1 else _core.join_classes(own, self.shape[1]) for own in found
        ]

    def _local_start(self, request: Request, alpha: float) -> Start | None:
        """The mean of the partitions' own fits."""
        fit = self._fits(request)[0][0]._replace(against=None)
        total, weight = self.total(workers.local_fit, (fit, request.penalty, alpha), None)
        return (total[:-1] / weight, float(total[-1] / weight)) if weight else None

    def path(
        self, penalty: Penalty, grid: Alphas, start: Start | None, bar: Progress
    ) -> _core.Path:
        """On all rows."""
        if self.outputs[0] > 1 and not self.outputs[1]:
            grid = self.grids([penalty], [grid], bar)[0]
        request = Request(None, self.totals, penalty, grid, start)
        single = not isinstance(grid, tuple) and len(grid) == 1
        if (
            single
            and start is None
            and self._costs[0] >= _LONG_PASS
            and self.core_loss[0] != "squared"
        ):
            request = request._replace(start=self._local_start(request, float(grid[0])))
        return self.paths([request], None, bar)[0]
