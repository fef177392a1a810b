"""Times leave-one-out, several targets and the relaxed lasso beside their peers.

Both sides get the same grid and folds. The relaxed lasso needs `Rscript` with glmnet, which the
environment variable RSCRIPT may name. Arguments choose the cases whose names have that text.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import rustglm as rg
from scipy.special import expit
from sklearn.linear_model import MultiTaskLassoCV, RidgeCV
from sklearn.model_selection import KFold

ACCURACY = 1e-6
RELAXED = """
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
read <- function(name) readBin(file.path(given[1], name), "double", 1e9)
y <- read("y"); x <- matrix(read("X"), length(y))
fit <- function() cv.glmnet(x, y, family = given[2], lambda = read("alphas"),
                            foldid = read("folds"), relax = TRUE, standardize = FALSE)
cat(system.time(suppressWarnings(fit()))[["elapsed"]])
"""


def seconds(call, most=5):
    """The best of up to three runs, or more of a short call. BLAS's threads come to rest first."""
    times = []
    time.sleep(0.3)
    while not times or (sum(times) < most and len(times) < 3) or sum(times) < 0.3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def draw(n, d, targets=1, used=None, loss="squared"):
    """Columns with a correlation of 0.2, of which the first `used` matter."""
    rng, used = np.random.default_rng(0), used or d
    X = rng.standard_normal((n, d)) + 0.5 * rng.standard_normal((n, 1))
    z = X[:, :used] @ rng.standard_normal((used, targets)) / used**0.5
    z = z if targets > 1 else z[:, 0]
    if loss == "logistic":
        return X, (rng.random(n) < expit(2 * z)).astype(float)
    return X, rng.poisson(np.exp(z / 2)) if loss == "poisson" else z + rng.standard_normal(z.shape)


def ridge(n, d, targets=1, cv="loo"):
    (X, y), alphas = draw(n, d, targets), np.logspace(3, -3, 50)
    # scikit-learn's alpha is ours times the rows of a fit.
    ours, theirs = rg.GLMRegressorCV(penalty="l2", alphas=alphas, cv=cv), RidgeCV(alphas * (n - 1))
    times = seconds(partial(ours.fit, X, y)), seconds(partial(theirs.fit, X, y))
    if cv == "loo":
        assert np.isclose(ours.cv_results_["mean_test_score"].max(), theirs.best_score_, rtol=1e-6)
    return *times, "`RidgeCV`"


def multi_task(n, d, targets):
    X, y = draw(n, d, targets, used=20)
    path = rg.glm_path(X, y, loss="squared", penalty="group", alphas=50, alpha_min_ratio=0.02)
    folds = KFold(5, shuffle=True, random_state=0)

    def objectives(coefs):
        errors = [((y - y.mean(0) - (X - X.mean(0)) @ w.T) ** 2).sum() / (2 * n) for w in coefs]
        return errors + path.alphas * np.linalg.norm(coefs, axis=1).sum(axis=1)

    for tol in 10.0 ** -np.arange(3, 9):
        coefs = MultiTaskLassoCV.path(X - X.mean(0), y - y.mean(0), alphas=path.alphas, tol=tol)[1]
        if np.max(objectives(np.moveaxis(coefs, -1, 0)) / objectives(path.coefs)) < 1 + ACCURACY:
            break
    ours = rg.GLMRegressorCV(penalty="group", alphas=path.alphas, cv=folds)
    theirs = MultiTaskLassoCV(alphas=path.alphas, cv=folds, tol=tol, n_jobs=-1)
    return (
        seconds(partial(ours.fit, X, y)),
        seconds(partial(theirs.fit, X, y)),
        "`MultiTaskLassoCV`",
    )


def searcher(loss, **options):
    return (rg.GLMClassifierCV if loss == "logistic" else rg.GLMRegressorCV)(loss, **options)


def relaxed(n, d, loss):
    """glmnet runs at its default tolerance, which is looser than ours."""
    X, y = draw(n, d, used=10, loss=loss)
    alphas = rg.glm_path(X, y, loss=loss, alphas=50, alpha_min_ratio=0.1 if d > n else 0.01).alphas
    folds = np.arange(n) % 5
    ours = searcher(
        loss, alphas=alphas, cv=[(folds != k, folds == k) for k in range(5)], relax=True
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X.T, "y": y, "alphas": alphas, "folds": folds + 1}.items():
            np.ascontiguousarray(values, float).tofile(Path(folder, name))
        Path(folder, "run.R").write_text(RELAXED)
        family = {"squared": "gaussian", "logistic": "binomial"}[loss]
        command = [os.environ.get("RSCRIPT", "Rscript"), Path(folder, "run.R"), folder, family]
        theirs = float(subprocess.run(command, capture_output=True, check=True).stdout)
    return seconds(partial(ours.fit, X, y)), theirs, "`cv.glmnet`"


def approximate(n, d, loss, penalty):
    X, y = draw(n, d, used=20, loss=loss)
    path = partial(rg.glm_path, X, y, loss=loss, penalty=penalty)
    alphas = path().alphas
    ours = searcher(loss, penalty=penalty, alphas=alphas, cv="loo")
    return seconds(partial(ours.fit, X, y)), seconds(partial(path, alphas=alphas)), "our own path"


CASES = {
    "ridge, leave-one-out, 20,000 x 300": partial(ridge, 20_000, 300),
    "ridge, leave-one-out, 300 x 20,000": partial(ridge, 300, 20_000),
    "ridge, leave-one-out, 3,000 x 3,000": partial(ridge, 3000, 3000),
    "ridge, leave-one-out, 5,000 x 1,000, 1,000 targets": partial(ridge, 5000, 1000, 1000),
    "ridge, five folds, 3,000 x 3,000": partial(ridge, 3000, 3000, cv=5),
    "multi-task lasso, 5,000 x 200, 20 targets": partial(multi_task, 5000, 200, 20),
    "multi-task lasso, 200 x 2,000, 10 targets": partial(multi_task, 200, 2000, 10),
    "relaxed lasso, 5,000 x 100": partial(relaxed, 5000, 100, "squared"),
    "relaxed lasso, 200 x 2,000": partial(relaxed, 200, 2000, "squared"),
    "relaxed lasso, logistic, 5,000 x 100": partial(relaxed, 5000, 100, "logistic"),
    "approximate, logistic L1, 20,000 x 100": partial(approximate, 20_000, 100, "logistic", "l1"),
    "approximate, logistic L2, 20,000 x 100": partial(approximate, 20_000, 100, "logistic", "l2"),
    "approximate, Poisson L1, 5,000 x 500": partial(approximate, 5000, 500, "poisson", "l1"),
    "approximate, logistic L1, 500 x 5,000": partial(approximate, 500, 5000, "logistic", "l1"),
    "approximate, logistic L2, 500 x 5,000": partial(approximate, 500, 5000, "logistic", "l2"),
    "approximate, logistic L1, 200 x 20": partial(approximate, 200, 20, "logistic", "l1"),
}


def main(wanted=("",)):
    warnings.simplefilter("ignore")
    print("\n| choosing a model | rustglm, ms | beside | ms | ratio |\n|---|--:|---|--:|--:|")
    for name, case in CASES.items():
        if any(text in name for text in wanted):
            ours, theirs, peer = case()
            cells = f"{1e3 * ours:,.1f} | {peer} | {1e3 * theirs:,.1f} | {theirs / ours:.2f}"
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ("",))
