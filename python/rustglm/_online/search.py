"""Choosing an online estimator's parameters."""

from collections import defaultdict
from collections.abc import Iterable
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import Estimator
from .._input.checks import Floats, count
from .._input.rows import Inputs
from .._selection.splits import split_rows
from .._spec.options import CVOptions, read_options
from .._spec.runtime import progress
from .._storage import Schema
from ..losses._base import _as_loss
from .fitting import OnlineEstimator, require_online
from .scoring import OnlineScorer
from .stream import Stream
from .training import train_epochs

#: Coefficients and matrix entries that one round of candidates may hold at a time.
_MOST_COEFFICIENTS = 2**24


def _best_has(method: str) -> Any:
    return available_if(
        lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), method)
    )


@dataclass(eq=False, repr=False)
class OnlineSearchCV(MetaEstimatorMixin, Estimator):
    """A grid or random search for an online estimator, with the scores of scikit-learn's.

    All candidates and folds train in parallel, and those of a fold share each pass over the data.

    Parameters
    ----------
    estimator : an online estimator
    params : dict, or list of dicts
        Each parameter's values; with `n_iter`, a SciPy distribution will do too.
    cv : int, splitter or iterable of (train, test)
        As in `GLMClassifierCV`: a count gives folds that are shuffled by `random_state`.
    n_iter : int, optional
        Draws this many candidates, by `random_state`. By default the whole grid is tried.
    scoring : str or callable, optional
        By default the estimator's `score`.
    n_jobs, verbose
        As in `GLMClassifier`.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_
        As in ``GridSearchCV``, without the timings. The best estimator is fitted on all rows.
    """

    _schema = Schema(
        ("best_index_", "best_params_", "best_score_", "best_estimator_", "cv_results_")
    )
    __metadata_request__fit: ClassVar = {"groups": True}

    estimator: OnlineEstimator
    params: Any
    cv: Any = 5
    n_iter: int | None = None
    random_state: Any = None
    _: KW_ONLY
    scoring: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    def _candidates(self) -> tuple[list[dict[str, Any]], list[OnlineEstimator]]:
        from sklearn.model_selection import ParameterGrid, ParameterSampler

        base = require_online(self.estimator)
        if self.n_iter is None:
            settings = list(ParameterGrid(self.params))
        else:
            n_iter = count(self.n_iter, "n_iter")
            settings = list(ParameterSampler(self.params, n_iter, random_state=self.random_state))
        if not settings:
            raise ValueError("params gives no candidate")
        unknown = {name.partition("__")[0] for name in set().union(*settings)} - vars(base).keys()
        if unknown:
            raise ValueError(f"params has {sorted(unknown)}, which {base!r} does not take")
        candidates = [base._with_attributes() for _ in settings]
        for candidate, setting in zip(candidates, settings, strict=True):
            # `set_params` reads the signature twice, which takes longer than a small fit.
            if any("__" in name for name in setting):
                candidate.set_params(**setting)
            else:
                candidate._store_parameters(setting)
        return settings, candidates

    def _choose(self, settings: list[dict[str, Any]], scores: Floats) -> tuple[int, dict[str, Any]]:
        """`scores` has a row for each candidate."""
        means = scores.mean(axis=1)
        # Equal scores may differ in their last digits; the first of them wins.
        ranks = 1 + np.searchsorted(np.sort(-means), -means - 1e-13 * np.abs(means))
        names = dict.fromkeys(name for setting in settings for name in setting)
        return int(ranks.argmin()), {
            "params": settings,
            **{f"param_{name}": [setting.get(name) for setting in settings] for name in names},
            **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }

    def _keep(self, index: int, results: dict[str, Any], best: OnlineEstimator) -> Self:
        self.best_index_, self.cv_results_, self.best_estimator_ = index, results, best
        self.best_params_ = results["params"][index]
        self.best_score_ = float(results["mean_test_score"][index])
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Cross-validates every candidate, and fits the best on all rows."""
        settings, candidates = self._candidates()
        like, rows = candidates[0]._prepare(X, y, sample_weight)
        chosen = [candidate._settings() for candidate in candidates]
        for loss in {each.loss for each in chosen}:
            _as_loss(loss)._check_targets(rows.y)
        inputs = Inputs(X, y, sample_weight)
        scorer = OnlineScorer(self.scoring, like, inputs, self.n_jobs)
        splits = split_rows(read_options(CVOptions, self), inputs, groups, scorer.data)
        state, width = like._state, rows.matrix.shape[1]
        numbers = width
        if any(each.allows_newton for each in chosen):
            numbers += min(width, state.learners.newton_columns) ** 2
        size = max(1, _MOST_COEFFICIENTS // (numbers * len(state.learners) * len(splits)))

        scores = np.empty((len(candidates), len(splits)))
        with progress(self.verbose, "row") as bar:
            for first in range(0, len(candidates), size):
                own = candidates[first : first + size]
                by_fold = [
                    [each._begun(X, width, state.classes, state.levels) for each in own]
                    for _ in splits
                ]
                alike = defaultdict(list)
                for fold, (models, (train, _)) in enumerate(zip(by_fold, splits, strict=True)):
                    for model in models:
                        weights = model._weigh_classes(rows, train)._state.class_weights
                        order = model._epoch_count(len(train)), model.shuffle, model.random_state
                        alike[fold, weights, order].append(model)
                for models in alike.values():
                    models[0].random_state = deepcopy(models[0].random_state)
                tasks = [(models, splits[key[0]][0]) for key, models in alike.items()]
                train_epochs(tasks, rows, self.n_jobs, bar, "trial")
                for fold, (models, (_, test)) in enumerate(zip(by_fold, splits, strict=True)):
                    scores[first : first + size, fold] = scorer.scores(models, test, fold)
        index, results = self._choose(settings, scores)
        return self._keep(index, results, candidates[index].fit(X, y, sample_weight))

    def fit_stream(
        self, batches: Iterable[Any], classes: Any = None, *, shuffle_buffer: int | None = None
    ) -> Self:
        """Trains every candidate in one pass, and keeps the one of least progressive loss.

        The scores are minus that loss. `cv` plays no part. The options are those of the estimator's
        `fit_stream`.
        """
        settings, candidates = self._candidates()
        if self.scoring is not None:
            raise ValueError("fit_stream scores by the loss; leave scoring as None")
        losses = [candidate._settings().core_loss for candidate in candidates]
        if any(loss != losses[0] for loss in losses):
            raise ValueError("fit_stream compares losses, so params must not vary the loss")
        if any(each._class_weight() != candidates[0]._class_weight() for each in candidates):
            raise ValueError("fit_stream compares losses, so params must not vary class_weight")
        with progress(self.verbose, "row") as bar:
            Stream(candidates, self.n_jobs, bar, None, shuffle_buffer).learn(batches, classes)
        scores = np.array([[-candidate.progressive_loss_] for candidate in candidates])
        index, results = self._choose(settings, scores)
        return self._keep(index, results, candidates[index])

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: Any) -> Any:
        """That of `best_estimator_`."""
        return self._best().predict(X)

    @_best_has("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        """That of `best_estimator_`."""
        return self._best().predict_proba(X)

    @_best_has("decision_function")
    def decision_function(self, X: Any) -> Any:
        """That of `best_estimator_`."""
        return self._best().decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score of `best_estimator_`, by `scoring`."""
        if self.scoring is None:
            best: Any = self._best()
            return float(best.score(X, y, sample_weight))
        # Scoring reads the learners directly, and another thread may be training them.
        best = copy(self._best())
        scorer = OnlineScorer(self.scoring, best, Inputs(X, y, sample_weight), self.n_jobs)
        return scorer.scores([best])[0]

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return int(self.best_estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Any:
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()
