"""Leave-one-out validation of rows in memory, from the fits on all of them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._input.checks import Floats, Indices, vector
from .._input.frames import naming_columns
from .._input.rows import Inputs
from .._selection.scoring import Scorer, core_metric
from .._spec.coefficients import point_at, unflattened
from .._spec.dataset import Dataset
from .._spec.options import CVOptions
from .._spec.problem import CrossValidation, HeldOut, MakeModel, Problem
from .._spec.records import Candidate, Grid, Penalty
from .._spec.runtime import Progress, Runtime
from .._spec.scores import Scores
from .predict import linear_predictions

_USE_FOLDS = "use folds, such as cv=5"


def _refuse_uncovered(data: Dataset, options: CVOptions, groups: Any) -> None:
    loss = data.options.loss
    faults = {
        f"loss={data.options.given_loss!r}": not loss._is_likelihood or loss._constrains_domain,
        "more than two classes": data.classes is not None and len(data.classes) > 2,
        "relax=True": len(options.gammas) > 1,
        "groups, as it leaves out single rows": groups is not None,
    }
    for subject in (subject for subject, is_fault in faults.items() if is_fault):
        raise ValueError(f"cv='loo' does not cover {subject}; {_USE_FOLDS}")


class LeaveOneOut(CrossValidation):
    n_splits = 0

    def __init__(
        self,
        problem: Problem,
        rows: tuple[Dataset, Inputs, Callable[[int, Progress], Runtime]],
        options: CVOptions,
        groups: Any,
        make_model: MakeModel,
    ) -> None:
        self._problem, (_, self._inputs, self._runtime) = problem, rows
        self._make_model, data = make_model, rows[0]
        _refuse_uncovered(data, options, groups)
        self._data, self._rows = data, np.flatnonzero(data.weights > 0).view(np.uintp)
        metric = core_metric(options.scoring, data.options, data.outputs.size)
        self._metric = None if metric == "roc_auc" else metric
        self._scorer = None if self._metric else Scorer(options.scoring, self._inputs.X, data)
        self.has_errors = self.scores_each_target = self._scorer is None
        if self._scorer and data.outputs.size > 1:
            raise ValueError(
                f"cv='loo' cannot call scoring={options.scoring!r} on several targets; choose a "
                f"score that is a mean over the rows, or {_USE_FOLDS}"
            )

    def _call(
        self, penalty: Penalty, grid: Grid, request: Any, bar: Progress
    ) -> tuple[_core.Path, Floats]:
        if penalty.blocks:
            raise ValueError(
                f"cv='loo' covers the penalties 'l1', 'l2' and 'elasticnet' alone; {_USE_FOLDS}"
            )
        # A search may have set theta since the data was read.
        data = self._data._replace(options=self._problem.options)
        weights, runtime = np.ascontiguousarray(data.sample_weights), self._runtime(grid.size, bar)
        with naming_columns(self._problem.columns):
            return _core.leave_one_out(data, penalty, grid, weights, request, runtime)

    def _fitted(self, path: _core.Path, index: int) -> Floats:
        """The linear predictions of one fit on all rows, with a row for each target."""
        data, model = self._data, unflattened(self._problem, *point_at(path, index, self._problem))
        z = linear_predictions(data.matrix, *model, data.options.n_jobs)
        return z if data.offsets is None else z + data.offsets

    def _by_scorer(self, scorer: Scorer, penalty: Penalty, path: _core.Path, z: Floats) -> Floats:
        """It gets the fit on all rows, with an offset that moves each prediction to its `z`."""
        given = self._inputs.offset
        offsets = vector(0.0 if given is None else given, "offset", z.shape[1])
        trusted = np.flatnonzero(~np.isnan(z[:, self._rows[0]])).tolist()

        def models(X: Any, rows: Indices) -> Iterator[tuple[object, str]]:
            for index in trusted:
                moved = (offsets + z[index] - self._fitted(path, index)[0])[rows]
                alpha, point = path.alphas[index], point_at(path, index, self._problem)
                yield self._make_model(penalty, alpha, point, X, moved), f"alpha {alpha:g}"

        means = np.full(len(z), -np.inf)
        means[trusted] = scorer.scores(models, self._rows, 0)
        return np.column_stack([means, np.zeros(len(z))])

    def run(
        self, candidates: Sequence[Candidate], bar: Progress
    ) -> tuple[list[_core.Path], Scores]:
        paths, tables = [], []
        for penalty, grid, _ in candidates:
            path, numbers = self._call(penalty, grid, self._metric or ([0], grid.size), bar)
            if self._scorer:
                numbers = self._by_scorer(
                    self._scorer, penalty, path, numbers.reshape(grid.size, -1)
                )
            paths.append(path)
            tables.append(numbers.reshape(grid.size, -1, 2))
        means, errors = np.moveaxis(np.array(tables), -1, 0)
        return paths, Scores.of_rows(means, errors, len(self._rows))

    def held_out(
        self, penalty: Penalty, paths: Sequence[_core.Path], places: Sequence[int]
    ) -> Iterator[HeldOut]:
        alphas = np.array(paths[0].alphas)
        z = self._call(penalty, alphas, (list(places), 1), Progress())[1].reshape(len(places), -1)
        if len(self._rows) < z.shape[1]:
            # Leaving out a row without weight changes nothing.
            for place in set(places):
                is_own = np.equal(places, place)[:, np.newaxis] & (self._data.weights == 0)
                z[is_own] = self._fitted(paths[0], place)[is_own]
        yield HeldOut(np.arange(z.shape[1]), z, None)
