"""Regularisation paths."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .. import _core
from .._backends import predict as _predict
from .._backends.dispatch import lazy_on_dask, make_problem
from .._input.checks import Floats
from .._input.frames import column_keys, column_names, naming_columns, validate_columns
from .._input.rows import Inputs, check_offset
from .._input.tables import collected
from .._spec.coefficients import unflattened
from .._spec.grid import Places, make_grids
from .._spec.options import GridOptions, PenaltyOptions, fit_options, read_options, term_options
from .._spec.penalty import make_penalty
from .._spec.problem import Problem, solve_path
from .._storage import Saveable
from .._terms.encoding import CoefNames, Encoding
from .._terms.predicting import read_design
from ..losses import Loss
from ..losses._base import _has_probabilities
from ..penalties import BlockPenalty
from .convergence import warn_unless_converged
from .terms import coef_names, coef_terms, design_matrix
from .theta import theta_path, warn_unless_settled


def _check_names(X: Any, fitted: NDArray[np.object_] | None) -> None:
    """Where both have names, with the error that an estimator gives."""
    if fitted is not None and column_names(X) is not None:
        estimator = BaseEstimator()
        estimator.feature_names_in_ = fitted
        validate_columns(estimator, X, reset=False)


@dataclass(frozen=True, eq=False)
class GLMPath(Saveable):
    """One model for each alpha. Every array, and every prediction, has the alphas first.

    Attributes
    ----------
    alphas, intercepts, gaps, converged, n_iter : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_alphas, n_features)
        With more than two classes, `coefs` and `intercepts` have an axis for them, second.
    classes : ndarray, or None for a regression
    feature_names : ndarray of shape (n_features,), or None if X had none
    coef_names, coef_terms : ndarray of str
        The name and the term of each column of `coefs`.
    scales : ndarray of shape (n_features,), or None without `standardize`
        The columns' deviations. ``coefs * scales`` are the standardised coefficients.
    loss : str or Loss
    thetas : ndarray of shape (n_alphas,) for the negative binomial, or else None
    """

    loss: str | Loss
    alphas: Floats = field(repr=False)
    coefs: Floats = field(repr=False)
    intercepts: Floats = field(repr=False)
    gaps: Floats = field(repr=False)
    converged: NDArray[np.bool_] = field(repr=False)
    n_iter: NDArray[np.int64] = field(repr=False)
    classes: NDArray[Any] | None
    feature_names: NDArray[np.object_] | None = field(repr=False)
    needs_offset: bool = field(repr=False)
    n_jobs: int | None = field(repr=False)
    thetas: Floats | None = field(default=None, repr=False)
    #: What was learnt of a frame with factors or a formula.
    _encoding: Encoding | None = field(default=None, repr=False)
    scales: Floats | None = field(default=None, repr=False)

    @property
    def coef_names(self) -> NDArray[np.object_]:
        return coef_names(self._encoding, self.feature_names, self.coefs.shape[-1])

    @property
    def coef_terms(self) -> NDArray[np.object_]:
        return coef_terms(self._encoding, self.feature_names, self.coefs.shape[-1])

    def design_matrix(self, X: Any) -> Any:
        """As that of the estimators."""
        X = collected(X)
        if self._encoding is None:
            _check_names(X, self.feature_names)
        return design_matrix(self._encoding, X)

    def _linear_prediction(self, X: Any, offset: Any) -> Floats:
        if self._encoding is None:
            _check_names(X, self.feature_names)
        check_offset(X, offset, needed=self.needs_offset)
        matrix, offset = read_design(self._encoding, X, offset)
        coefs = self.coefs.reshape(len(self.alphas), -1, self.coefs.shape[-1])
        with naming_columns(
            column_keys(X) if self._encoding is None else CoefNames(self._encoding)
        ):
            return _predict.class_scores(matrix, coefs, self.intercepts, offset, self.n_jobs)

    @lazy_on_dask(axis=1)
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Linear predictions of shape (n_alphas, n_samples), or with a last axis of classes."""
        z = self._linear_prediction(X, offset)
        return z if self.classes is None else _predict.margins(z, self.loss)

    @lazy_on_dask(axis=1)
    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The classes or the means, of shape (n_alphas, n_samples)."""
        z = self.decision_function(X, offset)
        if self.classes is None:
            return _predict.means(z, self.loss)
        return _predict.labels(z, self.classes)

    @lazy_on_dask(axis=1)
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """The classes' probabilities, of shape (n_alphas, n_samples, n_classes)."""
        if self.classes is None or not _has_probabilities(self):
            raise ValueError(f"loss={self.loss!r} gives no probabilities; use predict")
        z = _predict.log_odds(self._linear_prediction(X, offset), self.loss)
        return _predict.probabilities(z, self.classes)


def _column_scales(problem: Problem) -> Floats:
    """The deviations; without an intercept, the root mean squares."""
    scales = next(iter(problem.scales()))
    centres = 0.0 if problem.options.fit_intercept else scales.means
    width = problem.shape[1] if problem.encoding is None else problem.encoding.n_columns
    return np.asarray(np.hypot(scales.deviations, centres)[:width])


def assemble_path(
    pieces: Sequence[_core.Path],
    places: Places,
    coefs: Floats,
    problem: Problem,
    X: Any,
    *,
    standardize: bool,
) -> GLMPath:
    """Joins solved pieces end to end, with their k-th solution at `places[k]` as in `coefs`."""
    order = np.argsort(places)
    alphas, intercepts, gaps, n_iter = (
        np.concatenate([getattr(piece, name) for piece in pieces])[order]
        for name in ("alphas", "intercepts", "gaps", "iterations")
    )
    coefs, intercepts = unflattened(problem, coefs, intercepts)
    theta = problem.options.loss._theta
    return GLMPath(
        loss=problem.options.given_loss,
        alphas=alphas,
        coefs=coefs,
        intercepts=intercepts,
        gaps=gaps,
        converged=gaps <= problem.options.tol,
        n_iter=n_iter,
        classes=problem.classes,
        feature_names=column_names(X),
        needs_offset=problem.needs_offset,
        n_jobs=problem.options.n_jobs,
        thetas=None if theta is None else np.full(len(alphas), theta),
        _encoding=problem.encoding,
        scales=_column_scales(problem) if standardize else None,
    )


def glm_path(
    X: Any,
    y: Any = None,
    *,
    loss: str | Loss,
    penalty: str | BlockPenalty = "l1",
    alphas: Any = 100,
    alpha_min_ratio: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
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
    solver: str = "auto",
    tol: float = 1e-6,
    max_iter: int = 200,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = False,
) -> GLMPath:
    """Fits one model for each alpha, each to a certified optimum.

    The options not listed here are those of `GLMClassifier` and its `fit`.

    Parameters
    ----------
    loss : str, or an object from `rustglm.losses`
        Any of `GLMClassifier` or `GLMRegressor`.
    alphas : int or array
        The values, which are all solved and come back in this order; or a count, for a grid that
        falls geometrically from the smallest alpha that zeroes every penalised coefficient. A
        ridge has no such alpha, and starts at 1000 times the lasso's.
    alpha_min_ratio : float, optional
        The last alpha of an automatic grid over its first. By default 1e-4 if X has more rows
        than columns, else 1e-2; for a ridge, a thousandth of that. The default falls by a
        further decade for each whole factor of ten between the columns' scales.
    """
    given = SimpleNamespace(**locals())
    X, options, terms = collected(X), fit_options(given, None), term_options(given, penalised=True)
    problem = make_problem(options, Inputs(X, y, sample_weight, offset), terms)
    checked = make_penalty(read_options(PenaltyOptions, given), problem)
    (grid,), places = make_grids(
        GridOptions(alphas, alpha_min_ratio), [checked], problem, exact_count=True
    )
    if problem.options.loss._estimates_theta:
        pieces, coefs, fits = theta_path(problem, checked, grid, places.tolist())
        warn_unless_converged(pieces, problem)
        warn_unless_settled(fits, problem)
        path = assemble_path(pieces, places, coefs, problem, X, standardize=standardize)
        fits = [fits[k] for k in np.argsort(places)]
        gaps = np.where([fit.is_settled for fit in fits], path.gaps, np.inf)
        thetas = np.array([fit.theta for fit in fits])
        return replace(path, thetas=thetas, gaps=gaps, converged=gaps <= tol)
    solved, coefs = solve_path(problem, checked, grid, places.tolist(), None, verbose)
    warn_unless_converged([solved], problem)
    return assemble_path([solved], places, coefs, problem, X, standardize=standardize)
