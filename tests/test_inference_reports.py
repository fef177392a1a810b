"""What a fit reports, and what it refuses to."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import rustglm as rg
from inference.samples import FRAME, LABELS, WEIGHTS, X, Y
from rustglm import losses as L
from scipy.linalg import null_space
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning, NotFittedError

TESTS = ["std_error", "statistic", "p_value", "conf_low", "conf_high"]
STATISTICS = [
    "covariance_",
    "deviance_",
    "null_deviance_",
    "dispersion_",
    "loglik_",
    "aic_",
    "bic_",
]


def assert_marked(model, marks, expected):
    """The marked have no test, and the others have the errors `expected`."""
    summary = model.summary()
    table = summary.coefficients
    assert summary.marks == marks
    assert table.note[list(marks)].tolist() == list(marks.values())
    assert table.loc[list(marks), TESTS].isna().all(axis=None)
    assert np.isnan(model.covariance_[table.index.isin(marks)]).all()
    np.testing.assert_allclose(table.std_error.drop(list(marks)), expected, rtol=1e-4)
    for name, mark in marks.items():
        line = next(line for line in str(summary).splitlines() if line.startswith(f"{name} "))
        assert line.split(None, 2)[2] == mark


def errors(model):
    return model.summary().coefficients.std_error


@pytest.mark.parametrize("covariance", ["auto", "HC3"])
@pytest.mark.parametrize(
    "loss", ["poisson", "binomial", L.Binomial("probit"), L.Binomial("cloglog")]
)
@pytest.mark.parametrize("empty", ["C", "BD", "A"])
def test_a_level_with_no_claims_has_no_p_value(empty, loss, covariance):
    is_empty = FRAME.area.isin(list(empty)).to_numpy()
    y = np.where(is_empty, 0, Y if loss == "poisson" else Y > 1)
    model = rg.GLMRegressor(loss, covariance=covariance)
    expected = errors(model.fit(FRAME[~is_empty], y[~is_empty]))
    with pytest.warns(ConvergenceWarning, match="no minimiser"):
        model.fit(FRAME, y)
    marked = [f"area[{level}]" for level in empty]
    if empty == "A":
        # Every level is measured against the base.
        marked, expected = ["Intercept", "area[B]", "area[C]", "area[D]"], expected[["x", "old"]]
    assert_marked(model, dict.fromkeys(marked, "separated"), expected)
    low, high = model.predict_interval(FRAME).T
    np.testing.assert_array_equal(low < 1e-200, is_empty)
    np.testing.assert_array_equal(high == (np.inf if loss == "poisson" else 1), is_empty)


@pytest.mark.parametrize("y", [X[:, 0] > 0, 0 * Y], ids=["split", "all zero"])
@pytest.mark.parametrize("covariance", ["auto", "HC1"])
def test_complete_separation_leaves_no_p_value(y, covariance):
    with pytest.warns(ConvergenceWarning, match="no minimiser"):
        summary = rg.GLMRegressor("binomial", covariance=covariance).fit(X, y).summary()
    assert set(summary.coefficients.note) == {"separated"}
    assert summary.terms.p_value.isna().all()


def without_limit(A, signs):
    """The separated coefficients, by a linear programme. A row may move only along its sign."""
    (n, size), moves = A.shape, signs != 0
    found = linprog(
        np.r_[np.zeros(size), -np.ones(n)],
        np.c_[-signs[:, None] * A, np.eye(n)],
        np.zeros(n),
        np.c_[A * ~moves[:, None], np.zeros((n, n))],
        np.zeros(n),
        [(None, None)] * size + [(0, 1)] * n,
    )
    null = null_space(A * (found.x[size:, None] < 0.5), 1e-11)
    return np.abs(null).max(axis=1, initial=0) > 1e-8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["poisson", "binomial", L.Binomial("cloglog")])
def test_the_separated_are_those_of_a_linear_programme(loss):
    rng, seen = np.random.default_rng(0), 0
    for _ in range(60):
        X = np.c_[rng.random((30, 5)) < 0.2, rng.integers(2000, 2004, 30)].astype(float)
        y, A = 1.0 * (rng.random(30) < 0.3), np.c_[np.ones(30), X]
        if np.linalg.matrix_rank(A) == 7:
            expected = without_limit(A, y - 1 if loss == "poisson" else 2 * y - 1)
            np.testing.assert_array_equal(errors(rg.GLMRegressor(loss).fit(X, y)).isna(), expected)
            seen += expected.any()
    assert seen > 10


def test_separation_and_aliasing_are_told_apart_on_dask_too():
    rare = np.arange(300) < 9
    wide, y = np.column_stack([X, X[:, 2], rare]), Y * ~rare
    expected = errors(rg.GLMRegressor("poisson").fit(X[~rare], y[~rare]))[:3]
    for form in wide, da.from_array(wide, (100, -1)):
        with pytest.warns(ConvergenceWarning, match="no minimiser"):
            model = rg.GLMRegressor("poisson").fit(form, y)
        assert_marked(model, {"x2": "aliased", "x3": "aliased", "x4": "separated"}, expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize(
    ("column", "marked"),
    [
        (X[:, 1], ["x1", "x3"]),
        (1e6 * X[:, 1] - X[:, 2] * 1e6, ["x1", "x2", "x3"]),
        (1 - X[:, 2], ["Intercept", "x2", "x3"]),
        (0 * Y, ["x3"]),
        (0 * Y + 0.1, ["x3"]),
    ],
    ids=["twice", "difference", "shares", "zeros", "constant"],
)
def test_an_aliased_column_has_no_p_value(column, marked, loss, dtype):
    plain = rg.GLMRegressor(loss).fit(X, Y)
    wide = np.column_stack([X, column]).astype(dtype)
    model = rg.GLMRegressor(loss).fit(wide, Y)
    expected = errors(plain).drop(marked, errors="ignore")
    assert_marked(model, dict.fromkeys(marked, "aliased"), expected)
    assert model.aic_ == pytest.approx(plain.aic_)
    np.testing.assert_allclose(model.predict_interval(wide), plain.predict_interval(X), atol=1e-3)
    wide[:, 3] += 1000
    assert np.isinf(model.predict_interval(wide)[:, 1]).all()


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_coefficient_at_a_bound_has_no_p_value(loss):
    expected = errors(rg.GLMRegressor(loss).fit(X[:, 1:], Y, offset=0.1 * X[:, 0]))
    model = rg.GLMRegressor(loss, bounds=(-1, 0.1 + np.arange(3)), standardize=True).fit(X, Y)
    assert_marked(model, {"x0": "at a bound"}, expected)
    model = rg.GLMRegressor(loss, "l1", 1.0, penalty_factor=[np.inf, 0, 0]).fit(X, Y)
    assert_marked(model, {"x0": "at a bound"}, errors(rg.GLMRegressor(loss).fit(X[:, 1:], Y)))


@pytest.mark.parametrize(
    ("model", "y", "advice"),
    [
        (rg.GLMRegressor("poisson", "l1", 0.05), Y, "penalty='none'"),
        (rg.GLMRegressorCV(alphas=[1, 0.1]), Y, "penalty='none'"),
        (rg.GLMClassifier(), Y > 1, "penalty='none'"),
        (rg.GLMClassifier(penalty="firth"), Y > 1, "penalty='none'"),
        (rg.GLMClassifier(penalty="none"), Y % 3, "several outputs"),
        (rg.GLMClassifier(penalty="none", class_weight="balanced"), Y > 1, "leave class_weight"),
        (rg.GLMRegressor("huber"), Y, "not a likelihood"),
        (rg.GLMRegressor(covariance=None), Y, "covariance='auto'"),
    ],
)
def test_a_fit_without_statistics_shows_estimates_and_says_what_to_change(model, y, advice):
    summary = model.fit(X, y).summary()
    assert list(summary.coefficients) == ["estimate"]
    assert advice in " ".join(str(summary).split())
    assert "p_value" not in str(summary) + summary._repr_html_()
    asked = [
        lambda: summary.terms,
        lambda: model.predict_interval(X),
        lambda: rg.compare(model, model),
    ]
    for ask in *asked, *(lambda key=key: getattr(model, key) for key in STATISTICS):
        with pytest.raises(ValueError, match=advice):
            ask()
    assert not any(hasattr(model, key) for key in STATISTICS)


def test_statistics_that_do_not_hold_are_withheld():
    with pytest.warns(ConvergenceWarning):
        unfinished = rg.GLMRegressor("poisson", max_iter=1).fit(X, Y)
    alone, edge = np.column_stack([X, np.arange(300) == 0]), np.arange(300.0)[:, None] // 100
    for model, key, advice in [
        (unfinished, "covariance_", "did not converge"),
        (rg.GLMRegressor().fit(X[:4], Y[:4]), "covariance_", "no degrees of freedom"),
        (rg.GLMRegressor().fit(X, X @ [1, 2, 0]), "covariance_", "the fit is exact"),
        (rg.GLMRegressor("gamma").fit(X, np.exp(X @ [1, 2, 0])), "covariance_", "the fit is exact"),
        (rg.GLMRegressor().fit(X[:3], Y[:3]), "aic_", "more coefficients than rows"),
        (rg.GLMRegressor(covariance="HC3").fit(alone, Y), "covariance_", "use 'HC1'"),
        (
            rg.GLMRegressor(L.Poisson("identity")).fit(edge, Y * edge[:, 0]),
            "covariance_",
            "log link",
        ),
        (rg.GLMRegressor("poisson", covariance="quasi").fit(X, Y), "aic_", "'classical'"),
        (rg.GLMRegressor("tweedie").fit(X, Y), "aic_", "no closed form"),
    ]:
        with pytest.raises(ValueError, match=advice):
            getattr(model, key)
        assert "estimate" in str(model.summary())
    with pytest.raises(NotFittedError):
        rg.GLMRegressor().summary()


def test_auto_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr("rustglm._inference.options.MOST_AUTOMATIC", 3)
    with pytest.raises(
        ValueError, match="more than 3 coefficients; fit with covariance='classical'"
    ):
        rg.GLMRegressor().fit(X, Y).predict_interval(X)
    assert rg.GLMRegressor(covariance="classical").fit(X, Y).covariance_.shape == (4, 4)
    assert rg.GLMRegressor(fit_intercept=False).fit(X, Y).covariance_.shape == (3, 3)


def test_too_few_clusters_give_no_test_of_a_wide_term():
    model = rg.GLMRegressor("poisson").fit(FRAME, Y, clusters=LABELS % 3)
    assert model.summary().terms.p_value.isna().tolist() == [False, True, False]


def test_the_kind_of_the_weights_is_asked_for_only_where_it_matters():
    model = rg.GLMRegressor("poisson").fit(X, Y, WEIGHTS)
    assert [key for key in STATISTICS if not hasattr(model, key)] == ["bic_"]
    assert model.summary().coefficients.notna().all(axis=None)
    assert hasattr(model.fit(X, Y, WEIGHTS, clusters=LABELS), "covariance_")
    assert hasattr(rg.GLMRegressor().fit(X, Y, WEIGHTS > 1), "bic_")
    for model in rg.GLMRegressor(), rg.GLMRegressor("poisson", covariance="HC0"):
        with pytest.raises(ValueError, match=r"weight_kind='frequency'.*weight_kind='precision'"):
            model.fit(X, Y, WEIGHTS).summary()
        assert model.deviance_ > 0
        assert "weight_kind" in model._named_coefficients()


@pytest.mark.parametrize(
    ("options", "clusters", "message"),
    [
        ({"covariance": "HC4"}, None, "covariance must be None or one of"),
        ({"weight_kind": "trials"}, None, "weight_kind must be one of"),
        ({"covariance": "HC1", "alpha": 1.0}, None, "covariance='HC1' cannot be honoured"),
        ({"covariance": "classical", "loss": "huber"}, None, "not a likelihood"),
        ({"weight_kind": "precision", "alpha": 1.0}, None, "weight_kind has no effect"),
        ({"weight_kind": "frequency", "loss": "binomial"}, None, "weights are trials"),
        ({"alpha": 1.0}, LABELS, "clusters has no effect"),
        ({"covariance": None}, LABELS, "clusters has no effect"),
        ({"covariance": "HC3"}, LABELS, "with clusters, covariance must be"),
        ({}, LABELS[1:], "clusters must have a label for each of the 300 rows"),
        ({}, "firm", "clusters must have a label for each"),
        ({}, X, "clusters must have one or two columns"),
        ({}, [None, *LABELS[1:]], "clusters has no label in row 0"),
        ({}, np.where(LABELS == 2, np.nan, LABELS), "clusters has no label in row 2"),
        ({}, 0 * LABELS, "at least two labels"),
    ],
)
def test_bad_options_are_named_and_leave_the_fit_whole(options, clusters, message):
    model = rg.GLMRegressor().fit(X[:, :2], Y)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, Y > 1, clusters=clusters)
    assert model.covariance_.shape == (3, 3)


def test_clusters_come_in_many_forms():
    pair = {"a": LABELS.astype(str), "b": np.arange(300) // 10}
    forms = pd.DataFrame(pair), pl.DataFrame(pair), list(pair.values())
    expected = rg.GLMRegressor().fit(X, Y, clusters=np.c_[LABELS, pair["b"]]).covariance_
    for clusters in forms:
        found = rg.GLMRegressor().fit(X, Y, clusters=clusters).covariance_
        np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="clusters has the index labels of X in another order"):
        rg.GLMRegressor().fit(FRAME[::-1], Y, clusters=pd.Series(LABELS))


def test_compare_refuses_what_it_cannot_test():
    def fit(columns, y=Y, loss="poisson", **options):
        return rg.GLMRegressor(loss, **options).fit(X[: len(y), columns], y)

    small = fit([0])
    assert str(rg.compare(small, fit([0, 1]))).startswith("likelihood ratio test: ")
    for large, message in [
        (fit([0, 1], Y[:-1]), "different rows"),
        (fit([0, 1], Y[::-1]), "different rows"),
        (fit([0, 1], loss="squared"), "one loss"),
        (fit([0, 1], covariance="HC1"), "Wald tests"),
        (fit([0, 1], covariance="quasi"), "or neither"),
        (fit([1]), "more parameters"),
        (fit([1, 2]), "not nested"),
    ]:
        with pytest.raises(ValueError, match=message):
            rg.compare(small, large)
    with pytest.raises(TypeError, match="large must be a GLMRegressor"):
        rg.compare(small, None)


def test_residuals_add_up_and_check_their_input():
    model = rg.GLMRegressor("gamma", weight_kind="precision").fit(X, Y + 1, WEIGHTS, X[:, 1])
    found = [model.residuals(X, Y + 1, kind, WEIGHTS, X[:, 1]) for kind in ("deviance", "pearson")]
    np.testing.assert_allclose(np.square(found).sum(1), [model.deviance_, 296 * model.dispersion_])
    huber, classifier = rg.GLMRegressor("huber").fit(X, Y), rg.GLMClassifier().fit(X, Y > 1)
    np.testing.assert_array_equal(huber.residuals(X, Y, "response"), Y - huber.predict(X))
    for call, message in [
        (lambda: huber.residuals(X, Y), "kind='response'"),
        (lambda: huber.residuals(X, Y, "working"), "kind must be one of"),
        (lambda: huber.residuals(X), "need y"),
        (lambda: model.residuals(X, Y + 1), "offset"),
        (lambda: classifier.residuals(X, Y), "y must be one of"),
        (lambda: classifier.residuals(X * np.nan, Y > 1), "NaN"),
        (lambda: model.predict_interval(X, 95, offset=0), "level must be"),
        (lambda: model.summary(1), "level must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
