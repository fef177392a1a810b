"""Targets, class labels and the weights of rows."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from .checks import (
    Floats,
    floats,
    is_masked,
    naming,
    non_negative,
    number,
    refuse_dask,
    refuse_where,
    vector,
)

#: More than this is a column of identifiers or amounts, given by mistake.
MOST_CLASSES = 2**16

ClassWeight = str | Mapping[Any, float] | None


def as_labels(values: Any) -> NDArray[Any]:
    """An array in which a missing label is still missing."""
    array = np.asarray(values)
    # scikit-learn cannot read a StringDType, and as objects its missing entries show.
    if array.dtype.kind == "T":
        return array.astype(object)
    # Among strings in a list, NumPy spells out a NaN.
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        objects = np.asarray(values, object)
        if any(map(_is_missing, set(objects.flat))):
            return objects
    return array


def missing_y() -> ValueError:
    return ValueError("fitting requires y to be passed, but the target y is None")


def as_column(y: Any, length: int, *, warn: bool = True) -> NDArray[Any]:
    """`warn` is for a y of shape (n, 1), as in scikit-learn's `fit`."""
    if type(y) is np.ndarray and y.shape == (length,) and y.dtype.kind in "biuf":
        return y
    if y is None:
        raise missing_y()
    refuse_dask(y, "y")
    if is_masked(y):
        raise ValueError("y has masked entries; drop their rows")
    column = as_labels(y)
    if column.ndim > 2:
        raise ValueError(f"y must have one or two dimensions; got shape {column.shape}")
    if column.ndim != 1 or column.dtype.kind == "c":
        column = column_or_1d(column, warn=warn)
    _check_length(column, length)
    return column


def has_several_columns(y: Any) -> bool:
    shape = getattr(y, "shape", None)
    if shape is None and isinstance(y, list | tuple):
        shape = (len(y), *np.shape(y[0])) if y else ()
    return shape is not None and len(shape) == 2 and shape[1] > 1


def as_columns(y: Any, length: int) -> Floats:
    """Several targets, each contiguous."""
    refuse_dask(y, "y")
    if sparse.issparse(y):
        raise TypeError("y must be dense; pass y.toarray()")
    given = np.asanyarray(y)
    _check_length(given, length)
    if given.dtype.kind in "biuf":
        return floats(given.T, "y").T
    columns = np.empty(given.shape, order="F")
    for target, column in enumerate(given.T):
        with naming(f"target {target}"):
            columns[:, target] = floats(column, "y")
    return columns


def check_columns(y: Floats, check: Callable[[Floats], Floats] | None = None) -> Floats:
    """Each target must be finite, and pass the `check` of its loss."""
    for target, column in enumerate(y.T):
        with naming(f"target {target}"):
            vector(column, "y", len(column))
            if check is not None:
                check(column)
    return y


def target_columns(y: Any, shape: tuple[int, ...]) -> Floats:
    """The y for predictions of this shape, which have a column for each target."""
    if not has_several_columns(y) or (y := as_columns(y, shape[0])).shape != shape:
        raise ValueError(f"y must have a column for each of the model's {shape[1]} targets")
    return check_columns(y)


def _check_length(y: NDArray[Any], length: int) -> None:
    if len(y) != length:
        raise ValueError(f"X and y have inconsistent numbers of samples: {length} and {len(y)}")


def _is_missing(label: Any) -> bool:
    # pandas.NA compares as neither True nor False.
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same


def refuse_missing_labels(y: NDArray[Any], name: str = "y") -> None:
    if y.dtype.kind == "f":
        refuse_where(~np.isfinite(y), y, name, "must not contain NaN or infinity")
    elif y.dtype.kind in "OMm":
        refuse_where(np.fromiter(map(_is_missing, y), bool), y, name, "must have no missing label")


def distinct_labels(y: NDArray[Any], *, several: bool) -> NDArray[Any]:
    refuse_missing_labels(y)
    # Two comparisons find two classes, where np.unique would sort all rows.
    differs = y != y[0]
    other = int(differs.argmax())
    more = (differs & (y != y[other])).any()
    try:
        classes = np.unique(y if more else y[[0, other]])
    except TypeError:
        raise ValueError("y mixes label types, such as numbers and strings") from None
    if classes.dtype == object and all(isinstance(label, Real) for label in classes):
        classes = np.array(classes.tolist())
    if more and classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError("Unknown label type: y is continuous, and a classifier needs classes")
    if more and not several:
        raise ValueError(f"Only binary classification is supported. y has {len(classes)} classes")
    return classes


def label_targets(y: NDArray[Any], classes: NDArray[Any]) -> Floats:
    """y as -1 and +1 or, with more than two of the sorted classes, as their numbers."""
    if len(classes) > 2:
        return np.searchsorted(classes, y).astype(np.float64)
    signs: NDArray[np.int8] = (y == classes[-1]).view(np.int8) * np.int8(2) - np.int8(1)
    return signs.astype(np.float64)


def find_classes(y: NDArray[Any], given: Any, *, several: bool) -> NDArray[Any]:
    """An online classifier's classes, from its first rows unless they are `given`."""
    if given is not None and (np.ndim(given) != 1 or len(set(given)) < 2):
        raise ValueError(f"classes must list at least two labels; got {given!r}")
    if given is not None:
        refuse_missing_labels(given := as_labels(given), "classes")
    classes = distinct_labels(y if given is None else given, several=several)
    if len(classes) > 1:
        return classes
    if classes.dtype.kind in "if" and abs(classes[0]) == 1:
        return np.array([-1, 1], classes.dtype)
    raise ValueError(f"y has only one class, {y[0]}; give classes= to partial_fit or fit_stream")


def check_classes(classes: NDArray[Any], offset: Any) -> None:
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes[0]}; a classifier needs two")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes)} classes, above the limit of {MOST_CLASSES}")
    if offset is not None and len(classes) > 2:
        raise ValueError(f"offset is one number a row, so it cannot serve {len(classes)} classes")


def check_total_weight(total: float) -> None:
    if total == 0:
        raise ValueError("sample_weight must contain at least one non-zero weight")
    if total == np.inf:
        raise ValueError("the sum of sample_weight overflows float64")


def sample_weights(sample_weight: Any, length: int, *, partial: bool = False) -> Floats:
    """`partial` marks one batch or partition among others, whose weights may all be 0."""
    if sample_weight is None:
        return np.broadcast_to(1.0, length)
    weights = non_negative(vector(sample_weight, "sample_weight", length), "sample_weight")
    if not partial:
        with np.errstate(over="ignore"):
            check_total_weight(weights.sum())
    return weights


def class_numbers(targets: Floats) -> NDArray[np.intp]:
    """Each row's place in the classes, from the result of `label_targets`."""
    return np.maximum(targets, 0).astype(np.intp)


def class_weights(
    class_weight: ClassWeight, classes: NDArray[Any], targets: Floats, weights: Floats
) -> Floats:
    """The factor of each class, for these rows."""
    totals = np.bincount(class_numbers(targets), weights, minlength=len(classes))
    return class_factors(class_weight, classes, np.asarray(totals, float))


def class_factors(class_weight: ClassWeight, classes: NDArray[Any], totals: Floats) -> Floats:
    """From each class's total sample weight. Two classes must end with some weight."""
    if class_weight is None:
        factors = np.ones(len(classes))
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = totals.sum() / len(classes) / np.where(totals > 0, totals, 1.0)
    elif isinstance(class_weight, Mapping):
        labels = classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        if unknown and not all(label in class_weight for label in labels):
            raise ValueError(f"class_weight has {unknown}, but the classes are {labels}")
        factors = np.array([number(class_weight.get(c, 1), f"class_weight[{c!r}]") for c in labels])
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}")
    if np.count_nonzero(weighted := totals * factors) < 2:
        raise ValueError(f"only one class has weight: class {classes[weighted.argmin()]} has none")
    return factors
