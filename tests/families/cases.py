"""Public data for the families, from statsmodels. Run it to write the reference numbers.

`python tests/families/cases.py RSCRIPT` needs R with MASS and jsonlite, and `firthmodels`.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from statsmodels import datasets

NUMBERS = Path(__file__).with_name("numbers.json")

R_CODE = """
cases <- jsonlite::fromJSON(file("stdin"))
control <- glm.control(1e-14, 200)
binomial_fits <- function(d) sapply(c("logit", "probit", "cloglog"), function(link) {
  fit <- glm(d$y ~ d$X + offset(d$offset), binomial(link), weights = d$w, control = control)
  list(coef = unname(coef(fit)), loglik = as.numeric(logLik(fit)))
}, simplify = FALSE)
count_fit <- function(d) {
  fit <- MASS::glm.nb(d$y ~ d$X + offset(d$offset), weights = d$w, control = control)
  list(coef = unname(coef(fit)), theta = fit$theta, loglik = as.numeric(logLik(fit)))
}
cat(jsonlite::toJSON(
  list(binomial = lapply(cases$binomial, binomial_fits), counts = lapply(cases$counts, count_fit)),
  digits = 12, auto_unbox = TRUE
))
"""


def case(X, y, w=1.0, offset=0.0):
    X, y = np.asarray(X, float), np.asarray(y, float)
    return X, y, np.asarray(w + 0 * y), np.asarray(offset + 0 * y)


def load(name):
    return getattr(datasets, name).load_pandas().data


def proportions():
    """X, y, weights and offsets by name."""
    star, grades, fair, cancer = map(load, ["star98", "spector", "fair", "cancer"])
    trials, fair = star.NABOVE + star.NBELOW, fair[::8]
    return {
        "star98": case(star.iloc[:, 2:10], star.NABOVE / trials, trials),
        "spector": case(grades[["GPA", "TUCE", "PSI"]], grades.GRADE),
        "fair": case(fair.iloc[:, :5], fair.affairs > 0, fair.occupation, np.log(fair.educ / 14)),
        "cancer": case(
            np.log(cancer[["population"]]), cancer.cancer / cancer.population, cancer.population
        ),
    }


def counts():
    visits, cancer, bills, strikes = map(load, ["randhie", "cancer", "committee", "strikes"])
    visits = visits[::10]
    return {
        "randhie": case(visits.iloc[:, 1:], visits.mdvis, 1 + np.arange(len(visits)) % 3),
        "cancer": case(cancer[["population"]], cancer.cancer, offset=np.log(cancer.population)),
        "committee": case(bills[["SIZE", "SUBS", "STAFF", "PRESTIGE"]], bills.BILLS104),
        "strikes": case(strikes[["iprod"]], strikes.duration),
    }


def labels():
    """The last two are separable: in part, and wholly."""
    own = proportions()
    X, y, _, _ = own["spector"]
    return {
        "spector": own["spector"],
        "fair": own["fair"],
        "rare": case(np.c_[X, (y == 1) & (X[:, 1] > 24)], y),
        "split": case(X, X[:, 0] > 3),
    }


def write(rscript):
    from firthmodels import FirthLogisticRegression

    def plain(cases):
        keys = "X", "y", "w", "offset"
        return {n: {k: v.tolist() for k, v in zip(keys, c, strict=True)} for n, c in cases.items()}

    given = json.dumps({"binomial": plain(proportions()), "counts": plain(counts())})
    command = [rscript, "-e", R_CODE]
    numbers = json.loads(subprocess.check_output(command, input=given, text=True))
    numbers["firth"] = {}
    for name, data in labels().items():
        fit = FirthLogisticRegression("numpy", max_iter=1000, gtol=1e-7, xtol=1e-7).fit(*data)
        numbers["firth"][name] = [float(fit.intercept_), *fit.coef_.tolist()]
    NUMBERS.write_text(json.dumps(numbers) + "\n")


if __name__ == "__main__":
    write(sys.argv[1])
