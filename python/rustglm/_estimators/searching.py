"""What the estimators that choose alpha share: the search, and its results."""

import warnings
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._backends.local import LocalProblem
from .._inference.measure import null_loss
from .._input.checks import Floats, flag, one_of
from .._input.rows import Inputs
from .._input.tables import collected
from .._selection.choice import Pick
from .._selection.limit import read_limit
from .._selection.results import results_table
from .._selection.search import Rules, Search
from .._spec.coefficients import flattened, points_at, unflattened
from .._spec.grid import Places, make_grids, ranks
from .._spec.options import CVOptions, GridOptions, PenaltyOptions, read_options
from .._spec.penalty import make_penalty
from .._spec.problem import CrossValidation, Problem
from .._spec.records import AutoGrid, Grid, Penalty, Point
from .._spec.runtime import progress
from .._storage import Schema
from .base import LinearModel
from .convergence import warn_unless_converged
from .folds import out_of_fold
from .path import GLMPath, assemble_path, deviance_explained
from .reports import Reporting
from .theta import choose_theta

#: The shares of the penalised fit in the relaxed lasso's blends, as in glmnet.
_GAMMAS = (1.0, 0.75, 0.5, 0.25, 0.0)
#: These set coefficients to 0, and tie none to another.
_SELECTING = ("l1", "elasticnet", "group", "sparse_group", "slope")
#: Attributes that only some options give.
_OPTIONAL = ("gamma_", "oof_predictions_", "selection_frequency_")


def _is_list(l1_ratio: Any) -> bool:
    return bool(np.iterable(l1_ratio)) and not isinstance(l1_ratio, str)


class _GLMCV(Reporting):
    _schema = Schema(
        (
            "alpha_",
            "alpha_best_",
            "alpha_1se_",
            "alphas_",
            "l1_ratio_",
            "path_",
            "cv_results_",
            *_OPTIONAL,
        )
    )
    _plain: ClassVar[type[LinearModel]]
    scoring: Any
    selection: str
    alpha_min_ratio: float | None
    max_features: int | None
    relax: bool
    keep_folds: bool
    alpha_per_target: bool = False
    alpha_: Any
    alpha_best_: Any
    alpha_1se_: Any
    path_: GLMPath

    __metadata_request__fit: ClassVar = {"groups": True}

    def _unfitted(self, penalty: Penalty) -> LinearModel:
        model = self._plain._with_options_of(self)
        model.l1_ratio = None if self.l1_ratio is None else penalty.mix
        return model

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
        model = self._unfitted(penalty)
        model._store_parameters({"alpha": alpha})
        model._set_model(X, problem, *unflattened(problem, *point))
        model._bound_offset = offsets
        return model

    def _chosen_model(self, search: Search, picks: list[Pick], problem: Problem, X: Any) -> Any:
        """The plain estimator on all rows at one pick, or at one for each target."""
        candidate, places = picks[0].candidate, [pick.place for pick in picks]
        pieces, alphas = search.on_all_rows(candidate), search.alphas[candidate, places]
        model = self._unfitted(search.penalties[candidate])
        model._store_parameters({"alpha": alphas if len(picks) > 1 else float(alphas[0])})
        coefs, intercepts = points_at(
            pieces, np.broadcast_to(places, problem.outputs.size), problem
        )
        point = (coefs, intercepts) if len(coefs) > 1 else (coefs[0], float(intercepts[0]))
        model._set_model(X, problem, *point)
        model.gap_ = float(np.concatenate([piece.gaps for piece in pieces])[places].max())
        model.n_iter_ = int(np.concatenate([piece.iterations for piece in pieces])[places].max())
        model.converged_ = model.gap_ <= problem.options.tol
        return model

    def _penalties(self, problem: Problem) -> list[Penalty]:
        ratios = list(self.l1_ratio) if _is_list(self.l1_ratio) else [self.l1_ratio]
        if not ratios:
            raise ValueError("l1_ratio must not be empty")
        options = read_options(PenaltyOptions, self)
        return [make_penalty(options._replace(l1_ratio=ratio), problem) for ratio in ratios]

    def _cross_validation(self, problem: Problem, groups: Any) -> CrossValidation:
        relax, name = flag(self.relax, "relax"), getattr(self.penalty, "name", self.penalty)
        if relax and name not in _SELECTING:
            raise ValueError(
                f"relax=True refits the columns that a penalty selects, so penalty must be one of "
                f"{str(_SELECTING)[1:-1]}; got {self.penalty!r}"
            )
        options = read_options(CVOptions, self)._replace(
            gammas=_GAMMAS if relax else _GAMMAS[:1],
            keeps_folds=flag(self.keep_folds, "keep_folds"),
        )
        cv = problem.cross_validation(options, groups, partial(self._fold_model, problem))
        if one_of(self.selection, "selection", ["best", "1se"]) == "1se" and not cv.has_errors:
            raise ValueError(
                "selection='1se' needs at least two splits from cv, or with cv='loo' a scoring "
                "that is a mean over the rows"
            )
        return cv

    def _rules(self, problem: Problem, penalty: Penalty, grid: Grid, cv: CrossValidation) -> Rules:
        per_target = flag(self.alpha_per_target, "alpha_per_target")
        obstacles = {
            f"penalty={self.penalty!r} spans the targets": penalty.joins_outputs,
            "relax=True chooses one gamma with one alpha": self.relax,
            f"scoring={self.scoring!r} gives one score for all": not cv.scores_each_target,
        }
        if per_target := per_target and problem.outputs.are_targets:
            for cause in (cause for cause, holds in obstacles.items() if holds):
                raise ValueError(f"alpha_per_target cannot be honoured, as {cause}")
        settle = isinstance(grid, AutoGrid) and self.alpha_min_ratio is None
        return Rules(settle, per_target, read_limit(self.max_features, problem))

    def _path(
        self, search: Search, candidate: int, places: Places, problem: Problem, X: Any
    ) -> GLMPath:
        plain = self._unfitted(search.penalties[candidate])
        kept = ranks(places[: search.is_within[candidate].sum()])
        path = assemble_path(search.on_all_rows(candidate), kept, problem, X, plain)
        if search.gammas[candidate] == 1:
            return path
        assert isinstance(problem, LocalProblem)
        losses = problem.losses(
            [flattened(*own) for own in zip(path.coefs, path.intercepts, strict=True)]
        )
        null = null_loss(problem, search.on_all_rows(0)[0])
        return replace(path, deviance_explained=deviance_explained(losses, null))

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
        penalties = self._penalties(problem)
        grids, places = make_grids(read_options(GridOptions, self), penalties, problem)
        cv = self._cross_validation(problem, groups)
        rules = self._rules(problem, penalties[0], grids[0], cv)
        search = Search(cv, problem, penalties, grids, rules)
        if problem.options.loss._estimates_theta:
            choose_theta(problem, cv, penalties, grids)
        with progress(self.verbose, problem.progress_unit) as bar:
            search.run(self._warm_start(problem), bar)

        solved = int(search.is_within.any(axis=0).sum())
        places = np.arange(solved) if search.is_automatic else ranks(places[:solved])
        picks = dict(
            zip(("best", "1se"), map(list, zip(*search.choices(), strict=True)), strict=True)
        )
        models = {rule: self._chosen_model(search, own, problem, X) for rule, own in picks.items()}
        model, candidate = models[self.selection], picks[self.selection][0].candidate
        path = replace(self._path(search, candidate, places, problem, X), _choices=models)
        optional: dict[str, Any] = {
            "gamma_": float(search.gammas[candidate]) if self.relax else None
        }
        if self.keep_folds:
            chosen = [pick.place for pick in picks[self.selection]]
            optional |= zip(
                _OPTIONAL[1:], out_of_fold(search, cv, problem, candidate, chosen), strict=True
            )

        coef = model.coef_ if problem.outputs.size > 1 else model.coef_.ravel()
        self._set_model(X, problem, coef.copy(), model.intercept_)
        for own in models.values():
            own._encoding = None
        for name in _OPTIONAL:
            self.__dict__.pop(name, None)
        self.__dict__.update({name: value for name, value in optional.items() if value is not None})
        self.gap_, self.converged_, self.n_iter_ = model.gap_, model.converged_, model.n_iter_
        self.alpha_best_, self.alpha_1se_ = (copy(own.alpha) for own in models.values())
        self.alpha_, self.l1_ratio_ = copy(model.alpha), float(search.penalties[candidate].mix)
        alphas = search.alphas[:: len(cv.gammas), np.argsort(places)]
        self.alphas_, self.path_ = alphas if _is_list(self.l1_ratio) else alphas[0], path
        self.cv_results_ = results_table(search, np.argsort(places), per_target=rules.per_target)
        warn_unless_converged(search.penalised_paths(), problem)
        if search.gammas[candidate] < 1 and not self.converged_:
            warnings.warn(
                f"The relaxed lasso's refit did not converge (gap {self.gap_:.2g}); "
                "raise max_iter or tol, or use relax=False.",
                ConvergenceWarning,
                stacklevel=2,
            )
        if any(search.is_last_trusted(pick) for pick in picks["best"]):
            warnings.warn(
                "The best score is at the smallest alpha that cv='loo' can score. It cannot be "
                "trusted below that, where leverages are near 1. Use folds, such as cv=5.",
                stacklevel=2,
            )
        if search.is_short():
            warnings.warn(
                f"The score still improves at the smallest alpha, {alphas.min():.3g}, after "
                f"the grid grew by {len(search.pieces) - 1} decades. Lower alpha_min_ratio, or fit "
                "without a penalty.",
                stacklevel=2,
            )
        return self

    def at(self, alpha: float | str) -> Any:
        """The plain, fitted estimator at "best", "1se" or an alpha of `path_`. It needs no data."""
        check_is_fitted(self)
        if self.path_._plain is not None:
            return self.path_.at(alpha)
        # An older release saved this path without its options.
        plain = self._unfitted(Penalty(None, mix=self.l1_ratio_))
        rules = {"best": self.alpha_best_, "1se": self.alpha_1se_}
        return replace(self.path_, _plain=plain).at(
            rules.get(alpha, alpha) if isinstance(alpha, str) else alpha
        )
