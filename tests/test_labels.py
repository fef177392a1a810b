"""Class labels of every type, in `fit` and in `score`."""

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from rustglm.linear_model import LogisticRegression

X = np.linspace(-1, 1, 20)[:, np.newaxis]
CODES = (X[:, 0] > 0).astype(int)
WORDS = np.array(["u", "v"])[CODES].tolist()

classifiers = pytest.mark.parametrize(
    "kind", [rg.GLMClassifier, rg.GLMClassifierCV, rg.OnlineGLMClassifier, LogisticRegression]
)


def strings(values, **options):
    if not hasattr(np.dtypes, "StringDType"):
        pytest.skip("StringDType needs NumPy 2")
    return np.array(values, np.dtypes.StringDType(**options))


@classifiers
@pytest.mark.parametrize(
    "labels",
    [
        lambda: [*WORDS[:-1], float("nan")],
        lambda: (*WORDS[:-1], np.float32("nan")),
        lambda: [word.encode() for word in WORDS[:-1]] + [np.nan],
        lambda: strings([*WORDS[:-1], np.nan], na_object=np.nan),
        lambda: strings([*WORDS[:-1], None], na_object=None),
        lambda: strings([*WORDS[:-1], pd.NA], na_object=pd.NA),
    ],
)
def test_a_missing_label_is_no_class(kind, labels):
    model = kind(**({"alphas": [0.1]} if kind is rg.GLMClassifierCV else {})).fit(X, WORDS)
    for call in model.fit, model.score:
        with pytest.raises(ValueError, match=r"no missing label; y\[19\]"):
            call(X, labels())


def test_the_word_nan_is_a_class_and_the_number_is_not():
    assert rg.GLMClassifier().fit(X, [*WORDS[:-1], "nan"]).classes_.tolist() == ["nan", "u", "v"]
    with pytest.raises(ValueError, match="classes must have no missing label"):
        rg.OnlineGLMClassifier().partial_fit(X, WORDS, classes=["u", "v", np.nan])


@classifiers
@pytest.mark.parametrize(
    "labels",
    [
        lambda: CODES.astype(object),
        lambda: (CODES + 0.5).astype(object),
        lambda: (CODES > 0).astype(object),
        lambda: np.array(WORDS, object),
        lambda: np.array(WORDS, "S"),
        lambda: strings(WORDS),
        lambda: pd.cut(X[:, 0], [-2, 0, 2]),
        lambda: np.datetime64("2020-01-01") + CODES,
    ],
)
def test_score_takes_the_labels_that_fit_takes(kind, labels):
    options, weights = {"alphas": [0.1]} if kind is rg.GLMClassifierCV else {}, np.arange(20.0)
    moved = X + 0.3
    hits = kind(**options).fit(X, CODES).predict(moved) == CODES
    assert 0.5 < hits.mean() < 1
    found = kind(**options).fit(X, labels()).score(moved, labels(), weights)
    assert found == pytest.approx(weights @ hits / weights.sum())


def test_labels_of_another_type_are_no_score_of_zero():
    with pytest.raises(ValueError, match="y holds strings, but the model's classes are numbers"):
        rg.GLMClassifier().fit(X, CODES).score(X, CODES.astype(str))
