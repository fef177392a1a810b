"""Cross-validation on partitions. All folds share each round."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._checks import Floats
from .._coefficients import start_at
from .._grid import Alphas
from .._penalty import Penalty
from .._problem import Start
from .._runtime import Progress
from .._scoring import core_metric
from .._splits import check_fold_count, naming_fold
from . import workers
from .folds import fold_count, places
from .problem import DaskProblem, Request

_SQUARED_ERROR = "neg_mean_squared_error"


class DaskValidator:
    """It stands in for a `Validator`. Making it takes one round."""

    def __init__(self, options: Any, problem: DaskProblem, groups: Any) -> None:
        metric = core_metric(options.scoring, problem)
        if metric in (None, "roc_auc"):
            raise ValueError(
                f"scoring={options.scoring!r} is not a sum over rows, which Dask input needs"
            )
        if groups is not None:
            raise ValueError("groups is not supported on Dask input")
        self._problem, self._metric = problem, metric
        self.n_splits, stratified = fold_count(options.cv, problem.classes is not None)
        check_fold_count(self.n_splits, problem.shape[0])
        counts = problem.counts if stratified else problem.counts.sum(axis=1, keepdims=True)
        self._places = places(
            counts, problem.class_order if stratified else np.zeros(1, np.intp), self.n_splits
        )

        centre = problem.totals[:, 1].sum() / problem.totals[:, 0].sum()
        held_out, squares = problem.partitions.total(
            workers.fold_totals, (problem.setup, self.n_splits, centre), self._places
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

    def run(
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
        paths = problem.paths(requests, self._places, bar)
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
        sums = problem.partitions.total(
            workers.scores, (problem.setup, additive, models), self._places
        )
        scores = [self._score(own, model[0]) for own, model in zip(sums, models, strict=True)]
        return [paths[k : k + width] for k in range(0, len(paths), width)], np.reshape(
            scores, (len(penalties), self.n_splits, size)
        )
