"""The drop-in modules beside tick's, on one thread each unless a row says otherwise."""

import importlib
import os
import timeit
import warnings
from functools import partial

import numpy as np
from cases import gaussian, svmlight
from threadpoolctl import threadpool_limits

LIBRARIES = "rustglm", "tick"


def part(library, module, name):
    return getattr(importlib.import_module(f"{library}.{module}"), name)


def best(call):
    once = timeit.timeit(call, number=1)
    return min([once, *timeit.repeat(call, number=1, repeat=min(20, int(1 / once) + 1))])


def row(name, make):
    """`make(library)` gives the call to time, or None if the library misses the accuracy."""
    ours, theirs = (
        1e3 * best(call) if (call := make(library)) else np.inf for library in LIBRARIES
    )
    ratio = f"{theirs:,.4g} | {theirs / ours:.1f}" if theirs < np.inf else "not reached | "
    print(f"| {name} | {ours:,.4g} | {ratio} |", flush=True)


def logistic(X, y, x, l1=0.0, l2=0.0):
    z, w = X @ x[: X.shape[1]] + x[X.shape[1] :].sum(), x[: X.shape[1]]
    return np.logaddexp(0, -y * z).mean() + l1 * np.abs(w).sum() + l2 * w @ w / 2


def first_accurate(solve, settings, excess, accuracy=1e-6):
    """The call at the first of `settings` that is accurate."""
    for setting in settings:
        start = timeit.default_timer()
        if excess(solve(setting)) <= accuracy:
            return partial(solve, setting)
        if timeit.default_timer() - start > 6:
            break
    return None


def learners(name, X, y):
    def solve(library, tol):
        learner = part(library, "linear_model", "LogisticRegression")(
            tol=tol, max_iter=1000, random_state=0
        )
        learner.fit(X, y)
        return np.append(learner.weights, learner.intercept)

    value = partial(logistic, X, y, l2=1e-3)
    least = value(solve("rustglm", 1e-12))
    tolerances = 10.0 ** -np.arange(3, 12)
    row(
        f"LogisticRegression, {name}",
        lambda library: first_accurate(
            partial(solve, library), tolerances, lambda x: value(x) / least - 1
        ),
    )


def solvers(name, X, y, strength=1e-3):
    """Each is timed for the fewest iterations that reach the accuracy, with the same step."""
    ours = part("rustglm", "linear_model", "ModelLogReg")(False).fit(X, y)
    steps = {
        "GFB": 1 / ours.get_lip_best(),
        "SVRG": 1 / ours.get_lip_max(),
        "SAGA": 1 / ours.get_lip_max() / 3,
        "SGD": 100.0,
        "AdaGrad": 0.1,
    }
    fit = part("rustglm", "linear_model", "LogisticRegression")(
        False, C=1 / strength, tol=1e-12
    ).fit(X, y)
    value = partial(logistic, X, y, l2=strength)
    counts = np.unique(np.geomspace(1, 5000, 50).round().astype(int)).tolist()

    def make(solver, library):
        model = part(library, "linear_model", "ModelLogReg")(False).fit(X, y)
        prox = part(library, "prox", "ProxL2Sq")(0.0 if solver == "SDCA" else strength)
        options = {"SDCA": dict(l_l2sq=strength)}.get(
            solver, dict(step=steps[solver]) if solver in steps else {}
        )
        if solver not in ("GD", "AGD", "BFGS", "GFB"):
            # tick's uniform draws miss a row.
            options |= dict(rand_type="perm", seed=1)

        def solve(count):
            made = part(library, "solver", solver)(tol=0, max_iter=count, verbose=False, **options)
            return made.set_model(model).set_prox([prox] if solver == "GFB" else prox).solve()

        if solver == "SGD":
            # The rule is the same, and its accuracy varies a thousandfold with the first draws.
            return partial(solve, 20)
        return first_accurate(
            solve,
            counts[:: 3 if solver in ("GD", "GFB") else 1],
            lambda x: value(x) / value(fit.weights) - 1,
            1e-2 if solver == "AdaGrad" else 1e-6,
        )

    for solver in "GD", "AGD", "BFGS", "GFB", "SGD", "AdaGrad", "SVRG", "SAGA", "SDCA":
        row(f"{solver}, {name}", partial(make, solver))


def self_concordant():
    X, y = gaussian(20_000, 50, "poisson")
    X, y = np.abs(X), y + 1

    def solve(library, count):
        model = part(library, "linear_model", "ModelPoisReg")(False, "identity").fit(X, y)
        solver = part(library, "solver", "SCPG")(1e-2, max_iter=count, verbose=False).set_model(
            model
        )
        return solver.set_prox(part(library, "prox", "ProxL2Sq")(1e-3)).solve(np.full(50, 0.1))

    def value(w):
        return np.mean(X @ w - y * np.log(X @ w / y) - y) + 1e-3 * w @ w / 2

    least, counts = value(solve("rustglm", 500)), [2**k for k in range(2, 13)]
    row(
        "SCPG, 20,000 x 50",
        # tick's step search never returns on this problem.
        lambda library: (
            library == "rustglm"
            and first_accurate(partial(solve, library), counts, lambda w: value(w) / least - 1)
        ),
    )


def models(name, X, y):
    def make(method, threads, library):
        model = part(library, "linear_model", "ModelLogReg")(n_threads=threads).fit(X, y)
        return partial(getattr(model, method), np.full(model.n_coeffs, 0.01))

    for method, threads in ("loss", 1), ("grad", 1), ("grad", 2):
        row(
            f"ModelLogReg.{method}, {name}{', two threads' * (threads - 1)}",
            partial(make, method, threads),
        )


def operators(size=10**6):
    v, blocks = (
        np.random.default_rng(0).standard_normal(size),
        (np.arange(0, size, 10), np.full(size // 10, 10)),
    )
    for name, arguments in {
        "Zero": (),
        "Positive": (),
        "L1": (0.5,),
        "L1w": (0.5, np.abs(v[::-1]).copy()),
        "L2Sq": (0.5,),
        "L2": (0.5,),
        "ElasticNet": (0.5, 0.5),
        "TV": (0.5,),
        "Slope": (0.5,),
        "Equality": (),
        "GroupL1": (0.5, *blocks),
        "Binarsity": (0.5, *blocks),
        "Nuclear": (0.5, 1000),
    }.items():
        row(
            f"Prox{name}, 10^6 entries",
            lambda library, name=name, arguments=arguments: partial(
                part(library, "prox", f"Prox{name}")(*arguments).call, v
            ),
        )

    def multi(library):
        halves = [("L1", (0, size // 2)), ("L2Sq", (size // 2, size))]
        members = [part(library, "prox", f"Prox{name}")(0.5, span) for name, span in halves]
        return partial(part(library, "prox", "ProxMulti")(tuple(members)).call, v)

    row("ProxMulti, 10^6 entries", multi)


def simulators():
    for n, d in (200_000, 100), (5_000, 2_000):
        options = dict(weights=np.ones(d) / d, n_samples=n, seed=1, verbose=False)
        row(
            f"SimuLogReg, {n:,} x {d:,}, all threads",
            lambda library, options=options: (
                lambda: part(library, "linear_model", "SimuLogReg")(**options).simulate()
            ),
        )


def main():
    warnings.simplefilter("ignore")
    print("\n| toolbox | rustglm, ms | tick, ms | ratio |\n|---|--:|--:|--:|")
    signed = lambda X, y: (X, 2 * y - 1)  # noqa: E731
    tall, dense = (
        signed(*gaussian(200_000, 100, "logistic")),
        signed(*gaussian(20_000, 100, "logistic")),
    )
    adult, reuters = signed(*svmlight("adult")), signed(*svmlight("reuters"))
    with threadpool_limits(1):
        operators()
    simulators()
    models("200,000 x 100", *tall)
    models("reuters", *reuters)
    os.environ["OMP_NUM_THREADS"] = "1"
    for name, data in ("adult", adult), ("reuters", reuters), ("200,000 x 100", tall):
        learners(name, *data)
    solvers("20,000 x 100", *dense)
    solvers("reuters", *reuters, strength=1e-4)
    self_concordant()
    del os.environ["OMP_NUM_THREADS"]
