"""Estimators that choose alpha by cross-validation."""

from typing import Any

from ..losses import Loss
from ..penalties import BlockPenalty
from .base import Classifier, Regressor, with_several_targets
from .glm import GLMClassifier, GLMRegressor
from .searching import _GLMCV


class GLMClassifierCV(_GLMCV, Classifier):
    """`GLMClassifier`, with alpha and `l1_ratio` chosen by cross-validation.

    All folds run in parallel over the one X. Standardising and balanced class weights are learnt
    inside each fold. The options not listed here are those of `GLMClassifier`.

    Parameters
    ----------
    alphas, alpha_min_ratio
        As in `glm_path`, but where unequal scales make the default grid much deeper, it gets
        more alphas too. An automatic grid grows while its smallest alpha clearly wins, and `fit`
        warns if the score does not level off.
    l1_ratio : float or list, optional
        For "elasticnet" and "sparse_group". Each value gets its own automatic grid.
    cv : int, "loo", splitter or iterable of (train, test)
        A count gives shuffled folds, stratified for a classifier. "loo" leaves out each row in
        turn, at about the cost of one path: exactly for a least-squares ridge, and approximately
        for other smooth losses under "l1", "l2" and "elasticnet".
    random_state : int or RandomState, optional
        Shuffles the folds of a count. None is the seed 0, so every run has the same folds.
    scoring : str or callable, optional
        Any scikit-learn scorer; by default minus the mean held-out deviance, twice the loss.
        "deviance_explained" is the share of that which the model explains.
    selection : {"best", "1se"}
        The best mean score, or the largest alpha within one standard error of it. Ties go to the
        larger alpha.
    relax : bool
        Blends each fit with an unpenalised one on the columns that it selects, and chooses the
        penalised fit's share `gamma_` from 0, 0.25, 0.5, 0.75 and 1 together with alpha.
    max_features : int, optional
        The grid ends before the fit on all rows has more non-zero coefficients than this.
    keep_folds : bool
        Adds `oof_predictions_` and `selection_frequency_`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The choice, at which `coef_`, `intercept_`, `gap_` and the rest are fitted on all rows.
    alpha_best_, alpha_1se_ : float
        What each `selection` chooses.
    alphas_ : ndarray of shape (n_alphas,), or (n_l1_ratios, n_alphas) for a list of ratios
    path_ : GLMPath
        The path on all rows, at `l1_ratio_` and `gamma_`.
    oof_predictions_ : ndarray
        Each row's held-out prediction at the choice, averaged over the splits that test it; NaN if
        none does. It is that of `predict_proba`, or without one `decision_function`; for a
        regressor, that of `predict`.
    selection_frequency_ : ndarray of shape (n_features,)
        The share of the splits whose fit at the choice uses each column. "loo" has none.
    cv_results_ : dict of arrays
        A row for each ratio and alpha: ``alpha``, ``l1_ratio``, ``mean_test_score``,
        ``std_test_score``, ``sem_test_score``, ``split<k>_test_score`` and ``n_nonzero``.
    """

    _plain = GLMClassifier

    def __init__(
        self,
        loss: str | Loss = "logistic",
        penalty: str | BlockPenalty = "l1",
        alphas: Any = 100,
        *,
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
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 200,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._store_parameters(locals())


class GLMRegressorCV(_GLMCV, Regressor):
    """`GLMRegressor`, with alpha and `l1_ratio` chosen by cross-validation.

    The search's options and results are those of `GLMClassifierCV`. A negative binomial without a
    theta gets one from a first search. The second holds it, as `theta_`, for every fold and alpha.

    Parameters
    ----------
    alpha_per_target : bool
        With several targets, chooses an alpha for each, and `alpha_` is an array. Otherwise they
        share the one with the best mean of their scores.
    """

    _plain = GLMRegressor

    def __init__(
        self,
        loss: str | Loss = "squared",
        penalty: str | BlockPenalty = "l1",
        alphas: Any = 100,
        *,
        alpha_min_ratio: float | None = None,
        l1_ratio: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        selection: str = "best",
        relax: bool = False,
        max_features: int | None = None,
        keep_folds: bool = False,
        alpha_per_target: bool = False,
        formula: str | None = None,
        missing: str = "error",
        unseen: str = "error",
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
        verbose: int = False,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        return with_several_targets(super().__sklearn_tags__())
