"""The data of a fit, checked. Batch, online and Dask fits and tick's models all read it here."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from .checks import Floats
from .frames import check_aligned
from .matrices import Matrix, as_matrix
from .targets import as_column, as_columns, has_several_columns, sample_weights


class Inputs(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None


class Rows(NamedTuple):
    matrix: Matrix
    #: A vector of labels or numbers, or a column for each of several targets.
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
    multi_target: bool = False,
) -> Rows:
    """`partial` marks one batch or partition among others, whose weights may all be 0."""
    matrix = as_matrix(X)
    # A plain array has no index, and a call of one row has no time to spare.
    if matrix.values is not X:
        check_aligned(X, y=y, sample_weight=sample_weight, offset=offset)
    y = (as_columns if multi_target and has_several_columns(y) else as_column)(y, matrix.shape[0])
    if sample_weight is not None:
        sample_weight = sample_weights(sample_weight, len(y), partial=partial)
    return Rows(matrix, y, sample_weight)


def check_offset(X: Any, offset: Any, *, needed: bool) -> None:
    """For a prediction."""
    check_aligned(X, offset=offset)
    if offset is None and needed:
        raise ValueError(
            "This model was fitted with an offset, so it needs offset= here too (0 gives the "
            "rate). scikit-learn's searches pass it only with "
            "sklearn.set_config(enable_metadata_routing=True) and scoring=None."
        )
