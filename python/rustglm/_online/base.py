"""The state that all online estimators keep, and their linear predictions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._backends.predict import linear_predictions
from .._estimators.base import Estimator
from .._input.checks import Floats, Indices, count, flag
from .._input.frames import validate_columns
from .._input.matrices import Matrix, as_matrix
from .._input.rows import Rows, read_rows
from .._input.targets import find_classes
from .._storage import Schema
from .locks import lock_of
from .state import OnlineState, Settings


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
            several = self.__sklearn_tags__().classifier_tags.multi_class
            return find_classes(y, given, several=several)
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
        """A copy that starts from w = 0, and the rows of a whole fit with y in the core's terms."""
        matrix, y, weights = read_rows(X, y, sample_weight)
        model = self._begun(X, matrix.shape[1], self._classes_of(y, None))
        return model, Rows(matrix, model._state.targets(y), weights)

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
        return linear_predictions(matrix, coefs, intercepts, self.n_jobs).T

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
