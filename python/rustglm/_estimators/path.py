"""The models along a regularisation path."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .. import _core
from .._backends import predict as _predict
from .._backends.dispatch import lazy_on_dask
from .._inference.measure import null_loss
from .._input.checks import Floats, number
from .._input.frames import column_keys, column_names, naming_columns, validate_columns
from .._input.rows import check_offset
from .._input.tables import collected
from .._spec.coefficients import point_at, unflattened
from .._spec.grid import Places
from .._spec.problem import Problem
from .._storage import Saveable
from .._terms.encoding import CoefNames, Encoding
from .._terms.predicting import read_design
from ..losses import Loss
from ..losses._base import _has_probabilities
from .base import LinearModel
from .terms import coef_names, coef_terms, design_matrix

#: An alpha that was printed with seven digits still finds its place.
_SAME_ALPHA = 1e-6
#: A null loss below this is the solver's floor, where y is constant.
_LEAST_LOSS = 1e-300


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
        Several targets, or more than two classes, give `coefs` and `intercepts` a second axis.
    deviance_explained : ndarray of shape (n_alphas,)
        1 less the deviance over that of the intercept and offset alone, on the rows of the fit.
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
    #: None in a path that was saved before it had them.
    deviance_explained: Floats | None = field(default=None, repr=False)
    #: An unfitted estimator with the options of the fit.
    _plain: LinearModel | None = field(default=None, repr=False)
    #: What a search chose, by the name of its rule. They leave their encoding to the path.
    _choices: dict[str, LinearModel] | None = field(default=None, repr=False)

    @property
    def coef_names(self) -> NDArray[np.object_]:
        return coef_names(self._encoding, self.feature_names, self.coefs.shape[-1])

    @property
    def coef_terms(self) -> NDArray[np.object_]:
        return coef_terms(self._encoding, self.feature_names, self.coefs.shape[-1])

    def _place(self, alpha: Any) -> int:
        if isinstance(alpha, str):
            rules = "'best', '1se' or " if self._choices else ""
            raise ValueError(
                f"alpha must be {rules}one of the path's alphas; got {alpha!r}"
                + ("" if self._choices else ". Only a CV estimator chooses among them")
            )
        place = int(np.abs(self.alphas - number(alpha, "alpha")).argmin())
        if not np.isclose(alpha, self.alphas[place], rtol=_SAME_ALPHA, atol=0):
            raise ValueError(
                f"alpha={alpha:.8g} is not one of the path's alphas; the nearest is "
                f"{self.alphas[place]:.8g}. For another, fit a plain estimator"
            )
        return place

    def at(self, alpha: float | str) -> Any:
        """The plain, fitted estimator at one of `alphas`. It needs no data.

        The path of a CV estimator also takes "best" and "1se".
        """
        if isinstance(alpha, str) and self._choices and alpha in self._choices:
            model = deepcopy(self._choices[alpha])
            model._encoding = self._encoding
            return model
        place = self._place(alpha)
        if self._plain is None:
            raise ValueError("this path was saved without its options; compute it again to use at")
        model = deepcopy(self._plain).set_params(alpha=float(self.alphas[place]))
        coef, intercept = self.coefs[place].copy(), self.intercepts[place].tolist()
        model._set_coefficients(coef, intercept, self.classes, self._encoding)
        model._fitted_loss, model._needs_offset = self.loss, self.needs_offset
        if self.feature_names is not None:
            model.feature_names_in_ = self.feature_names
        if self.thetas is not None:
            model.theta_ = float(self.thetas[place])
        model.gap_, model.n_iter_ = float(self.gaps[place]), int(self.n_iter[place])
        model.converged_ = bool(self.converged[place])
        return model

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
        """Linear predictions of shape (n_alphas, n_samples), or with a last axis of outputs."""
        z = self._linear_prediction(X, offset)
        return z if self.classes is None else _predict.margins(z, self.loss)

    @lazy_on_dask(axis=1)
    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The classes or means, of shape (n_alphas, n_samples), or with a last axis of targets."""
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


def _gathered(
    pieces: Sequence[_core.Path], places: Places, problem: Problem
) -> tuple[Floats, Floats]:
    """The pieces' coefficients and intercepts, with the k-th solution's at `places[k]`."""
    size, d = problem.outputs.size, problem.shape[1]
    outputs = (size,) if size > 1 else ()
    coefs, intercepts = np.zeros((len(places), *outputs, d)), np.zeros((len(places), *outputs))
    solutions = ((path, k) for path in pieces for k in range(len(path.alphas)))
    for place, (path, k) in zip(places, solutions, strict=False):
        if outputs:
            coefs[place], intercepts[place] = unflattened(problem, *point_at(path, k, problem))
        else:
            path.scatter(k, coefs[place])
    if not outputs:
        intercepts[places] = np.concatenate([path.intercepts for path in pieces])[: len(places)]
    return coefs, intercepts


def deviance_explained(losses: Any, null: Any) -> Floats:
    """0 where there is nothing to explain."""
    return np.where(null > _LEAST_LOSS, 1 - np.divide(losses, np.maximum(null, _LEAST_LOSS)), 0.0)


def assemble_path(
    pieces: Sequence[_core.Path],
    places: Places,
    problem: Problem,
    X: Any,
    plain: LinearModel,
    coefs: Floats | None = None,
) -> GLMPath:
    """Joins solved pieces end to end, with their k-th solution at `places[k]`, and no others.

    `coefs` are in that order, if the pieces have handed theirs over.
    """
    order = np.argsort(places)
    alphas, intercepts, gaps, n_iter, losses = (
        np.concatenate([getattr(piece, name) for piece in pieces])[order]
        for name in ("alphas", "intercepts", "gaps", "iterations", "losses")
    )
    if coefs is None:
        coefs, intercepts = _gathered(pieces, places, problem)
    else:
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
        scales=_column_scales(problem) if plain.standardize else None,
        deviance_explained=deviance_explained(losses, null_loss(problem, pieces[0])),
        _plain=plain,
    )
