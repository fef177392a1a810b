"""Estimators for one value of alpha."""

from typing import Any, Self

import numpy as np

from . import _core
from ._base import Classifier, LinearModel, Regressor
from ._checks import number
from ._convergence import warn_unless_converged
from ._penalty import make_penalty
from ._problem import Problem, make_problem
from ._runtime import Runtime, progress, thread_count


class _GLM(LinearModel):
    alpha: float | None

    def _alpha(self, problem: Problem) -> float:
        if self.alpha is not None:
            alpha = number(self.alpha, "alpha")
            if self.penalty == "none" and alpha != 0:
                raise ValueError("alpha has no effect with penalty='none'; leave it as None")
            return alpha
        if self.penalty != "none" and problem.classes is not None:
            return 1 / problem.total_weight
        if self.penalty not in ("none", "l2"):
            raise ValueError(
                f"penalty={self.penalty!r} needs an alpha; GLMRegressorCV chooses one by "
                "cross-validation"
            )
        return 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fits the model. After an error, an earlier fit is as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            A weight of 3 counts as three copies of the row.
        offset : array of shape (n_samples,), optional
            Added to the linear prediction, such as the log of the exposure. Predictions then
            need one too.
        """
        problem = make_problem(self, self._losses, X, y, sample_weight, offset)
        n_features = problem.matrix.shape[1]
        penalty = make_penalty(self, self.l1_ratio, n_features)
        alphas, start = np.array([self._alpha(problem)]), self._warm_start(n_features)
        threads = thread_count(self.n_jobs, problem.matrix.values.size)
        coefs = np.zeros((1, n_features))
        with progress(self.verbose) as bar:
            runtime = Runtime(threads, bar.expect(1))
            path = _core.fit_path(problem, penalty, alphas, start, (coefs, [0]), runtime)
        self._set_model(X, problem, coefs[0], path.intercepts[0])
        self.n_iter_, self.gap_ = path.iterations[0], path.gaps[0]
        self.converged_ = self.gap_ <= problem.tol
        warn_unless_converged([path], problem)
        return self


class GLMClassifier(_GLM, Classifier):
    """A linear classifier that minimises ``mean loss + alpha * penalty``, with a certificate.

    With no arguments it solves the problem of scikit-learn's ``LogisticRegression()``.

    Parameters
    ----------
    loss : {"logistic"}
    penalty : {"l2", "l1", "elasticnet", "none"}
        "l2" is half the squared norm. The intercept is never penalised.
    alpha : float, optional
        The penalty's strength; by default 1 over the total weight of the rows.
    l1_ratio : float, optional
        The elastic net's share of L1; by default 0.5.
    penalty_factor : array of shape (n_features,), optional
        Multiplies each coefficient's term. 0 leaves it unpenalised; infinity holds it at zero.
    feature_groups : None
        For group penalties; the penalties above refuse it.
    bounds : (lower, upper), optional
        Each is None, a number or an array of shape (n_features,), on the scale of `coef_`.
    fit_intercept : bool
    standardize : bool
        Penalises each coefficient times its column's weighted deviation (its root mean square,
        without an intercept). X is not copied, and `coef_` is on its scale.
    class_weight : "balanced" or dict, optional
        Multiplies the sample weights. "balanced" gives both classes the same total.
    solver : {"auto"}
    tol : float
        The largest `gap_` that counts as converged.
    max_iter : int
        The most Newton steps.
    warm_start : bool
        Starts from the last fit's coefficients.
    random_state : int or RandomState, optional
        The "auto" solver draws no random numbers.
    n_jobs : int, optional
        Threads; by default all usable cores, or ``OMP_NUM_THREADS``. It never changes the result.
    verbose : bool
        Shows a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features)
    intercept_ : ndarray of shape (1,)
    classes_ : ndarray of shape (2,)
    gap_ : float
        A bound on how far the objective is above its minimum, relative to its value.
    converged_ : bool
        Whether ``gap_ <= tol``. If not, `fit` warns and gives the cause.
    n_iter_ : int
    """

    def __init__(
        self,
        loss: str = "logistic",
        penalty: str = "l2",
        alpha: float | None = None,
        *,
        l1_ratio: float | None = None,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


class GLMRegressor(_GLM, Regressor):
    """A regression model that minimises ``mean loss + alpha * penalty``, with a certificate.

    With no arguments it solves the problem of scikit-learn's ``LinearRegression()``. The options
    not listed here are those of `GLMClassifier`.

    Parameters
    ----------
    loss : {"squared", "poisson"}
        Half the squared residual, or half the Poisson deviance with a log link.
    alpha : float, optional
        The penalty's strength. It is 0 by default under "l2"; the other penalties need a value.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    gap_, converged_, n_iter_
        As in `GLMClassifier`.
    """

    def __init__(
        self,
        loss: str = "squared",
        penalty: str = "l2",
        alpha: float | None = None,
        *,
        l1_ratio: float | None = None,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())
