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
from .._input.checks import Floats, Indices, count, flag, one_of
from .._input.frames import check_aligned, validate_columns
from .._input.matrices import Matrix, as_matrix
from .._input.rows import Rows, read_rows
from .._input.targets import ClassWeight, class_factors, find_classes
from .._storage import Schema
from .levels import Levels
from .locks import lock_of
from .state import OnlineState, Settings

#: By default `fit` takes epochs until it has made this many steps, or at most so many. More epochs
#: than that gain little, and overfit a small set.
_ENOUGH_STEPS, _MOST_EPOCHS = 20_000, 5


def read_batch(
    levels: Levels | None, X: Any, y: Any, sample_weight: Any, *, learns: bool, partial: bool
) -> Rows:
    """As `read_rows`, for an X that may have factors."""
    if levels is not None:
        check_aligned(X, y=y, sample_weight=sample_weight)
        X = levels.encode(X, learns=learns)
    return read_rows(X, y, sample_weight, partial=partial)


class OnlineModel(Estimator):
    _schema = Schema(("n_samples_seen_", "_state", "_begun_with", "_stream_position"))
    _version = 2
    _classifies: ClassVar[bool]
    #: The parameters that `_settings` reads.
    _learning_parameters: ClassVar[tuple[str, ...]]
    _state: OnlineState
    #: Their values at the first batch.
    _begun_with: dict[str, Any]
    n_epochs: int | str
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

    def _begun(
        self, X: Any, width: int, classes: NDArray[Any] | None, levels: Levels | None
    ) -> Self:
        """A copy that starts from w = 0. Until it is adopted, an error leaves this one whole."""
        model = self._with_attributes(_state=OnlineState(self._settings(), classes, width, levels))
        model.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns"):
            validate_columns(model, X, reset=True)
        model.n_features_in_ = width if levels is None else len(levels.keys)
        model.n_samples_seen_ = 0
        model._begun_with = self._parameter_values()
        return model

    def _weigh_classes(self, rows: Rows | None, own: Indices | None = None) -> Self:
        """For a new model. `rows` are those of a whole fit, of which it learns `own`."""
        state, class_weight = self._state, self._class_weight()
        if class_weight is None or state.classes is None:
            return self
        totals = np.ones(len(state.classes))
        if rows is not None:
            picked = slice(None) if own is None else own
            weights = None if rows.weights is None else rows.weights[picked]
            totals = np.bincount(state.places(rows.y[picked]), weights, len(totals)).astype(float)
        elif isinstance(class_weight, str) and class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all rows at once; for a stream give a dict, such "
                "as from sklearn.utils.class_weight.compute_class_weight on a sample"
            )
        state.class_weights = tuple(class_factors(class_weight, state.classes, totals).tolist())
        # The user's dict may change in place.
        self._begun_with["class_weight"] = copy(class_weight)
        return self

    def _class_weight(self) -> ClassWeight:
        return getattr(self, "class_weight", None)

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
        if self._state.levels is not None:
            return
        # The check takes longer than a step, so unnamed columns of the right count skip it.
        named = hasattr(X, "columns") or hasattr(self, "feature_names_in_")
        if named or matrix.shape[1] != self.n_features_in_:
            validate_columns(self, X, reset=False)

    def _epoch_count(self, n: int) -> int:
        if not (isinstance(self.n_epochs, str) and one_of(self.n_epochs, "n_epochs", ["auto"])):
            return count(self.n_epochs, "n_epochs")
        state = self._state
        # Newton's steps sum a squared loss exactly.
        is_exact = state.is_narrow and state.settings.core_loss.name == "squared"
        if is_exact or state.settings.step is not None or not self.shuffle:
            return 1
        return min(-(-_ENOUGH_STEPS // max(n, 1)), _MOST_EPOCHS)

    def _epochs(self, rows: Indices | None, n: int) -> Iterator[Indices | None]:
        """The order of each epoch of `fit` on these rows of n; None stands for all, as given."""
        generator = check_random_state(self.random_state) if flag(self.shuffle, "shuffle") else None
        for _ in range(self._epoch_count(n if rows is None else len(rows))):
            if generator is None:
                yield rows
            else:
                order = generator.permutation(n if rows is None else len(rows)).astype(np.uintp)
                yield order if rows is None else rows[order]

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Self, Rows]:
        """A copy that starts from w = 0, and the rows of a whole fit with y in the core's terms."""
        levels = Levels.of(X)
        matrix, y, weights = read_batch(levels, X, y, sample_weight, learns=True, partial=False)
        model = self._begun(X, matrix.shape[1], self._classes_of(y, None), levels)
        rows = Rows(matrix, model._state.targets(y), weights)
        return model._weigh_classes(rows), rows

    def _begin_stream(self, X: Any, rows: Rows, classes: Any, levels: Levels | None) -> Self:
        """A copy that starts from w = 0, for a first batch that `levels` has read."""
        found = self._classes_of(rows.y, classes)
        return self._begun(X, rows.matrix.shape[1], found, levels)._weigh_classes(None)

    def _scores(self, X: Any) -> Floats:
        """X w + b, with a column for each learner."""
        if not hasattr(self, "_state"):
            # Another thread may be at the first batch.
            with self._locked():
                check_is_fitted(self)
        with self._locked():
            learners, levels = self._state.learners, self._state.levels
            matrix = as_matrix(X) if levels is None else levels.encode(X, learns=False)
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
    def coef_names_(self) -> NDArray[np.object_]:
        """After frames, a name for each coefficient, such as ``area[city]`` for a level."""
        with self._locked():
            levels = self._state.levels
            return np.array(self.feature_names_in_ if levels is None else levels.names(), object)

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
