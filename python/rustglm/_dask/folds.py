"""scikit-learn's unshuffled folds, from counts alone, so that no list of rows is ever made."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import is_integer

Counts = NDArray[np.intp]


class Place(NamedTuple):
    """Where a partition stands in each stratum: a class, or all rows."""

    #: The stratum's rows in earlier partitions, and the count at which each of its folds ends.
    starts: Counts
    ends: Counts


def fold_count(cv: Any, classifies: bool) -> tuple[int, bool]:
    """The number of folds, and whether they are stratified."""
    from sklearn.model_selection import KFold, StratifiedKFold

    if cv is None or is_integer(cv):
        return 5 if cv is None else int(cv), classifies
    if (type(cv) is KFold or (type(cv) is StratifiedKFold and classifies)) and not cv.shuffle:
        return cv.n_splits, type(cv) is StratifiedKFold
    raise ValueError(
        "on Dask, cv must be a count, or a KFold or StratifiedKFold without shuffling; "
        f"got {type(cv).__name__}"
    )


def places(counts: Counts, order: Counts, n_folds: int) -> list[Place]:
    """`counts` has each partition's rows by stratum, and `order` the strata as they first appear.

    The rows are dealt to the folds in turn, a stratum after another, to settle the folds' sizes.
    """
    totals, sizes = counts.sum(axis=0), np.empty((counts.shape[1], n_folds), np.intp)
    dealt = np.r_[0, np.cumsum(totals[order])][:, np.newaxis]
    sizes[order] = np.diff((dealt - np.arange(n_folds) + n_folds - 1) // n_folds, axis=0)
    return [Place(starts, sizes.cumsum(axis=1)) for starts in counts.cumsum(axis=0) - counts]


def fold_numbers(place: Place, class_numbers: Counts) -> Counts:
    folds = np.empty(len(class_numbers), np.intp)
    for stratum, (start, ends) in enumerate(zip(*place, strict=True)):
        rows = np.flatnonzero((class_numbers == stratum) | (len(place.starts) == 1))
        folds[rows] = np.searchsorted(ends, start + np.arange(len(rows)), side="right")
    return folds
