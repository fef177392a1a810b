"""The held-out scores of a search."""

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from cv_loop import ALPHAS, loop_scores, minus_deviance, rows, split_scores
from sklearn import metrics
from sklearn import model_selection as ms
from support import LOSSES, cv_estimator, estimator, sample, storages


@storages
@pytest.mark.parametrize("shape", [(600, 8), (70, 150)], ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"penalty": "l2", "fit_intercept": False}, {"bounds": (0, 0.3)}],
    ids=lambda options: ",".join(options),
)
@pytest.mark.parametrize("loss", LOSSES)
def test_scores_and_choices_equal_a_plain_loop(loss, options, shape, store):
    X, y = sample(loss, *shape)
    weights, offset = rows(len(y))
    folds = list(ms.KFold(3, shuffle=True, random_state=0).split(X))
    expected = loop_scores(loss, X, y, folds, weights, offset, minus_deviance, **options)
    model = cv_estimator(loss, alphas=ALPHAS, cv=folds, tol=1e-13, **options)
    model.fit(store(X), y, weights, offset)

    np.testing.assert_allclose(split_scores(model), expected, rtol=1e-5)
    means, errors = expected.mean(1), expected.std(1, ddof=1) / np.sqrt(3)
    np.testing.assert_allclose(model.cv_results_["sem_test_score"], errors, rtol=1e-3)
    assert model.alphas_.tolist() == model.path_.alphas.tolist() == ALPHAS
    assert model.alpha_ == model.alpha_best_ == ALPHAS[means.argmax()]
    assert model.alpha_1se_ == max(np.array(ALPHAS)[means >= means.max() - errors[means.argmax()]])
    refit = estimator(loss, alpha=model.alpha_, tol=1e-13, **{"penalty": "l1"} | options)
    np.testing.assert_allclose(model.coef_, refit.fit(X, y, weights, offset).coef_, atol=1e-5)
    assert model.cv_results_["n_nonzero"].tolist() == (model.path_.coefs != 0).sum(1).tolist()


@storages
@pytest.mark.parametrize(
    ("loss", "scoring"),
    [
        *(("logistic", name) for name in ["accuracy", "roc_auc", "neg_log_loss", "f1"]),
        *(
            (loss, name)
            for loss in ["squared", "poisson"]
            for name in [
                "neg_mean_squared_error",
                "neg_root_mean_squared_error",
                "neg_mean_absolute_error",
                "r2",
                "explained_variance",
            ]
        ),
        ("poisson", "neg_mean_poisson_deviance"),
    ],
)
def test_named_scorers_equal_scikit_learns(loss, scoring, store):
    X, y = sample(loss, 400)
    weights, offset = rows(400)
    offset = np.round(offset * 3) / 3  # leaves ties among the scores

    def score(model, X, y, weights, offset):
        # The offset as one more column, so that scikit-learn's scorer can be called as it is.
        model.coef_ = np.concatenate([model.coef_, np.ones_like(model.coef_[..., :1])], axis=-1)
        model.n_features_in_, model._needs_offset = 9, False
        return metrics.get_scorer(scoring)(model, np.c_[X, offset], y, sample_weight=weights)

    folds = list(ms.KFold(3).split(X))
    model = cv_estimator(loss, alphas=ALPHAS, cv=folds, scoring=scoring, tol=1e-13)
    found = split_scores(model.fit(store(X), y, weights, offset))
    np.testing.assert_allclose(
        found, loop_scores(loss, X, y, folds, weights, offset, score), atol=1e-6
    )


def confident_miss(classes):
    """The first row is far on the wrong side."""
    y = np.arange(120) % classes
    X = np.random.default_rng(0).normal(size=(120, 2)) + y[:, None]
    X[0] = 1e5
    return X, y, [(np.arange(30, 120), np.arange(30))]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_log_loss_is_clipped_as_scikit_learns(classes):
    X, y, folds = confident_miss(classes)
    options = dict(cv=folds, scoring="neg_log_loss")
    for ours, model, grid in [
        (
            rg.GLMClassifierCV(alphas=ALPHAS, tol=1e-13, **options),
            rg.GLMClassifier(penalty="l1", tol=1e-13),
            {"alpha": ALPHAS},
        ),
        (
            rg.OnlineSearchCV(rg.OnlineGLMClassifier(penalty="l2"), {"alpha": [0.01]}, **options),
            rg.OnlineGLMClassifier(penalty="l2"),
            {"alpha": [0.01]},
        ),
    ]:
        theirs = ms.GridSearchCV(model, grid, refit=False, **options).fit(X, y)
        np.testing.assert_allclose(split_scores(ours.fit(X, y)), split_scores(theirs), rtol=1e-5)


def brier(y, probabilities, labels):
    squares = (probabilities - (y[:, None] == labels)) ** 2
    return squares.sum(axis=1).mean() / (2 if len(labels) == 2 else 1)


def log_loss(y, probabilities, labels):
    return -np.log(probabilities[y[:, None] == labels]).mean()


@pytest.mark.parametrize(
    ("scoring", "formula", "labels"),
    [
        ("neg_brier_score", brier, [1, 2]),
        ("neg_brier_score", brier, ["a", "b", "c"]),
        (metrics.get_scorer("neg_log_loss"), log_loss, ["no", "yes"]),
        (metrics.get_scorer("neg_log_loss"), log_loss, [0, 1, 2]),
    ],
)
def test_a_test_fold_may_lack_a_class(scoring, formula, labels):
    labels = np.array(labels)
    X, y = sample("squared")[0], labels[np.arange(80) % len(labels)]
    test = np.flatnonzero(y != labels[-1])[:12]
    train = np.setdiff1d(np.arange(80), test)
    options = dict(cv=[(train, test)], scoring=scoring)
    online = rg.OnlineGLMClassifier(penalty="l2", alpha=0.02)
    for search, model in [
        (rg.GLMClassifierCV(alphas=[0.02], **options), rg.GLMClassifier(penalty="l1", alpha=0.02)),
        (rg.OnlineSearchCV(online, {"alpha": [0.02]}, **options), online),
    ]:
        expected = formula(y[test], model.fit(X[train], y[train]).predict_proba(X[test]), labels)
        assert split_scores(search.fit(X, y)).item() == pytest.approx(-expected, rel=1e-3)


def test_a_mean_over_classes_does_not_count_one_that_the_fold_lacks():
    y = np.arange(60) % 3
    X, test = np.eye(3)[y], np.array([0, 1, 3, 4])
    model = rg.GLMClassifierCV(alphas=[0.01], cv=[(np.arange(6, 60), test)], scoring="f1_macro")
    assert split_scores(model.fit(X, y)).item() == 1


def test_balanced_class_weights_are_learnt_in_each_fold():
    X, y = sample("logistic")
    folds, (weights, offset) = list(ms.KFold(3).split(X)), rows(80)
    model = rg.GLMClassifierCV(alphas=ALPHAS, cv=folds, class_weight="balanced", tol=1e-13)
    expected = loop_scores(
        "logistic", X, y, folds, weights, offset, minus_deviance, class_weight="balanced"
    )
    np.testing.assert_allclose(split_scores(model.fit(X, y, weights, offset)), expected, rtol=1e-5)


@pytest.mark.parametrize("scoring", [None, "r2", "explained_variance"])
def test_a_held_out_weight_counts_as_copies(scoring):
    X, y = sample("squared")
    train, test = np.arange(60), np.arange(60, 80)
    model = rg.GLMRegressorCV(alphas=ALPHAS, cv=[(train, test)], scoring=scoring)
    weighted = split_scores(model.fit(X, y, np.where(np.arange(80) == 79, 5, 1)))
    copies = np.r_[np.arange(80), [79] * 4]
    model.set_params(cv=[(train, np.arange(60, 84))]).fit(X[copies], y[copies])
    np.testing.assert_allclose(weighted, split_scores(model))


@storages
@pytest.mark.parametrize("loss", LOSSES)
def test_held_out_rows_do_not_leak_into_standardising(loss, store):
    X, y = sample(loss, 600)
    X[:, -1] = np.arange(600) < 2  # constant in the training rows

    def fold_coefs(X):
        seen = []
        model = cv_estimator(loss, alphas=ALPHAS, standardize=True, tol=1e-13)
        model.set_params(cv=[(np.arange(100, 600), np.arange(100))])
        model.set_params(scoring=lambda model, X, y: seen.append(np.ravel(model.coef_)) or 0)
        model.fit(store(X), y)
        return np.array(seen)

    before = fold_coefs(X)
    X[0] *= 1000
    np.testing.assert_allclose(fold_coefs(X), before, atol=1e-9)
    assert not before[:, -1].any()


def test_a_scorer_gets_the_users_frame_and_labels():
    X, y = sample("logistic")
    frame, seen = pd.DataFrame(X, columns=list("abcdefgh")), set()

    def scorer(model, X, y):
        seen.update(X.columns, y)
        return model.score(X, y)

    model = rg.GLMClassifierCV(alphas=ALPHAS, scoring=scorer).fit(frame, np.where(y, "yes", "no"))
    assert seen == {*"abcdefgh", "yes", "no"}
    expected = rg.GLMClassifierCV(alphas=ALPHAS, scoring="accuracy").fit(X, y)
    np.testing.assert_allclose(split_scores(model), split_scores(expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(cv=ms.KFold(3)), "fold 2: only one class"),
        (dict(cv=[([0, 5], [1, 2])], scoring="roc_auc"), "fold 0: .*only one class"),
        (dict(cv=[([0, 5], [4])]), "fold 0: .*no test row with positive weight"),
        (dict(cv=[([0, 5], [])]), "fold 0: it has no test rows"),
        (dict(cv=[([0, 5], [6])]), "fold 0: a test index"),
        (dict(cv=[([-1, 0], [1])]), "fold 0: a training index"),
        (dict(cv=[([0.0, 5.0], [1])]), "fold 0: its training rows"),
        (dict(cv=[1, 2]), "fold 0: it is not a"),
        (dict(cv=[]), "no splits"),
        (dict(cv=1), "cv must be"),
        (dict(cv="five"), "cv must be"),
        (dict(cv=ms.KFold), "cv must be"),
        (dict(cv=ms.GroupKFold(2)), "groups"),
        (dict(selection="1se"), "two splits"),
        (dict(selection="min"), "selection"),
        (dict(scoring="acc"), "not a valid scoring"),
        (dict(scoring=["accuracy"]), "scoring must be"),
        (dict(scoring=metrics.accuracy_score), "make_scorer"),
        (dict(scoring=lambda model, X, y: 1.0), "must take sample_weight"),
        (dict(scoring=lambda *_, **__: np.nan), "finite number; fold 0"),
        (dict(scoring=lambda *_, **__: "good"), "finite number; fold 0"),
        (dict(penalty="elasticnet", l1_ratio=[]), "l1_ratio"),
        (dict(l1_ratio=[0.5]), "l1_ratio has no effect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_splitter_or_scorer_is_named(options, message):
    model = rg.GLMClassifierCV(**dict(alphas=ALPHAS, cv=[([0, 5], [1, 5])]) | options)
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(6.0)[:, None], [0, 0, 0, 0, 0, 1], sample_weight=[1, 1, 1, 1, 0, 1])
    assert not hasattr(model, "coef_")
