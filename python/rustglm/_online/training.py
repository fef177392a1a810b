"""Hands rows to the learners of some models."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats, Indices
from .._input.matrices import Matrix
from .._input.targets import batch_weights
from .._spec.runtime import Runtime, thread_count

if TYPE_CHECKING:
    from .base import OnlineModel


class Rows(NamedTuple):
    matrix: Matrix
    targets: Floats
    weights: Floats | None


def train_batch(
    models: Sequence[OnlineModel],
    matrix: Matrix,
    y: NDArray[Any],
    sample_weight: Any,
    n_jobs: int | None,
    order: Indices | None = None,
) -> None:
    """All or nothing. The models share their classes, and each pass over the rows."""
    n, learners = len(y), [model._state.learners for model in models]
    if sample_weight is not None:
        sample_weight = batch_weights(sample_weight, n)
    rows = Rows(matrix, models[0]._state.targets(y), sample_weight)
    threads = thread_count(n_jobs, matrix.values.size * (sum(map(len, learners)) - 1))
    _core.train([(learners, order)], rows, True, "first", Runtime(threads))
    for model in models:
        model.n_samples_seen_ += n if order is None else len(order)


def train_epochs(
    groups: Sequence[tuple[Sequence[OnlineModel], Indices | None]],
    rows: Rows,
    n_jobs: int | None,
    bar: Any,
    kind: Literal["first", "later", "trial"] = "first",
) -> None:
    """What `fit` does, for groups of begun models that share their rows and their shuffling.

    A "trial" keeps no progressive loss, and may differ from `fit` by rounding.
    """
    n = len(rows.targets)
    running = [(models, models[0]._epochs(own, n)) for models, own in groups]
    while tasks := [(models, order) for models, epochs in running for order in islice(epochs, 1)]:
        work = [([model._state.learners for model in models], order) for models, order in tasks]
        counts = [n if order is None else len(order) for _, order in tasks]
        widths = [sum(map(len, learners)) for learners, _ in work]
        threads = thread_count(n_jobs, rows.matrix.values.size * (sum(widths) - 1))
        steps = sum(width * length for width, length in zip(widths, counts, strict=True))
        _core.train(work, rows, False, kind, Runtime(threads, bar.expect(steps)))
        for (models, _), length in zip(tasks, counts, strict=True):
            for model in models:
                model.n_samples_seen_ += length
        kind = "later" if kind == "first" else kind
