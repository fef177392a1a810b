"""Hands rows to the learners of some models."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Literal

from .. import _core
from .._input.checks import Indices
from .._input.rows import Rows
from .._spec.runtime import ONE_THREAD, Progress, Runtime, thread_count
from .base import OnlineModel
from .state import OnlineState

Task = tuple[Sequence[OnlineModel], Indices | None]
_Pass = Literal["first", "later", "trial", "later trial"]


def _threads(n_jobs: int | None, rows: Rows, state: OnlineState, learners: int) -> int:
    """A lone learner has work for a second thread only in Newton's steps."""
    return thread_count(n_jobs, rows.matrix.values.size * (learners - 1 + state.is_narrow))


def train_batch(
    models: Sequence[OnlineModel], rows: Rows, n_jobs: int | None, order: Indices | None = None
) -> None:
    """After an error, no model has changed. They share their classes and those classes' weights.

    All rows are checked, whatever the order leaves out. A wider X widens the models.
    """
    matrix, y, weights = rows
    state, learners = models[0]._state, [model._state.learners for model in models]
    rows = state.weighted(Rows(matrix, state.targets(y), weights))
    threads = _threads(n_jobs, rows, state, sum(map(len, learners)))
    runtime = ONE_THREAD if threads == 1 else Runtime(threads)
    _core.train([(learners, order)], rows, True, "first", runtime)
    for model in models:
        model.n_samples_seen_ += len(y if order is None else order)


def train_epochs(
    groups: Sequence[Task],
    rows: Rows,
    n_jobs: int | None,
    bar: Progress,
    kind: Literal["first", "trial"] = "first",
) -> None:
    """What `fit` does, for groups of new models that share their rows, weights and shuffling.

    A "trial" keeps no progressive loss, and may differ from `fit` by rounding.
    """
    alike = defaultdict(list)
    for models, own in groups:
        alike[models[0]._state.class_weights].append((models, own))
    for same in alike.values():
        weighted = same[0][0][0]._state.weighted(rows)
        own_kind: _Pass = kind
        running = [(models, models[0]._epochs(own, len(rows.y))) for models, own in same]
        while tasks := [(models, order) for models, left in running for order in islice(left, 1)]:
            _train_epoch(tasks, weighted, n_jobs, bar, own_kind)
            own_kind = "later" if kind == "first" else "later trial"


def _train_epoch(
    tasks: Sequence[Task],
    rows: Rows,
    n_jobs: int | None,
    bar: Progress,
    kind: _Pass,
) -> None:
    work = [([model._state.learners for model in models], order) for models, order in tasks]
    counts = [len(rows.y if order is None else order) for _, order in tasks]
    widths = [sum(map(len, learners)) for learners, _ in work]
    threads = _threads(n_jobs, rows, tasks[0][0][0]._state, sum(widths))
    steps = sum(width * length for width, length in zip(widths, counts, strict=True))
    _core.train(work, rows, False, kind, bar.runtime(threads, steps))
    for (models, _), length in zip(tasks, counts, strict=True):
        for model in models:
            model.n_samples_seen_ += length
