"""One pass over an iterable of batches, with checkpoints."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.checks import Indices, count, is_integer, naming
from .._input.rows import Inputs, Rows
from .._input.targets import as_column
from .._spec.runtime import Progress
from .._storage import load, remove_partial_files
from ..io import SvmlightStream
from .base import OnlineModel, read_batch
from .levels import Levels
from .shuffle import ShuffleBuffer
from .training import train_batch


class Checkpoint:
    """Saves a model as it learns, and finds the row at which a saved one stopped."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        rows: int,
        model: OnlineModel,
        shuffle_buffer: int | None,
    ) -> None:
        self._path, self._interval = path, count(rows, "checkpoint_rows", 2**63)
        if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
            raise FileNotFoundError(f"the folder of checkpoint={path!r} does not exist")
        self.resumed: Any = load(path) if os.path.exists(path) else None
        shuffle = ""
        if shuffle_buffer is not None:
            if not is_integer(model.random_state):
                raise ValueError("to resume a shuffled stream, random_state must be an integer")
            shuffle = f"{shuffle_buffer} {model.random_state}"
        #: A checksum of the shuffle's options and of the targets passed so far, and their count.
        self._position = self._saved = (zlib.crc32(shuffle.encode()), 0)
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
                raise self._refusal("is from a stream with other targets, or another shuffle")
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


def _numbered(batches: Iterable[Any]) -> Iterator[tuple[str, Inputs]]:
    """Those that have rows, with their names for messages."""
    for number, batch in enumerate(batches):
        if not (isinstance(batch, tuple | list) and len(batch) in (2, 3)):
            raise ValueError(f"batch {number} must be (X, y) or (X, y, sample_weight)")
        if not (np.shape(batch[1])[:1] == (0,) and np.shape(batch[0])[:1] == (0,)):
            yield f"batch {number}", Inputs(*batch)


def _released(held: list[tuple[str, Inputs]]) -> Iterator[tuple[str, Inputs]]:
    held.reverse()
    while held:
        yield held.pop()


class Stream:
    """Trains new models for some estimators. Each adopts its own once that has learnt a row."""

    def __init__(
        self,
        estimators: Sequence[OnlineModel],
        n_jobs: int | None,
        bar: Progress,
        checkpoint: Checkpoint | None,
        shuffle_buffer: int | None,
    ) -> None:
        self._estimators, self._n_jobs, self._bar = estimators, n_jobs, bar
        self._checkpoint, self._buffer = checkpoint, None
        if shuffle_buffer is not None:
            self._buffer = ShuffleBuffer(shuffle_buffer, estimators[0].random_state)
        resumed = checkpoint.resumed if checkpoint else None
        self._models: list[OnlineModel] = [] if resumed is None else [resumed]
        self._has_learnt = False

    def learn(self, batches: Iterable[Any], classes: Any) -> None:
        widens = isinstance(batches, SvmlightStream) and batches.n_features is None
        numbered = _numbered(batches)
        if self._models:
            self._models[0]._check_classes(classes)
        elif self._buffer and classes is None and self._estimators[0]._classifies:
            numbered, classes = self._classes_ahead(numbered, self._buffer.size)
        try:
            for name, batch in numbered:
                self._take(name, batch, classes, widens)
            if not self._models:
                raise ValueError("batches has no rows; a generator can be used only once")
            for rows, order in self._buffer.drain() if self._buffer else ():
                self._train("the last rows", rows, order)
            if self._checkpoint:
                self._checkpoint.save(self._models[0])
            self._has_learnt = True
        finally:
            if self._has_learnt:
                self._models[0]._state.forget_unlearnt_levels()
                self._hand_over()

    def _hand_over(self) -> None:
        for estimator, model in zip(self._estimators, self._models, strict=True):
            with estimator._locked():
                estimator._adopt(model)
                estimator.__dict__.pop("_stream_position", None)

    def _classes_ahead(
        self, numbered: Iterator[tuple[str, Inputs]], size: int
    ) -> tuple[Iterator[tuple[str, Inputs]], Any]:
        """The same batches, and the classes of those that fill the buffer."""
        held, labels, n = [], [], 0
        for name, batch in numbered:
            with naming(name):
                labels.append(as_column(batch.y, (np.shape(batch.X) or [0])[0]).copy())
            # A reader may fill the same arrays again.
            held.append((name, deepcopy(batch)))
            if (n := n + len(labels[-1])) >= size:
                break
        classes = self._estimators[0]._classes_of(np.concatenate(labels), None) if held else None
        return chain(_released(held), numbered), classes

    def _take(self, name: str, batch: Inputs, classes: Any, widens: bool) -> None:
        X, y, sample_weight, _ = batch
        with naming(name):
            levels = self._models[0]._state.levels if self._models else Levels.of(X)
            rows = read_batch(levels, X, y, sample_weight, learns=True, partial=True)
            if not self._models:
                self._models = [
                    each._begin_stream(X, rows, classes, levels) for each in self._estimators
                ]
            if not widens:
                self._models[0]._check_columns(X, rows.matrix)
            if self._buffer:
                # With no row to learn, this checks the batch while it still has a name.
                self._train_batch(rows, np.empty(0, np.uintp))
        for part, order in self._buffer.add(rows) if self._buffer else [(rows, None)]:
            self._train(name, part, order)
        self._bar.add(len(rows.y))

    def _train(self, name: str, rows: Rows, order: Indices | None) -> None:
        y = rows.y if order is None else rows.y[order]
        with naming(name):
            known = self._checkpoint.skip(y) if self._checkpoint else 0
            if known == len(y):
                return
            if known:
                order = np.arange(known, len(y), dtype=np.uintp) if order is None else order[known:]
            self._train_batch(rows, order)
        self._has_learnt = True
        if self._checkpoint:
            self._checkpoint.record(self._models[0], y[known:])

    def _train_batch(self, rows: Rows, order: Indices | None) -> None:
        """A sparse batch may be narrower or wider than the models."""
        matrix, state = rows.matrix, self._models[0]._state
        width = max(state.learners.width, matrix.shape[1])
        rows = rows._replace(matrix=matrix._replace(shape=(matrix.shape[0], width)))
        try:
            train_batch(self._models, rows, self._n_jobs, order)
        finally:
            for model in self._models if state.levels is None else ():
                model.n_features_in_ = state.learners.width
