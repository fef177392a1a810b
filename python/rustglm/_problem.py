"""The checked data and settings of a fit."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from ._checks import Floats, count, flag, non_negative, number, one_of, vector
from ._losses import LOSSES
from ._matrix import Matrix, as_matrix
from ._targets import as_column, class_weights, encode_labels, sample_weights

#: Coefficients and an intercept.
Start = tuple[Floats, float]


class Problem(NamedTuple):
    matrix: Matrix
    loss: str
    #: -1 and +1 for a classifier.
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


def make_problem(
    options: Any, losses: list[str], X: Any, y: Any, sample_weight: Any, offset: Any
) -> Problem:
    """`options` has the estimators' options as attributes."""
    loss = one_of(options.loss, "loss", losses)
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
    if LOSSES[loss].classifies:
        classes, targets = encode_labels(y)
        if sample_weight is not None or class_weight is not None:
            negative, positive = class_weights(class_weight, classes, targets, given)
            weights = given * np.where(targets > 0, positive, negative)
    elif class_weight is not None:
        raise ValueError(f"class_weight has no effect with loss={loss!r}; leave it as None")
    else:
        targets = vector(y, "y", n)
        if LOSSES[loss].non_negative:
            non_negative(targets, "y")
    total = float(n if weights is given and sample_weight is None else weights.sum())
    return Problem(
        matrix=matrix,
        loss=loss,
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
