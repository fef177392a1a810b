"""What plain and cross-validated estimators share: fitted state, predictions and scores."""

from dataclasses import asdict, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .. import penalties
from .._backends import predict as _predict
from .._backends.dispatch import lazy_on_dask, score
from .._input.checks import Floats, flag, is_dask
from .._input.frames import column_keys, column_names, validate_columns, with_column_name
from .._input.rows import Inputs, check_offset
from .._input.tables import collected
from .._spec.coefficients import flattened
from .._spec.problem import Problem
from .._spec.records import Point
from .._storage import Saveable, Schema
from .._terms.encoding import CoefNames, Encoding
from .._terms.predicting import read_design, read_table
from .._terms.reading import read_response
from ..losses import Loss
from ..losses._base import _BY_NAME, _has_probabilities, _lookup
from ..penalties import BlockPenalty

#: The options whose objects have parameters of their own, with the names that stand for objects.
_NESTED: dict[str, dict[str, Any]] = {"loss": _BY_NAME, "penalty": penalties._BY_NAME}


def _parameters_of(value: Any) -> dict[str, Any]:
    return asdict(value) if isinstance(value, Loss | BlockPenalty) else {}


def _with_parameters(value: Any, option: str, changes: dict[str, Any]) -> Any:
    """Losses and penalties are immutable and may be shared, so a change makes a new one."""
    found = _NESTED[option].get(value) if isinstance(value, str) else value
    own = _parameters_of(found)
    if unknown := sorted(changes.keys() - own.keys()):
        raise ValueError(
            f"Invalid parameter {unknown[0]!r} for {option}={value!r}, which has {list(own)}"
        )
    changed = replace(cast(Any, found), **changes)
    return value if changed == value else changed


def with_several_targets(tags: Any) -> Any:
    """Every loss takes them, but scikit-learn's check of this tag needs negative ones."""
    tags.target_tags.multi_output = not tags.target_tags.positive_only
    return tags


class Estimator(Saveable, BaseEstimator):
    _schema = Schema(("n_features_in_", "feature_names_in_"))

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Takes the `locals()` of a constructor."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments; with `deep`, also such as ``loss__power``."""
        params: dict[str, Any] = super().get_params(deep)
        for option in _NESTED if deep else ():
            own = _parameters_of(params.get(option))
            params |= {f"{option}__{name}": value for name, value in own.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. ``loss__power=1.3`` replaces the loss by one with that power."""
        for option in _NESTED.keys() & self.get_params(deep=False).keys():
            keys = [key for key in params if key.startswith(f"{option}__")]
            if changes := {key.partition("__")[2]: params.pop(key) for key in keys}:
                value = params.get(option, getattr(self, option))
                params[option] = _with_parameters(value, option, changes)
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearModel(Estimator):
    _schema = Schema(
        (
            "coef_",
            "intercept_",
            "classes_",
            "gap_",
            "converged_",
            "n_iter_",
            "theta_",
            "_fitted_loss",
            "_needs_offset",
            "_bound_offset",
        ),
        added={"_encoding": None},
    )
    _classifies: ClassVar[bool]
    loss: str | Loss
    n_jobs: int | None
    verbose: int
    warm_start: bool
    l1_ratio: Any
    penalty: Any
    standardize: bool
    theta_: Any
    gap_: float
    converged_: bool
    n_iter_: int

    #: Stands in for a missing `offset` argument, for scorers that cannot pass one.
    _bound_offset: Floats | None = None
    #: What `fit` learnt of a frame with factors or a formula.
    _encoding: Encoding | None = None

    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    @classmethod
    def _with_options_of(cls, source: object) -> Self:
        """An unfitted estimator with the options that `source` has as attributes.

        Its solver needs no `random_state`, which may be an object that cannot be saved.
        """
        model = cls()
        shared = (vars(model).keys() & vars(source).keys()) - {"random_state"}
        model._store_parameters({name: getattr(source, name) for name in shared})
        return model

    def _warm_start(self, problem: Problem) -> Point | None:
        if not (flag(self.warm_start, "warm_start") and np.size(getattr(self, "coef_", ()))):
            return None
        (outputs, width), n_features = np.atleast_2d(self.coef_).shape, problem.shape[1]
        if width != n_features:
            raise ValueError(
                f"X has {n_features} features, but warm_start continues a fit with {width}"
            )
        if outputs != problem.outputs.size:
            raise ValueError(
                f"y has another number of {'classes' if self._classifies else 'targets'} than the "
                "fit that warm_start continues"
            )
        return flattened(self.coef_, getattr(self, "intercept_", 0.0))

    def _set_model(self, X: Any, problem: Problem, coef: Floats, intercept: Any) -> None:
        """Call it once nothing else can fail, so that an error leaves an earlier fit whole."""
        if (encoding := problem.encoding) is None:
            validate_columns(self, X._meta if is_dask(X) else X, reset=True)
        elif (names := column_names(X)) is not None:
            self.feature_names_in_ = names
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self._fitted_loss = problem.options.given_loss
        if (theta := problem.options.loss._theta) is not None:
            self.theta_ = theta
        elif hasattr(self, "theta_"):
            del self.theta_
        self._needs_offset = problem.needs_offset
        self._set_coefficients(coef, intercept, problem.classes, encoding)

    def _set_coefficients(
        self, coef: Floats, intercept: Any, classes: NDArray[Any] | None, encoding: Encoding | None
    ) -> None:
        self.n_features_in_ = coef.shape[-1] if encoding is None else len(encoding.keys)
        self._encoding = encoding
        if encoding is not None:
            coef = coef[..., : encoding.n_columns]
        self.coef_: Floats = coef
        self.intercept_: Any = np.array(intercept) if coef.ndim == 2 else intercept
        if classes is not None:
            self.classes_ = classes
            self.coef_, self.intercept_ = np.atleast_2d(coef), np.array(intercept, ndmin=1)

    def _output_labels(self) -> list[Any]:
        """The classes, or the numbers of several targets."""
        if hasattr(self, "classes_"):
            return list(self.classes_.tolist())
        return list(range(len(self.coef_))) if self.coef_.ndim == 2 else []

    def _linear_prediction(self, X: Any, offset: Any) -> Floats:
        # A model with an encoding is fitted, and a call of one row has no time to spare.
        if self._encoding is None:
            check_is_fitted(self)
        offset = self._bound_offset if offset is None else offset
        matrix, total = read_design(self._encoding, X, offset)
        if self._encoding is None:
            validate_columns(self, X, reset=False)
        check_offset(X, offset, needed=self._needs_offset)
        coefs = np.atleast_2d(self.coef_)
        try:
            return _predict.class_scores(matrix, coefs, self.intercept_, total, self.n_jobs)
        except ValueError as error:
            keys = column_keys(X) if self._encoding is None else CoefNames(self._encoding)
            raise with_column_name(error, keys) from None

    def _scored(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Inputs:
        """Without y, the formula's left side gives it."""
        X, encoding = collected(X), self._encoding
        if y is None and encoding is not None and encoding.response and not is_dask(X):
            y = read_response(*encoding.response, read_table(encoding, X))
        return Inputs(X, y, sample_weight, offset)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")


class Classifier(ClassifierMixin, LinearModel):
    _classifies = True
    _multi_class: ClassVar[bool] = True

    __metadata_request__decision_function: ClassVar = {"offset": True}
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}

    @lazy_on_dask()
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The score of `classes_[1]`; with more than two classes, a column for each."""
        return _predict.margins(self._linear_prediction(X, offset), self._fitted_loss)

    @lazy_on_dask()
    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The class of the highest score; the first in a tie."""
        z = _predict.margins(self._linear_prediction(X, offset), self._fitted_loss)
        return _predict.labels(z, self.classes_)

    @available_if(_has_probabilities)
    @lazy_on_dask()
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        z = _predict.log_odds(self._linear_prediction(X, offset), self._fitted_loss)
        return _predict.probabilities(z, self.classes_)

    @available_if(_has_probabilities)
    @lazy_on_dask()
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, finite even where that is 0."""
        z = _predict.log_odds(self._linear_prediction(X, offset), self._fitted_loss)
        return _predict.probabilities(z, self.classes_, log=True)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        inputs = self._scored(X, y, sample_weight, offset)
        return score(self.predict, inputs, self._classifies, self._encoding)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._multi_class and not _lookup(self.loss)._is_binary
        return tags


class Regressor(RegressorMixin, LinearModel):
    _classifies = False

    @lazy_on_dask()
    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The mean of y; with several targets, a column for each."""
        return _predict.means(self._linear_prediction(X, offset), self._fitted_loss)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The coefficient of determination, R2; with several targets, its mean over them."""
        inputs = self._scored(X, y, sample_weight, offset)
        return score(self.predict, inputs, self._classifies, self._encoding)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = _lookup(self.loss)._non_negative
        return tags
