"""Hands rows to the learners of some models."""

from collections.abc import Sequence
from itertools import islice
from typing import Literal

from .. import _core
from .._input.checks import Indices
from .._input.rows import Rows
from .._spec.runtime import ONE_THREAD, Progress, Runtime, thread_count
from .base import OnlineModel


def train_batch(
    models: Sequence[OnlineModel], rows: Rows, n_jobs: int | None, order: Indices | None = None
) -> None:
    """After an error, no model has changed. The models share their classes."""
    matrix, y, weights = rows
    n, learners = len(y), [model._state.learners for model in models]
    rows = Rows(matrix, models[0]._state.targets(y), weights)
    threads = thread_count(n_jobs, matrix.values.size * (sum(map(len, learners)) - 1))
    runtime = ONE_THREAD if threads == 1 else Runtime(threads)
    _core.train([(learners, order)], rows, True, "first", runtime)
    for model in models:
        model.n_samples_seen_ += n if order is None else len(order)


def train_epochs(
    groups: Sequence[tuple[Sequence[OnlineModel], Indices | None]],
    rows: Rows,
    n_jobs: int | None,
    bar: Progress,
    kind: Literal["first", "later", "trial"] = "first",
) -> None:
    """What `fit` does, for groups of new models that share their rows and their shuffling.

    A "trial" keeps no progressive loss, and may differ from `fit` by rounding.
    """
    n = len(rows.y)
    running = [(models, models[0]._epochs(own, n)) for models, own in groups]
    while tasks := [(models, order) for models, epochs in running for order in islice(epochs, 1)]:
        work = [([model._state.learners for model in models], order) for models, order in tasks]
        counts = [n if order is None else len(order) for _, order in tasks]
        widths = [sum(map(len, learners)) for learners, _ in work]
        threads = thread_count(n_jobs, rows.matrix.values.size * (sum(widths) - 1))
        steps = sum(width * length for width, length in zip(widths, counts, strict=True))
        _core.train(work, rows, False, kind, bar.runtime(threads, steps))
        for (models, _), length in zip(tasks, counts, strict=True):
            for model in models:
                model.n_samples_seen_ += length
        kind = "later" if kind == "first" else kind
