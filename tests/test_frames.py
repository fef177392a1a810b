"""Frames and labelled vectors are read as what they show, or refused by name."""

import datetime
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rustglm as rg
from rustglm import linear_model as lm
from rustglm.preprocessing import FeaturesBinarizer

G = np.random.default_rng(0)
X = pd.DataFrame(G.normal(size=(40, 4)), columns=list("uvwx"))
Y = pd.Series(X.to_numpy() @ [1, -2, 3, 0.5] + 0.1 * G.normal(size=40))
DAYS = np.datetime64("2020-01-01") + np.arange(40)
SPANS = np.arange(40).astype("m8[s]")

#: Each takes X, y and options, and gives coefficients.
FITS = {
    "one": lambda X, y, **options: rg.GLMRegressor(alpha=0.3, **options).fit(X, y).coef_,
    "cv": lambda X, y, **options: rg.GLMRegressorCV(alphas=[0.3], **options).fit(X, y).coef_,
    "path": lambda X, y, **options: (
        rg.glm_path(X, y, loss="squared", alphas=[0.3], **options).coefs
    ),
}
READERS = FITS | {
    "online": lambda X, y: rg.OnlineGLMRegressor().fit(X, y).coef_,
    "partial_fit": lambda X, y: rg.OnlineGLMRegressor().partial_fit(X, y).coef_,
    "stream": lambda X, y: rg.OnlineGLMRegressor().fit_stream([(X, y)]).coef_,
    "learner": lambda X, y: lm.LinearRegression().fit(X, y).coef_,
    "model": lambda X, y: lm.ModelLinReg().fit(X, y).grad(np.ones(X.shape[1] + 1)),
}
fits = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
readers = pytest.mark.parametrize("fit", READERS.values(), ids=READERS)


def with_times(kind, values):
    return kind({"u": X["u"].to_numpy(), "when": values})


TIMES = {
    "dates": with_times(pd.DataFrame, DAYS),
    "durations": with_times(pd.DataFrame, SPANS),
    "alone": pd.DataFrame({"when": SPANS}),
    "NaT": pd.DataFrame({"when": np.r_[DAYS[1:], np.datetime64("NaT")]}),
    "NaT among numbers": with_times(pd.DataFrame, pd.Series([pd.NaT, *range(39)], dtype=object)),
    "zoned": with_times(pd.DataFrame, pd.DatetimeIndex(DAYS, tz="UTC")),
    "objects": with_times(pd.DataFrame, pd.Series(list(SPANS), dtype=object)),
    "categories": with_times(pd.DataFrame, pd.Categorical(SPANS)),
    "arrow in pandas": with_times(pa.table, SPANS).to_pandas(types_mapper=pd.ArrowDtype),
    "polars dates": with_times(pl.DataFrame, DAYS),
    "polars durations": with_times(pl.DataFrame, SPANS.astype("m8[ms]")),
    "polars times": with_times(pl.DataFrame, [datetime.time(1, k) for k in range(40)]),
    "arrow dates": with_times(pa.table, DAYS),
    "arrow batch": with_times(pa.record_batch, SPANS),
}


@pytest.mark.parametrize("table", TIMES.values(), ids=TIMES)
def test_dates_and_durations_are_refused_by_name(table):
    for fit in *READERS.values(), FeaturesBinarizer().fit:
        with pytest.raises(ValueError, match=r"column 'when' of X .* dates and durations"):
            fit(table, Y)


def test_durations_are_refused_outside_frames_too():
    rows = [[1.5, span] for span in SPANS]
    for table in rows, np.array(rows, object):
        with pytest.raises(ValueError, match=r"column 1 of X .* dates and durations"):
            rg.GLMRegressor().fit(table, Y)
    model = rg.GLMRegressor().fit(X, Y)
    for y in SPANS, np.array(list(SPANS), object):
        for call in model.fit, model.score:
            with pytest.raises(ValueError, match=r"y must .* dates and durations"):
                call(X, y)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_swapped_columns_are_refused(kind):
    table, swapped = (kind({name: X[name].to_numpy() for name in o}) for o in ("uvwx", "vuwx"))
    path = rg.glm_path(table, Y, loss="squared", alphas=2)
    assert path.feature_names.tolist() == list("uvwx")
    np.testing.assert_allclose(path.predict(table), path.predict(X.to_numpy()))
    for model in path, rg.GLMRegressor().fit(table, Y), rg.OnlineGLMRegressor().fit(table, Y):
        with pytest.raises(ValueError, match="must be in the same order as they were in fit"):
            model.predict(swapped)


@pytest.mark.parametrize(("dtype", "fill"), [(float, 1), (int, 1), (bool, True), (float, 0)])
def test_a_sparse_frame_gives_its_values(dtype, fill):
    dense = (X > 0).astype(dtype)
    table = dense.astype(pd.SparseDtype(dtype, fill))
    table["u"] = pd.arrays.SparseArray(X["u"].to_numpy(), fill_value=np.nan)
    expected = FITS["one"](dense.assign(u=X["u"]), Y)
    np.testing.assert_allclose(FITS["one"](table, Y), expected, atol=1e-6)
    assert table.dtypes["v"].fill_value == fill


@readers
def test_a_sparse_frame_of_missing_values_is_refused(fit):
    with pytest.raises(ValueError, match=r"column 'u' of X .* NaN.*X\.fillna"):
        fit(X.where(X > 0).astype(pd.SparseDtype(float, np.nan)), Y)


def test_the_advice_for_a_fill_value_of_nan_works():
    table = X.where(X > 0).astype(pd.SparseDtype(float, np.nan)).fillna(0)
    np.testing.assert_allclose(FITS["one"](table, Y), FITS["one"](X.clip(0), Y), atol=1e-6)


@pytest.mark.parametrize(
    "name", ["_mask", "chunks", "dtype", "sparse", "column_names", "toarray", "format", "_meta"]
)
def test_a_column_may_be_named_like_an_attribute(name):
    table = X.rename(columns={"u": name, "v": "kind"})
    for fit in READERS.values():
        np.testing.assert_array_equal(fit(table, Y), fit(X, Y))
    assert (
        FeaturesBinarizer().fit_transform(table) != FeaturesBinarizer().fit_transform(X)
    ).nnz == 0
    y = Y.rename({0: name})
    found = rg.GLMRegressor().fit(X.rename({0: name}), y, y.abs())
    np.testing.assert_array_equal(found.coef_, rg.GLMRegressor().fit(X, Y, Y.abs()).coef_)


@readers
def test_rows_in_another_order_are_refused(fit):
    table = X.sort_values("u")
    with pytest.raises(ValueError, match="has the index labels of X in another order"):
        fit(table, Y)
    expected = fit(table, Y.loc[table.index].to_numpy())
    np.testing.assert_array_equal(fit(table, Y.loc[table.index]), expected)
    np.testing.assert_array_equal(fit(table.reset_index(drop=True), Y.loc[table.index]), expected)
    np.testing.assert_array_equal(fit(table, Y.loc[table.index].rename(str)), expected)


def test_every_argument_with_rows_is_checked_for_order():
    table, counts = X.sort_values("u"), Y.abs().round()
    y, weights = counts.loc[table.index], Y.abs()
    batch, online = rg.GLMRegressor().fit(X, Y), rg.OnlineGLMRegressor().fit(X, Y)
    path = rg.glm_path(X, Y, loss="squared", alphas=2)
    for name, call in [
        ("sample_weight", lambda: batch.fit(table, y, weights)),
        ("offset", lambda: batch.fit(table, y, offset=weights)),
        ("offset", lambda: batch.predict(table, weights)),
        ("offset", lambda: path.predict(table, weights)),
        ("y", lambda: batch.score(table, Y)),
        ("y", lambda: batch.score(table, Y.to_frame())),
        ("sample_weight", lambda: batch.score(table, y, weights)),
        ("sample_weight", lambda: online.partial_fit(table, y, sample_weight=weights)),
        ("y", lambda: online.score(table, Y)),
        ("y", lambda: rg.online_learning_curve(online, X, Y, table, Y)),
        ("groups", lambda: rg.GLMRegressorCV().fit(table, y, groups=counts)),
        ("groups", lambda: rg.OnlineSearchCV(online, {"step": [1]}).fit(table, y, groups=counts)),
        ("y", lambda: rg.OnlineGLMClassifier().fit(X, Y > 0).score(table, Y > 0)),
        ("y", lambda: lm.PoissonRegression().fit(X, counts).loglik(table, counts)),
    ]:
        with pytest.raises(ValueError, match=f"^{name} has the index labels of X"):
            call()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(40) // 2),
        pd.Index(DAYS),
        pd.MultiIndex.from_product([list("ab"), range(20)]),
    ],
)
def test_any_kind_of_index_is_checked_for_order(index):
    with pytest.raises(ValueError, match="another order"):
        rg.GLMRegressor().fit(X.set_axis(index), Y.set_axis(index)[::-1])


BY_NAME = [
    ("l1", "penalty_factor", pd.Series({"v": 0, "x": 3, "w": 2, "u": 1}), [1, 0, 2, 3]),
    ("l1", "penalty_factor", {"v": np.inf}, [1, np.inf, 1, 1]),
    ("l1", "penalty_factor", pd.Series([1, 0, 2, 3]), [1, 0, 2, 3]),
    ("l1", "bounds", (pd.Series({"v": -1}), {"w": 2}), ([-9, -1, -9, -9], [9, 9, 2, 9])),
    ("l1", "bounds", {"w": (None, 2), "v": (-1, 0)}, ([-9, -1, -9, -9], [9, 0, 2, 9])),
    ("l1", "bounds", pd.Series({"w": (0, 2)}), ([-9, -9, 0, -9], [9, 9, 2, 9])),
    ("group", "feature_groups", pd.Series(list("aabb"), list("xuvw")), [0, 1, 1, 0]),
    ("group", "feature_groups", {"x": "a", "v": "a"}, [0, 1, 2, 1]),
]


@fits
@pytest.mark.parametrize(("penalty", "option", "named", "placed"), BY_NAME)
def test_options_go_by_name(fit, penalty, option, named, placed):
    expected = fit(X, Y, penalty=penalty, tol=1e-12, **{option: placed})
    for table in X, pl.from_pandas(X), pa.table(X):
        found = fit(table, Y, penalty=penalty, tol=1e-12, **{option: named})
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("penalty", "option", "named", "placed"), BY_NAME)
def test_names_outlive_a_save(penalty, option, named, placed, tmp_path):
    model = rg.GLMRegressor(penalty=penalty, alpha=0.3, **{option: named}).fit(X, Y)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(rg.load(tmp_path / "model").fit(X, Y).coef_, model.coef_)


def test_options_go_by_name_on_dask():
    table, y = dd.from_pandas(X, 2), dd.from_pandas(Y, 2)
    assert (FITS["one"](table, y, penalty_factor={"w": np.inf}) == 0).tolist() == [0, 0, 1, 0]


def test_numbers_are_names_too():
    table, factors = X.set_axis([3, 2, 1, 0], axis=1), pd.Series([np.inf, 1, 1, 1])
    assert (FITS["one"](table, Y, penalty_factor=factors) == 0).tolist() == [0, 0, 0, 1]
    found = FITS["one"](X.to_numpy(), Y, penalty_factor={2: np.inf})
    assert (found == 0).tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (X, dict(penalty_factor={"z": 0}), "penalty_factor has 'z', which is not a column"),
        (X, dict(bounds={"z": (0, 1)}), "bounds has 'z'"),
        (X, dict(bounds={"u": 0}), "each entry of bounds must be a pair"),
        (X, dict(penalty_factor=pd.Series([0, 1], ["u", "u"])), "has 'u' twice"),
        (X.to_numpy(), dict(penalty_factor=pd.Series(1, X.columns)), "X has no column names"),
        (X, dict(penalty="group", feature_groups=["a", "a", "b", np.nan]), "no missing label"),
    ],
)
def test_bad_names_are_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        FITS["one"](table, Y, **options)


@fits
def test_binarsity_names_a_column_that_is_alone(fit):
    with pytest.raises(ValueError, match="column 'w' in a group of its own"):
        fit(X, Y, penalty="binarsity", feature_groups=list("aaba"))
    learner = lm.LinearRegression(penalty="binarsity", blocks_start=[0, 3], blocks_length=[3, 1])
    with pytest.raises(ValueError, match="blocks_length puts column 3 in a group of its own"):
        learner.fit(X, Y)


def test_no_frame_library_is_needed():
    code = (
        "import sys; sys.modules.update(pandas=None, polars=None, pyarrow=None); import rustglm;"
        "print(rustglm.GLMRegressor(bounds={0: (0, 1)}).fit([[0], [1]], [0, 2]).coef_.round(6))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[1.]"
