"""One library's Cox path at one tolerance, in a process of its own; see cox.py.

`python cox_racers.py NAME FOLDER TIES TOL` reads the folder's problem, writes the coefficients to
it, and prints the seconds. It imports only the library that it times.
"""

import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

#: A call that takes longer than this many seconds is not repeated.
LONG = 4

IN_R = """
a <- commandArgs(TRUE); suppressMessages({library(glmnet); library(survival)})
setwd(a[1]); read <- function(name) readBin(name, "double", file.size(name) / 8)
n <- length(times <- read("time")); alphas <- read("alphas"); strata <- read("strata")
X <- if (file.exists("rows")) {
  Matrix::sparseMatrix(read("rows"), read("columns"), x = read("X"), dims = read("shape"))
} else matrix(read("X"), n)
y <- Surv(times, read("event")); if (max(strata) > 0) y <- stratifySurv(y, strata + 1)
own <- list(thresh = as.numeric(a[3]), fdev = 0, devmax = 1, maxit = 1e7)
best <- Inf
for (k in 1:3) if (k == 1 || best < as.numeric(a[4])) best <- min(best, system.time(
  fit <- glmnet(X, y, "cox", lambda = alphas, standardize = FALSE, cox.ties = a[2], control = own)
)[[3]])
writeBin(as.vector(as.matrix(fit$beta)), "coefs"); cat(best)
"""


def rustglm(X, time, event, strata, alphas, ties, tol):
    import rustglm as rg

    y = rg.Surv(time, event, strata=strata if strata.any() else None)
    return rg.glm_path(X, y, loss="cox", ties=ties, alphas=alphas, tol=tol).coefs


def adelie(X, time, event, strata, alphas, ties, tol, threads=1):
    import adelie as ad

    glm = ad.glm.cox(np.zeros(len(time)), time, event * 1.0, strata=strata, tie_method=ties)
    if sparse.issparse(X):
        X = ad.matrix.sparse(sparse.csc_matrix(X), n_threads=threads)
    else:
        X = ad.matrix.dense(np.asfortranarray(X), n_threads=threads)
    options = dict(intercept=False, early_exit=False, progress_bar=False, n_threads=threads)
    return ad.grpnet(X, glm, lmda_path=alphas, tol=tol, irls_tol=tol, **options).betas.toarray()


def adelie_threads(*problem):
    import os

    return adelie(*problem, threads=os.cpu_count())


def sksurv(X, time, event, strata, alphas, ties, tol):
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    model = CoxnetSurvivalAnalysis(alphas=alphas, l1_ratio=1.0, tol=tol, max_iter=10**7)
    return model.fit(X, Surv.from_arrays(event, time)).coef_.T


def skglm(X, time, event, strata, alphas, ties, tol):
    from skglm.datafits import Cox
    from skglm.penalties import L1
    from skglm.solvers import ProxNewton

    X = sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)
    y, coefs = np.column_stack([time, event]), [np.zeros(X.shape[1])]
    solver, loss = ProxNewton(tol=tol, fit_intercept=False), Cox(ties == "efron")
    for alpha in alphas:
        coefs.append(solver.solve(X, y, loss, L1(alpha), coefs[-1].copy(), X @ coefs[-1])[0])
    return np.array(coefs[1:])


def best_time(call):
    """The least of three times, and the result."""
    times = []
    while len(times) < 3 and min(times, default=0) < LONG:
        start, found = time.perf_counter(), call()
        times.append(time.perf_counter() - start)
    return min(times), found


def write_for_r(folder, X, **vectors):
    if sparse.issparse(X):
        entries = X.tocoo()
        vectors |= dict(
            X=entries.data, rows=entries.row + 1, columns=entries.col + 1, shape=X.shape
        )
    else:
        vectors["X"] = X.ravel("F")
    for name, values in vectors.items():
        np.asarray(values, float).tofile(folder / name)


def main(name, folder, ties, tol):
    folder = Path(folder)
    saved = dict(np.load(folder / "problem.npz"))
    X = saved.pop("X") if "X" in saved else sparse.csr_matrix(sparse.load_npz(folder / "X.npz"))
    if name == "glmnet":
        write_for_r(folder, X, **saved)
        subprocess.run(["Rscript", "-e", IN_R, folder, ties, tol, str(LONG)], check=True)
        return
    fit, vectors = globals()[name], [saved[key] for key in ("time", "event", "strata")]
    warnings.simplefilter("ignore")
    # The first call imports, and may compile.
    fit(X, *vectors, saved["alphas"][:2], ties, float(tol))
    seconds, coefs = best_time(lambda: fit(X, *vectors, saved["alphas"], ties, float(tol)))
    np.ascontiguousarray(coefs).tofile(folder / "coefs")
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
