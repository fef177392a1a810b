"""Estimators that choose alpha by cross-validation."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._input.checks import Floats, one_of
from .._input.rows import Inputs
from .._input.tables import collected
from .._selection.choice import choose, standard_errors
from .._selection.search import Search
from .._spec.coefficients import unflattened
from .._spec.grid import make_grids
from .._spec.options import CVOptions, GridOptions, PenaltyOptions, read_options
from .._spec.penalty import make_penalty
from .._spec.problem import Problem
from .._spec.records import AutoGrid, Penalty, Point
from .._spec.runtime import progress
from .._storage import Schema
from ..losses import Loss
from ..penalties import BlockPenalty
from .base import Classifier, LinearModel, Regressor
from .convergence import warn_unless_converged
from .glm import GLMClassifier, GLMRegressor
from .path import assemble_path
from .reports import Reporting
from .theta import choose_theta


def _results(
    ratios: Floats, alphas: Floats, scores: Floats, repeats: float, nonzeros: Any
) -> dict[str, Any]:
    table = scores.reshape(alphas.size, -1)
    return {
        "alpha": alphas.ravel(),
        "l1_ratio": np.repeat(ratios, alphas.shape[1]),
        "mean_test_score": table.mean(axis=1),
        "std_test_score": table.std(axis=1),
        "sem_test_score": standard_errors(table, repeats),
        **{f"split{k}_test_score": column for k, column in enumerate(table.T)},
        "n_nonzero": np.ravel(nonzeros),
    }


class _GLMCV(Reporting):
    _schema = Schema(
        ("alpha_", "alpha_best_", "alpha_1se_", "alphas_", "l1_ratio_", "path_", "cv_results_")
    )
    _plain: ClassVar[type[LinearModel]]
    scoring: Any
    selection: str
    alpha_min_ratio: float | None

    __metadata_request__fit: ClassVar = {"groups": True}

    def _fold_model(
        self,
        problem: Problem,
        penalty: Penalty,
        alpha: float,
        point: Point,
        X: Any,
        offsets: Floats | None,
    ) -> LinearModel:
        """The plain estimator that holds one of a fold's solutions, for a scorer."""
        model = self._plain()
        shared = vars(model).keys() & vars(self).keys()
        model._store_parameters({name: getattr(self, name) for name in shared} | {"alpha": alpha})
        model.l1_ratio = None if self.l1_ratio is None else penalty.mix
        model._set_model(X, problem, *unflattened(problem, *point))
        model._bound_offset = offsets
        return model

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Scores every alpha on every fold, and keeps the chosen one's fit on all rows.

        `sample_weight` and `offset` are as in the plain estimators, and count in the scores too.
        `groups` goes to the splitter; when `cv` is a count, no group is split between folds.
        """
        X = collected(X)
        problem = self._problem(Inputs(X, y, sample_weight, offset), penalised=True)
        one_of(self.selection, "selection", ["best", "1se"])
        several = np.iterable(self.l1_ratio) and not isinstance(self.l1_ratio, str)
        ratios = list(self.l1_ratio) if several else [self.l1_ratio]
        if not ratios:
            raise ValueError("l1_ratio must not be empty")
        options = read_options(PenaltyOptions, self)
        penalties = [make_penalty(options._replace(l1_ratio=ratio), problem) for ratio in ratios]
        grids, places = make_grids(read_options(GridOptions, self), penalties, problem)
        make_model = partial(self._fold_model, problem)
        cv = problem.cross_validation(read_options(CVOptions, self), groups, make_model)
        if self.selection == "1se" and cv.n_splits < 2:
            raise ValueError("selection='1se' needs at least two splits from cv")
        settle = isinstance(grids[0], AutoGrid) and self.alpha_min_ratio is None
        search = Search(cv, problem, penalties, grids, settle=settle)
        if problem.options.loss._estimates_theta:
            choose_theta(problem, cv, penalties, grids)
        with progress(self.verbose, problem.progress_unit) as bar:
            search.run(self._warm_start(problem), bar)

        if search.is_automatic:
            places = np.arange(search.alphas.shape[1])
        order = np.argsort(places)
        alphas, scores = search.alphas[:, order], search.scores[:, order]
        candidate, best, one_se = choose(alphas, scores, cv.repeats, settle=settle)
        chosen = best if self.selection == "best" else one_se
        coefs = search.coefs(candidate, places)
        path = assemble_path(
            search.on_all_rows(candidate),
            places,
            coefs,
            problem,
            X,
            standardize=options.standardize,
        )
        nonzeros = [search.nonzeros(k)[order] for k in range(len(penalties))]
        l1_ratios = np.array([penalty.mix for penalty in penalties])

        self._set_model(X, problem, path.coefs[chosen].copy(), path.intercepts[chosen].tolist())
        self.gap_, self.converged_ = float(path.gaps[chosen]), bool(path.converged[chosen])
        self.n_iter_, self.path_ = int(path.n_iter[chosen]), path
        self.alpha_best_, self.alpha_1se_ = path.alphas[[best, one_se]].tolist()
        self.alpha_, self.l1_ratio_ = float(path.alphas[chosen]), float(l1_ratios[candidate])
        self.alphas_ = alphas if several else alphas[0]
        self.cv_results_ = _results(l1_ratios, alphas, scores, cv.repeats, nonzeros)
        warn_unless_converged((p for piece in search.pieces for own in piece for p in own), problem)
        if search.is_short():
            warnings.warn(
                f"The score still improves at the smallest alpha, {alphas.min():.3g}, after "
                f"the grid grew by {len(search.pieces) - 1} decades. Lower alpha_min_ratio, or fit "
                "without a penalty.",
                stacklevel=2,
            )
        return self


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
    cv : int, splitter or iterable of (train, test)
        A count gives shuffled folds, stratified for a classifier.
    random_state : int or RandomState, optional
        Shuffles the folds of a count. None is the seed 0, so every run has the same folds.
    scoring : str or callable, optional
        Any scikit-learn scorer; by default minus the mean held-out deviance, twice the loss.
    selection : {"best", "1se"}
        The best mean score, or the largest alpha within one standard error of it. Ties go to the
        larger alpha.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The choice, at which `coef_`, `intercept_`, `gap_` and the rest are fitted on all rows.
    alpha_best_, alpha_1se_ : float
        What each `selection` chooses.
    alphas_ : ndarray of shape (n_alphas,), or (n_l1_ratios, n_alphas) for a list of ratios
    path_ : GLMPath
        The path on all rows, at `l1_ratio_`.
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
