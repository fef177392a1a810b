"""How online estimators learn: in one go, batch by batch, or from a stream."""

import os
from collections.abc import Iterable
from typing import Any, Self

from sklearn.base import clone

from .._input.rows import read_rows
from .._spec.runtime import progress
from .base import OnlineModel
from .stream import Checkpoint, train_on_stream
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

        The first batch fixes the width, and the classes unless `classes` gives them.
        """
        rows = read_rows(X, y, sample_weight, partial=True)
        with self._locked():
            if not hasattr(self, "_state"):
                model = self._begun(X, rows.matrix.shape[1], self._classes_of(rows.y, classes))
                train_batch([model], rows, self.n_jobs)
                self._adopt(model)
                return self
            if self._parameter_values() != self._begun_with:
                raise ValueError(
                    "the parameters have changed since the first batch; call fit or clone"
                )
            self._check_classes(classes)
            self._check_columns(X, rows.matrix)
            train_batch([self], rows, self.n_jobs)
        return self

    def fit_stream(
        self,
        batches: Iterable[Any],
        classes: Any = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_rows: int = 1_000_000,
    ) -> Self:
        """Learns from w = 0, in one pass over batches (X, y) or (X, y, sample_weight).

        If a batch is refused, the model keeps what it learnt from those before it.

        Parameters
        ----------
        classes : array, optional
            Needed when the first batch lacks a class.
        checkpoint : path, optional
            The model is saved here after every `checkpoint_rows` rows, at a batch's end, and after
            the last. If the file exists, the call resumes from it: give the same stream from its
            start, and the rows that were already learnt are checked and skipped.
        """
        saver = None if checkpoint is None else Checkpoint(checkpoint, checkpoint_rows, self)
        with progress(self.verbose, "row") as bar:
            train_on_stream([self], batches, classes, self.n_jobs, bar, saver)
        return self


def require_online(estimator: Any) -> OnlineEstimator:
    if not isinstance(estimator, OnlineEstimator):
        raise TypeError(f"estimator must be one of rustglm's online estimators; got {estimator!r}")
    unfitted: OnlineEstimator = clone(estimator)
    return unfitted
