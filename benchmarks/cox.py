"""Cox regression: lasso paths at equal accuracy, a fit with its table against `coxph`, and memory.

`python cox.py [CASE ...]` picks cases by name. R is the `Rscript` on the path, with glmnet 5 and
survival, and is timed inside R. adelie pins NumPy 1, so `--python` names the peers' interpreter.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import rustglm as rg
from cox_racers import best_time
from scipy import sparse

ACCURACY = 1e-6
#: Each racer's loosest tolerance, as a power of ten. That of rustglm is its default.
RACERS = dict(rustglm=-6, glmnet=-3, adelie=-3, adelie_threads=-3, sksurv=-3, skglm=-2)

COXPH = """
library(survival); d <- read.csv(commandArgs(TRUE)); best <- Inf
for (k in 1:3) best <- min(best, system.time(
  capture.output(print(summary(model <- coxph(Surv(time, event) ~ ., d)))))[[3]])
cat(best, format(model$loglik[2], digits = 15))
"""
MEMORY = """
import re, sys, numpy as np, rustglm as rg
def size(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
saved = dict(np.load(sys.argv[1])); X, y = saved["X"], rg.Surv(saved["time"], saved["event"])
rg.glm_path(X[:500], y[:500], loss="cox", alphas=3)
open("/proc/self/clear_refs", "w").write("5"); before = size("VmRSS")
rg.glm_path(X, y, loss="cox", ties=sys.argv[2], alphas=saved["alphas"])
print((size("VmHWM") - before) / X.nbytes)
"""


class Case(NamedTuple):
    n: int
    d: int
    min_ratio: float = 0.01
    density: float = 1.0
    n_strata: int = 1


PATHS = {
    "wide": Case(300, 10_000, 0.05),
    "tall": Case(50_000, 100),
    "sparse": Case(10_000, 5_000, 0.05, density=0.01),
    "stratified": Case(10_000, 500, n_strata=20),
}


def simulate(case):
    """Twenty effects, times in whole days, and a third censored. Dense columns are AR(0.5)."""
    rng, (n, d) = np.random.default_rng(0), case[:2]
    if case.density < 1:
        X = sparse.random_array((n, d), density=case.density, rng=rng, data_sampler=rng.normal)
        X = X.tocsr()
    else:
        X = rng.normal(size=(n, d))
        for j in range(1, d):
            X[:, j] = 0.5 * X[:, j - 1] + np.sqrt(0.75) * X[:, j]
    coef, strata = np.zeros(d), rng.integers(case.n_strata, size=n)
    coef[rng.choice(d, 20, replace=False)] = rng.normal(size=20)
    z = X @ coef
    z = z / z.std() + rng.normal(0, 0.5, case.n_strata)[strata]
    failure, censoring = rng.exponential(365 * np.exp(-z)), rng.exponential(730, n)
    return X, np.ceil(np.minimum(failure, censoring)), failure <= censoring, strata


def objectives(problem, alphas, coefs, ties):
    """In NumPy, so that no racer judges itself."""
    X, time, event, strata = problem
    total, scores = np.zeros(len(coefs)), X @ coefs.T
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        rows = rows[np.argsort(time[rows])]
        z, t, failed = scores[rows], time[rows], event[rows]
        risks = np.exp(z)
        sums = risks[::-1].cumsum(axis=0)[::-1][np.searchsorted(t, t[failed])]
        if ties == "efron":
            _, first, which, counts = np.unique(t[failed], True, True, True)
            shares = (np.arange(len(which)) - first[which]) / counts[which]
            sums -= shares[:, None] * np.add.reduceat(risks[failed], first)[which]
        total += (np.log(sums) - z[failed]).sum(axis=0)
    return total / len(time) + alphas * np.abs(coefs).sum(axis=1)


def prepare(case, folder, ties):
    """Writes the problem. Returns it with its alphas and its least objectives."""
    X, time, event, strata = problem = simulate(case)
    y = rg.Surv(time, event, strata=strata)
    path = rg.glm_path(X, y, loss="cox", ties=ties, alpha_min_ratio=case.min_ratio, tol=1e-11)
    saved = dict(time=time, event=event, strata=strata, alphas=path.alphas)
    if sparse.issparse(X):
        sparse.save_npz(folder / "X.npz", sparse.csr_matrix(X))
    np.savez(folder / "problem.npz", **saved, **({} if sparse.issparse(X) else {"X": X}))
    return problem, path.alphas, objectives(problem, path.alphas, path.coefs, ties)


def can_race(racer, case, ties):
    if racer == "sksurv":
        return ties == "breslow" and case.density == 1 and case.n_strata == 1
    return racer != "skglm" or case.n_strata == 1


def race(racer, loosest, folder, prepared, options):
    """The seconds at the loosest tolerance that is accurate at every alpha; NaN if none is."""
    (problem, alphas, least), script = prepared, Path(__file__).with_name("cox_racers.py")
    python = sys.executable if racer in ("rustglm", "glmnet") else options.python
    for power in range(loosest, -15, -1):
        command = [python, script, racer, folder, options.ties, f"1e{power}"]
        try:
            seconds = float(subprocess.check_output(command, timeout=options.limit).split()[-1])
        except subprocess.SubprocessError as error:
            print(f"  {racer} at 1e{power}: {type(error).__name__}", file=sys.stderr)
            break
        coefs = np.fromfile(folder / "coefs").reshape(-1, problem[0].shape[1])
        if len(coefs) < len(alphas):
            print(f"  {racer} stops after {len(coefs)} alphas, in {seconds:.3f} s", file=sys.stderr)
            break
        excess = objectives(problem, alphas, coefs, options.ties) / least - 1
        if excess.min() < -1e-10:
            raise RuntimeError(f"{racer} is below rustglm's optimum by {-excess.min():.1e}")
        print(f"  {racer} at 1e{power}: {seconds:.3f} s, {excess.max():.1e} off", file=sys.stderr)
        if excess.max() <= ACCURACY:
            return seconds
    return np.nan


def race_path(name, folder, options):
    prepared, times = prepare(PATHS[name], folder, options.ties), {}
    for racer, _, power in (each.partition("=") for each in options.racers.split(",")):
        if can_race(racer, PATHS[name], options.ties):
            times[racer] = race(racer, int(power or RACERS[racer]), folder, prepared, options)
    cells = [f"{racer} {1e3 * seconds:,.0f} ms" for racer, seconds in times.items()]
    ours = times.pop("rustglm", np.nan)
    ratio = min(filter(np.isfinite, times.values()), default=np.nan) / ours
    print(f"{name}: {', '.join(cells)}; ratio {ratio:.1f}", flush=True)
    return ratio


def race_table(folder):
    X, time, event, _ = simulate(Case(200_000, 30))
    data = pd.DataFrame(X).add_prefix("x").assign(time=time, event=event * 1)
    data.to_csv(folder / "table.csv", index=False)
    model = rg.CoxRegressor(formula="Surv(time, event) ~ .")
    ours, _ = best_time(lambda: str(model.fit(data).summary()))
    printed = subprocess.check_output(["Rscript", "-e", COXPH, folder / "table.csv"])
    theirs, loglik = map(float, printed.split())
    np.testing.assert_allclose(model.loglik_, loglik, rtol=1e-9)
    cells = f"rustglm {1e3 * ours:,.0f} ms, coxph {1e3 * theirs:,.0f} ms"
    print(f"table: {cells}; ratio {theirs / ours:.1f}")


def measure_memory(folder, ties):
    prepare(PATHS["tall"], folder, ties)
    share = subprocess.check_output([sys.executable, "-c", MEMORY, folder / "problem.npz", ties])
    print(f"memory: the tall path takes {float(share):.2f} times X beyond its input")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*PATHS, "table", "memory"]
    parser.add_argument("cases", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--ties", choices=["breslow", "efron"], default="breslow")
    parser.add_argument("--racers", default=",".join(RACERS), help="glmnet=-9 starts at tol 1e-9")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--limit", type=float, default=120, help="seconds for a racer's process")
    options, ratios = parser.parse_args(), []
    for name in options.cases:
        with TemporaryDirectory() as folder:
            if name == "table":
                race_table(Path(folder))
            elif name == "memory":
                measure_memory(Path(folder), options.ties)
            else:
                ratios.append(race_path(name, Path(folder), options))
    if len(ratios) > 1:
        print(f"geometric mean of the paths: {np.exp(np.log(ratios).mean()):.1f}")


if __name__ == "__main__":
    main()
