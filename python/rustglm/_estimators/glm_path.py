"""Fits a regularisation path."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._backends.dispatch import make_problem
from .._inference.measure import null_loss
from .._input.rows import Inputs
from .._input.tables import collected
from .._selection.limit import grid_values, limited_path, nonzeros_of, read_limit, within
from .._spec.grid import make_grids, ranks
from .._spec.options import GridOptions, PenaltyOptions, fit_options, read_options, term_options
from .._spec.penalty import make_penalty
from .._spec.problem import Problem, solve_path
from ..losses import Cox, Loss
from ..penalties import BlockPenalty
from .base import LinearModel
from .convergence import warn_unless_converged
from .cox import CoxRegressor
from .glm import GLMClassifier, GLMRegressor
from .path import GLMPath, assemble_path, deviance_explained
from .theta import ThetaFit, theta_path, warn_unless_settled


def _unfitted(given: SimpleNamespace, problem: Problem) -> LinearModel:
    """The plain estimator with the path's options."""
    if isinstance(loss := problem.options.loss, Cox):
        return CoxRegressor._with_options_of(SimpleNamespace(**vars(given) | {"ties": loss.ties}))
    return (GLMRegressor if problem.classes is None else GLMClassifier)._with_options_of(given)


def glm_path(
    X: Any,
    y: Any = None,
    *,
    loss: str | Loss,
    penalty: str | BlockPenalty = "l1",
    alphas: Any = 100,
    alpha_min_ratio: float | None = None,
    max_features: int | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    ties: str | None = None,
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
        Any of `GLMClassifier` or `GLMRegressor`; or "cox", which takes the y and the `ties` of
        `CoxRegressor`.
    alphas : int or array
        The values, which are all solved and come back in this order; or a count, for a grid that
        falls geometrically from the smallest alpha that zeroes every penalised coefficient. A
        ridge has no such alpha, and starts at 1000 times the lasso's.
    alpha_min_ratio : float, optional
        The last alpha of an automatic grid over its first. By default 1e-4 if X has more rows
        than columns, else 1e-2; for a ridge, a thousandth of that. The default falls by a
        further decade for each whole factor of ten between the columns' scales.
    max_features : int, optional
        The path ends before the first alpha at which more coefficients than this are not 0.
    """
    given = SimpleNamespace(**locals())
    if ties is not None:
        if loss != "cox":
            raise ValueError(f"ties goes with loss='cox'; leave it as None with loss={loss!r}")
        given.loss = Cox(ties)
    X, options, terms = collected(X), fit_options(given, None), term_options(given, penalised=True)
    problem = make_problem(options, Inputs(X, y, sample_weight, offset), terms)
    checked = make_penalty(read_options(PenaltyOptions, given), problem)
    (grid,), places = make_grids(
        GridOptions(alphas, alpha_min_ratio), [checked], problem, exact_count=True
    )
    most = read_limit(max_features, problem)
    plain = _unfitted(given, problem)
    fits: list[ThetaFit] = []
    if most is None and not problem.options.loss._estimates_theta:
        solved, coefs = solve_path(problem, checked, grid, places.tolist(), None, verbose)
        pieces = [solved]
    else:
        if problem.options.loss._estimates_theta:
            pieces, coefs, fits = theta_path(problem, checked, grid, most)
        else:
            pieces, coefs = limited_path(
                problem, checked, grid_values(problem, checked, grid), most
            )
        places = ranks(places[: within(nonzeros_of(coefs, problem), most).sum()])
        coefs = coefs[np.argsort(places)]
    warn_unless_converged(pieces, problem)
    warn_unless_settled(fits, problem)
    path = assemble_path(pieces, places, problem, X, plain, coefs)
    if not fits:
        return path
    fits = [fits[k] for k in np.argsort(places)]
    gaps = np.where([fit.is_settled for fit in fits], path.gaps, np.inf)
    thetas = np.array([fit.theta for fit in fits])
    nulls = np.array([null_loss(problem, pieces[k]) for k in np.argsort(places)])
    explained = deviance_explained([pieces[k].losses[0] for k in np.argsort(places)], nulls)
    return replace(
        path, thetas=thetas, gaps=gaps, converged=gaps <= tol, deviance_explained=explained
    )
