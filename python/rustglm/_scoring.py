"""Held-out scores: the usual ones in the core, any other by calling the scorer."""

from collections.abc import Callable
from inspect import Parameter, signature
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from . import _core
from ._base import LinearModel
from ._path import start_at
from ._problem import Problem
from ._splits import Split

_CLASSIFICATION_METRICS = ("accuracy", "roc_auc", "neg_log_loss")
_REGRESSION_METRICS = (
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
    "r2",
)


def core_metric(scoring: Any, problem: Problem) -> str | None:
    """The core's name for this scoring, if it has one."""
    if scoring is None:
        return "deviance"
    if not isinstance(scoring, str):
        return None
    if scoring == f"neg_mean_{problem.loss}_deviance":
        return "deviance"
    if problem.classes is None and scoring in _CLASSIFICATION_METRICS:
        raise ValueError(f"scoring={scoring!r} is for classifiers, not for loss={problem.loss!r}")
    known = _REGRESSION_METRICS if problem.classes is None else _CLASSIFICATION_METRICS
    return scoring if scoring in known else None


class Scorer:
    """Calls a scikit-learn scorer on a plain estimator that holds one fold's solution."""

    def __init__(self, scoring: Any, X: Any, problem: Problem, *, weighted: bool) -> None:
        from sklearn.metrics import get_scorer

        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be None, a name or a callable; got {scoring!r}")
        self._call = get_scorer(scoring)
        self._X, self._problem, self._weighted = X, problem, weighted
        parameters = signature(self._call).parameters
        if next(iter(parameters), None) == "y_true":
            raise ValueError("scoring looks like a metric; wrap it in sklearn.metrics.make_scorer")
        open_ended = any(p.kind == Parameter.VAR_KEYWORD for p in parameters.values())
        if weighted and not (open_ended or "sample_weight" in parameters):
            raise ValueError("scoring must take sample_weight, since fit was given weights")

    def scores(
        self, path: _core.Path, split: Split, fold: int, model_for: Callable[[float], LinearModel]
    ) -> list[float]:
        problem, rows = self._problem, split.test
        is_frame = hasattr(self._X, "columns")
        X = _safe_indexing(self._X, rows.view(np.intp)) if is_frame else problem.matrix.rows(rows)
        y: Any = problem.targets[rows]
        if problem.classes is not None:
            y = problem.classes[(y > 0).astype(np.intp)]
        extra = {"sample_weight": problem.sample_weights[rows]} if self._weighted else {}

        scores = []
        for index, alpha in enumerate(path.alphas):
            model = model_for(alpha)
            model._set_model(X, problem, *start_at(path, index, problem.matrix.shape[1]))
            model._bound_offset = None if problem.offsets is None else problem.offsets[rows]
            place = f"fold {fold}, alpha {alpha:g}"
            try:
                score = self._call(model, X, y, **extra)
            except Exception as error:
                error.add_note(f"Raised by scoring(estimator, X, y) on {place}.")
                raise
            if not (isinstance(score, Real) and np.isfinite(float(score))):
                raise ValueError(f"scoring must return a finite number; {place} gave {score!r}")
            scores.append(float(score))
        return scores
