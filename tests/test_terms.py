"""Options and results by term, scikit-learn's tools on frames, and published fits."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from numpy.testing import assert_allclose
from rustglm._input.tables import Table
from rustglm._terms.formula import parse_formula
from rustglm._terms.learning import TermOptions, learn
from rustglm._terms.reading import read_call
from rustglm._terms.summaries import merge, summarise
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from support import data_file, table

G = np.random.default_rng(0)
N = 200
X = pd.DataFrame(
    {
        "area": G.choice(list("ABC"), N),
        "x": 3 * G.normal(size=N),
        "age": pd.Categorical(G.integers(0, 5, N), ordered=True),
        "noise": G.choice(list("pq"), N),
    }
)
DUMMIES = np.c_[pd.get_dummies(X.area), X.x, pd.get_dummies(X.age), pd.get_dummies(X.noise)]
Z = DUMMIES @ [0.5, 0, -0.5, 0.2, 0, 0, 1, 1, 1, 0, 0]
Y = Z + 0.3 * G.normal(size=N)
SIZES = [3, 1, 5, 2]


def spread(*by_term):
    return np.repeat(by_term, SIZES)


@pytest.mark.parametrize(
    ("penalty", "option", "named", "placed"),
    [
        ("l2", "penalty_factor", {"age": 3, "x": np.inf}, spread(1, np.inf, 3, 1)),
        ("l2", "penalty_factor", pd.Series({"area[A]": 0, "area": 2}), [0, 2, 2] + [1] * 8),
        ("l2", "penalty_factor", pd.Series(np.arange(11.0)), np.arange(11.0)),
        ("l2", "bounds", {"age": (0, None)}, (spread(-9, -9, 0, -9), None)),
        ("l2", "bounds", (None, {"area[A]": 0.1}), (None, [0.1] + [9] * 10)),
        ("group", "feature_groups", {"x": "g", "noise": "g"}, spread(0, 1, 2, 1)),
        ("group", "feature_groups", {"area[C]": 0}, [0, 0, 4, *spread(0, 1, 2, 3)[3:]]),
        ("group", "feature_groups", None, spread(0, 1, 2, 3)),
    ],
)
def test_options_go_by_term_or_coefficient(penalty, option, named, placed):
    options = dict(penalty=penalty, alpha=0.02, tol=1e-12)
    model = rg.GLMRegressor(**options, **{option: named}).fit(X, Y)
    plain = rg.GLMRegressor(**options, **{option: placed}).fit(DUMMIES, Y)
    assert_allclose(model.coef_, plain.coef_, atol=1e-5)


def test_binarsity_takes_the_terms_as_groups():
    model = rg.GLMRegressor(penalty="binarsity", alpha=0.01, formula="age + cut(x, 4)").fit(X, Y)
    assert_allclose(pd.Series(model.coef_).groupby(model.coef_terms_).sum(), 0, atol=1e-9)
    with pytest.raises(ValueError, match="column 'x' in a group of its own"):
        model.set_params(formula="age + x").fit(X, Y)


def test_a_term_may_be_spelt_as_in_the_formula():
    held = dict.fromkeys(['C(area,base="B")', "bs(x,df=4)", "noise:area"], np.inf)
    model = rg.GLMRegressor(alpha=0.1, formula="C(area, base='B')*noise + bs(x, df=4)")
    assert model.set_params(penalty_factor=held).fit(X, Y).selected_terms_ == ["noise"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(penalty_factor={"aera": 0}), "'aera', which is not a term .* did you mean 'area'"),
        (dict(bounds={"area[D]": (0, 1)}), r"bounds has 'area\[D\]'"),
        (dict(bounds={"area": 0}), "each entry of bounds must be a pair"),
        (dict(penalty_factor={"area": [1, 2, 3]}), "must be one number"),
        (dict(penalty_factor=pd.Series([1, 2], ["x", "x"])), "has 'x' twice"),
        (dict(penalty="group", feature_groups={"x": None}), "no missing label"),
        (dict(penalty="multitype", penalty_factor={"age[0]": 2}), "not vary in the term 'age'"),
        (dict(penalty="multitype", bounds=(0, 1)), "bounds cannot be honoured"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rg.GLMRegressor(alpha=0.1, **options).fit(X, Y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_multitype_minimises_its_objective(standardize, intercept):
    options = dict(standardize=standardize, fit_intercept=intercept, penalty_factor={"age": 0.5})
    model = rg.GLMRegressor(penalty="multitype", alpha=0.04, tol=1e-10, **options).fit(X, Y)
    scales = np.sqrt(DUMMIES.var(axis=0) + (not intercept) * DUMMIES.mean(axis=0) ** 2)
    w, b = cp.Variable(11), cp.Variable()
    v = cp.multiply(scales, w) if standardize else w
    penalty = 3**0.5 * cp.norm(v[:3]) + cp.abs(v[3]) + 0.5 * cp.tv(w[4:9]) + 2**0.5 * cp.norm(v[9:])
    z = DUMMIES @ w + b * intercept
    cp.Problem(cp.Minimize(cp.sum_squares(z - Y) / (2 * N) + 0.04 * penalty)).solve(cp.CLARABEL)
    assert_allclose(model.predict(X), z.value, atol=5e-4)
    assert model.selected_terms_ == ["area", "x", "age"]
    assert len(np.unique(model.coef_[4:9].round(9))) < 5


@pytest.mark.parametrize("y", [Y > 0.5, np.digitize(Y, [0, 1])], ids=["two", "three"])
def test_a_multitype_path_starts_at_zero(y):
    frame = X.assign(age=X.age.where(X.index > 9))
    options = dict(formula="age + area*x + bs(x, 4) + cut(x, 3)", missing="indicator")
    model = rg.GLMClassifierCV(penalty="multitype", alphas=6, cv=2, **options).fit(frame, y)
    assert not model.path_.coefs[0].any()
    assert model.path_.coefs[1].any()
    assert "age" in model.selected_terms_


def test_multitype_is_the_lasso_on_numbers():
    fits = [rg.GLMRegressor(penalty=p, alpha=0.05).fit(DUMMIES, Y) for p in ("multitype", "l1")]
    assert_allclose(fits[0].coef_, fits[1].coef_)


def test_contributions_add_up():
    frame = X.set_axis(X.index + 7)
    model = rg.GLMRegressor(formula="area*x + bs(x, 4):noise + offset(x)").fit(frame, Y)
    parts = model.contributions(frame)
    assert parts.columns.tolist() == ["area", "x", "area:x", "bs(x, 4):noise"]
    assert parts.index.equals(frame.index)
    assert_allclose(parts["x"], model.coef_[2] * X.x)
    assert_allclose(parts.sum(axis=1) + model.intercept_ + frame.x, model.predict(frame))
    for rows in X, DUMMIES:
        model = rg.GLMClassifier().fit(rows, np.digitize(Y, [0, 1]))
        totals = [model.contributions(rows)[label].sum(axis=1) for label in model.classes_]
        assert_allclose(np.transpose(totals) + model.intercept_, model.decision_function(rows))


def test_scikit_learns_tools_need_no_routing():
    frame = X.assign(t=np.linspace(0.1, 2, N))
    y, offset = np.random.default_rng(1).poisson(frame.t * np.exp(Z)), np.log(frame.t.to_numpy())
    options = dict(loss="poisson", alpha=0.01, tol=1e-12)
    model = rg.GLMRegressor(formula=". - t + offset(log(t))", **options)
    held_out, scores = np.empty(N), []
    for train, test in KFold(3).split(X):
        plain = rg.GLMRegressor(**options).fit(DUMMIES[train], y[train], offset=offset[train])
        held_out[test] = plain.predict(DUMMIES[test], offset[test])
        scores.append(-np.abs(held_out - y)[test].mean())
    assert_allclose(cross_val_predict(model, frame, y, cv=3), held_out, rtol=1e-5)
    search = GridSearchCV(model, {"alpha": [0.01, 9]}, scoring="neg_mean_absolute_error", cv=3)
    assert search.fit(frame, y).best_score_ == pytest.approx(np.mean(scores), rel=1e-5)
    model.fit(frame, y)
    curve = partial_dependence(model, frame, ["t"], grid_resolution=3)
    assert_allclose(
        curve["average"][0] / curve["grid_values"][0], model.predict(X.assign(t=1)).mean()
    )
    levels = partial_dependence(model, frame, ["area"], categorical_features=["area"])["average"][0]
    assert_allclose(levels / levels[0], np.exp(model.coef_[:3] - model.coef_[0]))
    gains = permutation_importance(model, frame, y, n_repeats=2, random_state=0).importances_mean
    assert gains[4] > 0.1 > gains[3]


def test_the_summaries_of_parts_give_the_encoding_of_all_rows():
    frame, weights = X.assign(x=X.x.where(X.index > 3)).sort_values("area"), np.arange(N) % 3 + 1.0
    options = TermOptions("area + age + x + bs(x, 5) + cut(x, 3)", "indicator")
    formula = parse_formula(options.formula, list(frame))

    def summary(call, rows):
        return summarise(call, read_call(call, Table(frame[rows]), "indicator"), weights[rows])

    merged = [merge(c, summary(c, slice(50, N)), summary(c, slice(50))) for c in formula.variables]
    found = learn(formula, merged, list(frame), options)
    model = rg.GLMRegressor(formula=options.formula, missing="indicator").fit(frame, Y, weights)
    expected = model.design_matrix(frame).toarray()
    assert found.coef_names.tolist() == model.coef_names_.tolist()
    model._encoding = found
    assert_allclose(model.design_matrix(frame).toarray(), expected, atol=1e-12)


def test_the_deviance_of_datacar():
    policies = table("datacar")
    terms = "veh_value + veh_body + C(veh_age) + gender + area + C(agecat)"
    model = rg.GLMRegressor("poisson", formula=f"numclaims ~ {terms} + offset(log(exposure))")
    means = model.set_params(tol=1e-10).fit(policies).predict(policies)
    deviance = len(policies) * mean_poisson_deviance(policies.numclaims, means)
    assert deviance == pytest.approx(25331.8078, abs=1e-4)


def test_glm1_of_noll_salzmann_and_wuethrich():
    policies = pd.read_parquet(data_file("tables/fremtpl2_freq.parquet"))
    policies["AreaCode"] = pd.factorize(policies.Area, sort=True)[0] + 1
    formula = """minimum(ClaimNb, 4) ~ C(minimum(VehPower, 9)) + cut(VehAge, [-inf, 0, 10, inf])
        + cut(DrivAge, [17, 20, 25, 30, 40, 50, 70, inf]) + VehBrand + VehGas + Region
        + minimum(BonusMalus, 150) + log(Density) + AreaCode + offset(log(minimum(Exposure, 1)))"""
    learning = policies.learn.astype(bool)
    model = rg.GLMRegressor("poisson", formula=formula, tol=1e-10).fit(policies[learning])
    assert len(model.coef_) + 1 == 49
    assert model.coef_names_[0] == "minimum(VehPower, 9)[5]"
    assert model.coef_[0] == pytest.approx(0.1994946, abs=1e-6)
    for rows, expected in (policies[learning], 0.3126738), (policies[~learning], 0.3217123):
        found = mean_poisson_deviance(rows.ClaimNb.clip(upper=4), model.predict(rows))
        assert found == pytest.approx(expected, abs=1e-7)
