"""What plain and cross-validated estimators share: fitted state, predictions and scores."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _predict
from ._checks import Floats, flag
from ._losses import LOSSES, loss_names
from ._matrix import as_matrix
from ._problem import Problem, Start
from ._storage import Saveable


class Estimator(Saveable, BaseEstimator):
    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Takes the `locals()` of a constructor."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearModel(Estimator):
    _losses: ClassVar[list[str]]
    loss: str
    n_jobs: int | None
    verbose: bool
    warm_start: bool
    l1_ratio: Any
    penalty: str

    #: Stands in for a missing `offset` argument, for scorers that cannot pass one.
    _bound_offset: Floats | None = None

    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def _warm_start(self, n_features: int) -> Start | None:
        if not (flag(self.warm_start, "warm_start") and hasattr(self, "coef_")):
            return None
        coef = np.array(self.coef_, dtype=np.float64).ravel()
        if len(coef) != n_features:
            raise ValueError(
                f"X has {n_features} features, but warm_start continues a fit with {len(coef)}"
            )
        return coef, float(np.ravel(getattr(self, "intercept_", 0.0))[0])

    def _set_model(self, X: Any, problem: Problem, coef: Floats, intercept: float) -> None:
        """Call it once nothing else can fail, so that an error leaves an earlier fit whole."""
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = len(coef)
        self._fitted_loss = problem.loss
        self._needs_offset = problem.offsets is not None
        self.coef_: Floats = coef
        self.intercept_: Any = intercept
        if problem.classes is not None:
            self.classes_ = problem.classes
            self.coef_, self.intercept_ = coef[np.newaxis], np.array([intercept])

    def _linear_prediction(self, X: Any, offset: Any) -> Floats:
        check_is_fitted(self)
        matrix = as_matrix(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        z: Floats = _predict.linear_predictions(
            matrix,
            self.coef_,
            self.intercept_,
            self._bound_offset if offset is None else offset,
            needs_offset=self._needs_offset,
            n_jobs=self.n_jobs,
        )[0]
        return z

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")


class Classifier(ClassifierMixin, LinearModel):
    _losses = loss_names(classifies=True)

    __metadata_request__decision_function: ClassVar = {"offset": True}
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log-odds of `classes_[1]`."""
        return self._linear_prediction(X, offset)

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likelier class; the first at even odds."""
        return _predict.labels(self._linear_prediction(X, offset), self.classes_)

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        return _predict.probabilities(self._linear_prediction(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, finite even where that is 0."""
        return np.asarray(log_expit(_predict.both_classes(self._linear_prediction(X, offset))))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class Regressor(RegressorMixin, LinearModel):
    _losses = loss_names(classifies=False)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The mean of y."""
        return _predict.means(self._linear_prediction(X, offset), self._fitted_loss)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The coefficient of determination, R2."""
        from sklearn.metrics import r2_score

        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = (
            self.loss in self._losses and LOSSES[self.loss].non_negative
        )
        return tags
