"""Cox's proportional hazards model."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn.utils.validation import check_is_fitted

from .._backends.cox import CoxProblem, make_timeline
from .._inference.baseline import BaselineHazard, baseline_hazard
from .._inference.summary import Estimates
from .._input.checks import Floats, floats, one_of, vector
from .._input.frames import check_aligned
from .._input.rows import Inputs
from .._input.survival import read_survival, refuse_dask_for_cox
from .._input.tables import collected
from .._input.targets import sample_weights
from .._spec.options import fit_options, term_options
from .._spec.problem import Problem
from .._storage import Schema
from .._terms.predicting import read_table
from .._terms.survival import strata_labels, with_strata
from ..losses import Cox
from ..losses._base import _lookup
from ..penalties import BlockPenalty
from .base import Regressor
from .glm import _GLM
from .reports import Reporting
from .searching import _GLMCV


class _Cox(Reporting, Regressor):
    _schema = Schema(("_baseline",))
    ties: str
    _baseline: BaselineHazard | None = None
    #: For the methods of the base classes. Each fit makes its loss from `ties`.
    loss, fit_intercept = "cox", False

    def _problem(self, inputs: Inputs, *, penalised: bool) -> Problem:
        if self.penalty == "firth":
            raise ValueError("penalty='firth' is for logistic and binomial fits, not Cox models")
        given = SimpleNamespace(**vars(self) | {"loss": Cox(self.ties), "fit_intercept": False})
        terms = term_options(given, penalised=penalised)
        return CoxProblem(fit_options(given, None), inputs, terms)

    def _set_model(self, X: Any, problem: Problem, coef: Floats, intercept: Any) -> None:
        assert isinstance(problem, CoxProblem)
        baseline = baseline_hazard(problem, coef)
        super()._set_model(X, problem, coef, intercept)
        self._baseline = baseline

    def _estimates(self) -> Estimates:
        estimates, facts = super()._estimates(), []
        if self._baseline is not None and self._baseline.strata is not None:
            facts.append(f"{len(self._baseline.strata):,} strata")
        title = ", ".join([type(self).__name__, f"{self._fitted_ties.title()}'s ties", *facts])
        return estimates._replace(title=title, intercept=None, ratio="hazard ratio")

    @property
    def _fitted_ties(self) -> str:
        loss = _lookup(self._fitted_loss)
        assert isinstance(loss, Cox)
        return loss.ties

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The risk score, ``X @ coef_ + offset``. A higher one means an earlier event."""
        refuse_dask_for_cox(X=X)
        return self._linear_prediction(collected(X), offset)

    def _outcomes(self, given: Inputs) -> tuple[Floats, NDArray[np.void], Floats]:
        """The rows' risk scores, their y with its strata, and their weights."""
        refuse_dask_for_cox(**given._asdict())
        X, y, weights, offset = self._scored(*given)
        scores, encoding = self.predict(X, offset), self._encoding
        check_aligned(X, sample_weight=weights)
        if encoding is not None and encoding.strata:
            y = with_strata(y, encoding.strata, read_table(encoding, X))
        weights = sample_weights(weights, len(scores))
        return scores, read_survival(y, len(scores)), weights / weights.sum()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """Harrell's concordance, as R's `concordance` gives it.

        It is the share of comparable pairs in which the row that fails first has the higher risk
        score. Pairs lie within a stratum, and tied scores count half.
        """
        scores, y, weights = self._outcomes(Inputs(X, y, sample_weight, offset))
        concordant, comparable = make_timeline(y, "breslow")[0].concordance(scores, weights)
        if not comparable:
            raise ValueError(
                "concordance needs an event at which another row is at risk; y has none"
            )
        return concordant / comparable

    def residuals(
        self,
        X: Any,
        y: Any = None,
        kind: str = "martingale",
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Floats:
        """Each row's residual, under the baseline hazard of these rows. It is 0 without weight.

        `kind` is "martingale" (the event less its expected count) or "deviance".
        """
        one_of(kind, "kind", ["martingale", "deviance"])
        scores, y, weights = self._outcomes(Inputs(X, y, sample_weight, offset))
        slopes = make_timeline(y, self._fitted_ties)[0].gradient(scores, weights)[1]
        found = -slopes / np.where(weights > 0, weights, np.inf)
        if kind == "deviance":
            squares = -2 * (found + xlogy(y["event"], y["event"] - found))
            found = np.sign(found) * np.sqrt(np.maximum(squares, 0))
        return np.asarray(found)

    def _fitted_baseline(self) -> BaselineHazard:
        check_is_fitted(self)
        if self._baseline is None:
            raise ValueError(
                "this model has no baseline hazard, which a path keeps only for 'best' and '1se'; "
                "fit it to the rows to get one"
            )
        return self._baseline

    @property
    def event_times_(self) -> Floats:
        """The distinct times of the fit's events, at which the curves step."""
        return np.unique(self._fitted_baseline().times)

    def predict_cumulative_hazard(
        self, X: Any, times: Any = None, strata: Any = None, offset: Any = None
    ) -> Floats:
        """Each row's cumulative hazard at each time, as R's `survfit` gives it.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        times : array of shape (n_times,), optional
            In any order; by default `event_times_`.
        strata : label or array of shape (n_samples,), optional
            Needed if the fit's y had strata. Those of a formula are read from X.
        offset : array of shape (n_samples,), optional

        Returns
        -------
        ndarray of shape (n_samples, n_times)
        """
        baseline, encoding = self._fitted_baseline(), self._encoding
        scores = self.predict(X := collected(X), offset)
        check_aligned(X, strata=strata)
        if encoding is not None and encoding.strata:
            if strata is not None:
                raise ValueError("strata has no effect, as the formula reads the strata from X")
            strata = strata_labels(encoding.strata, read_table(encoding, X))
        times = np.atleast_1d(self.event_times_ if times is None else floats(times, "times"))
        return baseline.cumulative(
            scores, vector(times, "times", len(times), infinite=True), strata
        )

    def predict_survival(
        self, X: Any, times: Any = None, strata: Any = None, offset: Any = None
    ) -> Floats:
        """The probability of no event up to each time: exp(-`predict_cumulative_hazard`)."""
        hazards = self.predict_cumulative_hazard(X, times, strata, offset)
        with np.errstate(under="ignore"):
            return np.exp(np.negative(hazards, out=hazards), out=hazards)


class CoxRegressor(_GLM, _Cox):
    """Cox regression: minimises ``-log partial likelihood / total weight + alpha * penalty``.

    With no arguments it fits the model of R's ``coxph``. y is `rustglm.Surv(time, event)`, which
    also takes entry times and strata. The options not listed here are those of `GLMRegressor`.
    See docs/survival.md.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        How events at one time enter the likelihood.
    formula : str, optional
        Such as ``"Surv(time, event) ~ age + C(stage) + strata(centre)"``. With late entry, the
        left side is ``Surv(entry, time, event)``.
    covariance : {"auto", "classical", "HC0"} or None
        "HC0" gives the robust errors of ``coxph``, and so does `clusters` in `fit`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The log hazard ratios. There is no intercept.
    event_times_ : ndarray
    gap_ : float
        An estimate of how far the objective is above its minimum, relative to half the mean
        deviance plus the penalty.
    covariance_, loglik_, aic_, bic_, deviance_, null_deviance_
        Of an unpenalised fit. The likelihood is the partial one.
    coef_names_, coef_terms_, selected_terms_, converged_, n_iter_
        As in `GLMClassifier`.
    """

    def __init__(
        self,
        penalty: str | BlockPenalty = "l2",
        alpha: float | None = None,
        *,
        ties: str = "efron",
        l1_ratio: float | None = None,
        formula: str | None = None,
        missing: str = "error",
        unseen: str = "error",
        penalty_factor: Any = None,
        feature_groups: Any = None,
        bounds: Any = None,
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


class CoxRegressorCV(_GLMCV, _Cox):
    """`CoxRegressor`, with alpha and `l1_ratio` chosen by cross-validation.

    The search's other options and its results are those of `GLMClassifierCV`.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test)
        A count gives shuffled folds, stratified by event. A splitter gets the events as its y.
    scoring : "concordance" or callable, optional
        By default a fold's score is the log partial likelihood of all rows less that of its
        training rows. A callable's models have the baseline hazard of the training rows.
    """

    _plain = CoxRegressor

    def __init__(
        self,
        penalty: str | BlockPenalty = "l1",
        alphas: Any = 100,
        *,
        ties: str = "efron",
        alpha_min_ratio: float | None = None,
        l1_ratio: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        selection: str = "best",
        relax: bool = False,
        max_features: int | None = None,
        keep_folds: bool = False,
        formula: str | None = None,
        missing: str = "error",
        unseen: str = "error",
        penalty_factor: Any = None,
        feature_groups: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._store_parameters(locals())
