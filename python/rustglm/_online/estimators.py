"""The online estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._backends import predict as _predict
from .._input.checks import Floats, flag, number, one_of
from .._input.targets import ClassWeight
from .._spec.penalty import L1_RATIOS
from ..losses import Loss
from ..losses._base import _as_loss, _has_probabilities, _lookup
from .fitting import OnlineEstimator
from .state import Settings

_BALLS = {"l1_ball": 1, "l2_ball": 2}
_STEP_PARAMETERS = ("step", "fit_intercept", "average")
_GLM_PARAMETERS: tuple[str, ...] = (
    "loss",
    "penalty",
    "alpha",
    "l1_ratio",
    "radius",
    *_STEP_PARAMETERS,
)


class _Steps(OnlineEstimator):
    step: float | str
    fit_intercept: bool
    average: bool

    def _with_steps(
        self, loss: str | Loss, l1: float, l2: float, ball: tuple[int, float] | None
    ) -> Settings:
        automatic = isinstance(self.step, str) and one_of(self.step, "step", ["auto"])
        step = None if automatic else number(self.step, "step", 1e50, positive=True)
        intercept = flag(self.fit_intercept, "fit_intercept")
        average = flag(self.average, "average")
        return Settings(loss, l1, l2, ball, step, intercept, average, invariant=True)


@dataclass(eq=False, repr=False)
class _OnlineGLM(_Steps):
    _learning_parameters = _GLM_PARAMETERS

    loss: str | Loss = "logistic"
    penalty: str = "none"
    alpha: float | None = None
    _: KW_ONLY
    l1_ratio: float | None = None
    radius: float | None = None
    step: float | str = "auto"
    fit_intercept: bool = True
    average: bool = False
    n_epochs: int | str = "auto"
    shuffle: bool = True
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False

    def _settings(self) -> Settings:
        loss = self.loss
        if not _as_loss(loss, self._classifies)._learns_online:
            batch = "GLMClassifier" if self._classifies else "GLMRegressor"
            raise ValueError(f"the online estimators do not take loss={loss!r}; use {batch}")
        if _as_loss(loss, self._classifies)._constrains_domain:
            raise ValueError(f"loss={loss!r} has no stable stochastic step; use GLMRegressor")
        name = one_of(self.penalty, "penalty", [*L1_RATIOS, *_BALLS])
        if name == "l2" and self.alpha is None and not self._classifies:
            name = "none"
        share = L1_RATIOS.get(name)
        takes = {
            "alpha": share is not None,
            "l1_ratio": name == "elasticnet",
            "radius": name in _BALLS,
        }
        for option, taken in takes.items():
            if not taken and getattr(self, option) is not None:
                raise ValueError(f"{option} has no effect with penalty={name!r}; leave it as None")
            if taken and option != "l1_ratio" and getattr(self, option) is None:
                raise ValueError(f"penalty={name!r} needs {option}; OnlineSearchCV can choose it")
        if name in _BALLS:
            return self._with_steps(loss, 0, 0, (_BALLS[name], _radius(self.radius)))
        if share is None:
            return self._with_steps(loss, 0, 0, None)
        alpha = number(self.alpha, "alpha", 1e50)
        share = share if self.l1_ratio is None else number(self.l1_ratio, "l1_ratio", 1)
        return self._with_steps(loss, alpha * share, alpha * (1 - share), None)


def _radius(radius: Any) -> float:
    # No step reaches a ball beyond 1e150, and its square stays finite.
    return min(number(radius, "radius", positive=True), 1e150)


class _OnlineClassifier(ClassifierMixin, OnlineEstimator):
    _classifies = True

    @property
    def classes_(self) -> NDArray[Any]:
        assert self._state.classes is not None
        return self._state.classes

    def decision_function(self, X: Any) -> Floats:
        """The score of `classes_[1]`; with several classes, of each against the rest."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the highest score; the first in a tie."""
        return _predict.labels(self.decision_function(X), self.classes_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return self._score(X, y, sample_weight)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability. With several classes they are rescaled to sum to 1."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return _predict.probabilities(scores, self.classes_)
        return np.asarray(softmax(log_expit(scores), axis=1))


@dataclass(eq=False, repr=False)
class OnlineGLMClassifier(_OnlineClassifier, _OnlineGLM):
    """A linear classifier that learns from a stream of rows, and keeps none of them.

    Over many epochs it approaches the minimum of ``mean loss + alpha * penalty``. With more than
    two classes, each is learnt against the rest.

    Parameters
    ----------
    loss : str, or an object from `rustglm.losses`
        Any of `GLMClassifier`.
    penalty : {"none", "l1", "l2", "elasticnet", "l1_ball", "l2_ball"}
    alpha, l1_ratio : float, optional
        As in `GLMClassifier`. A penalty needs its alpha.
    radius : float, optional
        Of the ball, which needs it. The intercept is not constrained.
    step : "auto" or float
        "auto" takes Newton's steps on up to 256 columns. On more it takes gradient steps with a
        size for each column, and under a ball with one size for all. A number gives the gradient
        step ``step / sqrt(t)`` at the t-th row.
    fit_intercept : bool
    average : bool
        Reports the mean of all iterates, not the last.
    n_epochs : "auto" or int
        The passes of `fit`. "auto" takes up to 5 on fewer than 20,000 rows, if they are shuffled
        and the step is automatic; and otherwise one.
    shuffle, random_state
        The order of those passes. `random_state` also seeds the shuffle buffer of `fit_stream`.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows. "balanced" needs `fit`.
    n_jobs : int, optional
        Threads, over the classes and Newton's matrix. It never changes the result.
    verbose : bool
        Shows a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    coef_names_ : ndarray, after frames
    classes_ : ndarray
    progressive_loss_ : float
    n_samples_seen_ : int
    """

    _learning_parameters = (*_GLM_PARAMETERS, "class_weight")

    _: KW_ONLY
    class_weight: ClassWeight = None


@dataclass(eq=False, repr=False)
class OnlineGLMRegressor(RegressorMixin, _OnlineGLM):
    """A regression that learns from a stream of rows, and keeps none of them.

    `loss` is any of `GLMRegressor` but Poisson with the identity link. As there, alpha is 0 by
    default under "l2". The other options are those of `OnlineGLMClassifier`. A given `step` is cut
    on any row that it would overshoot, so it cannot diverge.
    """

    _classifies = False

    loss: str | Loss = "squared"
    penalty: str = "l2"

    def predict(self, X: Any) -> Floats:
        """The mean of y."""
        return _predict.means(self._scores(X)[:, 0], self._state.settings.loss)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R2."""
        return self._score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = _lookup(self.loss)._non_negative
        return tags


@dataclass(eq=False, repr=False)
class _Classic(_OnlineClassifier, _Steps):
    _learning_parameters = ("lbd", *_STEP_PARAMETERS, "class_weight")

    lbd: float = 1.0
    _: KW_ONLY
    step: float | str = 1.0
    fit_intercept: bool = False
    average: bool = False
    n_epochs: int | str = 1
    shuffle: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False
    class_weight: ClassWeight = None

    def _lbd(self) -> float:
        return max(number(self.lbd, "lbd", 1e50, positive=True), 1e-150)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        # Without an intercept, no weight on a class can put every row on its side.
        tags.classifier_tags.poor_score = not self.fit_intercept
        return tags


class OnlineSVMClassifier(_Classic):
    """The projected online SVM, for two classes coded -1 and +1.

    At the t-th row, if ``y w.x < 1``, it adds ``y x / sqrt(t)`` to w and projects onto the L2 ball
    of radius ``1 / sqrt(lbd)``. By default it makes one pass, in order and without an intercept.
    The other options are those of `OnlineGLMClassifier`.
    """

    loss = "hinge"

    def _settings(self) -> Settings:
        return self._with_steps(self.loss, 0, 0, (2, _radius(1 / self._lbd() ** 0.5)))


class OnlineLogisticRegressionClassifier(_Classic):
    """Projected online logistic regression, for two classes coded -1 and +1.

    At the t-th row it adds ``y x / (1 + exp(y w.x)) / sqrt(t)`` to w and projects onto the L1 ball
    of radius ``1 / lbd**2``. By default it makes one pass, in order and without an intercept. The
    other options are those of `OnlineGLMClassifier`.
    """

    loss = "logistic"

    def _settings(self) -> Settings:
        return self._with_steps(self.loss, 0, 0, (1, _radius(1 / self._lbd() ** 2)))
