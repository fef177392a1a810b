"""Rows in memory, in the core's terms: all those of a fit, or one partition's."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Counts, Floats, vector
from .._input.matrices import Matrix
from .._input.rows import Rows
from .._input.targets import check_columns, class_numbers, label_targets, sample_weights
from ..losses import Loss
from .options import FitOptions
from .records import Outputs


class Dataset(NamedTuple):
    options: FitOptions
    matrix: Matrix
    #: -1 and +1 for two classes; for more, their numbers. Several targets are columns.
    targets: Floats
    #: Sample weights times class weights, over `total_weight`.
    weights: Floats
    offsets: Floats | None
    classes: NDArray[Any] | None
    outputs: Outputs
    sample_weights: Floats
    #: Whether sample weights were given.
    weighted: bool
    total_weight: float = 1.0
    #: Of a Cox model, whose targets are the events: its y, and the times in order.
    survival: NDArray[np.void] | None = None
    timeline: _core.Timeline | None = None

    @property
    def work(self) -> int:
        """The multiplications in one pass over X."""
        return self.matrix.n_stored * self.outputs.size

    def strata(self) -> Counts:
        """Each row's class number; zeros for a regression, or if there is only one class."""
        if self.survival is not None and not self.targets.all():
            return class_numbers(self.targets)
        if self.classes is None or len(self.classes) == 1:
            return np.zeros(len(self.targets), np.intp)
        return class_numbers(self.targets)

    def normalised(self, factors: Floats | None = None) -> "Dataset":
        """With weights that sum to 1, after each row's is multiplied by its factor."""
        weights = self.sample_weights if factors is None else self.sample_weights * factors
        total = float(weights.sum() if self.weighted or factors is not None else len(weights))
        return self._replace(weights=weights / total, total_weight=total)


def outputs_of(loss: Loss, classes: NDArray[Any] | None) -> Outputs:
    if classes is None or len(classes) <= 2:
        return Outputs()
    if loss._is_binary:
        raise ValueError(
            f"Only binary classification is supported with loss={loss.name!r}, but y has "
            f"{len(classes)} classes; use loss='logistic'"
        )
    return Outputs(len(classes), loss._is_log_odds)


def make_dataset(
    options: FitOptions, rows: Rows, classes: NDArray[Any] | None, offset: Any = None
) -> Dataset:
    """Checks y and the offset. The weights are the sample weights as they were given."""
    n, loss = len(rows.y), options.loss
    weights = sample_weights(None, n) if rows.weights is None else rows.weights
    outputs = outputs_of(loss, classes)
    if rows.y.ndim == 2:
        targets, outputs = (
            check_columns(rows.y, loss._check_targets),
            Outputs(rows.y.shape[1], are_targets=True),
        )
    elif classes is None:
        targets = loss._check_targets(vector(rows.y, "y", n))
    else:
        targets = label_targets(rows.y, classes)
    offsets = None if offset is None else vector(offset, "offset", n)
    weighted = rows.weights is not None
    return Dataset(
        options, rows.matrix, targets, weights, offsets, classes, outputs, weights, weighted
    )
