"""The checked data and settings of a fit."""

from typing import Any, NamedTuple

from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ._checks import Floats, count, flag, number, one_of, vector
from ._matrix import Matrix, as_matrix
from ._targets import as_column, class_numbers, class_weights, encode_labels, sample_weights
from .losses import Loss, _as_loss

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

    @property
    def core_loss(self) -> tuple[str, float]:
        return _as_loss(self.loss)._core

    @property
    def outputs(self) -> tuple[int, bool]:
        """The predictions that a row has, and whether several share one loss."""
        if self.classes is None or len(self.classes) == 2:
            return 1, False
        return len(self.classes), self.core_loss[0] == "logistic"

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
        d, count = self.matrix.shape[1], self.outputs[0]
        return d if count == 1 else count * (d + 1)


def make_problem(
    options: Any, classifies: bool | None, X: Any, y: Any, sample_weight: Any, offset: Any
) -> Problem:
    """`options` has the estimators' options as attributes."""
    loss = _as_loss(options.loss, classifies)
    one_of(options.solver, "solver", ["auto"])
    if options.random_state is not None:
        try:
            check_random_state(options.random_state)
        except ValueError as error:
            raise ValueError(f"random_state is not valid: {error}") from None
    matrix = as_matrix(X)
    n = matrix.shape[0]
    y = as_column(y, n)
    given = weights = sample_weights(sample_weight, n)
    class_weight = getattr(options, "class_weight", None)
    classes = None
    if loss.classifies:
        classes, targets = encode_labels(y, several=getattr(options, "_multi_class", True))
        if offset is not None and len(classes) > 2:
            raise ValueError(
                f"offset is one number a row, so it cannot serve {len(classes)} classes"
            )
        if sample_weight is not None or class_weight is not None:
            factors = class_weights(class_weight, classes, targets, given)
            weights = given * factors[class_numbers(targets)]
    elif class_weight is not None:
        raise ValueError(f"class_weight has no effect with loss={options.loss!r}; leave it as None")
    else:
        targets = loss._check_targets(vector(y, "y", n))
    total = float(n if weights is given and sample_weight is None else weights.sum())
    return Problem(
        matrix=matrix,
        loss=options.loss,
        targets=targets,
        weights=weights / total,
        offsets=None if offset is None else vector(offset, "offset", n),
        fit_intercept=flag(options.fit_intercept, "fit_intercept"),
        tol=number(options.tol, "tol", positive=True),
        max_iter=count(options.max_iter, "max_iter"),
        classes=classes,
        sample_weights=given,
        total_weight=total,
    )
