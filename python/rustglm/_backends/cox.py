"""A Cox model's problem and its cross-validation, in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats
from .._input.frames import check_aligned
from .._input.matrices import as_matrix
from .._input.rows import Inputs, read_rows
from .._input.survival import Strata, field, read_strata, read_survival, refuse_dask_for_cox
from .._selection.splits import is_leave_one_out, naming_fold
from .._spec.dataset import make_dataset
from .._spec.options import CVOptions, FitOptions
from .._spec.problem import CrossValidation, MakeModel
from .._spec.records import Penalty, Point
from .._terms.encoding import Encoding
from .._terms.fitting import learn_design
from .._terms.learning import TermOptions
from ..losses import Cox
from .local import LocalCrossValidation, LocalProblem
from .predict import linear_predictions


def make_timeline(y: NDArray[np.void], ties: str) -> tuple[_core.Timeline, Strata | None]:
    """For a y that has been checked."""
    labels, entries = field(y, "strata"), field(y, "entry")
    strata = None if labels is None else read_strata(labels, len(y))
    timeline = _core.Timeline(
        y["time"].copy(),
        y["event"].copy(),
        None if entries is None else entries.copy(),
        strata and strata.codes,
        ties == "efron",
    )
    return timeline, strata


def _check_events(events: NDArray[Any], weights: Floats, rows: str) -> None:
    if not weights[events > 0].any():
        cause = "all are censored" if not events.any() else "those that have one have no weight"
        raise ValueError(f"{rows} no events, as {cause}; a Cox model needs at least one")


class CoxProblem(LocalProblem):
    """The baseline hazard absorbs a constant, so coding and scaling are as with an intercept."""

    def __init__(self, options: FitOptions, inputs: Inputs, terms: TermOptions) -> None:
        refuse_dask_for_cox(**inputs._asdict())
        assert isinstance(options.loss, Cox)
        design = learn_design(inputs, terms._replace(fit_intercept=True, survival=True))
        encoding: Encoding | None = None
        if design is None:
            check_aligned(inputs.X, sample_weight=inputs.sample_weight, offset=inputs.offset)
            matrix, y, offset = as_matrix(inputs.X), inputs.y, inputs.offset
        else:
            encoding, matrix, y, offset, _ = design
            # The core needs a column, so a model of the baseline alone gets one of zeros.
            matrix = matrix if encoding.n_columns else as_matrix(np.zeros((matrix.shape[0], 1)))
        y = read_survival(y, matrix.shape[0])
        rows = read_rows(matrix, y["event"], inputs.sample_weight)
        data = make_dataset(options._replace(fit_intercept=True), rows, None, offset).normalised()
        _check_events(data.targets, data.weights, "y has")
        self.timeline, self.strata = make_timeline(y, options.loss.ties)
        self.survival = y
        # A splitter gets the events for y, by which it can stratify.
        data = data._replace(survival=y, timeline=self.timeline)
        super().__init__(data, inputs._replace(y=rows.y), encoding)
        #: Of the rows that a model's baseline hazard is to come from; None if it needs none.
        self.baseline_weights: Floats | None = data.weights

    def losses(self, points: Sequence[Point]) -> Floats:
        data, coefs = self.data, np.array([own.coef for own in points])
        z = linear_predictions(data.matrix, coefs, 0.0, data.options.n_jobs)
        z = z if data.offsets is None else z + data.offsets
        return np.array([self.timeline.gradient(own, data.weights)[0] for own in z])

    def cross_validation(
        self, options: CVOptions, groups: Any, make_model: MakeModel
    ) -> CrossValidation:
        if is_leave_one_out(options.cv):
            raise ValueError("cv='loo' does not cover Cox models; use folds, such as cv=5")
        return _CoxCrossValidation(self, options, groups, make_model)


def _concordance(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    return float(model.score(X, y, sample_weight))


class _CoxCrossValidation(LocalCrossValidation):
    _problem: CoxProblem

    def __init__(
        self, problem: CoxProblem, options: CVOptions, groups: Any, make_model: MakeModel
    ) -> None:
        scoring, data = options.scoring, problem.data
        self._needs_baseline = callable(scoring)
        if isinstance(scoring, str) and scoring == "concordance":
            options = options._replace(scoring=_concordance)
        elif not (scoring is None or callable(scoring)):
            raise ValueError(
                f"scoring of a Cox model must be None, 'concordance' or a callable; got {scoring!r}"
            )
        super().__init__(problem, options, groups, make_model)
        for number, (train, test, _) in enumerate(self._splits):
            with naming_fold(number):
                _check_events(data.targets[train], data.weights[train], "its training rows have")
                if options.scoring is _concordance:
                    _check_events(data.targets[test], data.weights[test], "its test rows have")
        events = np.array(
            [(data.targets * data.weights)[split.test].sum() for split in self._splits]
        )
        self._sizes = events if scoring is None and events.any() else None

    def _scores(self, penalty: Penalty, fold: int, path: _core.Path) -> Sequence[float] | Floats:
        """A scorer's models get the baseline hazard of the training rows."""
        problem, weights = self._problem, self._problem.data.weights
        problem.baseline_weights = None
        if self._needs_baseline:
            train = self._splits[fold].train.view(np.intp)
            problem.baseline_weights = weights * np.bincount(train, minlength=len(weights))
        try:
            return super()._scores(penalty, fold, path)
        finally:
            problem.baseline_weights = weights
