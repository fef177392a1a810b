"""The checked data and settings of a fit."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._input.checks import Floats, count, flag, number, one_of, vector
from .._input.frames import check_aligned, column_keys
from .._input.matrices import Matrix, as_matrix
from .._input.targets import (
    as_column,
    class_numbers,
    class_weights,
    distinct_labels,
    label_targets,
    sample_weights,
)
from ..losses import Loss, _as_loss

if TYPE_CHECKING:
    from .._backends.dask.problem import DaskProblem

AnyProblem: TypeAlias = "Problem | DaskProblem"

#: More than this is a column of identifiers or amounts, given by mistake.
MOST_CLASSES = 2**16
#: Coefficients and an intercept.
Start = tuple[Floats, float]


class Problem(NamedTuple):
    matrix: Matrix
    loss: str | Loss
    #: -1 and +1 for two classes; for more, their numbers.
    targets: Floats
    #: Sample weights times class weights, over `total_weight`.
    weights: Floats
    offsets: Floats | None
    fit_intercept: bool
    tol: float
    max_iter: int
    classes: NDArray[Any] | None
    sample_weights: Floats
    total_weight: float
    #: The labels of X's columns, if it is a frame.
    columns: list[Hashable] | None = None

    @property
    def core_loss(self) -> tuple[str, float]:
        return _as_loss(self.loss)._core

    @property
    def outputs(self) -> tuple[int, bool]:
        """The predictions that a row has, and whether several share one loss."""
        return outputs_of(self.classes, self.core_loss)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def needs_offset(self) -> bool:
        return self.offsets is not None

    @property
    def n_fits(self) -> int:
        """The separate problems that one alpha has."""
        return 1 if self.outputs[1] else self.outputs[0]

    @property
    def work(self) -> int:
        """The entries of X, times the predictions that each row has."""
        return self.matrix.values.size * self.outputs[0]

    @property
    def n_coefficients(self) -> int:
        return coefficient_count(self.matrix.shape[1], self.outputs[0])


def coefficient_count(n_columns: int, outputs: int) -> int:
    """With several outputs, each one's intercept counts."""
    return n_columns if outputs == 1 else outputs * (n_columns + 1)


def outputs_of(classes: NDArray[Any] | None, core_loss: tuple[str, float]) -> tuple[int, bool]:
    return (
        (1, False)
        if classes is None or len(classes) <= 2
        else (len(classes), core_loss[0] == "logistic")
    )


def check_classes(classes: NDArray[Any], offset: Any) -> None:
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes[0]}; a classifier needs two")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes)} classes, above the limit of {MOST_CLASSES}")
    if offset is not None and len(classes) > 2:
        raise ValueError(f"offset is one number a row, so it cannot serve {len(classes)} classes")


def settings_of(options: Any, loss: Loss) -> tuple[bool, float, int]:
    """`fit_intercept`, `tol` and `max_iter`. It checks the other options that need no data too."""
    one_of(options.solver, "solver", ["auto"])
    if options.random_state is not None:
        try:
            check_random_state(options.random_state)
        except ValueError as error:
            raise ValueError(f"random_state is not valid: {error}") from None
    if getattr(options, "class_weight", None) is not None and not loss.classifies:
        raise ValueError(f"class_weight has no effect with loss={options.loss!r}; leave it as None")
    return (
        flag(options.fit_intercept, "fit_intercept"),
        number(options.tol, "tol", positive=True),
        count(options.max_iter, "max_iter"),
    )


def make_problem(
    options: Any, classifies: bool | None, X: Any, y: Any, sample_weight: Any, offset: Any
) -> Problem:
    """`options` has the estimators' options as attributes."""
    loss = _as_loss(options.loss, classifies)
    fit_intercept, tol, max_iter = settings_of(options, loss)
    matrix = as_matrix(X)
    n = matrix.shape[0]
    check_aligned(X, y=y, sample_weight=sample_weight, offset=offset)
    y = as_column(y, n)
    given = weights = sample_weights(sample_weight, n)
    class_weight = getattr(options, "class_weight", None)
    classes = None
    if loss.classifies:
        classes = distinct_labels(y, several=getattr(options, "_multi_class", True))
        check_classes(classes, offset)
        targets = label_targets(y, classes)
        if sample_weight is not None or class_weight is not None:
            factors = class_weights(class_weight, classes, targets, given)
            weights = given * factors[class_numbers(targets)]
    else:
        targets = loss._check_targets(vector(y, "y", n))
    total = float(n if weights is given and sample_weight is None else weights.sum())
    return Problem(
        matrix=matrix,
        loss=options.loss,
        targets=targets,
        weights=weights / total,
        offsets=None if offset is None else vector(offset, "offset", n),
        fit_intercept=fit_intercept,
        tol=tol,
        max_iter=max_iter,
        classes=classes,
        sample_weights=given,
        total_weight=total,
        columns=column_keys(X),
    )
