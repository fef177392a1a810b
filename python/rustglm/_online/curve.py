"""Test scores as an online estimator sees more rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .. import _core
from .._input.checks import Floats, count, is_integer
from .._input.rows import Inputs
from .._spec.runtime import Runtime, thread_count
from .._storage import Stored
from .fitting import require_online
from .scoring import OnlineScorer


@dataclass(frozen=True, eq=False)
class LearningCurve(Stored):
    """`scores[k, i]` is the test score of shuffle k after `sizes[i]` rows."""

    sizes: NDArray[np.int64]
    scores: Floats

    @property
    def mean(self) -> Floats:
        return np.asarray(self.scores.mean(axis=0))

    @property
    def std(self) -> Floats:
        return np.asarray(self.scores.std(axis=0))


def _sizes(sizes: Any, n: int) -> NDArray[np.int64]:
    if is_integer(sizes):
        spaced = np.geomspace(n, 1, count(sizes, "sizes", 100_000))
        return np.unique(spaced.round().astype(np.int64))
    if np.ndim(sizes) != 1 or not len(sizes):
        raise ValueError(f"sizes must be a count, or a list of row counts; got {sizes!r}")
    return np.unique([count(size, "each of sizes", n) for size in sizes])


def online_learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    sizes: Any = 30,
    n_shuffles: int = 10,
    *,
    sample_weight: Any = None,
    scoring: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> LearningCurve:
    """Scores copies of `estimator` during one pass over each of `n_shuffles` shuffles of the rows.

    Parameters
    ----------
    sizes : int or list of int
        The row counts at which to score; or how many, evenly spaced in logarithm from 1 to all
        rows. Counts that repeat are merged.
    sample_weight : array, optional
        For the training rows.
    scoring : str or callable, optional
        By default the estimator's `score`.
    """
    like, rows = require_online(estimator)._prepare(X, y, sample_weight)
    if like.n_epochs not in (1, "auto"):
        raise ValueError("a learning curve makes one pass, so the estimator's n_epochs must be 1")
    (n, d), generator = rows.matrix.shape, check_random_state(random_state)
    ends, scorer = _sizes(sizes, n), OnlineScorer(scoring, like, Inputs(X_test, y_test), n_jobs)
    n_shuffles = count(n_shuffles, "n_shuffles")
    state = like._state
    models = [like._begun(X, d, state.classes, state.levels) for _ in range(n_shuffles)]
    rows = state.weighted(rows)
    orders = [generator.permutation(n).astype(np.uintp) for _ in models]

    learners, scores = [model._state.learners for model in models], []
    for start, end in zip([0, *ends[:-1]], ends, strict=True):
        tasks = [([own], order[start:end]) for own, order in zip(learners, orders, strict=True)]
        work = rows.matrix.values.size * int(end - start) // n * len(models)
        _core.train(tasks, rows, False, "later", Runtime(thread_count(n_jobs, work)))
        scores.append(scorer.scores(models))
    return LearningCurve(ends, np.transpose(scores))
