"""Scores of online models on held-out rows, by the scorers of the batch searches."""

from collections.abc import Sequence

import numpy as np

from .. import _core
from .._input.checks import Indices
from .._input.rows import Inputs, Rows
from .._selection.scoring import Scorer, core_metric
from .._spec.dataset import make_dataset
from .._spec.options import FitOptions
from .._spec.records import FoldModels
from .._spec.runtime import Runtime, thread_count
from ..losses._base import _as_loss
from .base import OnlineModel, read_batch


def _options(model: OnlineModel) -> FitOptions:
    loss = model._state.settings.loss
    return FitOptions(_as_loss(loss), loss)


class OnlineScorer:
    """Scores models that share the classes of `like`. `scoring=None` is their own `score`."""

    def __init__(
        self, scoring: object, like: OnlineModel, inputs: Inputs, n_jobs: int | None
    ) -> None:
        classes, levels = like._state.classes, like._state.levels
        rows = read_batch(levels, *inputs[:3], learns=False, partial=False)
        like._check_columns(inputs.X, rows.matrix)
        if classes is not None:
            rows = rows._replace(y=classes[like._state.codes(rows.y)])
        self.data = make_dataset(_options(like), rows, classes).normalised()
        default = "r2" if classes is None else "accuracy"
        self._scoring, self._n_jobs = default if scoring is None else scoring, n_jobs
        self._scorer = Scorer(self._scoring, inputs.X, self.data)
        is_binary = classes is not None and len(classes) == 2
        #: Set where the metric is the plain accuracy of two classes, which has a faster way.
        self._plain: Rows | None = None
        if self._scoring == "accuracy" and is_binary and rows.weights is None:
            self._plain = rows._replace(y=like._state.targets(rows.y))

    def scores(
        self, models: Sequence[OnlineModel], rows: Indices | None = None, fold: int = 0
    ) -> list[float]:
        """Each model's score on these rows, or on all."""
        data = self.data._replace(options=_options(models[0]))
        rows = np.arange(len(data.targets), dtype=np.uintp) if rows is None else rows
        runtime = Runtime(thread_count(self._n_jobs, data.work * len(models) // 10))
        if self._plain is not None and len(models) > 1 and len(rows):
            learners = [model._state.learners for model in models]
            return _core.Learners.accuracies(learners, self._plain, rows, runtime)
        losses = {model._state.settings.loss for model in models}
        metric = core_metric(self._scoring, data.options, data.outputs.size)
        if metric is None or len(losses) > 1 or data.outputs.size > 1:
            return self._scorer.scores(lambda *_: zip(models, models, strict=True), rows, fold)
        coefs = np.vstack([model._state.coefs() for model in models])
        intercepts = [model._state.learners.intercepts[0] for model in models]
        return _core.score(data, FoldModels(fold, coefs, intercepts), rows, metric, runtime)
