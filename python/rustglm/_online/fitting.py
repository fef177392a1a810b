"""How online estimators learn: in one go, batch by batch, or from a stream."""

import os
from collections.abc import Iterable
from typing import Any, Self

from sklearn.base import clone

from .._backends.dispatch import score
from .._input.checks import refuse_dask
from .._input.rows import Inputs
from .._spec.runtime import progress
from .base import OnlineModel, read_batch
from .levels import Levels
from .stream import Checkpoint, Stream
from .training import train_batch, train_epochs


class OnlineEstimator(OnlineModel):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from w = 0, in `n_epochs` passes. After an error, an earlier fit is as it was."""
        model, rows = self._prepare(X, y, sample_weight)
        with progress(self.verbose, "row") as bar:
            train_epochs([([model], None)], rows, self.n_jobs, bar)
        self._adopt(model)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Goes on with these rows, once and in order. A batch that is refused changes nothing.

        The first batch fixes the columns, and the classes unless `classes` gives them. A factor
        of a frame may bring new levels in any batch.
        """
        with self._locked():
            if not hasattr(self, "_state"):
                levels = Levels.of(X)
                rows = read_batch(levels, X, y, sample_weight, learns=True, partial=True)
                model = self._begin_stream(X, rows, classes, levels)
                train_batch([model], rows, self.n_jobs)
                self._adopt(model)
                return self
            if self._parameter_values() != self._begun_with:
                raise ValueError(
                    "the parameters have changed since the first batch; call fit or clone"
                )
            self._check_classes(classes)
            state = self._state
            try:
                rows = read_batch(state.levels, X, y, sample_weight, learns=True, partial=True)
                self._check_columns(X, rows.matrix)
                train_batch([self], rows, self.n_jobs)
            finally:
                state.forget_unlearnt_levels()
        return self

    def fit_stream(
        self,
        batches: Iterable[Any],
        classes: Any = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_rows: int = 1_000_000,
        shuffle_buffer: int | None = None,
    ) -> Self:
        """Learns from w = 0, in one pass over batches (X, y) or (X, y, sample_weight).

        If a batch is refused, the model keeps what it learnt from those before it.

        Parameters
        ----------
        classes : array, optional
            Needed when the first batch, or the first filling of the shuffle buffer, lacks a class.
        checkpoint : path, optional
            The model is saved here after every `checkpoint_rows` rows, at a batch's end, and after
            the last. If the file exists, the call resumes from it: give the same stream from its
            start, and the rows that were already learnt are checked and skipped.
        shuffle_buffer : int, optional
            Mixes the rows in a buffer of this many, by `random_state`. The rows that are in it when
            a batch is refused are not learnt.
        """
        saver = None
        if checkpoint is not None:
            saver = Checkpoint(checkpoint, checkpoint_rows, self, shuffle_buffer)
        with progress(self.verbose, "row") as bar:
            Stream([self], self.n_jobs, bar, saver, shuffle_buffer).learn(batches, classes)
        return self

    def _score(self: Any, X: Any, y: Any, sample_weight: Any) -> float:
        refuse_dask(X, "X")
        return score(lambda X, _: self.predict(X), Inputs(X, y, sample_weight), self._classifies)


def require_online(estimator: Any) -> OnlineEstimator:
    if not isinstance(estimator, OnlineEstimator):
        raise TypeError(f"estimator must be one of rustglm's online estimators; got {estimator!r}")
    unfitted: OnlineEstimator = clone(estimator)
    return unfitted
