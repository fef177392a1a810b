"""Generated tables with the columns that real ones have."""

import numpy as np
import pandas as pd


def times(longest=2000):
    """A start and an end in Unix milliseconds, the duration, and a y that it explains."""
    rng = np.random.default_rng(0)
    start = np.round(1.7e12 + rng.uniform(0, 3e10, 200))
    duration = np.round(rng.uniform(0, longest, 200))
    y = duration / duration.std() + 0.3 * rng.normal(size=200)
    return np.c_[start, start + duration], duration, y


def line(n=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, X @ [1, 2, 3] + 0.1 * rng.normal(size=n)


def levels(classes=2, n=240):
    """Level "c" has only the class 1, and the count 0."""
    rng = np.random.default_rng(0)
    X = pd.get_dummies(pd.Series(list("abcd") * (n // 4)), dtype=float).assign(
        age=rng.normal(50, 9, n)
    )
    return X, np.where(X.c, 1, rng.integers(0, classes, n)), np.where(X.c, 0, rng.poisson(2, n))
