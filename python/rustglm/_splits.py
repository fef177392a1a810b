"""The folds of a search, drawn once so that every alpha sees the same ones."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ._checks import Indices, is_integer, naming, refuse_dask
from ._problem import Problem
from ._targets import class_weights


class Split(NamedTuple):
    train: Indices
    test: Indices
    #: Empty for a regression.
    class_weights: list[float]


def check_fold_count(count: int, n: int) -> None:
    if not 2 <= count <= n:
        raise ValueError(f"cv must be from 2 to the number of samples, n_samples={n}; got {count}")


def _pairs(cv: Any, X: Any, y: Any, groups: Any, problem: Problem) -> Iterable[Any]:
    from sklearn import model_selection

    n = len(problem.targets)
    refuse_dask(groups, "groups")
    if groups is not None and np.shape(groups) != (n,):
        raise ValueError(f"groups must have shape ({n},); got {np.shape(groups)}")
    if cv is None or is_integer(cv):
        count = 5 if cv is None else cv
        check_fold_count(count, n)
        stratified = "Stratified" if problem.classes is not None else ""
        grouped = "Group" if groups is not None else ""
        cv = getattr(model_selection, f"{stratified}{grouped}KFold")(count)
        X = y = problem.targets.astype(np.intp) if stratified else problem.targets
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
    cv: Any, X: Any, y: Any, groups: Any, problem: Problem
) -> list[tuple[Indices, Indices]]:
    n, pairs = len(problem.targets), []
    for number, pair in enumerate(_pairs(cv, X, y, groups, problem)):
        with naming_fold(number):
            if not (hasattr(pair, "__len__") and len(pair) == 2):
                raise ValueError("it is not a (train, test) pair")
            pairs.append((_rows(pair[0], "training", n), _rows(pair[1], "test", n)))
    if not pairs:
        raise ValueError("cv gave no splits; a generator can be used only once")
    return pairs


def make_splits(options: Any, X: Any, y: Any, groups: Any, problem: Problem) -> list[Split]:
    splits = []
    for number, (train, test) in enumerate(split_rows(options.cv, X, y, groups, problem)):
        factors = []
        if problem.classes is not None:
            rows = problem.targets[train], problem.sample_weights[train]
            with naming_fold(number):
                factors = class_weights(options.class_weight, problem.classes, *rows).tolist()
        splits.append(Split(train, test, factors))
    return splits
