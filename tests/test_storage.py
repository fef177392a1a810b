import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from scipy import stats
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
    for version, node, message in (2, None, "upgrade"), (1, {"object": ["Popen", {}]}, "Popen"):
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
