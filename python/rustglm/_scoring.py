"""Held-out scores: the usual ones in the core, any other by calling the scorer."""

from collections.abc import Callable
from inspect import Parameter, signature
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from . import _core
from ._base import LinearModel
from ._checks import Indices
from ._coefficients import start_at, unflattened
from ._problem import AnyProblem, Problem
from ._splits import Split
from ._targets import class_numbers

_CLASSIFICATION_METRICS = ("accuracy", "roc_auc", "neg_log_loss")
_REGRESSION_METRICS = (
    "neg_mean_squared_error",
    "neg_root_mean_squared_error",
    "neg_mean_absolute_error",
    "r2",
)


def core_metric(scoring: Any, problem: AnyProblem) -> str | None:
    """The core's name for this scoring, if it has one."""
    if scoring is None:
        return "deviance"
    if not isinstance(scoring, str):
        return None
    if (
        scoring == "neg_log_loss"
        and problem.classes is not None
        and problem.core_loss[0] != "logistic"
    ):
        return None
    if scoring == "roc_auc" and problem.outputs[0] > 1:
        return None
    if scoring == f"neg_mean_{problem.core_loss[0]}_deviance":
        return "deviance"
    if problem.classes is None and scoring in _CLASSIFICATION_METRICS:
        raise ValueError(f"scoring={scoring!r} is for classifiers, not for loss={problem.loss!r}")
    known = _REGRESSION_METRICS if problem.classes is None else _CLASSIFICATION_METRICS
    return scoring if scoring in known else None


class Scorer:
    """Calls a scikit-learn scorer on held-out rows."""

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

    def test_data(self, rows: Indices) -> tuple[Any, Any, dict[str, Any]]:
        """X, y and the scorer's keywords."""
        problem, is_frame = self._problem, hasattr(self._X, "columns")
        X = (
            _safe_indexing(self._X, rows.view(np.intp))
            if is_frame
            else problem.matrix.as_array()[rows]
        )
        y: Any = problem.targets[rows]
        if problem.classes is not None:
            y = problem.classes[class_numbers(y)]
        return X, y, {"sample_weight": problem.sample_weights[rows]} if self._weighted else {}

    def score(
        self, model: Any, test: tuple[Any, Any, dict[str, Any]], fold: int, which: object
    ) -> float:
        """`which` names the model, and is formatted only for an error."""
        try:
            score = self._call(model, test[0], test[1], **test[2])
        except Exception as error:
            error.add_note(f"Raised by scoring(estimator, X, y) on fold {fold}, {which}.")
            raise
        if not (isinstance(score, Real) and np.isfinite(float(score))):
            raise ValueError(
                f"scoring must return a finite number; fold {fold}, {which} gave {score!r}"
            )
        return float(score)

    def scores(
        self, path: _core.Path, split: Split, fold: int, model_for: Callable[[float], LinearModel]
    ) -> list[float]:
        """Of each of a fold's solutions, held by a plain estimator."""
        problem, test, scores = self._problem, self.test_data(split.test), []
        for index, alpha in enumerate(path.alphas):
            model = model_for(alpha)
            model._set_model(
                test[0], problem, *unflattened(problem, *start_at(path, index, problem))
            )
            model._bound_offset = None if problem.offsets is None else problem.offsets[split.test]
            scores.append(self.score(model, test, fold, f"alpha {alpha:g}"))
        return scores
