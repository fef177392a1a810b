"""Fits on a local Dask cluster, beside dask-glm and the same fit in memory."""

import pickle
import signal
import sys
import time
import timeit
import warnings

import dask
import dask.array as da
import numpy as np
import rustglm as rg
from cases import gaussian
from distributed import Client, LocalCluster
from racers import THREADS

ROWS, COLUMNS, PARTITIONS = 2_000_000, 100, 8
#: Seconds after which a call of dask-glm is given up.
PATIENCE = 15


def objective(X, y, w, penalty, alpha):
    z = X @ w
    return np.mean(np.logaddexp(0, z) - y * z) + alpha * (
        np.abs(w).sum() if penalty == "l1" else w @ w / 2
    )


def dask_glm(solver, X, y, penalty, alpha, tol):
    from dask_glm import algorithms

    options = dict(regularizer=penalty, lamduh=alpha * ROWS)
    # Its lbfgs tests the gradient of the sum over the rows, not of their mean.
    tol *= ROWS if solver == "lbfgs" else 1
    options |= dict(abstol=tol, reltol=tol) if solver == "admm" else dict(tol=tol)
    return getattr(algorithms, solver)(X, y, max_iter=200, **options)


def give_up(*_):
    raise TimeoutError


def time_to_accuracy(solve, excess):
    """Seconds, or infinity."""
    signal.signal(signal.SIGALRM, give_up)
    for tol in 10.0 ** -np.arange(3, 11, 0.5):
        start = time.perf_counter()
        signal.alarm(PATIENCE)
        try:
            w = solve(tol)
        except TimeoutError:
            break
        finally:
            signal.alarm(0)
        took = time.perf_counter() - start
        print(f"  tol {tol:g}: {took:.1f} s, excess {excess(w):.1e}", file=sys.stderr)
        if excess(w) <= 1e-6:
            return took
    return np.inf


def traffic(client, call):
    """The rounds of a call, and the bytes of its largest answer."""
    sizes = []

    def scheduler(graph, keys, **options):
        results = client.get(graph, keys, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    with dask.config.set(scheduler=scheduler):
        call()
    return len(sizes), max(sizes)


def race(client, local, spread, penalty, alpha):
    # dask-glm would penalise an intercept.
    model = rg.GLMClassifier(penalty=penalty, alpha=alpha, fit_intercept=False)
    in_memory, ours = (
        min(timeit.repeat(lambda d=data: model.fit(*d), number=1, repeat=3))
        for data in (local, spread)
    )
    found = objective(*local, model.coef_[0], penalty, alpha)
    least = objective(*local, model.set_params(tol=1e-11).fit(*local).coef_[0], penalty, alpha)
    assert found / least - 1 <= 1e-6
    peers = {
        solver: time_to_accuracy(
            lambda tol, solver=solver: dask_glm(solver, *spread, penalty, alpha, tol),
            lambda w: objective(*local, w, penalty, alpha) / least - 1,
        )
        # Its lbfgs refuses L1.
        for solver in ("lbfgs", "proximal_grad", "admm")[penalty == "l1" :]
    }
    # These queue behind whatever a solver that was given up left running.
    client.gather([client.submit(time.time, workers=[k], pure=False) for k in range(THREADS)])
    solver = min(peers, key=peers.get)
    over, theirs = "over " * (peers[solver] == np.inf), min(peers[solver], PATIENCE)
    times = f"{ours:.2f} | {in_memory:.2f} | {'any' if over else solver} | {over}{theirs:.1f}"
    print(f"| logistic {penalty.upper()} | {times} | {over}{theirs / ours:.1f} |", flush=True)


def main():
    warnings.simplefilter("ignore")
    X, y = gaussian(ROWS, COLUMNS, "logistic")
    settings = dict(
        n_workers=THREADS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with LocalCluster(**settings, memory_limit=0) as cluster, Client(cluster) as client:

        def scattered(values):
            blocks = np.split(values, PARTITIONS)
            futures = [
                client.scatter(block, workers=[k % THREADS], hash=False)
                for k, block in enumerate(blocks)
            ]
            return da.concatenate(
                [da.from_delayed(f, b.shape, float) for f, b in zip(futures, blocks, strict=True)]
            ).persist()

        spread = scattered(X), scattered(y)
        print(
            "\n| cluster | on Dask, s | in memory, s | dask-glm | s | ratio |"
            "\n|---|--:|--:|---|--:|--:|"
        )
        race(client, (X, y), spread, "l2", 1e-4)
        race(client, (X, y), spread, "l1", 1e-3)
        print("\n| call | rounds | largest answer, kB |\n|---|--:|--:|")
        for name, model in [
            ("L2 fit", rg.GLMClassifier(alpha=1e-4)),
            ("L1 fit", rg.GLMClassifier(penalty="l1", alpha=1e-3)),
            ("5 folds of 100 alphas", rg.GLMClassifierCV(alpha_min_ratio=0.01)),
        ]:
            rounds, size = traffic(client, lambda model=model: model.fit(*spread))
            print(f"| {name} | {rounds} | {size / 1e3:.0f} |", flush=True)
