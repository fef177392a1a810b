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


def table(columns, n, rng):
    """X, and each column's term. `columns` has a word for each: a count of levels, or a letter.

    u is a Unix time, y a year, m an amount of money, p a population, s a share, c a small count,
    n a measurement, and d nearly the column before it.
    """
    parts = []
    for word in columns.split():
        if word.isdigit():
            odds = 1 / np.arange(1, int(word) + 1) ** 1.5
            part = pd.get_dummies(rng.choice(len(odds), n, p=odds / odds.sum())).to_numpy(float)
        elif word == "d":
            part = parts[-1][:, -1] * (1 + 0.003 * rng.normal(size=n))
        else:
            part = {
                "u": np.round(rng.uniform(1e9, 1.5e9, n), -2),
                "y": rng.integers(1990, 2020, n),
                "m": np.round(rng.lognormal(10, 1, n)),
                "p": np.round(rng.lognormal(15, 2, n)),
                "s": rng.beta(1, 4, n),
                "c": rng.poisson(1.5, n),
                "n": np.round(rng.normal(50, 12, n), 1),
            }[word]
        parts.append(np.reshape(part, (n, -1)).astype(float))
    return np.hstack(parts), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])


def hard_case(loss, classes, columns, n, seed):
    """X, y and the terms, where y follows the first few columns."""
    rng = np.random.default_rng(seed)
    X, terms = table(columns, n, rng)
    z = (X[:, :4] - X[:, :4].mean(0)) / X[:, :4].std(0) @ rng.normal(size=min(4, X.shape[1]))
    z = np.clip(z / z.std(), -3, 3) + 0.7 * rng.normal(size=n)
    if classes:
        return X, np.digitize(z, np.quantile(z, np.linspace(0, 1, classes + 1)[1:-1] ** 0.5)), terms
    if loss in ("poisson", "tweedie"):
        return X, rng.poisson(np.exp(z)).astype(float), terms
    return X, np.round(100 * np.exp(z / 2), 1), terms
