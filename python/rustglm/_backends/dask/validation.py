"""Cross-validation on partitions. All folds share each round."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _core
from ..._input.checks import Floats
from ..._selection.folds import fold_generator, make_folds
from ..._selection.scoring import core_metric
from ..._selection.splits import FoldsRedrawn, check_fold_count, fold_count, naming_fold
from ..._spec.coefficients import start_at
from ..._spec.grid import Alphas
from ..._spec.penalty import Penalty
from ..._spec.problem import Start
from ..._spec.runtime import Progress
from . import workers
from .fingerprint import RowsMoved
from .problem import DaskProblem, Division, Request

_SQUARED_ERROR = "neg_mean_squared_error"


def _division(options: Any, problem: DaskProblem, *, sorts: bool) -> Division:
    from sklearn.model_selection import KFold, StratifiedKFold

    cv, classifies = options.cv, problem.classes is not None
    if (n_folds := fold_count(cv)) is not None:
        stratified, generator = classifies, fold_generator(options.random_state)
    elif (type(cv) is KFold or (type(cv) is StratifiedKFold and classifies)) and not cv.shuffle:
        n_folds, stratified, generator = int(cv.n_splits), type(cv) is StratifiedKFold, None
    else:
        raise ValueError(
            "on Dask, cv must be a count, which shuffles by random_state, or a KFold or "
            f"StratifiedKFold without shuffling; got {type(cv).__name__}"
        )
    check_fold_count(n_folds, problem.shape[0])
    counts = problem.counts if stratified else problem.counts.sum(axis=1, keepdims=True)
    order = problem.class_order if stratified and not sorts else np.arange(counts.shape[1])
    folds = make_folds(counts.sum(axis=0), order, n_folds, generator)
    return Division(folds, list(counts.cumsum(axis=0) - counts), sorts)


class DaskValidator:
    """It stands in for a `Validator`. Making it takes one round."""

    repeats = 1.0

    def __init__(self, options: Any, problem: DaskProblem, groups: Any) -> None:
        metric = core_metric(options.scoring, problem)
        if metric in (None, "roc_auc"):
            raise ValueError(
                f"scoring={options.scoring!r} is not a sum over rows, which Dask input needs"
            )
        if groups is not None:
            raise ValueError("groups is not supported on Dask input")
        self._options, self._problem, self._metric = options, problem, metric
        self._division = _division(options, problem, sorts=False)
        self.n_splits = self._division.folds.n_folds
        self._tally()

    def _tally(self) -> None:
        problem = self._problem
        centre = problem.totals[:, 1].sum() / problem.totals[:, 0].sum()
        held_out, squares = problem.total(
            workers.fold_totals, (self.n_splits, centre), self._division
        )
        self._training = [
            np.delete(held_out, fold, axis=0).sum(axis=0) for fold in range(self.n_splits)
        ]
        self._weights, sums, _ = held_out.sum(axis=1).T
        for fold, training in enumerate(self._training):
            with naming_fold(fold):
                if not (self._weights[fold] and training[:, 0].any()):
                    raise ValueError("its test rows or its training rows have no weight")
                problem._class_factors(training)
        self._variances = squares / self._weights - (sums / self._weights - centre) ** 2

    def _score(self, sums: Floats, fold: int) -> Floats:
        means: Floats = sums / self._weights[fold]
        if self._metric == "r2":
            variance = float(self._variances[fold])
            return 1 + means / variance if variance > 0 else np.where(means == 0, 1.0, 0.0)
        return -np.sqrt(-means) if self._metric == "neg_root_mean_squared_error" else means

    def _sort_rows(self) -> None:
        """Ranks each partition's rows by their values from now on, which no new order changes."""
        if self._division.sorts or self._division.folds.shuffles is None:
            cause = (
                "rows move between the partitions"
                if self._division.sorts
                else "cv takes the rows in order, and they come in a new order"
            )
            raise ValueError(
                f"{cause} each time the data is computed, so the folds would leak. Call "
                "persist() on the collection that X and y come from"
            ) from None
        self._division = _division(self._options, self._problem, sorts=True)
        self._problem.watch.forget_folds()
        self._tally()

    def run(
        self,
        penalties: Sequence[Penalty],
        grids: Sequence[Alphas],
        size: int,
        starts: Sequence[list[Start]],
        bar: Progress,
    ) -> tuple[list[list[_core.Path]], Any]:
        try:
            return self._run(penalties, grids, size, starts, bar)
        except RowsMoved:
            self._sort_rows()
            raise FoldsRedrawn from None

    def _run(
        self,
        penalties: Sequence[Penalty],
        grids: Sequence[Alphas],
        size: int,
        starts: Sequence[list[Start]],
        bar: Progress,
    ) -> tuple[list[list[_core.Path]], Any]:
        problem, width = self._problem, 1 + self.n_splits
        rows = [(None, problem.totals), *enumerate(self._training)]
        requests = [
            Request(*own, penalty, alphas, first[k] if first else None)
            for penalty, alphas, first in zip(
                penalties, problem.grids(penalties, grids, bar), starts, strict=True
            )
            for k, own in enumerate(rows)
        ]
        paths = problem.paths(requests, self._division, bar)
        models = [
            (
                request.fold,
                np.array([start_at(path, k, problem)[0] for k in range(size)]),
                path.intercepts,
            )
            for request, path in zip(requests, paths, strict=True)
            if request.fold is not None
        ]
        additive = (
            _SQUARED_ERROR
            if self._metric in ("r2", "neg_root_mean_squared_error")
            else self._metric
        )
        sums = problem.total(workers.scores, (additive, models), self._division)
        scores = [self._score(own, model[0]) for own, model in zip(sums, models, strict=True)]
        return [paths[k : k + width] for k in range(0, len(paths), width)], np.reshape(
            scores, (len(penalties), self.n_splits, size)
        )
