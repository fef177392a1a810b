"""The folds of a search, drawn once so that every alpha sees the same ones."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from .._input.checks import Indices, is_integer, naming, refuse_dask
from .._input.frames import check_aligned
from .._input.targets import class_numbers, class_weights, refuse_missing_labels
from .._spec.problem import Problem
from .folds import fold_generator, make_folds


class Split(NamedTuple):
    train: Indices
    test: Indices
    #: Empty for a regression.
    class_weights: list[float]


class FoldsRedrawn(Exception):
    """The folds have changed for good, so a search must start again. It happens at most once."""


def fold_count(cv: Any) -> int | None:
    """None unless `cv` is a count."""
    return 5 if cv is None else int(cv) if is_integer(cv) else None


def check_fold_count(count: int, n: int) -> None:
    if not 2 <= count <= n:
        raise ValueError(f"cv must be from 2 to the number of samples, n_samples={n}; got {count}")


def _shuffled_folds(count: int, random_state: Any, problem: Problem) -> Iterable[Any]:
    n = len(problem.targets)
    if problem.classes is None:
        strata, totals, first_rows = np.zeros(n, np.intp), np.array([n]), np.zeros(1, np.intp)
    else:
        strata = class_numbers(problem.targets)
        totals, first_rows = np.bincount(strata), np.full(strata.max() + 1, n)
        np.minimum.at(first_rows, strata, np.arange(n))
    plan = make_folds(totals, np.argsort(first_rows), count, fold_generator(random_state))
    folds = plan.of_rows(strata)
    return ((folds != fold, folds == fold) for fold in range(count))


def _group_folds(count: int, random_state: Any, groups: Any, problem: Problem) -> Iterable[Any]:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    generator = fold_generator(random_state)
    if problem.classes is None:
        splitter = GroupKFold(count, shuffle=True, random_state=generator)
        return list(splitter.split(problem.targets, groups=groups))
    # The groups are renamed at random, since some releases' own shuffle loses the stratification.
    refuse_missing_labels(np.asarray(groups), "groups")
    names, codes = np.unique(groups, return_inverse=True)
    codes = np.argsort(generator.permutation(len(names)))[codes]
    strata = class_numbers(problem.targets)
    with warnings.catch_warnings():
        # A class may be missing from a fold.
        warnings.filterwarnings("ignore", "The least populated class", UserWarning)
        return list(StratifiedGroupKFold(count).split(strata, strata, codes))


def _pairs(options: Any, X: Any, y: Any, groups: Any, problem: Problem) -> Iterable[Any]:
    cv, n = options.cv, len(problem.targets)
    refuse_dask(groups, "groups")
    check_aligned(X, groups=groups)
    if groups is not None and np.shape(groups) != (n,):
        raise ValueError(f"groups must have shape ({n},); got {np.shape(groups)}")
    if (count := fold_count(cv)) is not None:
        check_fold_count(count, n)
        if groups is None:
            return _shuffled_folds(count, options.random_state, problem)
        return _group_folds(count, options.random_state, groups, problem)
    if isinstance(cv, Iterable) and not isinstance(cv, str) and not hasattr(cv, "split"):
        return cv
    if isinstance(cv, str | type) or not hasattr(cv, "split"):
        raise ValueError(f"cv must be a count, a splitter or (train, test) pairs; got {cv!r}")
    pairs: Iterable[Any] = cv.split(X, y, groups)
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
    options: Any, X: Any, y: Any, groups: Any, problem: Problem
) -> list[tuple[Indices, Indices]]:
    """`options` has `cv` and `random_state` as attributes."""
    n, pairs = len(problem.targets), []
    for number, pair in enumerate(_pairs(options, X, y, groups, problem)):
        with naming_fold(number):
            if not (hasattr(pair, "__len__") and len(pair) == 2):
                raise ValueError("it is not a (train, test) pair")
            pairs.append((_rows(pair[0], "training", n), _rows(pair[1], "test", n)))
    if not pairs:
        raise ValueError("cv gave no splits; a generator can be used only once")
    return pairs


def make_splits(options: Any, X: Any, y: Any, groups: Any, problem: Problem) -> list[Split]:
    splits = []
    for number, (train, test) in enumerate(split_rows(options, X, y, groups, problem)):
        factors = []
        if problem.classes is not None:
            rows = problem.targets[train], problem.sample_weights[train]
            with naming_fold(number):
                factors = class_weights(options.class_weight, problem.classes, *rows).tolist()
        splits.append(Split(train, test, factors))
    return splits


def repeats(splits: Iterable[Split], problem: Problem) -> float:
    """How many of the splits test a row, on average over the rows with weight that any tests."""
    tests = np.zeros(len(problem.targets), np.intp)
    for split in splits:
        # A row that one split lists twice is counted once.
        tests[split.test] += 1
    tests = tests[problem.sample_weights > 0]
    return float(tests.sum() / max(np.count_nonzero(tests), 1))
