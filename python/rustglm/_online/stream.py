"""One pass over an iterable of batches, with checkpoints."""

import os
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.checks import count
from .._input.matrices import Matrix
from .._input.rows import Rows, read_rows
from .._spec.runtime import Progress
from .._storage import load, remove_partial_files
from ..io import SvmlightStream
from .base import OnlineModel
from .training import train_batch


class Checkpoint:
    """Saves a model as it learns, and finds the row at which a saved one stopped."""

    def __init__(self, path: str | os.PathLike[str], rows: int, model: OnlineModel) -> None:
        self._path, self._interval = path, count(rows, "checkpoint_rows", 2**63)
        if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
            raise FileNotFoundError(f"the folder of checkpoint={path!r} does not exist")
        self.resumed: Any = load(path) if os.path.exists(path) else None
        #: A checksum of the targets passed so far, and their count.
        self._position = self._saved = (0, 0)
        if self.resumed is not None:
            same = type(self.resumed) is type(model) and hasattr(self.resumed, "_stream_position")
            if not (same and self.resumed._begun_with == model._parameter_values()):
                raise self._refusal("is not from a stream with these parameters")
            self._saved = self.resumed._stream_position
            if self._saved[1] != self.resumed.n_samples_seen_:
                raise self._refusal("has learnt other rows since its stream")
        remove_partial_files(path)

    def _refusal(self, fault: str) -> ValueError:
        return ValueError(f"the checkpoint {self._path} {fault}; delete it to start anew")

    def _pass(self, model: OnlineModel, y: NDArray[Any]) -> None:
        checksum, rows = self._position
        self._position = zlib.crc32(model._state.targets(y).data, checksum), rows + len(y)

    def skip(self, y: NDArray[Any]) -> int:
        """How many of this batch's rows the saved model has learnt."""
        known = min(len(y), max(self._saved[1] - self._position[1], 0))
        if known:
            self._pass(self.resumed, y[:known])
            if self._position[1] == self._saved[1] and self._position != self._saved:
                raise self._refusal("is from a stream with other targets")
        return known

    def record(self, model: OnlineModel, y: NDArray[Any]) -> None:
        self._pass(model, y)
        if self._position[1] - self._saved[1] >= self._interval:
            self.save(model)

    def save(self, model: OnlineModel) -> None:
        if self._position[1] < self._saved[1]:
            raise self._refusal("has more rows than the stream")
        self._saved = self._position
        model._with_attributes(_stream_position=self._position).save(self._path)


def _widened(models: Sequence[OnlineModel], matrix: Matrix) -> Matrix:
    width = max(models[0].n_features_in_, matrix.shape[1])
    for model in models:
        model._state.learners.widen(width)
        model.n_features_in_ = width
    return matrix._replace(shape=(matrix.shape[0], width))


def train_on_stream(
    estimators: Sequence[OnlineModel],
    batches: Iterable[Any],
    classes: Any,
    n_jobs: int | None,
    bar: Progress,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Each estimator adopts its new model once that has accepted a batch."""
    widens = isinstance(batches, SvmlightStream) and batches.n_features is None
    models = [checkpoint.resumed] if checkpoint and checkpoint.resumed is not None else []
    for model in models:
        model._check_classes(classes)

    learnt = False
    try:
        for number, batch in enumerate(batches):
            if not (isinstance(batch, tuple | list) and len(batch) in (2, 3)):
                raise ValueError(f"batch {number} must be (X, y) or (X, y, sample_weight)")
            X, y, sample_weight = batch[0], batch[1], batch[2] if len(batch) == 3 else None
            if np.shape(y)[:1] == (0,) and np.shape(X)[:1] == (0,):
                continue
            try:
                matrix, y, weights = read_rows(X, y, sample_weight, partial=True)
                if not models:
                    found = estimators[0]._classes_of(y, classes)
                    models = [each._begun(X, matrix.shape[1], found) for each in estimators]
                if widens:
                    matrix = _widened(models, matrix)
                else:
                    models[0]._check_columns(X, matrix)
                known = checkpoint.skip(y) if checkpoint else 0
                if known < len(y):
                    order = np.arange(known, len(y), dtype=np.uintp) if known else None
                    train_batch(models, Rows(matrix, y, weights), n_jobs, order)
                    learnt = True
            except ValueError as error:
                raise ValueError(f"batch {number}: {error}") from error
            if checkpoint and known < len(y):
                checkpoint.record(models[0], y[known:])
            bar.add(len(y))
        if not models:
            raise ValueError("batches has no rows; a generator can be used only once")
        if checkpoint:
            checkpoint.save(models[0])
        learnt = True
    finally:
        if learnt:
            for estimator, model in zip(estimators, models, strict=True):
                with estimator._locked():
                    estimator._adopt(model)
                    estimator.__dict__.pop("_stream_position", None)
