"""One small and one large problem for each loss and penalty beyond the first few."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from cases import data_file, gaussian, svmlight
from scipy import sparse
from scipy.special import logsumexp, ndtri

GROUP_SIZE, FDR, QUANTILE, POWER = 5, 0.1, 0.8, 1.5


def usps():
    table = pd.read_csv(data_file("tables/usps_train.csv.gz")).to_numpy(float)
    labels = np.flatnonzero(table.max(axis=0) == 9)[0]
    return np.ascontiguousarray(np.delete(table, labels, axis=1)), table[:, labels]


def digits():
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    return X / 16, y.astype(float)


@dataclass
class Case:
    title: str
    load: Callable
    loss: str
    penalty: str
    #: Absolute for "l2"; else relative to alpha_max. A path of 100 ends here.
    alpha: float
    kind: str = "fit"
    intercept: bool = True

    @property
    def name(self):
        return f"{self.title}, {self.loss} {self.penalty}{' path' * (self.kind == 'path')}"

    def problem(self):
        return Problem(self)


class Problem:
    """A case's data, and its objective computed without any of the racers."""

    def __init__(self, case):
        self.kind, self.loss, self.penalty = case.kind, case.loss, case.penalty
        self.intercept, (self.X, self.y) = case.intercept, case.load()
        self.n, self.d = self.X.shape
        self.slope_weights = -ndtri(FDR * np.arange(1, self.d + 1) / (2 * self.d))
        top = 1.0 if case.penalty in ("l2", "none") else self.alpha_max()
        self.alphas = top * np.geomspace(1, case.alpha or 1, 100)[-1 if self.kind == "fit" else 0 :]
        self.alphas *= case.penalty != "none"
        self.alpha = self.alphas[-1]

    def alpha_max(self):
        """Exact for the paths; a scale for the single fits."""
        y = np.eye(10)[self.y.astype(int)] if self.loss == "multinomial" else self.y
        residuals = y - y.mean(axis=0)
        gradient = (
            self.X.T @ (residuals.clip(-1, 1) if self.loss == "huber" else residuals) / self.n
        )
        if self.penalty == "group":
            return np.linalg.norm(gradient.reshape(-1, GROUP_SIZE), axis=1).max() / GROUP_SIZE**0.5
        return np.abs(gradient).max() / (self.slope_weights[0] if self.penalty == "slope" else 1)

    def losses(self, z):
        y, short = self.y, np.maximum(1 - (2 * self.y - 1) * z, 0)
        match self.loss:
            case "squared":
                return (z - y) ** 2 / 2
            case "logistic":
                return np.logaddexp(0, z) - y * z
            case "hinge":
                return short
            case "quadratic_hinge":
                return short**2 / 2
            case "gamma":
                return y * np.exp(-z) + z - np.log(y) - 1
            case "tweedie":
                a, b = 2 - POWER, POWER - 1
                return np.exp(a * z) / a + y * np.exp(-b * z) / b - y**a / (a * b)
            case "huber":
                return np.where(abs(z - y) <= 1, (z - y) ** 2 / 2, abs(z - y) - 0.5)
        return np.maximum(QUANTILE * (y - z), (1 - QUANTILE) * (z - y))

    def objective(self, w, b, alpha):
        z = self.X @ w.T + b
        if self.loss == "multinomial":
            losses = logsumexp(z, axis=1) - z[np.arange(self.n), self.y.astype(int)]
        else:
            losses = self.losses(z[:, 0])
        size = {
            "group": lambda: (
                GROUP_SIZE**0.5 * np.linalg.norm(w.reshape(-1, GROUP_SIZE), axis=1).sum()
            ),
            "slope": lambda: np.sort(abs(w[0]))[::-1] @ self.slope_weights,
            "tv": lambda: abs(np.diff(w)).sum(),
            "l1": lambda: abs(w).sum(),
        }.get(self.penalty, lambda: (w**2).sum() / 2)
        return losses.mean() + alpha * size()

    def objectives(self, coefs, intercepts):
        outputs, count = 10 if self.loss == "multinomial" else 1, len(self.alphas)
        coefs = np.asarray(coefs.toarray() if sparse.issparse(coefs) else coefs, float)
        if coefs.size != count * outputs * self.d:
            return np.full(count, np.inf)
        intercepts = np.broadcast_to(np.reshape(intercepts, (count, -1)), (count, outputs))
        models = zip(coefs.reshape(count, outputs, -1), intercepts, self.alphas, strict=True)
        return np.array([self.objective(*model) for model in models])


def generated(n, d, targets, *rest, **options):
    return Case(f"{n:,} x {d:,}", partial(gaussian, n, d, targets), *rest, **options)


CASES = [
    generated(2_000, 50, "logistic", "hinge", "l2", 1e-3, intercept=False),
    Case("reuters", partial(svmlight, "reuters"), "hinge", "l2", 1e-4, intercept=False),
    generated(2_000, 50, "logistic", "quadratic_hinge", "l2", 1e-3, intercept=False),
    Case("reuters", partial(svmlight, "reuters"), "quadratic_hinge", "l2", 1e-4, intercept=False),
    Case("digits", digits, "multinomial", "l2", 1e-3),
    Case("USPS", usps, "multinomial", "l2", 1e-3),
    Case("digits", digits, "multinomial", "l1", 0.01, "path"),
    Case("USPS", usps, "multinomial", "l1", 0.01, "path"),
    generated(200, 1_000, "squared", "squared", "group", 0.03, "path"),
    generated(20_000, 500, "logistic", "logistic", "group", 0.01, "path"),
    generated(200, 2_000, "squared", "squared", "slope", 0.1),
    generated(2_000, 20_000, "squared", "squared", "slope", 0.03),
    generated(2_000, 20, "gamma", "gamma", "l2", 1e-3),
    generated(200_000, 100, "gamma", "gamma", "l2", 1e-4),
    generated(2_000, 20, "tweedie", "tweedie", "l2", 1e-3),
    generated(200_000, 100, "tweedie", "tweedie", "l2", 1e-4),
    generated(300, 1_000, "heavy tails", "huber", "l1", 0.1),
    generated(100_000, 200, "heavy tails", "huber", "l1", 0.01),
    generated(1_000, 10, "heavy tails", "quantile", "none", 0),
    generated(50_000, 50, "heavy tails", "quantile", "none", 0),
    generated(200, 400, "squared", "squared", "tv", 0.1),
    generated(50_000, 200, "logistic", "logistic", "tv", 0.01),
]
