"""Data and independent oracles for the tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from barrier import Program
from scipy import sparse
from scipy.special import expit, xlogy

LOSSES = ["squared", "logistic", "poisson"]
L1_RATIOS = {"none": 0.0, "l1": 1.0, "l2": 0.0, "elasticnet": 0.5}
#: `gap_` is relative to the objective, or to this share of its value at w = 0 if that is more.
GAP_FLOOR = 1e-6

#: Problems with known answers, as (X, y).
TOY_A = np.array([[-3.0], [-1], [1], [3]]), np.array([-1.0, 3, 7, 11])
TOY_B = np.repeat([[0.0], [1]], 4, axis=0), np.array([1, 0, 0, 0, 1, 1, 1, 0])
TOY_C = np.array([[0.0], [0], [1], [1]]), np.array([1.0, 3, 4, 8])
TOY_D = np.array([[2.0, 1], [0, 1], [0, -1], [-2, -1]]), np.array([1.0, -1, 1, -1])

storages = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def estimator(loss, **options):
    return (rg.GLMClassifier if loss == "logistic" else rg.GLMRegressor)(loss=loss, **options)


def cv_estimator(loss, **options):
    return (rg.GLMClassifierCV if loss == "logistic" else rg.GLMRegressorCV)(loss=loss, **options)


def fitted(model):
    return np.ravel(model.coef_), float(np.ravel(model.intercept_)[0])


def sample(loss, n=80, d=8, seed=0, density=0.7):
    """Correlated columns of uneven scale, with some zeros."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) + 0.7 * rng.standard_normal((n, 1)) + 0.3
    X *= rng.random((n, d)) < density
    z = X[:, :5] @ rng.standard_normal(min(d, 5))
    z = z / (z.std() or 1)
    y = {
        "squared": z + rng.standard_normal(n),
        "logistic": (rng.random(n) < expit(z)).astype(float),
        "poisson": rng.poisson(np.exp(0.5 + z / 2)).astype(float),
    }[loss]
    return X * np.exp(rng.uniform(-1, 1, d)), y


def data_file(name):
    folder = os.environ.get("TICK_DATASETS")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"TICK_DATASETS does not name a folder with {name}")
    return Path(folder) / name


def table(name):
    return pd.read_csv(data_file(f"tables/{name}.csv.gz"))


def run_script(source, **environment):
    """Runs Python in a new process, and returns what it printed."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def relative_excess(found, minimum, null=0.0):
    """What `gap_` bounds. `null` is the objective at w = 0; leaving it out is only stricter."""
    return (found - minimum) / max(found, GAP_FLOOR * null)


class Objective:
    """The documented objective, in NumPy. Takes the estimators' options."""

    def __init__(
        self, X, y, loss, penalty="l2", alpha=0.0, sample_weight=None, offset=None, **more
    ):
        self.X = X.toarray().astype(float) if sparse.issparse(X) else np.asarray(X, float)
        self.y, self.loss, self.offset = y, loss, 0.0 if offset is None else offset
        self.intercept = more.get("fit_intercept", True)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.weights = weights / weights.sum()
        d = self.X.shape[1]
        scales = np.ones(d)
        if more.get("standardize"):
            scales = np.sqrt(self.weights @ (self.X - self.intercept * self.weights @ self.X) ** 2)
        factors = np.broadcast_to(more.get("penalty_factor", 1.0), d)
        held = np.isinf(factors) | (scales == 0)
        lower, upper = more.get("bounds", (-np.inf, np.inf))
        self.lower, self.upper = np.where(held, 0, lower), np.where(held, 0, upper)
        ratio, factors = more.get("l1_ratio", L1_RATIOS[penalty]), np.where(held, 0, factors)
        self.l1 = alpha * ratio * factors * scales
        self.l2 = alpha * (1 - ratio) * factors * scales**2

    def __call__(self, w, b):
        assert np.all((self.lower <= w) & (w <= self.upper))
        z, y = self.X @ w + b + self.offset, self.y
        if self.loss == "squared":
            losses = (z - y) ** 2 / 2
        elif self.loss == "logistic":
            losses = np.logaddexp(0, (1 - 2 * y) * z)
        else:
            losses = np.exp(z) - y * z - y + xlogy(y, y)
        return self.weights @ losses + self.l1 @ np.abs(w) + self.l2 @ w**2 / 2

    def minimum(self):
        """The objective at the barrier method's solution."""
        n, d = self.X.shape
        free, centres = self.lower < self.upper, self.intercept * self.weights @ self.X
        margin = np.minimum((self.upper - self.lower) / 2, 0.1 / (1 + np.abs(self.X).max(axis=0)))
        program = Program(np.r_[np.clip(0, self.lower + margin, self.upper - margin), 0])
        loss = getattr(rg.losses, self.loss.title())()
        y = 2.0 * self.y - 1 if loss.classifies else self.y
        design = np.c_[self.X - centres, np.full(n, self.intercept)]
        program.add_loss(loss, y, self.weights, np.arange(d + 1), design, self.offset)
        program.add_squares(self.l2, np.arange(d))
        program.add_magnitudes(self.l1[self.l1 > 0], np.flatnonzero(self.l1))
        program.hold(np.flatnonzero(~free), np.eye((~free).sum()))
        for side, sign in (self.lower, 1), (self.upper, -1):
            bounded = np.flatnonzero(free & np.isfinite(side))
            program.add_bound(sign, bounded, shift=-side[bounded])

        def objective(x):
            w = np.clip(x[:d], self.lower, self.upper)
            return self(w, self.intercept * x[d] - centres @ w)

        return program.minimum(objective)

    def check(self, w, b, gap, tol=1e-6):
        """The fit claims `tol`, is that close to the minimum, and no further off than its gap."""
        assert gap <= tol
        assert -1e-6 <= relative_excess(self(w, b), self.minimum()) <= gap + 1e-13


def l1_projection(w, radius):
    """By sorting."""
    sizes = np.sort(np.abs(w))[::-1]
    threshold = max(0, np.max((np.cumsum(sizes) - radius) / np.arange(1, len(w) + 1)))
    return np.sign(w) * np.maximum(np.abs(w) - threshold, 0)
