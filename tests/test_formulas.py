"""Formulas give R's columns, and a bad one is refused quickly, at its place."""

import json
import re
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rustglm as rg
from numpy.testing import assert_allclose
from scipy import sparse

R = json.loads((Path(__file__).parent / "from_r" / "model_matrix.json").read_text())
DATA = pd.DataFrame(R["data"])
Y = np.sin(np.arange(24.0))


def fit(formula, X=DATA, **options):
    return rg.GLMRegressor(formula=formula, **options).fit(X, Y[: len(X)])


def expanded(model, X=DATA):
    matrix = model.design_matrix(X)
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("formula", R["cases"])
def test_the_columns_are_those_of_r(formula):
    case = R["cases"][formula]
    columns = np.transpose(case["columns"])
    for X in DATA, pl.from_pandas(DATA), pa.table(DATA):
        model = fit(formula, X)
        assert_allclose(expanded(model, X), columns, rtol=1e-10, atol=1e-11)
        assert (model.intercept_ != 0) == case["intercept"]
        # One row takes a route of its own.
        rows = [model.predict(X[row : row + 1])[0] for row in range(24)]
        assert_allclose(rows, columns @ model.coef_ + model.intercept_, atol=1e-6)
    if not re.search(r"C\(|I\(|cut|clip|bs|poly", formula):
        assert [re.sub(r"[][]", "", name) for name in model.coef_names_] == case["names"]


def test_names():
    model = fit("C(k, base=10)*b + bs(x,df = 3) + cut(z, [-9, 0.5, inf])")
    assert model.coef_names_.tolist() == [
        *("k[2]", "k[30]", "b[v]", "bs(x, df=3)[1]", "bs(x, df=3)[2]", "bs(x, df=3)[3]"),
        *("cut(z, [-9, 0.5, inf])[(0.5,inf]]", "k[2]:b[v]", "k[30]:b[v]"),
    ]
    assert model.coef_terms_[[0, 2, 5, 8]].tolist() == ["k", "b", "bs(x, df=3)", "k:b"]
    assert fit("k + C(k)").coef_terms_.tolist() == ["k", "C(k)", "C(k)"]


def test_odd_names_and_levels():
    X = DATA.rename(columns={"x": "a + (b", "z": "Sepal.Width", "t": "class", "k": "log"})
    found = fit("`a + (b` + log(`a + (b`) + Sepal.Width + abs(Sepal.Width) + I(`class`) + log", X)
    assert_allclose(expanded(found, X), expanded(fit("x + log(x) + z + abs(z) + t + k")))
    assert found.coef_names_[:2].tolist() == ["a + (b", "log(`a + (b`)"]
    model = fit("C(cut(x, [0, 5, 9, 20]), base='(5,9]')")
    assert_allclose(expanded(model), np.c_[DATA.x <= 5, DATA.x > 9])
    X = DATA.assign(band=pd.cut(DATA.x, [0, 5, 9, 20]))
    assert_allclose(expanded(fit("C(band, base='(5, 9]')", X), X), expanded(model))


def test_the_largest_base_goes_by_weight():
    weights = np.where(DATA.a == "r", 100.0, 1)
    model = rg.GLMRegressor(formula="C(a, base='largest')").fit(DATA, Y, weights)
    assert model.coef_names_.tolist() == ["a[p]", "a[q]"]


def test_new_rows_get_the_learnt_polynomials_and_natural_splines():
    new = pd.DataFrame({"x": R["new"]})
    assert_allclose(expanded(fit("poly(x, 3)"), new), np.transpose(R["poly"]), rtol=1e-9)
    # With the intercept, cr spans what R's ns does, outside the range too.
    model, basis = fit("cr(x, 4)", tol=1e-12), np.c_[np.ones(30), np.transpose(R["ns"])]
    expected = basis @ np.linalg.lstsq(basis[:24], Y, rcond=None)[0]
    assert len(model.coef_) == 4
    assert_allclose(model.predict(pd.concat([DATA[["x"]], new])), expected, atol=1e-7)


@pytest.mark.parametrize("formula", ["bs(x, df=6)", "bs(x, 3, degree=1)", "cr(x, df=3)"])
def test_splines_go_on_linearly(formula):
    model = fit(formula)
    for end, outwards in (DATA.x.min(), -1), (DATA.x.max(), 1):
        steps = np.array([-1e-7, 0, 1, 50]) * outwards
        inside, at, near, far = expanded(model, pd.DataFrame({"x": end + steps}))
        assert_allclose(near - at, (at - inside) / 1e-7, atol=1e-5)
        assert_allclose(far - at, 50 * (near - at), atol=1e-9)


def test_many_rows_get_the_columns_that_few_do():
    model = fit("bs(x, df=5) + cut(x, 3):b")
    many = pd.concat([DATA] * 500)
    np.testing.assert_array_equal(expanded(model, many), np.tile(expanded(model), (500, 1)))


def test_the_left_side_gives_y():
    model = rg.GLMRegressor(formula="log(x) ~ . - k").fit(DATA)
    assert model.coef_names_.tolist() == ["a[q]", "a[r]", "b[v]", "z", "t"]
    plain = rg.GLMRegressor(formula="~ a + b + z + t").fit(DATA, np.log(DATA.x))
    assert_allclose(model.predict(DATA[["t", "z", "b", "a"]]), plain.predict(DATA))
    assert model.score(DATA) == pytest.approx(plain.score(DATA, np.log(DATA.x)))
    assert rg.GLMClassifier(formula="a ~ x").fit(DATA).classes_.tolist() == ["p", "q", "r"]
    assert rg.GLMClassifier(formula="I(z > 0) ~ x").fit(DATA).classes_.tolist() == [False, True]
    with pytest.raises(ValueError, match="y is given twice"):
        model.fit(DATA, Y)
    with pytest.raises(ValueError, match="requires y"):
        plain.fit(DATA)


def test_a_model_may_have_no_term():
    model = rg.GLMRegressor("poisson", formula="t ~ offset(log(x))", tol=1e-12).fit(DATA)
    assert model.coef_.shape == model.coef_names_.shape == (0,)
    assert model.contributions(DATA).shape == model.design_matrix(DATA).shape == (24, 0)
    for rows in DATA, DATA[:1]:
        assert_allclose(model.predict(rows), rows.x * DATA.t.sum() / DATA.x.sum(), rtol=1e-6)
    shares = rg.GLMClassifier(formula="a ~ 1", tol=1e-12).fit(DATA).predict_proba(DATA)[0]
    assert_allclose(shares, DATA.a.value_counts(normalize=True).sort_index(), rtol=1e-5)
    with pytest.raises(ValueError, match="no term to penalise"):
        rg.GLMRegressorCV(formula="t ~ 1").fit(DATA)


@pytest.mark.parametrize(
    ("formula", "place", "message"),
    [
        ("a + xx", 4, "no column 'xx'; did you mean 'x'"),
        ("a + log(w)", 4, "no column 'w'"),
        ("a + sin(x)", 4, "'sin' is not a known function"),
        ("a + x z", 4, "Missing operator"),
        ("a + (x + z", 4, "context"),
        ("a + (x]", 6, "brackets do not match"),
        ("a + log(x", 4, "ended before"),
        ("a + x $ z", 6, "Unknown operator"),
        ("a + log(x +)", 4, "invalid syntax"),
        ("a + 2:x", 4, "constant 2 is not a term"),
        ("a + log(x, 2)", 4, "takes 1 argument"),
        ("a + exp(x, out=z)", 4, "takes 1 argument"),
        ("a + bs(x, knots=3)", 4, r"must be bs\(x, df, degree\)"),
        ("a + bs(x, df=2)", 4, "at least the degree"),
        ("a + bs(x, df=z)", 4, "z must be a constant"),
        ("a + log(bs(x, 4))", 4, "cannot be part of an expression"),
        ("a + cut(x, [2, 1])", 4, "rising order"),
        ("(a + b)^x", 8, "positive integer"),
        ("a:offset(x)", 2, "offset cannot be in an interaction"),
        ("x + z ~ a", 0, "left side"),
        ("x | a | b", 8, "at most one"),
        ("I(__import__('os'))", 0, "not a known function"),
        ("I(x.sum())", 0, "not a known function"),
        ("I(x.__class__)", 0, "no column"),
        ("I([v for v in x])", 0, "not allowed"),
        ("I(lambda: 1)", 0, "not allowed"),
        ("x[0]", 0, "not allowed"),
    ],
)
def test_an_error_points_at_the_place(formula, place, message):
    with pytest.raises(ValueError, match=message) as caught:
        fit(formula)
    assert str(caught.value).splitlines()[-2:] == [f"    {formula}", f"    {' ' * place}^"]


WIDE = pd.DataFrame(np.arange(24.0)[:, None] + np.arange(40)).add_prefix("v")
HUGE = {
    "power": ".^40",
    "products": "*".join(WIDE),
    "long term": ":".join(WIDE),
    "brackets": "(" * 5000 + "v0" + ")" * 5000,
    "calls": "log(" * 150 + "v0" + ")" * 150,
    "more calls": "log(" * 1500 + "v0" + ")" * 1500,
    "signs": "I(" + "~" * 9000 + "v0)",
    "operators": "v0" + "+-" * 50_000 + "v1",
    "escapes": "\\'\\a" * 40_000,
    "long sum": "I(" + "+".join(["v0"] * 3000) + ")",
    "many names": "+".join(["v0"] * 30_000),
    "long text": "v0" + " " * 10**6,
    "repeats": "+".join([".^2"] * 2000),
    "df": "bs(v0, df=1e9)",
    "whole df": "cr(v0, df=1000000000)",
    "degree": "poly(v0, 1000000)",
    "bins": "cut(v0, 1000000000)",
    "cells": ":".join(f"C(v{j})" for j in range(8)),
    "splines": "bs(v0, df=900):bs(v1, df=900)",
}


@pytest.mark.parametrize("formula", HUGE.values(), ids=HUGE)
def test_a_huge_formula_is_refused_at_once(formula):
    start = time.process_time()
    with pytest.raises(ValueError, match=r"limit of|from 1 to|too many nested"):
        fit(formula, WIDE)
    assert time.process_time() - start < 2


def test_large_but_harmless_formulas():
    assert fit("(x + z)^999999999999").coef_names_.tolist() == ["x", "z", "x:z"]
    assert fit("+".join(["x"] * 3000)).coef_names_.tolist() == ["x"]
    with pytest.raises(ValueError, match="is inf in row 0"):
        fit("I(x + 9^9^9^9)")


def test_a_file_can_name_no_other_function(tmp_path):
    fit("log(x)").save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            content = good.read(name).replace(b'"log"', b'"eval"')
            bad.writestr(name, content.replace(b'"log(x)"', b'"eval(x)"'))
    model = rg.load(tmp_path / "bad")
    for call in lambda: model.predict(DATA), lambda: model.fit(DATA, Y):
        with pytest.raises(ValueError, match="'eval' is not a known function"):
            call()
