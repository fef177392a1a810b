"""From a frame to the printed table, against fixest and pyfixest, each at its defaults.

`python fixed_effects.py TEXT` picks cases by name. R is timed inside R, with the data already read.
It is the `Rscript` on the path, and needs fixest.
"""

import subprocess
import sys
import timeit
import warnings
from functools import partial
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyfixest
import rustglm as rg
from cases import data_file
from frames import flights, policies, tariff

IN_R = """
a <- commandArgs(TRUE); library(fixest); setFixest_notes(FALSE)
setFixest_nthreads(parallel::detectCores()); d <- read.csv(a[1], stringsAsFactors = TRUE)
fit <- if (a[3] == "poisson") fepois else feols
errors <- as.formula(if (a[4] == "") "iid ~ ssc(K.adj = FALSE)" else paste("~", a[4]))
best <- Inf
for (k in 1:3) if (k == 1 || best < 10) best <- min(best, system.time(
  capture.output(print(model <- fit(as.formula(a[2]), d, vcov = errors))))[[3]])
cat(best, deviance(model))
"""


class Case(NamedTuple):
    data: pd.DataFrame
    formula: str
    loss: str
    cluster: str = ""


def glm1():
    rows, X = policies(), tariff()
    for name in "VehPower", "VehAge", "DrivAge":
        X[name] = X[name].cat.rename_categories(lambda level: f"l{level}")
    data = X.assign(y=rows.ClaimNb.clip(upper=4), exposure=rows.Exposure.clip(upper=1))
    return Case(data, f"y ~ {' + '.join(X)} + offset(log(exposure))", "poisson")


def delays():
    data = flights()[["arr_delay", "dep_delay", "distance", "tailnum", "dest", "month"]]
    data = data.astype({"tailnum": "category", "dest": "category"})
    formula = "arr_delay ~ dep_delay + distance | tailnum + dest + month"
    return Case(data, formula, "squared", "tailnum")


def gravity():
    data = pd.read_parquet(data_file("tables/gravity.parquet"))
    data = data[data.year.isin(range(1986, 2007, 4))]
    formula = "trade ~ rta | exporter:year + importer:year + pair_id"
    return Case(data, formula, "poisson", "pair_id")


def workers(is_weak, count=100_000, years=10, firms=5000):
    """If `is_weak`, a worker moves in one year of 20, and then by at most 3 firms."""
    rng = np.random.default_rng(0)
    firm = rng.integers(firms, size=(count, years))
    if is_weak:
        moves = rng.integers(-3, 4, (count, years)) * (rng.random((count, years)) < 0.05)
        firm = (firm[:, :1] + moves.cumsum(axis=1)).clip(0, firms - 1)
    worker, year, firm = np.arange(count).repeat(years), np.tile(range(years), count), firm.ravel()
    effects = rng.normal(0, 0.5, count)[worker] + rng.normal(0, 0.5, firms)[firm] + 0.02 * year
    x1, x2 = rng.normal(size=(2, len(firm))) + 0.5 * effects
    y = rng.poisson(np.exp(0.3 * x1 - 0.2 * x2 + effects))
    data = pd.DataFrame(dict(y=y, x1=x1, x2=x2, worker=worker, firm=firm, year=year))
    return Case(data, "y ~ x1 + x2 | worker + firm + year", "poisson", "worker")


CASES = {
    "freMTPL2 GLM1, no effects": glm1,
    "flights": delays,
    "gravity": gravity,
    "a million rows": partial(workers, False),
    "a million rows, weakly linked": partial(workers, True),
}


def timed(call):
    """The least of three times, unless the first is over 10 s."""
    first = timeit.timeit(call, number=1)
    return first if first > 10 else min(first, *timeit.repeat(call, number=1, repeat=2))


def fit_rustglm(case):
    model = rg.GLMRegressor(case.loss, formula=case.formula)
    str(model.fit(case.data, clusters=case.data.get(case.cluster)).summary())
    return model


def fit_pyfixest(case):
    fit = pyfixest.fepois if case.loss == "poisson" else pyfixest.feols
    str(fit(case.formula.replace(":", "^"), case.data, vcov={"CRV1": case.cluster}).tidy())


def time_fixest(case, deviance):
    with NamedTemporaryFile(suffix=".csv") as file:
        case.data.to_csv(file.name, index=False)
        arguments = [file.name, case.formula.replace(":", "^"), case.loss, case.cluster]
        printed = subprocess.check_output(["Rscript", "-e", IN_R, *arguments])
    seconds, theirs = map(float, printed.split())
    if deviance > theirs * (1 + 1e-6):
        raise RuntimeError(f"rustglm's deviance of {deviance} is above fixest's {theirs}")
    return seconds


def main(only=""):
    warnings.simplefilter("ignore")
    print("| to the table | rustglm, ms | fixest | pyfixest | ratio |\n|---|--:|--:|--:|--:|")
    for name in (name for name in CASES if only in name):
        case = CASES[name]()
        ours = timed(partial(fit_rustglm, case))
        peers = [time_fixest(case, fit_rustglm(case).deviance_), np.nan]
        if case.cluster:
            try:
                peers[1] = timed(partial(fit_pyfixest, case))
            except ValueError as error:
                print(f"  {name}: pyfixest fails: {error}", file=sys.stderr)
        cells = " | ".join(f"{1e3 * each:,.0f}".replace("nan", "") for each in (ours, *peers))
        print(f"| {name} | {cells} | {np.nanmin(peers) / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
