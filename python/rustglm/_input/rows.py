"""The data of a fit, checked. Batch, online and Dask fits and tick's models all read it here."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from .checks import Floats
from .frames import check_aligned
from .matrices import Matrix, as_matrix
from .targets import as_column, sample_weights


class Inputs(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None


class Rows(NamedTuple):
    matrix: Matrix
    #: A vector of labels or numbers.
    y: NDArray[Any]
    #: None if all are 1.
    weights: Floats | None


def read_rows(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    partial: bool = False,
    y_name: str = "y",
) -> Rows:
    """`partial` marks one batch or partition among others, whose weights may all be 0."""
    matrix = as_matrix(X)
    if matrix.values is not X:
        check_aligned(X, **{y_name: y}, sample_weight=sample_weight, offset=offset)
    y = as_column(y, matrix.shape[0])
    if sample_weight is not None:
        sample_weight = sample_weights(sample_weight, len(y), partial=partial)
    return Rows(matrix, y, sample_weight)
