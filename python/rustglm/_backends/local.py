"""A problem whose rows are in memory, and its cross-validation."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._input.checks import Floats, Indices, vector
from .._input.frames import column_keys, naming_columns
from .._input.matrices import as_matrix
from .._input.rows import Inputs, read_rows
from .._input.targets import check_classes, class_numbers, class_weights, distinct_labels
from .._selection.scoring import Scorer, core_metric
from .._selection.splits import fold_count, is_leave_one_out, make_splits, repeats
from .._spec.coefficients import point_at, points_at
from .._spec.dataset import Dataset, make_dataset
from .._spec.options import CVOptions, FitOptions
from .._spec.problem import CrossValidation, HeldOut, MakeModel, Problem, RowWork
from .._spec.records import (
    Candidate,
    Destination,
    FoldModels,
    Grid,
    Outputs,
    Penalty,
    Point,
    Validation,
)
from .._spec.runtime import Progress, Runtime, thread_count
from .._spec.scales import Scales, measure_scales
from .._spec.scores import Scores
from .._terms.effects import Absorbed
from .._terms.encoding import CoefNames, Encoding
from .._terms.fitting import Design
from .leave_one_out import LeaveOneOut
from .predict import linear_predictions


class LocalProblem(Problem):
    progress_unit = "fit"
    #: The rows' levels of each fixed effect. `solve` leaves them out.
    absorbed: Sequence[Absorbed] = ()

    def __init__(self, data: Dataset, inputs: Inputs, encoding: Encoding | None = None) -> None:
        """`inputs.offset` leaves out the offsets of a formula, which `data` includes."""
        self.data, self.inputs, self.encoding = data, inputs, encoding
        self.columns = column_keys(inputs.X) if encoding is None else CoefNames(encoding)
        self.options, self.shape = data.options, data.matrix.shape
        self.classes, self.outputs = data.classes, data.outputs
        self.total_weight, self.needs_offset = data.total_weight, inputs.offset is not None

    def replaced(self, **fields: Any) -> "LocalProblem":
        """A copy with these fields of its `Dataset` changed."""
        return LocalProblem(self.data._replace(**fields), self.inputs, self.encoding)

    def of_target(self, target: int) -> "LocalProblem":
        return self.replaced(targets=self.data.targets[:, target], outputs=Outputs())

    def set_options(self, **fields: Any) -> None:
        """Changes these options in place, and so for its cross-validation too."""
        self.options = self.options._replace(**fields)
        self.data = self.data._replace(options=self.options)

    def runtime(self, fits: int, bar: Progress) -> Runtime:
        threads = thread_count(self.options.n_jobs, self.data.work * fits)
        return bar.runtime(threads, fits * self.outputs.n_fits)

    def scales(self) -> Iterator[Scales]:
        runtime = Runtime(thread_count(self.options.n_jobs, self.data.work // 10))
        for densities in False, True:
            with naming_columns(self.columns):
                found = measure_scales(self.data, runtime, densities=densities)
            yield found

    def solve(
        self, penalty: Penalty, grid: Grid, start: Point | None, out: Destination, bar: Progress
    ) -> _core.Path:
        runtime = self.runtime(grid.size, bar)
        with naming_columns(self.columns):
            return _core.fit_path(self.data, penalty, grid, start, out, runtime)

    def losses(self, points: Sequence[Point]) -> Floats:
        """Each model's mean loss on these rows, summed over the targets."""
        models = FoldModels(
            0, np.array([own.coef for own in points]), [own.intercept for own in points]
        )
        rows, runtime = (
            np.arange(self.shape[0], dtype=np.uintp),
            self.runtime(len(points), Progress()),
        )
        scores = _core.score(self.data, models, rows, "deviance", runtime)
        return np.asarray(-np.reshape(scores, (len(points), -1)).sum(axis=1) / 2)

    def sum_rows(self, work: RowWork, arguments: Any) -> list[Any]:
        runtime = Runtime(thread_count(self.options.n_jobs, self.data.work))
        return work(self.data, arguments, runtime)

    def cross_validation(
        self, options: CVOptions, groups: Any, make_model: MakeModel
    ) -> CrossValidation:
        if is_leave_one_out(options.cv):
            rows = self.data, self.inputs, self.runtime
            return LeaveOneOut(self, rows, options, groups, make_model)
        return LocalCrossValidation(self, options, groups, make_model)


def local_problem(options: FitOptions, inputs: Inputs) -> LocalProblem:
    rows, classes, factors = read_rows(*inputs, multi_target=options.multi_target), None, None
    if options.loss.classifies:
        classes = distinct_labels(rows.y, several=options.multi_class)
        check_classes(classes, inputs.offset)
    data = make_dataset(options, rows, classes, inputs.offset)
    if classes is not None and (data.weighted or options.class_weight is not None):
        factors = class_weights(options.class_weight, classes, data.targets, data.sample_weights)
        factors = factors[class_numbers(data.targets)]
    return LocalProblem(data.normalised(factors), inputs)


def frame_problem(options: FitOptions, inputs: Inputs, design: Design) -> LocalProblem:
    encoding, matrix, y, offset, absorbed = design
    options = options._replace(fit_intercept=encoding.intercept)
    if not encoding.n_columns:
        # The core needs a column, so a model of the intercept alone gets one of zeros.
        matrix = as_matrix(np.zeros((matrix.shape[0], 1)))
    data = local_problem(options, Inputs(matrix, y, inputs.sample_weight, offset)).data
    problem = LocalProblem(data, inputs._replace(y=y), encoding)
    problem.absorbed = absorbed
    return problem


class LocalCrossValidation(CrossValidation):
    #: Of the splits, if their scores are sums and not means.
    _sizes: Floats | None = None

    def __init__(
        self, problem: LocalProblem, options: CVOptions, groups: Any, make_model: MakeModel
    ) -> None:
        self._problem, self._make_model, data = problem, make_model, problem.data
        self._metric = core_metric(options.scoring, data.options, data.outputs.size)
        self._scorer = None if self._metric else Scorer(options.scoring, problem.inputs.X, data)
        self._splits = make_splits(options, problem.inputs, groups, data)
        self.n_splits, self.gammas, self._keeps = (
            len(self._splits),
            options.gammas,
            options.keeps_folds,
        )
        self.has_errors, self.scores_each_target = self.n_splits > 1, self._scorer is None
        self._repeats = 1.0 if fold_count(options.cv) else repeats(self._splits, data)

    def _scores(self, penalty: Penalty, fold: int, path: _core.Path) -> Sequence[float] | Floats:
        if self._scorer is None:
            return path.scores
        problem, given = self._problem, self._problem.inputs.offset
        offsets = None if given is None else vector(given, "offset", problem.shape[0])

        def models(X: Any, rows: Indices) -> Iterator[tuple[object, str]]:
            own = None if offsets is None else offsets[rows]
            for index, alpha in enumerate(path.alphas):
                point = point_at(path, index, problem)
                yield self._make_model(penalty, alpha, point, X, own), f"alpha {alpha:g}"

        return self._scorer.scores(models, self._splits[fold].test, fold)

    def run(
        self, candidates: Sequence[Candidate], bar: Progress
    ) -> tuple[list[_core.Path], Scores]:
        data, width, size = self._problem.data, 1 + self.n_splits, candidates[0].grid.size
        runtime = self._problem.runtime(len(candidates) * width * size, bar)
        weights = np.ascontiguousarray(data.sample_weights)
        validation = Validation(self._splits, weights, self._metric, self.gammas[1:], self._keeps)
        with naming_columns(self._problem.columns):
            found = _core.cross_validate(data, candidates, validation, runtime)
        paths, scores, step = [], [], len(self.gammas)
        for k, candidate in enumerate(candidates):
            for gamma in range(step):
                paths += (own := found[k * width * step + gamma :: step][:width])
                scores += [self._scores(candidate.penalty, *each) for each in enumerate(own[1:])]
        table = np.array(scores).reshape((len(candidates) * step, self.n_splits, size, -1))
        return paths, Scores.of_splits(table, self._repeats, self._sizes)

    def held_out(
        self, penalty: Penalty, paths: Sequence[_core.Path], places: Sequence[int]
    ) -> Iterator[HeldOut]:
        data = self._problem.data
        for split, path in zip(self._splits, paths[1:], strict=True):
            coefs, intercepts = points_at([path], places, self._problem)
            z = linear_predictions(data.matrix, coefs, intercepts, data.options.n_jobs)
            z = z if data.offsets is None else z + data.offsets
            yield HeldOut(split.test, z[:, split.test], coefs)
