"""A frame with factors fits as its dummies do, in every library, and its faults are named."""

import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rustglm as rg
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

G = np.random.default_rng(0)
N = 120
X = pd.DataFrame(
    {"area": G.choice(list("CAB"), N), "x": G.normal(size=N), "car": G.choice(list("srqp"), N)}
)
DUMMIES = np.c_[pd.get_dummies(X.area), X.x, pd.get_dummies(X.car)].astype(float)
Z = DUMMIES @ [0.5, 0, -0.5, 0.7, 0, 0, 0.4, 0]
Y, WEIGHTS = Z + G.normal(size=N), G.integers(1, 4, N)
TERMS = [0, 0, 0, 1, 2, 2, 2, 2]


def two_chunks(frame):
    halves = [pa.table(frame[:50]), pa.table(frame[50:])]
    return pa.concat_tables(
        [t.set_column(0, "area", t["area"].dictionary_encode()) for t in halves]
    )


KINDS = {
    "pandas": lambda X: X,
    "objects": lambda X: X.astype(object),
    "python strings": lambda X: X.astype({"area": "string[python]", "x": "Float64"}),
    "categories": lambda X: X.astype({"area": "category", "car": "category"}),
    "arrow in pandas": lambda X: pa.table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "polars categories": lambda X: pl.from_pandas(X).cast({"area": pl.Categorical}),
    "polars enum": lambda X: pl.from_pandas(X).cast({"area": pl.Enum(list("ABCDE"))}),
    "lazy": lambda X: pl.from_pandas(X).lazy(),
    "arrow": pa.table,
    "arrow batch": lambda X: pa.RecordBatch.from_pandas(X),
    "arrow dictionary": lambda X: pa.table(X.astype({"area": "category"})),
}
kinds = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def ridge(**options):
    return rg.GLMRegressor(alpha=0.1, tol=1e-12, **options)


@kinds
def test_every_library_gives_the_fit_of_the_dummies(kind):
    model, plain = ridge().fit(kind(X), Y, WEIGHTS), ridge().fit(DUMMIES, Y, WEIGHTS)
    assert model.coef_names_[2:5].tolist() == ["area[C]", "x", "car[p]"]
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (3, list(X))
    assert_allclose(model.coef_, plain.coef_, atol=1e-6)
    assert_array_equal(model.design_matrix(kind(X)).toarray(), DUMMIES)
    for rows in X, X[:1], X[:2]:
        assert_allclose(model.predict(kind(rows)), plain.predict(DUMMIES[: len(rows)]), atol=1e-6)
    assert model.score(kind(X), Y) == pytest.approx(plain.score(DUMMIES, Y))


def test_chunks_may_have_dictionaries_of_their_own():
    assert_allclose(
        ridge().fit(two_chunks(X), Y).predict(X), ridge().fit(X, Y).predict(X), atol=1e-6
    )


TARGETS = {
    **dict.fromkeys(["squared", "huber", "absolute", "quantile", "epsilon_insensitive"], Y),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], np.exp(Y / 2)),
    **dict.fromkeys(["hinge", "quadratic_hinge", "smoothed_hinge", "modified_huber"], Y > 0),
    "logistic": np.digitize(Y, [-0.5, 0.5]),
}
PENALTIES = ["l1", "l2", "elasticnet", "group", "sparse_group", "tv", "slope"]


@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_loss_and_penalty(loss, penalty):
    options = dict(loss=loss, penalty=penalty, alphas=[0.05, 0.02], sample_weight=WEIGHTS, tol=1e-8)
    options["standardize"] = len(loss) % 2 == 1
    groups = TERMS if "group" in penalty else None
    path = rg.glm_path(X, TARGETS[loss], **options)
    plain = rg.glm_path(DUMMIES, TARGETS[loss], feature_groups=groups, **options)
    assert path.coef_terms.tolist() == X.columns[TERMS].tolist()
    assert_allclose(path.decision_function(X), plain.decision_function(DUMMIES), atol=2e-3)


@pytest.mark.parametrize("scoring", [None, "neg_median_absolute_error"])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_cross_validation_learns_levels_from_all_rows(scoring, kind):
    rare = X.assign(area=["D", *X.area[1:]], z=Z / 2)
    dummies = np.c_[pd.get_dummies(rare.area), DUMMIES[:, 3:]]
    options = dict(penalty="l2", alphas=4, alpha_min_ratio=1e-7, scoring=scoring, tol=1e-12)
    model = rg.GLMRegressorCV(formula=". - z + offset(z)", **options)
    model.fit(kind(rare), Y, offset=X.x / 4)
    plain = rg.GLMRegressorCV(**options).fit(dummies, Y, offset=Z / 2 + X.x / 4)
    for name in "alpha", "mean_test_score":
        assert_allclose(model.cv_results_[name], plain.cv_results_[name], rtol=1e-5)
    assert_allclose(model.path_.predict(rare, 0), plain.path_.predict(dummies, Z / 2), atol=1e-5)


def test_only_an_unpenalised_factor_drops_its_base():
    def width(model):
        return pd.Series(model.fit(X, Y > 0).coef_terms_).value_counts()[["area", "car"]].tolist()

    assert width(rg.GLMRegressor()) == width(rg.GLMClassifier(penalty="none")) == [2, 3]
    assert width(rg.GLMClassifier(alpha=0)) == width(ridge(penalty_factor=0)) == [2, 3]
    assert width(rg.GLMClassifier()) == width(ridge()) == [3, 4]
    assert width(ridge(penalty_factor={"car": 0})) == [3, 3]
    assert width(rg.GLMRegressor(fit_intercept=False)) == [3, 3]


def test_levels_match_by_value():
    codes = pd.DataFrame({"k": pd.Categorical(WEIGHTS * 10, categories=[30, 5, 10, 20])})
    model = rg.GLMRegressor(tol=1e-12).fit(codes, Y)
    assert model.coef_names_.tolist() == ["k[10]", "k[20]"]
    means = [Y[np.equal(WEIGHTS, k)].mean() for k in (2, 1, 3)]
    many = pd.Categorical([20, 10, 30], categories=range(100_000))
    for new in [20, 10, 30], [20.0, 10.0, 30.0], pd.Categorical([20, 10, 30]), many:
        assert_allclose(model.predict(pd.DataFrame({"k": new})), means, atol=1e-6)


@pytest.mark.parametrize(
    "values",
    [
        np.array([-128, 0, 127], np.int8),
        np.array([-(2**63), 0, 2**63 - 1]),
        np.array([2**62, 2**62 + 1, 2**62 + 2]),
        np.array([1, 2, 2**64 - 1], np.uint64),
        np.array([0.5, 1, 1.5]),
        np.array([0, 1e-30, 1]),
        np.array([-1, 1e-30, 1]),
        np.array([False, True]),
    ],
    ids=str,
)
def test_numbers_of_any_type_become_exact_levels(values):
    codes = np.arange(N) % len(values)
    frame = pd.DataFrame({"k": values[codes]})
    model = ridge(formula="C(k)").fit(frame, Y)
    assert model._encoding.variables[0].levels == values.tolist()
    assert_array_equal(model.design_matrix(frame).toarray(), np.eye(len(values))[codes])


@pytest.mark.parametrize("levels", [127, 128, 255, 256, 257, 65_535, 65_536])
def test_codes_of_every_width_keep_missing_values_apart(levels):
    column = pd.Series([*(f"{k:05}" for k in range(levels)), None])
    for frame in column.to_frame("k"), column.astype("category").to_frame("k"):
        model = rg.GLMRegressor(alpha=1, missing="indicator").fit(frame, np.arange(levels + 1))
        for each in frame, pl.DataFrame({"k": [*column[:-1], None]}):
            assert (model.design_matrix(each) != sparse.identity(levels + 1)).nnz == 0


def test_booleans_and_decimals_are_numbers():
    frame = X.assign(flag=X.x > 0, price=[Decimal(int(k)) / 4 for k in WEIGHTS])
    for each in frame, pl.from_pandas(frame), pa.table(frame):
        found = ridge().fit(each, Y).design_matrix(each).toarray()
        assert_array_equal(found, np.c_[DUMMIES, X.x > 0, WEIGHTS / 4])


@kinds
def test_unseen_levels(kind):
    new = X[:4].assign(area=["A", "B", "E", "C"])
    for rows, row in (new, 2), (new[2:3].reset_index(drop=True), 0):
        with pytest.raises(ValueError, match=f"column 'area' of X has the level 'E' in row {row}"):
            ridge().fit(X, Y).predict(kind(rows))
    model = ridge(formula="area * car + x:area", unseen="zero").fit(X, Y)
    assert model.contributions(kind(new)).iloc[2].ne(0).tolist() == [False, True, False, False]
    one = model.predict(kind(new[2:3].reset_index(drop=True)))
    assert one == pytest.approx(model.predict(kind(new))[2])


@kinds
def test_missing_values(kind):
    rows = np.arange(N)
    holed = X.assign(area=X.area.where(rows % 9 != 4), x=X.x.where(rows % 7 != 3))
    for name, row in ("area", 4), ("x", 3):
        frame = kind(X.assign(**{name: holed[name]}))
        for call in lambda X: ridge().fit(X, Y), ridge().fit(X, Y).predict:
            with pytest.raises(ValueError, match=rf"column '{name}' of X has a missing .* {row};"):
                call(frame)
    known = holed.x.notna()
    filled = holed.x.fillna(np.average(holed.x[known], weights=WEIGHTS[known]))
    expected = np.c_[pd.get_dummies(holed.area, dummy_na=True), filled, ~known, DUMMIES[:, 4:]]
    model = ridge(missing="indicator").fit(kind(holed), Y, WEIGHTS)
    assert model.coef_names_[3:6].tolist() == ["area[missing]", "x", "x[missing]"]
    assert_allclose(model.design_matrix(kind(holed)).toarray(), expected)
    for row in 2, 3, 4:
        found = model.predict(kind(holed[row : row + 1].reset_index(drop=True)))
        assert found == pytest.approx(expected[row] @ model.coef_ + model.intercept_)


def test_a_missing_value_that_the_fit_never_met_has_no_effect():
    model = ridge(missing="indicator").fit(X, Y)
    found = model.design_matrix(pd.DataFrame({"area": [None], "x": [None], "car": ["p"]}))
    assert_allclose(found.toarray(), [[0, 0, 0, X.x.mean(), 1, 0, 0, 0]])


def test_missing_values_pass_through_functions():
    holed = X.assign(x=X.x.where(X.index != 5))
    model = ridge(formula="I(x > 0) + bs(x, 4) + cut(x, 2) + C(x > 0)", missing="indicator")
    matrix = model.fit(holed, Y).design_matrix(holed).toarray()
    marked = [name.endswith("[missing]") for name in model.coef_names_]
    assert_array_equal(matrix[:, marked], np.outer(X.index == 5, np.ones(4)))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (X.assign(w=[1, *"a" * (N - 1)]), {}, "'w' of X mixes text .* row 1 is 'a' and row 0 is 1"),
        (X.assign(w=pd.Timestamp(0)), {}, "column 'w' of X .* dates and durations"),
        (X.assign(w=[[1]] * N), {}, "column 'w' of X must hold real numbers, text or"),
        (X.assign(w=1j), {}, "column 'w' of X must hold real numbers, text or"),
        (X.assign(w=np.inf), {"missing": "indicator"}, "column 'w' of X .* is inf in row 0"),
        (X.set_axis(list("aba"), axis=1), {}, "more than one column named 'a'"),
        (X[:0], {}, "at least one row"),
        (
            X.assign(w=np.arange(N)[::-1]),
            {"formula": "log(w)"},
            "-inf in row 119, where column 'w'",
        ),
        (X, {"formula": "sqrt(x)", "missing": "indicator"}, r"sqrt\(x\) .* is nan in row"),
        (X, {"formula": "log(car)"}, "column 'car' of X must hold numbers; row 0 is"),
        (X, {"formula": "offset(car) + x"}, "column 'car' of X must hold numbers"),
        (X.assign(w=np.nan), {"formula": "x + offset(w)", "missing": "indicator"}, "'w' .* row 0"),
        (X, {"formula": "cut(x, [0, 9])"}, "column 'x' of X is .* outside the edges"),
        (X, {"formula": "C(car, base='z')"}, "base='z' is not a level of column 'car'"),
        (X.assign(w=1), {"formula": "bs(w, 4)"}, r"bs\(w, 4\): it needs 2 distinct values"),
        (X.assign(w=WEIGHTS), {"formula": "poly(w, 3)"}, "needs 4 distinct values, and has 3"),
        (X[["x"]].assign(w=np.nan), {}, "row 0, column 1, which is 'w'"),
        (X, {"missing": "drop"}, "missing must be one of"),
        (X, {"unseen": None}, "unseen must be one of"),
        (X, {"formula": ["x"]}, "formula must be a string"),
        (X, {"formula": " "}, "formula is empty"),
        (DUMMIES, {"formula": "x"}, "formula='x' needs X to be a pandas"),
        (DUMMIES, {"missing": "indicator"}, "missing='indicator' needs X to be a pandas"),
    ],
)
def test_faults_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        ridge(**options).fit(frame, Y)


def test_later_frames_need_the_right_columns():
    plain, named = ridge().fit(X, Y), ridge(formula="car + x").fit(X, Y)
    assert_array_equal(named.predict(X[["x", "car"]].assign(t=pd.Timestamp(0))), named.predict(X))
    with pytest.raises(ValueError, match="must be in the same order"):
        plain.predict(X[["x", "car", "area"]])
    with pytest.raises(ValueError, match="no column 'car'"):
        named.predict(X[["x"]])
    with pytest.raises(ValueError, match="X must be a pandas"):
        plain.predict(DUMMIES)
    for rows in X, X[:1]:
        with pytest.raises(ValueError, match="column 'x' of X must hold numbers; row 0 is '1'"):
            plain.predict(rows.assign(x="1"))
    with pytest.raises(ValueError, match="y has the index labels of X in another order"):
        plain.fit(X.sort_values("x"), pd.Series(Y))
    numbered = X.set_axis([5, 6, 7], axis=1)
    assert_array_equal(ridge().fit(numbered, Y).predict(numbered), plain.predict(X))
    assert plain.fit(DUMMIES, Y).coef_names_[:2].tolist() == ["x0", "x1"]


def test_the_weights_of_levels_ranges_and_cells():
    encoding = ridge(formula="area + x + cut(x, 2) + area:car").fit(X, Y, WEIGHTS)._encoding
    area, x, halves, _ = encoding.variables
    weights = pd.Series(WEIGHTS)
    assert_allclose(area.weights, weights.groupby(X.area).sum())
    assert_allclose(x.weights, np.histogram(X.x, x.edges, weights=WEIGHTS)[0])
    assert_allclose(halves.weights, weights.groupby(X.x > X.x.median()).sum())
    assert_allclose(encoding.terms[3].weights, pd.crosstab(X.area, X.car, WEIGHTS, aggfunc="sum"))


def test_what_was_learnt_is_saved(tmp_path):
    frame = X.assign(band=pd.cut(X.x, 3), y=Y, k=WEIGHTS, x=X.x.where(X.index > 2))
    formula = "y ~ area*C(k) + band + bs(x, 4) + cr(x, 2) + poly(x, 2) + cut(x, 3) + offset(log(k))"
    options = dict(formula=formula, missing="indicator", alphas=[0.1], penalty="l2")
    for model in (
        rg.GLMRegressorCV(**options).fit(frame),
        rg.glm_path(frame, loss="huber", **options),
    ):
        expected = model.predict(frame)
        model.save(tmp_path / "model")
        for copy in rg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert_array_equal(copy.predict(frame), expected)
        assert b"_terms" not in pickle.dumps(model)


def test_dummies_are_never_formed():
    n, rng = 200_000, np.random.default_rng(1)
    frame = pd.DataFrame({f"f{k}": pd.Categorical(rng.integers(0, 50, n)) for k in range(10)})
    frame["x"], y = rng.normal(size=n), rng.normal(size=n)
    tracemalloc.start()
    rg.GLMRegressor(alpha=0.1).fit(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * n
