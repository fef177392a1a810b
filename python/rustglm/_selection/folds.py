"""K folds from counts alone, so that partitions get the same ones as memory with no list of rows.

A stratum is a class, or all rows. A row's fold depends only on its rank in its stratum. The folds
are those of scikit-learn's `KFold` and `StratifiedKFold`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._input.checks import Counts, naming

#: In a stratum of more rows than this the shuffle repeats, which bounds what the workers are sent.
_LONGEST_SHUFFLE = 100_000


class Folds(NamedTuple):
    n_folds: int
    #: For each stratum, the rank at which each fold ends if the rows are not shuffled.
    ends: Counts
    #: For each stratum, the fold of each rank if they are.
    shuffles: list[NDArray[Any]] | None

    def of_rows(self, class_numbers: Counts, starts: Counts) -> Counts:
        """Each row's fold. `starts` has each stratum's count of rows before these."""
        n, n_strata = len(class_numbers), len(self.ends)
        if n_strata == 1:
            return self._of_ranks(0, starts[0], n).astype(np.intp)
        counts, folds = np.bincount(class_numbers, minlength=n_strata), np.empty(n, np.intp)
        # NumPy sorts small integers by radix, in linear time.
        rows = np.argsort(class_numbers.astype(np.min_scalar_type(n_strata)), kind="stable")
        folds[rows] = np.concatenate(list(map(self._of_ranks, range(n_strata), starts, counts)))
        return folds

    def _of_ranks(self, stratum: int, start: int, count: int) -> NDArray[Any]:
        if self.shuffles is None:
            return np.searchsorted(self.ends[stratum, :-1], start + np.arange(count), side="right")
        return np.resize(np.roll(self.shuffles[stratum], -start), count)


def count_strata(strata: Counts) -> tuple[Counts, Counts]:
    """Each stratum's number of rows, and its first row."""
    counts = np.bincount(strata)
    first_rows = np.full(len(counts), len(strata) if len(counts) > 1 else 0)
    if len(counts) > 1:
        np.minimum.at(first_rows, strata, np.arange(len(strata)))
    return counts, first_rows


def fold_generator(random_state: Any) -> np.random.RandomState:
    """None gives the same folds on every run."""
    with naming("random_state is not valid"):
        generator: np.random.RandomState = check_random_state(
            0 if random_state is None else random_state
        )
    return generator


def _sizes(totals: Counts, order: Counts, n_folds: int) -> Counts:
    """The rows of each stratum in each fold. They are dealt like cards, stratum by stratum."""
    sizes = np.empty((len(totals), n_folds), np.intp)
    dealt = np.r_[0, np.cumsum(totals[order])][:, np.newaxis]
    sizes[order] = np.diff((dealt - np.arange(n_folds) + n_folds - 1) // n_folds, axis=0)
    return sizes


def make_folds(
    totals: Counts, order: Counts, n_folds: int, generator: np.random.RandomState | None
) -> Folds:
    """`totals` has each stratum's rows, and `order` the strata as they first appear.

    Without a generator the rows are not shuffled.
    """
    ends = _sizes(totals, order, n_folds).cumsum(axis=1)
    if generator is None:
        return Folds(n_folds, ends, None)
    sizes = _sizes(np.minimum(totals, max(_LONGEST_SHUFFLE, n_folds)), order, n_folds)
    numbers = np.arange(n_folds, dtype=np.min_scalar_type(n_folds))
    shuffles = [numbers.repeat(own) for own in sizes]
    if len(totals) == 1:
        # KFold cuts a permutation of the rows, where StratifiedKFold permutes the folds' numbers.
        shuffles[0][generator.permutation(len(shuffles[0]))] = shuffles[0].copy()
    else:
        for stratum in order:
            generator.shuffle(shuffles[stratum])
    return Folds(n_folds, ends, shuffles)
