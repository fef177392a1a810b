"""Held-out scores: the usual ones in the core, any other by calling the scorer."""

from collections.abc import Callable, Iterable
from inspect import Parameter, signature
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from .._input.checks import Indices
from .._input.targets import class_numbers
from .._spec.dataset import Dataset
from .._spec.options import FitOptions

_CLASSIFICATION_METRICS = ("accuracy", "roc_auc", "neg_log_loss")
_REGRESSION_METRICS = (
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
    "r2",
)
#: These infer the classes from y. Without one, they raise or take the wrong class as positive.
_NEED_EVERY_CLASS = (
    "d2_brier_score",
    "d2_log_loss_score",
    "neg_brier_score",
    "neg_log_loss",
    "top_k_accuracy",
)

#: X, y and the scorer's keywords.
TestData = tuple[Any, Any, dict[str, Any]]
#: Takes the test rows of X and their indices. Gives each model, with a name for it in errors.
Models = Callable[[Any, Indices], Iterable[tuple[Any, object]]]


def core_metric(scoring: object, options: FitOptions, n_outputs: int) -> str | None:
    """The core's name for this scoring, if it has one."""
    loss = options.loss
    if scoring is None:
        return "deviance"
    if isinstance(scoring, str) and scoring == "deviance_explained":
        return scoring
    if not isinstance(scoring, str) or (scoring == "roc_auc" and n_outputs > 1):
        return None
    if scoring == "neg_log_loss" and loss.classifies and not loss._is_log_odds:
        return None
    if not loss._estimates_theta and scoring == f"neg_mean_{loss._core.name}_deviance":
        return "deviance"
    if not loss.classifies and scoring in _CLASSIFICATION_METRICS:
        raise ValueError(
            f"scoring={scoring!r} is for classifiers, not for loss={options.given_loss!r}"
        )
    known = _CLASSIFICATION_METRICS if loss.classifies else _REGRESSION_METRICS
    return scoring if scoring in known else None


class Scorer:
    """Calls a scikit-learn scorer on held-out rows."""

    def __init__(self, scoring: object, X: Any, data: Dataset) -> None:
        from sklearn.metrics import get_scorer

        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be None, a name or a callable; got {scoring!r}")
        self._call = get_scorer(scoring)
        self._X, self._data = X, data
        parameters = signature(self._call).parameters
        if next(iter(parameters), None) == "y_true":
            raise ValueError("scoring looks like a metric; wrap it in sklearn.metrics.make_scorer")
        open_ended = any(p.kind == Parameter.VAR_KEYWORD for p in parameters.values())
        self._takes_weights = open_ended or "sample_weight" in parameters
        if data.weighted and not self._takes_weights:
            raise ValueError("scoring must take sample_weight, since fit was given weights")
        self._needs_every_class = isinstance(scoring, str) and scoring in _NEED_EVERY_CLASS

    def _test_data(self, rows: Indices, absent: NDArray[np.intp]) -> TestData:
        """The last of `rows` stand in for the `absent` classes, with no weight."""
        data = self._data
        if hasattr(self._X, "columns"):
            X = _safe_indexing(self._X, rows.view(np.intp))
        else:
            X = data.matrix.as_array()[rows]
        y: Any = (data.targets if data.survival is None else data.survival)[rows]
        weights, real = data.sample_weights[rows], len(rows) - len(absent)
        weights[real:] = 0
        if data.classes is not None:
            y = data.classes[np.r_[class_numbers(y[:real]), absent]]
        return X, y, {"sample_weight": weights} if data.weighted or len(absent) else {}

    def _score(self, model: Any, test: TestData, fold: int, which: object) -> float:
        """`which` names the model, and is formatted only for an error."""
        try:
            score = self._call(model, test[0], test[1], **test[2])
        except Exception as error:
            error.add_note(f"Raised by scoring(estimator, X, y) on fold {fold}, {which}.")
            raise
        if not (isinstance(score, Real) and np.isfinite(float(score))):
            raise ValueError(
                f"scoring must return a finite number; fold {fold}, {which} gave {score!r}"
            )
        return float(score)

    def scores(self, models_for: Models, rows: Indices, fold: int) -> list[float]:
        """Of each model on these rows.

        A scorer that needs every class gets a row without weight for each class that they lack.
        The others do not, since a mean over the classes would count it.
        """

        def with_classes(absent: NDArray[np.intp]) -> list[float]:
            padded = np.r_[rows, rows[:1].repeat(len(absent))]
            test = self._test_data(padded, absent)
            models = models_for(test[0], padded)
            return [self._score(model, test, fold, which) for model, which in models]

        data, none = self._data, np.empty(0, np.intp)
        if data.classes is None or not self._takes_weights:
            return with_classes(none)
        present = np.bincount(class_numbers(data.targets[rows]), minlength=len(data.classes))
        absent = np.flatnonzero(present == 0)
        if self._needs_every_class or not len(absent):
            return with_classes(absent)
        try:
            return with_classes(none)
        except ValueError as error:
            try:
                return with_classes(absent)
            except (TypeError, ValueError):
                raise error from None
