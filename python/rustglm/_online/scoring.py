"""Scores of online models on held-out rows, by the scorers of the batch searches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._input.checks import Indices, vector
from .._input.frames import check_aligned
from .._input.matrices import as_matrix
from .._input.targets import as_column, sample_weights
from .._selection.scoring import Scorer, core_metric
from .._spec.problem import Problem
from .._spec.runtime import Runtime, thread_count
from .base import OnlineModel


class Judge:
    """Scores models that share the classes of `like`. `scoring=None` is their own `score`."""

    def __init__(
        self,
        scoring: Any,
        like: OnlineModel,
        X: Any,
        y: Any,
        sample_weight: Any,
        n_jobs: int | None,
    ) -> None:
        matrix, state = as_matrix(X), like._state
        like._check_columns(X, matrix)
        check_aligned(X, y=y, sample_weight=sample_weight)
        n = matrix.shape[0]
        y, weights = as_column(y, n), sample_weights(sample_weight, n)
        if state.classes is None:
            targets = vector(state.targets(y), "y", n)
        else:
            targets = state.codes(y).astype(float)
            targets[targets == 0] = -1
        total = float(weights.sum())
        # Scoring solves nothing, so the solver's settings here have no effect.
        self.problem = Problem(
            matrix=matrix,
            loss=state.settings.loss,
            targets=targets,
            weights=weights / total,
            offsets=None,
            fit_intercept=True,
            tol=1.0,
            max_iter=1,
            classes=state.classes,
            sample_weights=weights,
            total_weight=total,
        )
        default = "r2" if state.classes is None else "accuracy"
        self._scoring, self._n_jobs = default if scoring is None else scoring, n_jobs
        self._scorer = Scorer(self._scoring, X, self.problem, weighted=sample_weight is not None)

    def scores(self, models: Sequence[OnlineModel], rows: Indices, fold: int) -> list[float]:
        losses = {model._state.settings.loss for model in models}
        problem = self.problem._replace(loss=models[0]._state.settings.loss)
        metric = core_metric(self._scoring, problem)
        if metric is None or len(losses) > 1 or len(models[0]._state.learners) > 1:
            return self._scorer.scores(lambda *_: zip(models, models, strict=True), rows, fold)
        coefs = np.vstack([model.w for model in models])
        intercepts = [model._state.learners.intercepts[0] for model in models]
        runtime = Runtime(
            thread_count(self._n_jobs, problem.matrix.values.size * len(models) // 10)
        )
        return _core.score(problem, (coefs, intercepts), rows, fold, metric, runtime)
