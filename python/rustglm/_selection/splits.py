"""The `cv` option as folds, for batch, online and Dask searches."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._input.checks import Counts, Indices, is_integer, naming, refuse_dask
from .._input.frames import check_aligned
from .._input.rows import Inputs
from .._input.targets import class_weights, refuse_missing_labels
from .._spec.dataset import Dataset
from .._spec.options import CVOptions
from .._spec.records import Split
from .folds import Folds, count_strata, fold_generator, make_folds


def fold_count(cv: Any) -> int | None:
    """None unless `cv` is a count."""
    return 5 if cv is None else int(cv) if is_integer(cv) else None


def is_leave_one_out(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "loo"


def _check_fold_count(count: int, n: int) -> None:
    if not 2 <= count <= n:
        raise ValueError(f"cv must be from 2 to the number of samples, n_samples={n}; got {count}")


def partition_folds(options: CVOptions, counts: Counts, order: Counts) -> tuple[Folds, Counts]:
    """The folds of rows that are in partitions, and each partition's `starts` for `of_rows`.

    `counts` has a row for each partition and a column for each class, or one for a regression.
    `order` lists the classes as they first appear.
    """
    cv, generator = options.cv, None
    if (n_folds := fold_count(cv)) is not None:
        generator = fold_generator(options.random_state)
    else:
        from sklearn.model_selection import KFold, StratifiedKFold

        if type(cv) not in (KFold, StratifiedKFold if len(order) > 1 else KFold) or cv.shuffle:
            raise ValueError(
                "on Dask, cv must be a count, which shuffles by random_state, or a KFold or "
                f"StratifiedKFold without shuffling; got {type(cv).__name__}"
            )
        n_folds = int(cv.n_splits)
        if type(cv) is KFold:
            counts, order = counts.sum(axis=1, keepdims=True), np.arange(1)
    _check_fold_count(n_folds, counts.sum())
    return make_folds(counts.sum(axis=0), order, n_folds, generator), counts.cumsum(axis=0) - counts


def _shuffled_folds(options: CVOptions, data: Dataset) -> Iterable[Any]:
    """Rows in memory are one partition, so they get the same folds as on Dask."""
    strata = data.strata()
    counts, first_rows = count_strata(strata)
    plan, starts = partition_folds(options, counts[np.newaxis], np.argsort(first_rows))
    folds = plan.of_rows(strata, starts[0])
    return ((folds != fold, folds == fold) for fold in range(plan.n_folds))


def _group_folds(count: int, random_state: Any, groups: Any, data: Dataset) -> Iterable[Any]:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    generator = fold_generator(random_state)
    if data.classes is None and data.survival is None:
        splitter = GroupKFold(count, shuffle=True, random_state=generator)
        return list(splitter.split(data.targets, groups=groups))
    # The groups are renamed at random, since some releases' own shuffle loses the stratification.
    refuse_missing_labels(np.asarray(groups), "groups")
    names, codes = np.unique(groups, return_inverse=True)
    codes = np.argsort(generator.permutation(len(names)))[codes]
    strata = data.strata()
    with warnings.catch_warnings():
        # A class may be missing from a fold.
        warnings.filterwarnings("ignore", "The least populated class", UserWarning)
        return list(StratifiedGroupKFold(count).split(strata, strata, codes))


def _pairs(options: CVOptions, inputs: Inputs, groups: Any, data: Dataset) -> Iterable[Any]:
    cv, n = options.cv, len(data.targets)
    refuse_dask(groups, "groups")
    check_aligned(inputs.X, groups=groups)
    if groups is not None and np.shape(groups) != (n,):
        raise ValueError(f"groups must have shape ({n},); got {np.shape(groups)}")
    if (count := fold_count(cv)) is not None:
        _check_fold_count(count, n)
        if groups is None:
            return _shuffled_folds(options, data)
        return _group_folds(count, options.random_state, groups, data)
    if isinstance(cv, Iterable) and not isinstance(cv, str) and not hasattr(cv, "split"):
        return cv
    if isinstance(cv, str | type) or not hasattr(cv, "split"):
        raise ValueError(f"cv must be a count, a splitter or (train, test) pairs; got {cv!r}")
    pairs: Iterable[Any] = cv.split(inputs.X, inputs.y, groups)
    return pairs


def _rows(rows: Any, name: str, n: int) -> Indices:
    indices = np.asarray(rows)
    if indices.dtype == bool and indices.shape == (n,):
        indices = np.flatnonzero(indices)
    if indices.size == 0:
        raise ValueError(f"it has no {name} rows")
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise ValueError(f"its {name} rows must be a vector of indices, or a mask of length {n}")
    if not 0 <= indices.min() <= indices.max() < n:
        raise ValueError(f"a {name} index is outside 0..{n}")
    return np.require(indices, np.intp, ["C", "A"]).view(np.uintp)


def naming_fold(number: int) -> AbstractContextManager[None]:
    return naming(f"cv, fold {number}")


def split_rows(
    options: CVOptions, inputs: Inputs, groups: Any, data: Dataset
) -> list[tuple[Indices, Indices]]:
    """The training rows and the test rows of each split."""
    n, pairs = len(data.targets), []
    for number, pair in enumerate(_pairs(options, inputs, groups, data)):
        with naming_fold(number):
            if not (hasattr(pair, "__len__") and len(pair) == 2):
                raise ValueError("it is not a (train, test) pair")
            pairs.append((_rows(pair[0], "training", n), _rows(pair[1], "test", n)))
    if not pairs:
        raise ValueError("cv gave no splits; a generator can be used only once")
    return pairs


def make_splits(options: CVOptions, inputs: Inputs, groups: Any, data: Dataset) -> list[Split]:
    splits = []
    for number, (train, test) in enumerate(split_rows(options, inputs, groups, data)):
        factors = []
        if data.classes is not None:
            rows = data.targets[train], data.sample_weights[train]
            with naming_fold(number):
                factors = class_weights(data.options.class_weight, data.classes, *rows).tolist()
        splits.append(Split(train, test, factors))
    return splits


def repeats(splits: Iterable[Split], data: Dataset) -> float:
    """How many of the splits test a row, on average over the rows with weight that any tests."""
    tests = np.zeros(len(data.targets), np.intp)
    for split in splits:
        # A row that one split lists twice is counted once.
        tests[split.test] += 1
    tests = tests[data.sample_weights > 0]
    return float(tests.sum() / max(np.count_nonzero(tests), 1))
