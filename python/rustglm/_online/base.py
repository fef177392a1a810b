"""What all online estimators share: fitting in one go or in batches, and predicting."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._backends.predict import linear_predictions
from .._estimators.base import Estimator
from .._input.checks import Floats, Indices, count, flag
from .._input.frames import check_aligned, validate_columns
from .._input.matrices import Matrix, as_matrix
from .._input.targets import as_column, find_classes, sample_weights
from .._spec.runtime import progress
from .._storage import Schema
from .locks import lock_of
from .state import OnlineState, Settings
from .stream import Checkpoint, train_on_stream
from .training import Rows, train_batch, train_epochs


class OnlineModel(Estimator):
    _schema = Schema(("n_samples_seen_", "_state", "_begun_with", "_stream_position"))
    _version = 2
    _classifies: ClassVar[bool]
    #: The parameters that `_settings` reads.
    _learning_parameters: ClassVar[tuple[str, ...]]
    _state: OnlineState
    #: Their values at the first batch.
    _begun_with: dict[str, Any]
    n_epochs: int
    shuffle: bool
    random_state: Any
    n_jobs: int | None
    verbose: bool

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _locked(self) -> AbstractContextManager[Any]:
        """Training changes `_state` in place without the GIL, so each use of it holds this."""
        return lock_of(self)

    def __getstate__(self) -> dict[str, Any]:
        """A snapshot between two batches, for pickles and copies."""
        with self._locked():
            state = dict(super().__getstate__())
            if "_state" in state:
                state["_state"] = copy(self._state)
        return state

    def _restore(self, attributes: dict[str, Any]) -> None:
        super()._restore(attributes)
        if "_begun_with" in attributes:
            # An option that is newer than the stored model has had its default all along.
            self._begun_with = self._parameter_values() | self._begun_with

    def _with_attributes(self, **attributes: Any) -> Self:
        """A shallow copy with these attributes. Unlike `copy`, it does not copy the learners."""
        model = object.__new__(type(self))
        with self._locked():
            model.__dict__.update(vars(self), **attributes)
        return model

    def _parameter_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._learning_parameters}

    def _classes_of(self, y: NDArray[Any], given: Any) -> NDArray[Any] | None:
        if self._classifies:
            return find_classes(
                y, given, several=self.__sklearn_tags__().classifier_tags.multi_class
            )
        if given is not None:
            raise ValueError("classes has no effect on a regressor; leave it as None")
        return None

    def _begun(self, X: Any, width: int, classes: NDArray[Any] | None) -> Self:
        """A copy that starts from w = 0. Until it is adopted, an error leaves this one whole."""
        model = self._with_attributes(_state=OnlineState(self._settings(), classes, width))
        model.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns"):
            validate_columns(model, X, reset=True)
        model.n_features_in_, model.n_samples_seen_ = width, 0
        model._begun_with = self._parameter_values()
        return model

    def _adopt(self, model: Self) -> None:
        parameters = self.get_params(deep=False)
        with self._locked():
            self.__dict__.pop("feature_names_in_", None)
            self._store_parameters({k: v for k, v in vars(model).items() if k not in parameters})

    def _check_classes(self, classes: Any) -> None:
        known: Any = self._state.classes
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError(f"classes={classes!r} differs from those of the first batch")

    def _check_columns(self, X: Any, matrix: Matrix) -> None:
        # The check takes longer than a step, so unnamed columns of the right count skip it.
        named = hasattr(X, "columns") or hasattr(self, "feature_names_in_")
        if named or matrix.shape[1] != self.n_features_in_:
            validate_columns(self, X, reset=False)

    def _epochs(self, rows: Indices | None, n: int) -> Iterator[Indices | None]:
        """The order of each epoch of `fit` on these rows of n; None stands for all, as given."""
        generator = check_random_state(self.random_state) if flag(self.shuffle, "shuffle") else None
        for _ in range(count(self.n_epochs, "n_epochs")):
            if generator is None:
                yield rows
            else:
                order = generator.permutation(n if rows is None else len(rows)).astype(np.uintp)
                yield order if rows is None else rows[order]

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Self, Rows]:
        """A begun copy, and the checked data of a whole fit."""
        matrix = as_matrix(X)
        n, d = matrix.shape
        check_aligned(X, y=y, sample_weight=sample_weight)
        y = as_column(y, n)
        model = self._begun(X, d, self._classes_of(y, None))
        weights = None if sample_weight is None else sample_weights(sample_weight, n)
        return model, Rows(matrix, model._state.targets(y), weights)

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
        matrix = as_matrix(X)
        check_aligned(X, y=y, sample_weight=sample_weight)
        y = as_column(y, matrix.shape[0])
        with self._locked():
            return self._learn(X, matrix, y, classes, sample_weight)

    def _learn(
        self, X: Any, matrix: Matrix, y: NDArray[Any], classes: Any, sample_weight: Any
    ) -> Self:
        if not hasattr(self, "_state"):
            model = self._begun(X, matrix.shape[1], self._classes_of(y, classes))
            train_batch([model], matrix, y, sample_weight, self.n_jobs)
            self._adopt(model)
            return self
        if self._parameter_values() != self._begun_with:
            raise ValueError("the parameters have changed since the first batch; call fit or clone")
        self._check_classes(classes)
        self._check_columns(X, matrix)
        train_batch([self], matrix, y, sample_weight, self.n_jobs)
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

    def _scores(self, X: Any) -> Floats:
        """X w + b, with a column for each learner."""
        if not hasattr(self, "_state"):
            # Another thread may be at the first batch.
            with self._locked():
                check_is_fitted(self)
        matrix = as_matrix(X)
        with self._locked():
            learners = self._state.learners
            self._check_columns(X, matrix)
            if matrix.values.size <= matrix.shape[1]:
                return learners.decide(matrix).reshape(matrix.shape[0], -1)
            coefs, intercepts = self._state.coefs(), learners.intercepts
        return linear_predictions(
            matrix, coefs, intercepts, None, needs_offset=False, n_jobs=self.n_jobs
        ).T

    @property
    def coef_(self) -> Floats:
        """A copy of the coefficients: a row for each learner of a classifier, else a vector."""
        with self._locked():
            return self._state.coefs() if self._classifies else self.w

    @property
    def w(self) -> Floats:
        """`coef_` as a vector, unless there are several classes."""
        with self._locked():
            coefs = self._state.coefs()
        return coefs[0] if len(coefs) == 1 else coefs

    @property
    def intercept_(self) -> Any:
        with self._locked():
            intercepts = self._state.learners.intercepts
        return np.array(intercepts) if self._classifies else intercepts[0]

    @property
    def progressive_loss_(self) -> float:
        """The mean loss of the first pass's rows, each predicted just before it was learnt."""
        with self._locked():
            return self._state.learners.progressive_loss

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")


def require_online(estimator: Any) -> OnlineModel:
    if not isinstance(estimator, OnlineModel):
        raise TypeError(f"estimator must be one of rustglm's online estimators; got {estimator!r}")
    unfitted: OnlineModel = clone(estimator)
    return unfitted
