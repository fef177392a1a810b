"""The folds of a search in memory, with their paths and scores."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._selection.scoring import Scorer, core_metric
from .._selection.splits import fold_count, make_splits, repeats
from .._spec.grid import Alphas
from .._spec.penalty import Penalty
from .._spec.problem import Problem, Start
from .._spec.runtime import Progress, Runtime, thread_count


class Validator:
    def __init__(
        self, estimator: Any, problem: Problem, X: Any, y: Any, groups: Any, *, weighted: bool
    ) -> None:
        self._estimator, self._problem = estimator, problem
        self._scoring = core_metric(estimator.scoring, problem) or Scorer(
            estimator.scoring, X, problem, weighted=weighted
        )
        self._splits = make_splits(estimator, X, y, groups, problem)
        self.n_splits = len(self._splits)
        self.repeats = 1.0 if fold_count(estimator.cv) else repeats(self._splits, problem)

    def _fold_scores(self, penalty: Penalty, fold: int, path: _core.Path) -> list[float]:
        if isinstance(self._scoring, str):
            return path.scores
        model_for = partial(self._estimator._plain_estimator, penalty)
        return self._scoring.path_scores(path, self._splits[fold], fold, model_for)

    def run(
        self,
        penalties: Sequence[Penalty],
        grids: Sequence[Alphas],
        size: int,
        starts: Sequence[list[Start]],
        bar: Progress,
    ) -> tuple[list[list[_core.Path]], Any]:
        """For each penalty: the path on all rows and that of each fold; and the folds' scores."""
        problem, width = self._problem, 1 + self.n_splits
        fits = len(grids) * width * size
        threads = thread_count(self._estimator.n_jobs, problem.work * fits)
        paths = _core.cross_validate(
            problem,
            list(zip(penalties, grids, starts, strict=True)),
            self._splits,
            np.ascontiguousarray(problem.sample_weights),
            self._scoring if isinstance(self._scoring, str) else None,
            Runtime(threads, bar.expect(fits * problem.n_fits)),
        )
        piece = [paths[k : k + width] for k in range(0, len(paths), width)]
        scores = [
            [self._fold_scores(penalty, fold, path) for fold, path in enumerate(own[1:])]
            for penalty, own in zip(penalties, piece, strict=True)
        ]
        return piece, scores
