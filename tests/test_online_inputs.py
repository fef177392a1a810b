"""Class weights, shuffle buffers, and frames with factors."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rustglm as rg
from saved import make_streams
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, load_wine
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils.class_weight import compute_sample_weight
from support import fitted, sample, storages

X, Y = sample("logistic", 900, 6, density=0.5)
MODEL = rg.OnlineGLMClassifier(shuffle=False)


def bits(model):
    return np.r_[model.coef_.ravel(), model.intercept_, model.progressive_loss_].tobytes()


def chunks(X, y, size, fail_at=None):
    for start in range(0, len(y), size):
        if start == fail_at:
            raise ConnectionError
        yield X[start : start + size], y[start : start + size]


@pytest.mark.parametrize(
    "class_weight", ["balanced", {"a": 3}, {"a": 0.5, "b": 2, "c": 0}], ids=str
)
@pytest.mark.parametrize("model", [rg.OnlineGLMClassifier(), rg.OnlineSVMClassifier()], ids=str)
def test_class_weights_are_sample_weights(model, class_weight):
    several = isinstance(model, rg.OnlineGLMClassifier)
    y = np.array(["a", "b", "c"])[(Y + several * (X[:, 0] > 1)).astype(int)]
    weights = compute_sample_weight(class_weight, y)
    found = clone(model).set_params(class_weight=class_weight).fit(X, y)
    np.testing.assert_allclose(found.coef_, clone(model).fit(X, y, weights).coef_, atol=1e-9)


def test_class_weights_in_streams_and_with_sample_weights():
    model, weights = clone(MODEL).set_params(class_weight={1: 4}), 1.0 + np.arange(900) % 3
    expected = bits(clone(MODEL).fit(X, Y, weights * (1 + 3 * Y)))
    assert bits(model.fit_stream([(X, Y, weights)])) == expected
    model = pickle.loads(pickle.dumps(clone(model).partial_fit(X[:50], Y[:50], None, weights[:50])))
    assert bits(model.partial_fit(X[50:], Y[50:], sample_weight=weights[50:])) == expected
    with pytest.raises(ValueError, match=r"y\[0\]"):
        model.partial_fit(X[:1], [7])
    model.class_weight[1] = 5
    with pytest.raises(ValueError, match="parameters have changed"):
        model.partial_fit(X, Y)
    for class_weight, message in ("balanced", "give a dict"), ({5: 1}, "classes are"), (3, "dict"):
        with pytest.raises(ValueError, match=message):
            clone(MODEL).set_params(class_weight=class_weight).partial_fit(X, Y)


def test_balanced_classes_count_the_sample_weights():
    model = rg.OnlineGLMClassifier(class_weight="balanced", n_epochs=2000)
    assert model.fit([[0.0], [0.0]], [0, 1], [3, 1]).intercept_ == pytest.approx(0, abs=0.01)


def test_a_search_balances_each_fold_by_itself():
    y, grid = X[:, 0] + Y > 1.2, {"class_weight": [None, "balanced", {True: 9}]}
    ours, theirs = (
        kind(MODEL, grid, cv=KFold(3), scoring="neg_log_loss").fit(X, y).cv_results_
        for kind in (rg.OnlineSearchCV, GridSearchCV)
    )
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], rtol=1e-9)
    with pytest.raises(ValueError, match="vary class_weight"):
        rg.OnlineSearchCV(MODEL, grid).fit_stream([(X, y)])


def test_a_shuffle_buffer_mends_a_file_that_is_sorted_by_label(tmp_path):
    X, y = load_wine(return_X_y=True)
    dump_svmlight_file(X, y, str(tmp_path / "wine"))
    stream = rg.io.stream_svmlight(tmp_path / "wine", batch_bytes=500)
    assert clone(MODEL).fit_stream(stream, shuffle_buffer=200).score(X, y) > 0.97
    search = rg.OnlineSearchCV(MODEL, {"average": [False, True]})
    assert search.fit_stream(stream, shuffle_buffer=200).score(X, y) > 0.97


@storages
@pytest.mark.parametrize("size", [1, 2, 101, 900, 5000])
def test_a_shuffle_learns_each_row_once_whatever_the_batches(size, store):
    model, y = rg.OnlineGLMRegressor(alpha=0.1), X[:, 0] + Y
    found = [clone(model).fit_stream(chunks(store(X), y, k), shuffle_buffer=size) for k in (7, 900)]
    assert np.hstack(fitted(found[0])).tobytes() == np.hstack(fitted(found[1])).tobytes()
    # A squared loss's sums do not depend on the order.
    np.testing.assert_allclose(found[0].coef_, model.fit(X, y).coef_, atol=1e-12)
    assert found[0].n_samples_seen_ == 900


def test_a_shuffle_is_seeded_and_copies_its_rows():
    def refilled():
        rows, labels = np.empty((100, 6)), np.empty(100)
        for rows[:], labels[:] in chunks(X, Y, 100):
            yield rows, labels

    mixed = [(sparse.csr_array(x) if y[0] else x, y) for x, y in chunks(X, Y, 50)]
    expected = bits(clone(MODEL).fit_stream([(X, Y)], shuffle_buffer=250))
    for stream in refilled(), mixed:
        assert bits(clone(MODEL).fit_stream(stream, shuffle_buffer=250)) == expected
    other = clone(MODEL).set_params(random_state=1)
    assert bits(other.fit_stream([(X, Y)], shuffle_buffer=250)) != expected


def test_a_shuffled_stream_resumes(tmp_path):
    options = dict(checkpoint=tmp_path / "checkpoint", checkpoint_rows=100, shuffle_buffer=250)
    with pytest.raises(ConnectionError):
        clone(MODEL).fit_stream(chunks(X, Y, 100, fail_at=600), **options)
    with pytest.raises(ValueError, match="another shuffle"):
        clone(MODEL).fit_stream(chunks(X, Y, 70), **options | dict(shuffle_buffer=200))
    with pytest.raises(ValueError, match="random_state must be an integer"):
        clone(MODEL).set_params(random_state=None).fit_stream([(X, Y)], **options)
    expected = bits(clone(MODEL).fit_stream([(X, Y)], shuffle_buffer=250))
    assert bits(clone(MODEL).fit_stream(chunks(X, Y, 70), **options)) == expected


def test_a_shuffle_names_a_bad_batch_or_option():
    for bad, message in ((X[:5] * np.nan, Y[:5]), "NaN"), ((X[:5], Y[:5] + 7), "classes"):
        with pytest.raises(ValueError, match=f"batch 1: .*{message}"):
            clone(MODEL).fit_stream([(X, Y), bad], [0, 1], shuffle_buffer=5000)
    with pytest.raises(ValueError, match="shuffle_buffer"):
        clone(MODEL).fit_stream([(X, Y)], shuffle_buffer=0)


def table(n_levels):
    rng = np.random.default_rng(0)
    area = rng.integers(0, 1 + np.arange(900) * n_levels // 900)
    frame = pd.DataFrame(
        {
            "area": [f"a{k}" for k in area],
            "year": rng.integers(1990, 2020, 900),
            "kind": rng.choice(["new", "old"], 900),
        }
    )
    z = area % 2 + (frame.year - 2005) / 10 - (frame.kind == "old")
    return frame, (z + rng.logistic(size=900) / 2 > 0).to_numpy()


def dummies(frame, names):
    found = pd.get_dummies(frame, prefix_sep="[", dtype=float)
    found.columns = [name + "]" * ("[" in name) for name in found]
    return found.reindex(columns=names, fill_value=0).to_numpy(float)


WRAPS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"area": "category"}),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
}


@pytest.mark.parametrize("n_levels", [12, 900])
@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
def test_a_new_level_gets_a_coefficient_when_it_appears(wrap, n_levels, tmp_path):
    frame, y = table(n_levels)
    model = clone(MODEL).partial_fit(wrap(frame[:1]), y[:1], [False, True])
    assert model.coef_names_.tolist() == ["year", "area[a0]", f"kind[{frame.kind[0]}]"]
    for rows, labels in chunks(frame[1:], y[1:], 130):
        model.partial_fit(wrap(rows), labels).save(tmp_path / "model")
        model = rg.load(tmp_path / "model")
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (3, list(frame))
    assert len(model.coef_names_) == 3 + frame.area.nunique()
    assert bits(model) == bits(clone(MODEL).fit(frame, y))
    coded = sparse.csr_array(dummies(frame, model.coef_names_))
    assert bits(model) == bits(clone(MODEL).fit(coded, y))
    for rows in frame.assign(area="unseen"), frame[:1], frame:
        expected = dummies(rows, model.coef_names_) @ model.w + model.intercept_
        np.testing.assert_allclose(model.decision_function(wrap(rows)), expected, atol=1e-9)
    assert len(model.coef_names_) == len(model.w)


@pytest.mark.parametrize("shuffle_buffer", [None, 200])
def test_a_stream_of_frames_resumes(shuffle_buffer, tmp_path):
    frame, y = table(40)
    options = dict(checkpoint=tmp_path / "at", checkpoint_rows=100, shuffle_buffer=shuffle_buffer)
    with pytest.raises(ConnectionError):
        clone(MODEL).fit_stream(chunks(frame, y, 100, fail_at=500), **options)
    resumed = clone(MODEL).fit_stream(chunks(frame, y, 70), **options)
    whole = clone(MODEL).fit_stream([(frame, y)], shuffle_buffer=shuffle_buffer)
    assert bits(resumed) == bits(whole)
    assert resumed.coef_names_.tolist() == whole.coef_names_.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(kind=[None, "new"]), "'kind' of X has a missing value in row 0"),
        (lambda f: f.assign(year=[1, np.nan]), "'year' of X has NaN or infinity in row 1"),
        (lambda f: f.assign(year=["1", "2"]), "'year' of X must hold numbers"),
        (lambda f: f.assign(kind=[1, 2]), "'kind' of X has 1 in row 0"),
        (lambda f: f.assign(year=[1, 1e99]), "row 1"),
        (lambda f: f[["kind", "year", "area"]], "must have the columns"),
        (lambda f: f[:1], "inconsistent numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_frame_leaves_no_level_behind(change, message):
    frame, y = table(12)
    model, bad = clone(MODEL).fit(frame, y), change(frame[:2].assign(area="fresh"))
    before, streamed = pickle.dumps(model), clone(MODEL)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(bad, y[:2])
    assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match=f"batch 1: .*{message}"):
        streamed.fit_stream([(frame, y), (bad, y[:2])])
    assert streamed.coef_names_.tolist() == model.coef_names_.tolist()
    with pytest.raises(TypeError, match="must be a frame"):
        model.predict(np.ones((1, 3)))


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.predict_proba(X)[y, 1].mean()])
def test_searches_and_curves_take_frames(scoring):
    frame, y = table(12)
    model, grid = clone(MODEL).set_params(penalty="l2", alpha=1), {"alpha": [1e-3, 0.1]}
    ours, theirs = (
        kind(model, grid, cv=KFold(3), scoring=scoring).fit(frame, y)
        for kind in (rg.OnlineSearchCV, GridSearchCV)
    )
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), 1e-6)
    assert ours.score(frame, y) == pytest.approx(theirs.score(frame, y))
    assert rg.OnlineSearchCV(model, grid).fit_stream(chunks(frame, y, 100)).score(frame, y) > 0.75
    assert rg.online_learning_curve(MODEL, frame, y, frame, y, 3, 2).mean[-1] > 0.75


@pytest.mark.parametrize("name", make_streams.LEVELS)
def test_a_stored_checkpoint_of_frames_resumes(name, tmp_path):
    path = shutil.copy(Path(make_streams.__file__).with_name("streams") / name, tmp_path)
    assert ("gram" in rg.load(path)._state.learners.state()[0]) == (name == "newton")
    resumed, whole = make_streams.learn(name, checkpoint=path), make_streams.learn(name)
    assert resumed.coef_names_.tolist() == whole.coef_names_.tolist()
    # A fixture from another processor differs by rounding.
    np.testing.assert_allclose(resumed.coef_, whole.coef_, atol=1e-5)
