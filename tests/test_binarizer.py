import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rustglm as rg
from rustglm.preprocessing import FeaturesBinarizer
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

TABLE = {
    "a:continuous": np.arange(40.0) ** 2,
    "b:discrete": list("zxyx") * 10,
    "c:discrete": [10, 2, 3.5, 2.0] * 10,
}


@parametrize_with_checks([FeaturesBinarizer()])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda table: pl.DataFrame(table, strict=False)])
@pytest.mark.parametrize("detection", ["auto", "column_names"])
def test_a_frame_gets_ticks_blocks(frame, detection):
    binarizer = FeaturesBinarizer(n_cuts=3, detect_column_type=detection)
    Z = binarizer.fit_transform(frame(TABLE))
    assert isinstance(Z, sparse.csr_matrix)
    assert Z[:2].indices.tolist() == [0, 6, 9, 0, 4, 7]
    assert (binarizer.blocks_start.tolist(), binarizer.blocks_length) == ([0, 4, 7], [4, 3, 3])
    assert binarizer.bins_boundaries["a:continuous"].tolist() == [-np.inf, 100, 400, 841, np.inf]
    assert binarizer.mapper["b:discrete"] == {"x": 0, "y": 1, "z": 2}
    assert list(binarizer.feature_type.values()) == ["continuous", "discrete", "discrete"]
    names = binarizer.get_feature_names_out()
    assert names[[1, 4]].tolist() == ["a:continuous=(100.0, 400.0]", "b:discrete=x"]
    assert (binarizer.one_hot_encoder.transform([[0, 2, 2]]) != Z[0]).nnz == 0


@pytest.mark.parametrize("n_cuts", [1, 9, 300])
@pytest.mark.parametrize("method", ["quantile", "linspace"])
def test_bins_agree_with_pandas(method, n_cuts):
    x = np.random.default_rng(0).exponential(size=996).round(2)
    binarizer = FeaturesBinarizer(method, n_cuts).fit(x[:, None])
    points = np.linspace(x.min(), x.max(), n_cuts + 2)
    if method == "quantile":
        points = np.percentile(x, np.linspace(0, 100, n_cuts + 2), method="nearest")
    edges = [-np.inf, *np.unique(points)[1:-1], np.inf]
    assert binarizer.boundaries["0"].tolist() == edges
    assert np.array_equal(binarizer.transform(x[:, None]).indices, pd.cut(x, edges, labels=False))


@pytest.mark.parametrize(("n", "most"), [(1000, 15), (30, 15), (10, 5)])
def test_distinct_values_decide_the_type(n, most):
    X = np.sort(np.arange(n)[:, None] % [most, most + 1], axis=0)
    assert FeaturesBinarizer().fit(X).feature_type == {"0": "discrete", "1": "continuous"}


def test_the_blocks_follow_remove_first():
    X = pd.DataFrame(TABLE | {"constant": 1})
    binarizer = FeaturesBinarizer(n_cuts=3, remove_first=True).fit(X)
    assert binarizer.blocks_start.tolist() == [0, 3, 5, 7]
    assert binarizer.blocks_length == [3, 2, 2, 0]
    full = FeaturesBinarizer(n_cuts=3).fit_transform(X).toarray()
    assert np.array_equal(binarizer.transform(X).toarray(), np.delete(full, [0, 4, 7, 10], axis=1))


def test_an_unseen_category_is_a_block_of_zeros():
    binarizer = FeaturesBinarizer().fit([["a", 1], ["b", 3]] * 3)
    assert binarizer.transform([["c", 3.0], ["b", 2]]).toarray().tolist() == [
        [0, 0, 0, 1],
        [0, 1, 0, 0],
    ]
    numbers = FeaturesBinarizer().fit([[1], [3]] * 3).transform([[0], [1], [2], [3], [4]])
    assert numbers.toarray().T.tolist() == [[0, 1, 0, 0, 0], [0, 0, 0, 1, 0]]


def test_a_bin_that_fit_did_not_meet_has_a_column():
    binarizer = FeaturesBinarizer("given", bins_boundaries={"0": [0, 40, 50, 60]})
    Z = binarizer.fit(np.arange(1, 40)[:, None]).transform([[0], [40], [55], [61]])
    assert Z.toarray().tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert json.loads(str(binarizer))["bins_boundaries"] == {"0": [0, 40, 50, 60]}


def test_it_works_in_a_pipeline_and_forgets_on_clone_and_reset():
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = np.abs(X[:, 0]) > 1
    pipeline = make_pipeline(FeaturesBinarizer(n_cuts=30), rg.GLMClassifier()).fit(X, y)
    assert pickle.loads(pickle.dumps(pipeline)).score(X, y) > 0.95
    binarizer = pipeline[0]
    assert clone(binarizer).bins_boundaries is None
    assert json.loads(str(binarizer)) == binarizer.get_params() | {"name": "FeaturesBinarizer"}
    binarizer.reset()
    for name in "blocks_start", "blocks_length", "boundaries":
        with pytest.raises(ValueError, match="not fitted"):
            getattr(binarizer, name)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "other"},
        {"n_cuts": 0},
        {"n_cuts": 10**12},
        {"remove_first": "yes"},
        {"detect_column_type": "column_names"},
        *(
            {"bins_boundaries": edges, "method": "given"}
            for edges in (None, {}, {"0": [1]}, {"0": [2, 1]}, {"0": [0, np.nan]})
        ),
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FeaturesBinarizer(**options).fit(np.arange(40)[:, None])


@pytest.mark.parametrize("bad", [np.nan, np.inf, None, pd.NA])
@pytest.mark.parametrize("good", [1.0, "a"])
def test_a_missing_value_is_refused(good, bad):
    with pytest.raises(ValueError, match="column 'x' of X"):
        FeaturesBinarizer().fit(pd.DataFrame({"x": [good, bad]}))


NUMBERS = np.arange(60) % 30
PADDED = [f"{number:05d}" for number in NUMBERS]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"a": pd.Categorical(NUMBERS)}),
        pd.DataFrame({"a": pd.Categorical(NUMBERS / 4)}),
        pd.DataFrame({"a": PADDED}),
        pd.DataFrame({"a": (NUMBERS + 10_000).astype(str)}),
        pl.DataFrame({"a": PADDED}),
        pl.DataFrame({"a": (NUMBERS / 100 + 1).astype(str)}).cast(pl.Categorical),
        pa.table({"a": pa.array(NUMBERS).dictionary_encode()}),
        np.array(PADDED)[:, np.newaxis],
        [[code] for code in PADDED],
    ],
)
def test_categories_and_codes_are_not_binned(table):
    assert np.array_equal(FeaturesBinarizer().fit_transform(table).toarray(), np.eye(30)[NUMBERS])


def test_numbers_that_an_array_turned_into_text_are_binned():
    table = np.array([[number, number / 8, "z"] for number in NUMBERS])
    kinds = FeaturesBinarizer().fit(table).feature_type
    assert list(kinds.values()) == ["continuous", "continuous", "discrete"]
    assert FeaturesBinarizer().fit(pd.DataFrame(table)).feature_type[1] == "continuous"
