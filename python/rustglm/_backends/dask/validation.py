"""Cross-validation on partitions. All folds share each round."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _core
from ..._input.checks import Floats
from ..._selection.metrics import r2
from ..._selection.scoring import core_metric
from ..._selection.splits import is_leave_one_out, naming_fold, partition_folds
from ..._spec.options import CVOptions
from ..._spec.problem import CrossValidation, FoldsRedrawn
from ..._spec.records import Candidate, FoldModels
from ..._spec.runtime import Progress
from ..._spec.scores import Scores
from . import workers
from .data import Division, PartitionedData
from .fingerprint import RowsMoved
from .paths import Request, grid_values, solve_paths

#: These are functions of the mean squared error, which is a sum over rows.
_FROM_SQUARED_ERROR = ("r2", "neg_root_mean_squared_error")


class DaskCrossValidation(CrossValidation):
    """Making it takes one round."""

    def __init__(self, data: PartitionedData, options: CVOptions, groups: Any) -> None:
        unavailable = {
            "cv='loo'": is_leave_one_out(options.cv),
            "relax=True": len(options.gammas) > 1,
            "keep_folds=True": options.keeps_folds,
        }
        for option in (option for option, is_given in unavailable.items() if is_given):
            raise ValueError(f"{option} is not supported on Dask input; call compute() first")
        metric = core_metric(options.scoring, data.options, data.outputs.size)
        if metric in (None, "roc_auc", "deviance_explained"):
            raise ValueError(
                f"scoring={options.scoring!r} is not a sum over rows, which Dask input needs"
            )
        if groups is not None:
            raise ValueError("groups is not supported on Dask input")
        self._options, self._data, self._metric = options, data, metric
        self._draw_folds(sorts=False)

    def _draw_folds(self, *, sorts: bool) -> None:
        data = self._data
        order = np.sort(data.class_order) if sorts else data.class_order
        self._division = Division(*partition_folds(self._options, data.counts, order), sorts)
        self.n_splits = self._division.folds.n_folds
        centre = data.totals[:, 1].sum() / data.totals[:, 0].sum()
        held_out, squares = data.total(workers.fold_totals, (self.n_splits, centre), self._division)
        self._training = [
            np.delete(held_out, fold, axis=0).sum(axis=0) for fold in range(self.n_splits)
        ]
        self._weights, sums, _ = held_out.sum(axis=1).T
        for fold, training in enumerate(self._training):
            with naming_fold(fold):
                if not (self._weights[fold] and training[:, 0].any()):
                    raise ValueError("its test rows or its training rows have no weight")
                data.class_factors(training)
        self._variances = squares / self._weights - (sums / self._weights - centre) ** 2

    def _score(self, sums: Floats, fold: int) -> Floats:
        means: Floats = sums / self._weights[fold]
        if self._metric == "r2":
            return np.asarray(r2(-means, self._variances[fold]))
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
        self._data.detector.forget_folds()
        self._draw_folds(sorts=True)

    def run(
        self, candidates: Sequence[Candidate], bar: Progress
    ) -> tuple[list[_core.Path], Scores]:
        try:
            return self._run(candidates, bar)
        except RowsMoved:
            self._sort_rows()
            raise FoldsRedrawn from None

    def _run(
        self, candidates: Sequence[Candidate], bar: Progress
    ) -> tuple[list[_core.Path], Scores]:
        data, (penalties, grids, starts) = self._data, zip(*candidates, strict=True)
        values = grid_values(data, penalties, grids, bar)
        requests = [
            Request(*rows, penalty, grid, own[k] if own else None)
            for penalty, grid, own in zip(penalties, values, starts, strict=True)
            for k, rows in enumerate([(None, data.totals), *enumerate(self._training)])
        ]
        paths, models = solve_paths(data, requests, self._division, bar), []
        for request, path in zip(requests, paths, strict=True):
            if request.fold is not None:
                coefs = np.zeros((request.grid.size, data.outputs.n_coefficients(data.shape[1])))
                for index, coef in enumerate(coefs):
                    path.scatter(index, coef)
                models.append(FoldModels(request.fold, coefs, path.intercepts))
        metric = "neg_mean_squared_error" if self._metric in _FROM_SQUARED_ERROR else self._metric
        sums = data.total(workers.scores, (metric, models), self._division)
        scores = [self._score(own, each.fold) for own, each in zip(sums, models, strict=True)]
        table = np.reshape(scores, (len(candidates), self.n_splits, -1, 1))
        return paths, Scores.of_splits(table, repeats=1)
