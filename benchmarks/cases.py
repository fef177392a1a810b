"""The problems that are raced. Real data comes from the folder in TICK_DATASETS."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, xlogy
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import KFold


def data_file(name):
    return Path(os.environ.get("TICK_DATASETS", "~/tick_datasets")).expanduser() / name


def svmlight(name, dense=False):
    X, y = load_svmlight_file(data_file(f"binary/{name}/{name}.trn.bz2"))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return (X.toarray() if dense else X), (y > 0).astype(float)


def riboflavin():
    table = pd.read_csv(data_file("tables/riboflavin.csv.gz"))
    return np.ascontiguousarray(table.drop(columns="y")), table["y"].to_numpy()


def draw_targets(z, loss, rng):
    z = z / z.std()
    if loss == "logistic":
        return (rng.random(len(z)) < expit(2 * z)).astype(float)
    if loss == "poisson":
        return rng.poisson(np.exp(0.7 * z)).astype(float)
    if loss in ("gamma", "tweedie"):
        claims = 1 if loss == "gamma" else rng.poisson(0.5, len(z))
        return rng.gamma(2 * claims, np.exp(0.7 * z))
    if loss == "heavy tails":
        return 3 * z + rng.standard_t(2, len(z))
    return 3 * z + rng.standard_normal(len(z))


def gaussian(n, d, loss, correlation=0.6, dtype=np.float64, order="C"):
    """Columns correlated as correlation^|i - j|, and up to 40 true weights."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((d, n))
    for j in range(1, d):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    w = np.zeros(d)
    w[rng.choice(d, min(d, 40), replace=False)] = rng.standard_normal(min(d, 40))
    return np.asarray(X.T, dtype, order), draw_targets(w @ X, loss, rng)


def zipf(n, d, loss, draws=50):
    """Rows of unit length, whose columns are drawn with probability 1 / rank."""
    rng = np.random.default_rng(0)
    odds = 1 / np.arange(1, d + 1)
    columns = rng.choice(d, n * draws, p=odds / odds.sum()).astype(np.int32)
    starts = np.arange(n + 1, dtype=np.int32) * draws
    X = sparse.csr_matrix((np.ones(n * draws), columns, starts), (n, d))
    X.sum_duplicates()
    X.data = np.repeat(np.diff(X.indptr) ** -0.5, np.diff(X.indptr))
    return X, draw_targets(X @ rng.standard_normal(d), loss, rng)


@dataclass
class Case:
    name: str
    kind: str  # "fit", "path" or "cv"
    load: Callable
    loss: str
    penalty: str
    #: Absolute for "l2"; for "l1", relative to alpha_max. A path ends here.
    alpha: float
    intercept: bool = True
    absolute: bool = False

    def problem(self):
        return Problem(self)


class Problem:
    """A case's data, and its objective computed without any of the racers."""

    def __init__(self, case):
        self.kind, self.loss, self.penalty = case.kind, case.loss, case.penalty
        self.intercept = case.intercept
        self.X, self.y = case.load()
        self.n = len(self.y)
        top = 1.0
        if case.penalty == "l1" and not case.absolute:
            top = np.abs(self.X.T @ (self.y - self.null_mean(self.y))).max() / self.n
        self.alphas = top * np.geomspace(1, case.alpha, 100)[-1 if self.kind == "fit" else 0 :]
        self.alpha = self.alphas[-1]
        self.folds = list(KFold(5, shuffle=True, random_state=0).split(self.y))

    def null_mean(self, y):
        return (
            y.mean() if self.intercept else {"squared": 0, "logistic": 0.5, "poisson": 1}[self.loss]
        )

    def mean_loss(self, y, z):
        if self.loss == "squared":
            return np.mean((z - y) ** 2, axis=-1) / 2
        if self.loss == "logistic":
            return np.mean(np.logaddexp(0, z) - y * z, axis=-1)
        return np.mean(np.exp(z) - y * z - y + xlogy(y, y), axis=-1)

    def objectives(self, coefs, intercepts):
        coefs = np.asarray(coefs.toarray() if sparse.issparse(coefs) else coefs, float)
        coefs = coefs.reshape(-1, self.X.shape[1])
        if len(coefs) != len(self.alphas):
            return np.full(len(self.alphas), np.inf)
        z = (self.X @ coefs.T).T + np.reshape(intercepts, (-1, 1))
        size = np.abs(coefs).sum(1) if self.penalty == "l1" else (coefs**2).sum(1) / 2
        return self.mean_loss(self.y, z) + self.alphas * size


def generated(kind, n, d, loss, penalty, alpha, note="", **options):
    name = f"{n:,} x {d:,}{note}, {loss} {penalty.upper()}"
    return Case(name, kind, partial(gaussian, n, d, loss, **options), loss, penalty, alpha)


def real(kind, name, penalty, alpha, dense=False, **options):
    title = f"{name}{' dense' * dense}, logistic {penalty.upper()}"
    return Case(title, kind, partial(svmlight, name, dense), "logistic", penalty, alpha, **options)


def paths(kind):
    return [
        generated(kind, 500, 20_000, "squared", "l1", 0.03),
        generated(kind, 100_000, 200, "squared", "l1", 0.001),
        real(kind, "adult", "l1", 0.001),
        real(kind, "reuters", "l1", 0.01),
        generated(kind, 300, 10_000, "logistic", "l1", 0.03),
        generated(kind, 50_000, 100, "poisson", "l1", 0.01),
    ]


GROUPS = {
    "fit": [
        real("fit", "adult", "l2", 1e-3),
        real("fit", "adult", "l1", 1e-3, absolute=True),
        real("fit", "ijcnn1", "l2", 1e-4, dense=True),
        real("fit", "reuters", "l2", 1e-5),
        real("fit", "reuters", "l1", 0.005, intercept=False),
        generated("fit", 200_000, 100, "logistic", "l2", 1e-4),
        generated("fit", 200_000, 100, "poisson", "l1", 0.01),
        generated("fit", 500, 20_000, "squared", "l1", 0.05),
        Case(
            "100,000 x 200,000 sparse, logistic L2",
            "fit",
            partial(zipf, 100_000, 200_000, "logistic"),
            "logistic",
            "l2",
            1e-5,
        ),
    ],
    "path": paths("path"),
    "cv": paths("cv"),
    "other": [
        generated("fit", 200, 10, "logistic", "l2", 1 / 200),
        generated("fit", 100_000, 300, "logistic", "l2", 1e-4, " float32", dtype=np.float32),
        generated("fit", 50_000, 500, "logistic", "l1", 0.02, " Fortran", order="F"),
        generated(
            "path", 5_000, 500, "logistic", "l1", 0.01, " correlation 0.95", correlation=0.95
        ),
        generated("fit", 3_000, 2_800, "squared", "l1", 0.005),
        Case("riboflavin, squared L1", "path", riboflavin, "squared", "l1", 0.01),
    ],
}
