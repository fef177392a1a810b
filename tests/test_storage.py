import datetime as dt
import io
import json
import os
import pickle
import stat
import sys
import tracemalloc
import zipfile
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from scipy import sparse, stats
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn.base import clone
from support import sample

X, Y = sample("logistic", 60, 4)
FRAME, LABELS = pd.DataFrame(X, columns=list("abcd")), np.where(Y, "yes", "no").astype(object)
SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize(
    "model",
    [
        rg.GLMClassifier(bounds=(-np.inf, np.ones(4)), class_weight={"no": np.float32(2)}),
        rg.GLMClassifierCV(alphas=5, cv=ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=1)),
        rg.OnlineGLMClassifier(random_state=np.random.RandomState(3)),
        rg.OnlineSearchCV(rg.OnlineSVMClassifier(), {"lbd": stats.uniform(1, 2)}, 2, 3, 0),
    ],
)
def test_a_loaded_model_predicts_and_refits_alike(model, tmp_path):
    model = clone(model).fit(FRAME, LABELS)
    model.save(tmp_path / "model")
    loaded = rg.load(tmp_path / "model")
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.feature_names_in_.tolist() == list("abcd")
    for _ in range(2):
        np.testing.assert_array_equal(
            loaded.decision_function(FRAME), model.decision_function(FRAME)
        )
        np.testing.assert_array_equal(loaded.predict(FRAME), model.predict(FRAME))
        loaded, model = loaded.fit(FRAME, LABELS), model.fit(FRAME, LABELS)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model", rg.GLMRegressorCV(alphas=3).fit(X, Y)
    model.save(path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="scoring holds a function"):
        clone(model).set_params(scoring=lambda *_: 0).save(path)
    monkeypatch.setattr(np, "save", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_damaged_foreign_and_newer_files(tmp_path):
    path, model = tmp_path / "model", rg.GLMRegressor().fit(X, Y)
    model.save(path)
    whole = path.read_bytes()
    flipped = whole.replace(model.coef_.tobytes(), (model.coef_ + 1).tobytes())
    for content in b"", whole[:-30], whole[: len(whole) // 2], flipped, pickle.dumps(model):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a rustglm model, or is damaged"):
            rg.load(path)
    for version, node, message in (3, None, "upgrade"), (1, {"object": ["Popen", {}]}, "Popen"):
        with zipfile.ZipFile(path, "w") as archive:
            header = {"format": "rustglm-model", "version": version, "model": node}
            archive.writestr("model.json", json.dumps(header))
        with pytest.raises(ValueError, match=message):
            rg.load(path)


@pytest.mark.parametrize("path", sorted(SAVED.glob("version1-*.rustglm")), ids=lambda p: p.stem)
def test_files_of_version_1_still_open(path):
    """Each was fitted on these rows. The JSON has its scores, and those after a partial_fit."""
    X = np.cos(np.arange(120.0) ** 2).reshape(40, 3)
    y = np.arange(40) % 2
    expected, model = json.loads((SAVED / "version1.json").read_text())[path.stem], rg.load(path)
    predict = getattr(model, "decision_function", model.predict)
    np.testing.assert_allclose(predict(X[:3]), expected[0], rtol=1e-12)
    if hasattr(model, "partial_fit"):
        model.partial_fit(X, y)
        np.testing.assert_allclose(predict(X[:3]), expected[1], rtol=1e-9)


def test_a_model_with_routing_requests_is_saved(tmp_path):
    with config_context(enable_metadata_routing=True):
        model = rg.GLMRegressor().set_fit_request(sample_weight=True).fit([[0.0], [1]], [1, 3])
    model.save(tmp_path / "model")
    np.testing.assert_allclose(rg.load(tmp_path / "model").predict([[2.0]]), [5])
    with pytest.raises(FileNotFoundError, match=r"folder of .*absent"):
        model.save(tmp_path / "absent" / "model")


def round_trip(model, folder):
    model.save(folder / "model")
    return rg.load(folder / "model")


@pytest.mark.parametrize("name", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.Generator])
def test_a_generator_goes_on_where_it_was(kind, name, tmp_path):
    generator = kind(getattr(np.random, name)(7))
    # Each of these leaves a number in reserve.
    generator.standard_normal(3), generator.bytes(4)
    loaded = round_trip(rg.OnlineGLMClassifier(random_state=generator), tmp_path).random_state
    assert type(loaded) is kind
    assert loaded.bytes(12) == generator.bytes(12)
    assert loaded.standard_normal(5).tolist() == generator.standard_normal(5).tolist()


CODES = np.arange(60) % 3
#: The same hour twice, as the clocks go back.
HOURS = pd.Series(pd.date_range("2021-10-31 01:30", periods=3, freq="h", tz="Europe/Paris"))
DAYS = pd.Series(pd.date_range("2020-01-30", periods=3, freq="31D"))
KINDS_OF_LABEL = {
    "intervals": pd.cut(pd.Series([0.1, 0.5, 0.9]), 3),
    "integer intervals": pd.cut(pd.Series([1, 5, 9]), [0, 3, 6, 10], right=False),
    "intervals of dates": pd.cut(DAYS, 3),
    "dates": DAYS.dt.date,
    "datetime64": DAYS,
    "datetimes": pd.Series([day.to_pydatetime() for day in DAYS], dtype=object),
    "zoned timestamps": HOURS,
    "zoned datetimes": np.array([(HOURS[0] + dt.timedelta(k)).to_pydatetime() for k in range(3)]),
    "nanoseconds": HOURS.dt.as_unit("ns").dt.tz_convert(dt.UTC) + pd.Timedelta(1, "ns"),
    "times": pd.Series([dt.time(k, 5, 1, 7) for k in range(3)]),
    "periods": DAYS.dt.to_period("M"),
    "durations": pd.Series([dt.timedelta(k, 1, 2) for k in range(3)], dtype=object),
    "pandas durations": (DAYS - DAYS[0]).astype(object),
    "decimals": pd.Series([Decimal(k) / 10 for k in range(3)]),
    "fractions": pd.Series([Fraction(k, 7) for k in range(3)]),
    "bytes": pd.Series([b"a", b"\xff", b"c\0c"]),
    "identifiers": pd.Series([UUID(int=k) for k in range(3)]),
    "StringDType": np.array(["a", "é\0é", "long " * 9], np.dtypes.StringDType()),
    "StringDType with NaN": np.array(list("abc"), np.dtypes.StringDType(na_object=np.nan)),
    "StringDType with NA": np.array(list("abc"), np.dtypes.StringDType(na_object=pd.NA)),
}


@pytest.mark.parametrize("kind", KINDS_OF_LABEL)
@pytest.mark.parametrize("make", [rg.GLMClassifier, rg.OnlineGLMClassifier])
def test_labels_come_back_as_they_were(make, kind, tmp_path):
    model = make().fit(X, KINDS_OF_LABEL[kind].take(CODES))
    loaded = round_trip(model, tmp_path)
    assert loaded.classes_.dtype == model.classes_.dtype
    assert list(map(repr, loaded.classes_)) == list(map(repr, model.classes_))
    assert loaded.predict(X).tolist() == model.predict(X).tolist()


def test_options_keep_their_column_names(tmp_path, monkeypatch):
    factors = pd.Series({"b": 0, "a": np.inf}, name="factor").rename_axis("column")
    bounds = {"b": -1, "a": None}, pd.Series([1.0, 2])
    groups = pd.Series({"b": "u", "a": "v"}, dtype="category")
    model = rg.GLMRegressor(penalty_factor=factors, bounds=bounds, feature_groups=groups)
    loaded = round_trip(model, tmp_path)
    pd.testing.assert_series_equal(loaded.penalty_factor, factors)
    pd.testing.assert_series_equal(loaded.feature_groups, groups)
    pd.testing.assert_series_equal(loaded.bounds[1], bounds[1], check_index_type=True)
    assert loaded.bounds[0] == bounds[0]
    monkeypatch.setitem(sys.modules, "pandas", None)
    without_pandas = rg.load(tmp_path / "model")
    assert without_pandas.penalty_factor == {"b": 0, "a": np.inf}
    assert without_pandas.bounds[1].tolist() == [1, 2]


@pytest.mark.parametrize("levels", [False, True])
def test_columns_may_be_named_by_tuples(levels, tmp_path):
    factors = pd.Series([1, 2], pd.Index([("a", 1), ("b", 2)], tupleize_cols=levels))
    loaded = round_trip(rg.GLMRegressor(penalty_factor=factors), tmp_path)
    pd.testing.assert_series_equal(loaded.penalty_factor, factors)


def test_what_would_not_load_is_not_saved(tmp_path):
    path, splitter = tmp_path / "model", ms.KFold(3, shuffle=True, random_state=0)
    rg.GLMRegressor().save(path)
    before, splitter.shuffle = path.read_bytes(), False
    for name, value in [
        ("cv", splitter),
        ("feature_groups", {range(2): 0}),
        ("feature_groups", np.zeros(1, [(f"column {j}", float) for j in range(900)])),
        ("feature_groups", np.zeros(1, [("label", object)])),
    ]:
        with pytest.raises(TypeError, match=name):
            rg.GLMRegressorCV(**{name: value}).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_neither_replaced_nor_waited_for(tmp_path):
    pipe, link, model = tmp_path / "pipe", tmp_path / "link", rg.OnlineGLMRegressor()
    os.mkfifo(pipe)
    link.symlink_to(pipe)
    for path in pipe, link:
        for call in model.save, rg.load, lambda path: model.fit_stream([(X, Y)], checkpoint=path):
            with pytest.raises(ValueError, match="regular file"):
                call(path)
    with pytest.raises(IsADirectoryError):
        model.save(tmp_path)
    assert pipe.is_fifo()
    assert set(tmp_path.iterdir()) == {pipe, link}


@pytest.mark.skipif(os.name == "nt", reason="needs long paths and file modes")
@pytest.mark.parametrize("name", ["m" * 230, "m" * 255, "é" * 127], ids=len)
def test_any_name_is_saved_and_keeps_its_mode(name, tmp_path):
    path = tmp_path / name
    path.touch(0o600)
    rg.GLMRegressor(alpha=3).save(path)
    assert rg.load(path).alpha == 3
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]


def repack(path, change=lambda name, content: content, method=zipfile.ZIP_DEFLATED, claim=None):
    """With `claim`, the directory of the archive states that size for model.json."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, change(name, content))
        if claim:
            archive.getinfo("model.json").file_size = claim


def on(member, change):
    return lambda name, content: change(content) if name == member else content


def zeros(count, present):
    file = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + bytes(8 * present)


def replaced(old, new):
    return on("model.json", lambda text: text.replace(old, new))


PADDING = 24_000_000
DAMAGE = {
    "padded array": dict(change=on("0.npy", lambda content: content + bytes(PADDING))),
    "one byte of padding": dict(change=on("0.npy", lambda content: content + b"\0")),
    "padded header": dict(change=on("model.json", lambda text: text + b" " * PADDING)),
    "hidden padding": dict(change=on("model.json", lambda text: text + b" " * PADDING), claim=900),
    "overstated size": dict(claim=10**9),
    "inflating array": dict(change=on("0.npy", lambda _: zeros(PADDING // 8, PADDING // 8))),
    "overstated shape": dict(change=on("0.npy", lambda _: zeros(10**12, 4))),
    "array used twice": dict(change=replaced(b'{"array":1}', b'{"array":0}')),
    "overstated width": dict(change=replaced(b'"width":4', b'"width":4000000000')),
    "bzip2": dict(method=zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_file_cannot_claim_memory_that_its_model_does_not_need(kind, tmp_path):
    path = tmp_path / "model"
    rg.OnlineGLMRegressor().fit(X, Y).save(path)
    repack(path, **DAMAGE[kind])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged"):
            rg.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_a_generator_cannot_point_outside_its_buffer(tmp_path):
    rg.GLMRegressor(random_state=np.random.RandomState(0)).save(tmp_path / "model")
    repack(tmp_path / "model", replaced(b",624,", b",99999999,"))
    with pytest.raises(ValueError, match="outside its buffer"):
        rg.load(tmp_path / "model")


@pytest.mark.parametrize("kind", ["online", "path"])
def test_a_model_of_nearly_all_zeros_loads_when_deflated(kind, tmp_path):
    wide = sparse.csr_array(X)
    wide.resize(60, 3_000_000 if kind == "online" else 30_000)
    if kind == "online":
        model = rg.OnlineGLMRegressor().fit(wide, Y)
    else:
        model = rg.glm_path(wide, Y, loss="squared")
    model.save(tmp_path / "model")
    repack(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 100_000
    np.testing.assert_array_equal(rg.load(tmp_path / "model").predict(wide), model.predict(wide))
