"""Estimators for one value of alpha."""

from typing import Any, Self, cast

import numpy as np

from .._backends.local import LocalProblem
from .._inference.measure import UNCONVERGED, measure
from .._inference.options import PENALISED, read_request
from .._inference.record import Statistics
from .._input.checks import non_negative, number, vector
from .._input.rows import Inputs
from .._input.tables import collected
from .._spec.coefficients import unflattened
from .._spec.options import PenaltyOptions, is_zero, read_options
from .._spec.penalty import make_penalty
from .._spec.problem import Problem
from .._spec.records import Penalty, Point
from .._storage import Schema
from ..losses import Loss
from ..penalties import BlockPenalty
from .absorbing import fit_absorbed
from .base import Classifier, Regressor, with_several_targets
from .convergence import warn_unless_converged
from .firth import FirthFit, warn_unless_stationary
from .reports import Reporting
from .single import Fit, fit_model
from .theta import warn_unless_settled

_OF_AN_OLD_FIT = "the model was fitted by a release that kept no statistics; fit it again"


class _GLM(Reporting):
    _schema = Schema(added={"_statistics": _OF_AN_OLD_FIT})
    alpha: Any

    def _alpha(self, problem: Problem) -> float:
        if self.alpha is not None:
            alpha = number(self.alpha, "alpha")
            if self.penalty == "firth" or (self.penalty == "none" and alpha != 0):
                raise ValueError(
                    f"alpha has no effect with penalty={self.penalty!r}; leave it as None"
                )
            return alpha
        if self.penalty == "firth":
            return 0.0
        if self.penalty != "none" and problem.classes is not None:
            return 1 / problem.total_weight
        if self.penalty not in ("none", "l2"):
            raise ValueError(
                f"penalty={self.penalty!r} needs an alpha; {self._declared_by.__name__}CV chooses "
                "one by cross-validation"
            )
        return 0.0

    def _own_alphas(self, problem: Problem, penalty: Penalty) -> list[float]:
        """Each target's alpha if they must be fitted one at a time, and else none."""
        size = problem.outputs.size
        if np.ndim(self.alpha) == 0 or self.penalty in ("none", "firth"):
            is_apart = self.penalty == "firth" or problem.options.loss._estimates_theta
            return [self._alpha(problem)] * size if is_apart and not penalty.joins_outputs else []
        if penalty.joins_outputs:
            raise ValueError(
                f"alpha must be one number, as penalty={self.penalty!r} spans the targets"
            )
        return list(non_negative(vector(self.alpha, "alpha", size), "alpha"))

    def _fit_each(self, problem: LocalProblem, penalty: Penalty, alphas: list[float]) -> list[Fit]:
        start, is_firth = self._warm_start(problem), self.penalty == "firth"
        starts = (
            [None] * len(alphas) if start is None else map(Point, *unflattened(problem, *start))
        )
        return [
            fit_model(problem.of_target(target), penalty, alpha, own, is_firth=is_firth)
            for target, (alpha, own) in enumerate(zip(alphas, starts, strict=True))
        ]

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        clusters: Any = None,
    ) -> Self:
        """Fits the model. After an error, an earlier fit is as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,), or (n_samples, n_targets) for a regressor
            Left out if the formula has a left side.
        sample_weight : array of shape (n_samples,), optional
            A weight of 3 counts as three copies of the row.
        offset : array of shape (n_samples,), optional
            Added to the linear prediction, such as the log of the exposure. Predictions then
            need one too.
        clusters : one or two columns of labels, optional
            Rows with one label may be correlated. The covariance is then R's ``sandwich::vcovCL``.
        """
        X = collected(X)
        penalised = self._classifies if self.alpha is None else not is_zero(self.alpha)
        problem = self._problem(Inputs(X, y, sample_weight, offset), penalised=penalised)
        penalty = make_penalty(read_options(PenaltyOptions, self), problem)
        alphas = self._own_alphas(problem, penalty) if problem.outputs.are_targets else []
        alpha, start = max(alphas) if alphas else self._alpha(problem), self._warm_start(problem)
        request = read_request(self, problem, (penalty, alpha), X, clusters)
        statistics: Statistics | str
        if problem.encoding is not None and problem.encoding.effects:
            if self.penalty == "firth":
                raise ValueError("fixed effects after | cannot be fitted with penalty='firth'")
            if problem.outputs.are_targets:
                raise ValueError("fixed effects after | take one target; fit one at a time")
            path, point, statistics = fit_absorbed(
                cast(LocalProblem, problem), penalty, alpha, request
            )
            fits = [Fit(*point, path.gaps[0], path.iterations[0], path)]
        elif alphas:
            fits = self._fit_each(cast(LocalProblem, problem), penalty, alphas)
            point = Point(
                np.array([fit.coef for fit in fits]), cast(Any, [fit.intercept for fit in fits])
            )
            statistics = cast(str, request)
        else:
            fits = [
                fit := fit_model(problem, penalty, alpha, start, is_firth=self.penalty == "firth")
            ]
            point = Point(fit.coef, fit.intercept)
            statistics = (
                measure(problem, request, penalty, fit.path, point) if fit.path else PENALISED
            )
        thetas = [fit.theta for fit in fits if fit.theta]
        self._set_model(X, problem, *point)
        if alphas and thetas:
            self.theta_ = np.array([own.theta for own in thetas])
        self._statistics = statistics if all(own.is_settled for own in thetas) else UNCONVERGED
        self.n_iter_, self.gap_ = max(fit.n_iter for fit in fits), max(fit.gap for fit in fits)
        self.converged_ = self.gap_ <= problem.options.tol
        warn_unless_converged([fit.path for fit in fits if fit.path], problem)
        warn_unless_settled(thetas, problem)
        if fits[0].firth:
            warn_unless_stationary(
                cast(FirthFit, max(fits, key=lambda fit: fit.gap).firth), problem
            )
        return self


class GLMClassifier(_GLM, Classifier):
    """A linear classifier that minimises ``mean loss + alpha * penalty``, with a certificate.

    With no arguments it solves the problem of scikit-learn's ``LogisticRegression()``.

    Parameters
    ----------
    loss : str, or an object from `rustglm.losses`
        "logistic", which is multinomial for more than two classes; or "hinge", "quadratic_hinge",
        "smoothed_hinge" or "modified_huber", which fit each class against the rest.
        `Binomial("probit")` and `Binomial("cloglog")` take two classes.
    penalty : str, or an object from `rustglm.penalties`
        "l2" (half the squared norm), "l1", "elasticnet", "none", "group", "sparse_group", "tv",
        "slope", "binarsity" or "multitype". The intercept is never penalised. "firth" is Jeffreys'
        penalty on all of a logistic or binomial model, and takes no alpha.
    alpha : float, optional
        The penalty's strength; by default 1 over the total weight of the rows.
    l1_ratio : float, optional
        The share of L1 in "elasticnet" and "sparse_group"; by default 0.5.
    formula : str, optional
        The terms of a frame, such as ``"y ~ C(age) * sex + bs(value, df=5) + offset(log(t))"``.
        By default each column is a term, and text and categories are factors. Factors after a
        bar, as in ``"y ~ x | firm + year"``, are fixed effects.
    missing : {"error", "indicator"}
        "indicator" gives a factor one more level, and a number its mean and an indicator column.
    unseen : {"error", "zero"}
        "zero" gives no effect to a level that `fit` did not see.
    penalty_factor : array of shape (n_features,), optional
        Multiplies each coefficient's term. 0 leaves it unpenalised; infinity holds it at zero.
        Like the next two options, it may be a dict or a Series by term or coefficient name.
    feature_groups : array of shape (n_features,), optional
        Each column's group, for "group", "sparse_group" and "binarsity". A multinomial's groups
        span all classes, and a regressor's all targets; by default each then has one column. With
        factors or a formula, the groups default to the terms.
    bounds : (lower, upper), optional
        Each is None, a number or an array of shape (n_features,), on the scale of `coef_`.
    fit_intercept : bool
    standardize : bool
        Penalises each coefficient times its column's weighted deviation (its root mean square,
        without an intercept). X is not copied, and `coef_` is on its scale.
    class_weight : "balanced" or dict, optional
        Multiplies the sample weights. "balanced" gives every class the same total.
    covariance : {"auto", "classical", "quasi", "HC0", "HC1", "HC2", "HC3"} or None
        That of `summary`. "auto" is classical for an unpenalised likelihood of up to 2,000
        coefficients, and else None, which computes no statistics. See docs/inference.md.
    weight_kind : {"frequency", "precision"}, optional
        Whether a weight counts copies of its row, or divides its variance as in R. It is needed
        only for the statistics in which the two differ.
    solver : {"auto"}
    tol : float
        The largest `gap_` that counts as converged.
    max_iter : int
        The most Newton steps; for a loss with a kink, the most smooth problems.
    warm_start : bool
        Starts from the last fit's coefficients.
    random_state : int or RandomState, optional
        The "auto" solver draws no random numbers.
    n_jobs : int, optional
        Threads; by default all usable cores, or ``OMP_NUM_THREADS``. It never changes the result.
    verbose : bool or {0, 1, 2}
        True or 1 shows a progress bar. 2 also prints the methods that the solver chooses.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for more than two
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray
    coef_names_, coef_terms_ : ndarray of str
        The name and the term of each column of `coef_`.
    selected_terms_ : list of str
        The terms that are not zero.
    fixed_effects_ : dict of pandas.Series
        The effect of each level of each factor after the formula's bar.
    gap_ : float
        A bound on how far the objective is above its minimum, relative to its value. With fixed
        effects it is an estimate.
    converged_ : bool
        Whether ``gap_ <= tol``. If not, `fit` warns and gives the cause.
    n_iter_ : int
    covariance_, deviance_, null_deviance_, dispersion_, loglik_, aic_, bic_
        Of an unpenalised fit, as R gives them.
    """

    def __init__(
        self,
        loss: str | Loss = "logistic",
        penalty: str | BlockPenalty = "l2",
        alpha: float | None = None,
        *,
        l1_ratio: float | None = None,
        formula: str | None = None,
        missing: str = "error",
        unseen: str = "error",
        penalty_factor: Any = None,
        feature_groups: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None,
        covariance: str | None = "auto",
        weight_kind: str | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._store_parameters(locals())


class GLMRegressor(_GLM, Regressor):
    """A regression model that minimises ``mean loss + alpha * penalty``, with a certificate.

    With no arguments it solves the problem of scikit-learn's ``LinearRegression()``. The options
    not listed here are those of `GLMClassifier`.

    Parameters
    ----------
    loss : str, or an object from `rustglm.losses`
        "squared" (half the squared residual), "poisson", "negative_binomial", "binomial", "gamma",
        "tweedie", "huber", "absolute", "quantile" or "epsilon_insensitive".
    alpha : float, optional
        The penalty's strength. It is 0 by default under "l2"; the other penalties need a value.
        Several targets may each have their own, unless the penalty spans them.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,), or (n_targets, n_features)
    intercept_ : float, or ndarray of shape (n_targets,)
    theta_ : float
        Only for the negative binomial. It is infinite where there is no overdispersion.
    coef_names_, coef_terms_, selected_terms_, gap_, converged_, n_iter_, covariance_ and the rest
        As in `GLMClassifier`.
    """

    def __init__(
        self,
        loss: str | Loss = "squared",
        penalty: str | BlockPenalty = "l2",
        alpha: float | None = None,
        *,
        l1_ratio: float | None = None,
        formula: str | None = None,
        missing: str = "error",
        unseen: str = "error",
        penalty_factor: Any = None,
        feature_groups: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        covariance: str | None = "auto",
        weight_kind: str | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())
