"""Standard errors, tests and intervals: against R, against exact arithmetic, and by simulation."""

import json
from fractions import Fraction
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from rustglm import losses as L
from scipy import sparse
from support import data_file

from inference import cases

R = json.loads(cases.NUMBERS.read_text())
LOSSES = {
    "lm": "squared",
    "identity": L.Poisson("identity"),
    "theta_2": L.NegativeBinomial(2),
    **{link: L.Binomial(link) for link in ("logit", "probit", "cloglog")},
}
SANDWICHES = ["HC0", "HC1", "HC2", "HC3"]
each_case = pytest.mark.parametrize("name", cases.CASES)
five_digits = partial(np.testing.assert_allclose, rtol=1e-5)


def fit(name, small=False, clusters=None, **options):
    case, data = cases.CASES[name], cases.frame(name)
    formula = case.small if small else f"{case.small} + {case.more}"
    model = rg.GLMRegressor(LOSSES.get(case.family, case.family), formula=formula, tol=1e-13)
    model.set_params(weight_kind="precision", **options)
    return model.fit(data, sample_weight=data.w, clusters=clusters)


def errors(model):
    return model.summary().coefficients.std_error.to_numpy()


@each_case
def test_the_table_and_the_attributes_are_rs(name):
    model, known = fit(name), R[name]
    summary = model.summary()
    five_digits(summary.coefficients.estimate, known["estimate"])
    five_digits(summary.coefficients.std_error, known["errors"]["classical"])
    five_digits(
        np.log(summary.coefficients.p_value + 1e-300), np.log(np.add(known["p_value"], 1e-300))
    )
    five_digits(summary.terms.statistic, known["wald"])
    five_digits(model.covariance_[0], known["first_row"], atol=1e-9 * known["first_row"][0])
    for key in "deviance", "null_deviance", "dispersion", "loglik", "aic", "bic":
        if known[key] is None:
            assert not hasattr(model, f"{key}_")
        else:
            five_digits(getattr(model, f"{key}_"), known[key], err_msg=key)


@each_case
def test_every_covariance_is_rs(name):
    known, columns = R[name], cases.frame(name)[list(cases.CASES[name].clusters)]
    for kind, expected in known["errors"].items():
        five_digits(errors(fit(name, covariance=kind)), expected, err_msg=kind)
    five_digits(errors(fit(name, clusters=columns.iloc[:, 0])), known["one_way"])
    found = errors(fit(name, clusters=columns.iloc[:, :1], covariance="HC1"))
    five_digits(found, known["one_way_HC1"])
    # Where the variance is negative, R has NaN too.
    five_digits(errors(fit(name, clusters=columns)), np.array(known["two_way"], float))


@each_case
def test_intervals_residuals_and_comparisons_are_rs(name):
    model, known, rows = fit(name), R[name], cases.frame(name).iloc[[0, 1, -1]]
    five_digits(model.predict_interval(rows, 0.9), known["interval"])
    five_digits(model.predict_interval(rows[:1], 0.9), known["interval"][:1])
    for kind, expected in known["residuals"].items():
        five_digits(model.residuals(rows, None, kind, rows.w), expected, atol=1e-6, err_msg=kind)
    # anova takes the p-value of a negative binomial from 1, which leaves it 16 places.
    five_digits(rg.compare(fit(name, small=True), model).p_value, known["compare"], atol=1e-15)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_classifier_has_the_same_statistics(link):
    name = f"births_{link}"
    data, known = cases.frame(name), R[name]
    loss, y = "logistic" if link == "logit" else LOSSES[link], np.where(data.low, "yes", "no")
    model = rg.GLMClassifier(loss, "none", formula="age + lwt + smoke + C(race)", tol=1e-13)
    five_digits(errors(model.fit(data, y)), known["errors"]["classical"])
    five_digits([model.aic_, model.null_deviance_], [known["aic"], known["null_deviance"]])
    five_digits(model.predict_interval(data, 0.9)[[0, 1, -1]], known["interval"])
    for kind, expected in known["residuals"].items():
        five_digits(model.residuals(data, y, kind)[[0, 1, -1]], expected)
    five_digits(errors(model.set_params(covariance="HC3").fit(data, y)), known["errors"]["HC3"])


def test_datacar():
    data = pd.read_csv(data_file("tables/datacar.csv.gz"))
    terms = "veh_value + veh_body + C(veh_age) + gender + area + C(agecat)"
    model = rg.GLMRegressor("poisson", formula=f"numclaims ~ {terms} + offset(log(exposure))")
    summary = model.fit(data).summary()
    assert model.aic_ == pytest.approx(34822.5067, abs=1e-4)
    assert model.deviance_ == pytest.approx(25331.8078, abs=1e-4)
    five_digits(summary.coefficients.loc["veh_body[SEDAN]"].iloc[:2], [-0.923014, 0.318063])
    five_digits(model.set_params(covariance="quasi").fit(data).dispersion_, 1.41214)


def test_glm1():
    data = pd.read_parquet(data_file("tables/fremtpl2_freq.parquet"))
    data = data[data.learn.astype(bool)]
    data = data.assign(Area=pd.factorize(data.Area, sort=True)[0] + 1)
    formula = (
        "minimum(ClaimNb, 4) ~ C(minimum(VehPower, 9)) + cut(VehAge, [-1, 0, 10, 200]) + VehBrand"
        " + cut(DrivAge, [0, 20, 25, 30, 40, 50, 70, 200]) + minimum(BonusMalus, 150) + VehGas"
        " + log(Density) + Region + Area + offset(log(minimum(Exposure, 1)))"
    )
    model = rg.GLMRegressor("poisson", formula=formula).fit(data)
    table = model.summary().coefficients
    assert len(table) == 49
    five_digits(model.deviance_ / len(data), 0.3126738)
    five_digits(table.estimate.iloc[1], 0.1994946)
    assert table.std_error.iloc[1] == pytest.approx(0.019254, abs=5e-7)


def counts(n=400, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.4)
    return X, rng.poisson(np.exp(1 + 0.3 * X[:, 0])).astype(float), rng


@pytest.mark.parametrize("covariance", ["classical", "quasi", *SANDWICHES, "clusters"])
@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma"])
def test_frequency_weights_are_copies_of_rows(loss, covariance):
    X, y, rng = counts(60)
    y, weights, labels = y + 1, rng.integers(0, 4, 60), None
    rows = np.repeat(np.arange(60), weights)
    if covariance == "clusters":
        covariance, labels = "HC1", np.arange(60) // 2
    make = partial(rg.GLMRegressor, loss, covariance=covariance, tol=1e-13)
    found = make(weight_kind="frequency").fit(X, y, weights, clusters=labels)
    copied = make().fit(X[rows], y[rows], clusters=None if labels is None else labels[rows])
    five_digits(found.summary().coefficients, copied.summary().coefficients)
    for key in "deviance_", "null_deviance_", "dispersion_", "loglik_", "bic_":
        five_digits(getattr(found, key, 0), getattr(copied, key, 0), err_msg=key)


def on_dask(array):
    return da.from_array(array, chunks=(150, -1)[: array.ndim])


@pytest.mark.parametrize("covariance", ["auto", "HC1", "HC3"])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array, pd.DataFrame, on_dask])
def test_every_form_of_x_has_the_same_statistics(form, loss, covariance):
    X, y, rng = counts()
    X = np.column_stack([X, rng.integers(1990, 2020, 400), X[:, 1] + X[:, 2]])
    weights, offset = rng.random(400) * (np.arange(400) >= 150), rng.random(400)
    model = rg.GLMRegressor(loss, covariance=covariance, weight_kind="precision", tol=1e-12)
    keys = "covariance_", "deviance_", "null_deviance_", "bic_"
    expected = [getattr(model.fit(X, y, weights, offset), key) for key in keys]
    intervals = model.predict_interval(X, offset=offset)
    with dask.config.set(scheduler="synchronous"):
        model.fit(form(X), y, weights, offset)
        five_digits(np.asarray(model.predict_interval(form(X), offset=offset)), intervals)
    assert model.summary().marks == dict.fromkeys(["x1", "x2", "x4"], "aliased")
    for key, value in zip(keys, expected, strict=True):
        five_digits(getattr(model, key), value, err_msg=key)


def test_clusters_on_dask_are_refused_by_name():
    X, y, _ = counts()
    with pytest.raises(ValueError, match="clusters cannot be used with Dask"):
        rg.GLMRegressor().fit(on_dask(X), y, clusters=np.arange(400) % 9)


@pytest.mark.parametrize("options", [{}, {"covariance": "HC3"}, {"clusters": True}])
def test_every_thread_count_gives_the_same_bits(options):
    X, y, rng = counts(20_000, 20)
    labels = rng.integers(0, 3000, (20_000, 2)) if "clusters" in options else None
    make = partial(rg.GLMRegressor, "poisson", covariance=options.get("covariance", "auto"))
    one, three = (make(n_jobs=n).fit(X, y, clusters=labels) for n in (1, 3))
    np.testing.assert_array_equal(one.covariance_, three.covariance_)
    np.testing.assert_array_equal(one.predict_interval(X), three.predict_interval(X))
    assert one.aic_ == three.aic_


def exact_inverse(matrix):
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object)]) * Fraction(1)
    for k in range(size):
        rows[k] /= rows[k, k]
        for other in set(range(size)) - {k}:
            rows[other] -= rows[other, k] * rows[k]
    return rows[:, size:]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("covariance", ["classical", "HC0"])
@pytest.mark.parametrize("columns", ["times", "cubic in years", "start and end", "no intercept"])
def test_raw_columns_keep_their_digits(columns, covariance, form):
    rng = np.random.default_rng(1)
    years, times = rng.integers(1990, 2020, 60), 1_700_000_000 + rng.integers(0, 600, 60)
    spans = 1_700_000_000 + rng.integers(0, 10**8, 60)
    X = {
        "times": [times, years],
        "cubic in years": [years, years**2, years**3],
        "start and end": [spans, spans + rng.integers(0, 100, 60)],
        "no intercept": [times, times**0],
    }[columns]
    X, y, intercept = np.column_stack(X), rng.integers(0, 100, 60), columns != "no intercept"
    A = (np.column_stack([times**0, X]) if intercept else X).astype(object)
    bread = exact_inverse(A.T @ A)
    squares = (y - A @ (bread @ (A.T @ y))) ** 2
    exact = bread * squares.sum() / (60 - len(bread))
    if covariance == "HC0":
        exact = bread @ (A.T * squares) @ A @ bread
    model = rg.GLMRegressor(covariance=covariance, fit_intercept=intercept, tol=1e-12)
    five_digits(model.fit(form(X.astype(float)), y).covariance_, exact.astype(float))
    widths = np.diff(model.predict_interval(X[:5].astype(float)))[:, 0]
    expected = np.sqrt((A[:5] @ exact @ A[:5].T).diagonal().astype(float))
    five_digits(widths / widths[0], expected / expected[0])


def coverage(draw, model, clusters=None, runs=600):
    """Of the first slope, which is 0.5."""
    rng, hits = np.random.default_rng(0), 0
    for _ in range(runs):
        X, y = draw(rng)
        low, high = model.fit(X, y, clusters=clusters).summary().coefficients.iloc[1, 4:6]
        hits += low < 0.5 < high
    return hits / runs


#: Three standard errors of 600 runs.
NOMINAL = pytest.approx(0.95, abs=0.027)


@pytest.mark.parametrize("loss", ["squared", "poisson", "binomial"])
def test_classical_intervals_cover(loss):
    def draw(rng):
        X = rng.normal(size=(15 if loss == "squared" else 200, 2))
        z = 0.5 * X[:, 0]
        if loss == "binomial":
            return X, z > rng.logistic(size=len(z))
        return X, rng.normal(z) if loss == "squared" else rng.poisson(np.exp(z))

    assert coverage(draw, rg.GLMRegressor(loss)) == NOMINAL


def test_robust_intervals_cover_under_unequal_variance():
    def draw(rng):
        X = rng.normal(size=(200, 2))
        return X, rng.normal(0.5 * X[:, 0], np.abs(X[:, 0]))

    assert coverage(draw, rg.GLMRegressor(covariance="HC3")) == NOMINAL
    assert coverage(draw, rg.GLMRegressor(), runs=150) < 0.85


def test_clustered_intervals_cover_under_shared_noise():
    labels = np.arange(800) // 8

    def draw(rng):
        X = rng.normal(size=(100, 2))[labels] + rng.normal(size=(800, 2)) / 2
        return X, rng.normal(0.5 * X[:, 0] + rng.normal(size=100)[labels])

    assert coverage(draw, rg.GLMRegressor(), labels) == NOMINAL
    assert coverage(draw, rg.GLMRegressor(covariance="HC1"), runs=150) < 0.8
