import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from rustglm._selection.choice import choose
from rustglm._spec.scores import Scores
from sklearn import config_context, metrics
from sklearn import model_selection as ms
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import LOSSES, cv_estimator, estimator, sample, storages

ALPHAS = [0.02, 0.3, 0.1, 0.002, 0.017, 0.015]
DEVIANCES = {
    "squared": metrics.mean_squared_error,
    "logistic": lambda y, p, sample_weight: 2 * metrics.log_loss(y, p, sample_weight=sample_weight),
    "poisson": metrics.mean_poisson_deviance,
}


def split_scores(model):
    return pd.DataFrame(model.cv_results_).filter(like="split").to_numpy()


def loop_scores(loss, X, y, folds, weights, offset, score, **options):
    def one(alpha, train, test):
        model = estimator(loss, alpha=alpha, tol=1e-13, **{"penalty": "l1"} | options)
        model.fit(X[train], y[train], weights[train], offset[train])
        return score(model, X[test], y[test], weights[test], offset[test])

    return np.array([[one(alpha, *fold) for fold in folds] for alpha in ALPHAS])


def minus_deviance(model, X, y, weights, offset):
    predict = model.predict_proba if model.loss == "logistic" else model.predict
    return -DEVIANCES[model.loss](y, predict(X, offset), sample_weight=weights)


def rows(n):
    return np.arange(n) % 4 * 0.5, np.cos(np.arange(n)) / 2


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


BOOTSTRAP = [
    (rng.integers(0, 600, 600), rng.integers(0, 600, 99))
    for rng in np.random.default_rng(0).spawn(2)
]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "cv",
    [
        ms.TimeSeriesSplit(3, gap=7),
        ms.RepeatedKFold(n_splits=2, n_repeats=3, random_state=0),
        ms.ShuffleSplit(2, train_size=0.3, test_size=0.1, random_state=0),
        BOOTSTRAP,
        [(np.arange(600) % 3 > 0, np.arange(600) % 3 == 0)],
    ],
    ids=["time series", "repeated", "shuffled", "bootstrap", "masks"],
)
def test_any_splitter(loss, cv):
    X, y = sample(loss, 600)
    weights, offset = rows(600)
    folds = cv if isinstance(cv, list) else list(cv.split(X))
    model = cv_estimator(loss, alphas=ALPHAS, cv=cv, standardize=True, tol=1e-13)
    expected = loop_scores(loss, X, y, folds, weights, offset, minus_deviance, standardize=True)
    np.testing.assert_allclose(split_scores(model.fit(X, y, weights, offset)), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "grouped", "splitter"),
    [
        ("squared", False, ms.KFold),
        ("logistic", False, ms.StratifiedKFold),
        ("squared", True, ms.GroupKFold),
        ("logistic", True, ms.StratifiedGroupKFold),
    ],
)
@pytest.mark.parametrize("random_state", [None, 7])
def test_what_a_count_means(loss, grouped, splitter, random_state):
    X, y = sample(loss)
    groups = np.arange(80) % 11 if grouped else None
    folds = splitter(4, shuffle=True, random_state=random_state or 0)
    by_count, by_splitter = (
        cv_estimator(loss, alphas=ALPHAS, cv=cv, random_state=random_state).fit(X, y, groups=groups)
        for cv in (4, folds)
    )
    np.testing.assert_array_equal(split_scores(by_count), split_scores(by_splitter))


def held_out_rows(model, y, **keywords):
    """Of each fold, as a scorer sees them."""
    seen = []
    model.set_params(alphas=[1e9], scoring=lambda _, X, y: seen.append(X[:, 0].astype(int)) or 0)
    model.fit(np.arange(len(y), dtype=float)[:, None], y, **keywords)
    return seen


def test_the_folds_of_many_sorted_rows_are_mixed_and_stratified():
    y = np.repeat([2, 0, 1], [250_000, 30_000, 7])
    folds = held_out_rows(rg.GLMClassifierCV(), y)
    np.testing.assert_array_equal(np.sort(np.concatenate(folds)), np.arange(len(y)))
    for rows in folds:
        np.testing.assert_allclose(np.bincount(y[rows]), np.bincount(y) / 5, rtol=0.01, atol=1)
        np.testing.assert_allclose(np.bincount(rows // 10_000)[:28], 2000, rtol=0.1)


def test_rows_sorted_by_y_choose_as_well_as_mixed_ones():
    X, y = sample("squared", 200)
    order = np.argsort(y)
    mixed = rg.GLMRegressorCV(cv=ms.KFold(5)).fit(X, y).cv_results_["mean_test_score"].max()
    found = rg.GLMRegressorCV().fit(X[order], y[order]).cv_results_["mean_test_score"].max()
    assert found == pytest.approx(mixed, rel=0.1)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_class_with_fewer_rows_than_folds_is_spread_without_a_warning(grouped):
    y = np.repeat([0, 1, 2], [20, 20, 2])
    folds = held_out_rows(rg.GLMClassifierCV(), y, groups=np.arange(42) % 14 if grouped else None)
    assert sorted(np.count_nonzero(y[rows] == 2) for rows in folds) == [0, 0, 0, 1, 1]


def test_an_online_search_shuffles_its_folds():
    X, y = sample("logistic")
    model, grid = rg.OnlineSVMClassifier(), {"lbd": [0.1, 1]}
    folds = ms.StratifiedKFold(3, shuffle=True, random_state=4)
    np.testing.assert_allclose(
        split_scores(rg.OnlineSearchCV(model, grid, cv=3, random_state=4).fit(X, y)),
        split_scores(ms.GridSearchCV(model, grid, cv=folds).fit(X, y)),
    )


def test_repeats_do_not_shrink_the_standard_error():
    X, y = sample("squared", 300)
    folds = list(ms.KFold(5, shuffle=True, random_state=0).split(X))

    def search(cv):
        return rg.GLMRegressorCV(alphas=20, cv=cv, selection="1se").fit(X, y)

    once, copies = search(folds), search(folds * 10)
    errors = split_scores(once).std(axis=1, ddof=1) / np.sqrt(5)
    np.testing.assert_allclose(copies.cv_results_["sem_test_score"], errors)
    assert copies.alpha_ == once.alpha_
    # The standard error of a mean of 300 squared residuals.
    best = once.cv_results_["mean_test_score"].argmax()
    expected = np.std((y - once.path_.predict(X)[best]) ** 2) / np.sqrt(300)
    for cv in (
        ms.RepeatedKFold(n_splits=5, n_repeats=20, random_state=0),
        ms.ShuffleSplit(100, test_size=0.2, random_state=0),
    ):
        assert search(cv).cv_results_["sem_test_score"][best] == pytest.approx(expected, rel=0.25)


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


@pytest.mark.parametrize("cv", [ms.GroupKFold(3), 3], ids=str)
@pytest.mark.parametrize(
    "make",
    [
        lambda cv: rg.GLMRegressorCV(alphas=ALPHAS, cv=cv),
        lambda cv: rg.OnlineSearchCV(rg.OnlineGLMRegressor(), {"step": [0.01, 0.1]}, cv=cv),
    ],
    ids=["batch", "online"],
)
def test_a_pipeline_routes_groups_unasked(make, cv):
    (X, y), groups = sample("squared"), np.arange(80) % 7
    with config_context(enable_metadata_routing=True):
        piped = make_pipeline(FunctionTransformer(), make(cv)).fit(X, y, groups=groups)
    direct = make(cv).fit(X, y, groups=groups)
    np.testing.assert_array_equal(split_scores(piped[-1]), split_scores(direct))


def test_balanced_class_weights_are_learnt_in_each_fold():
    X, y = sample("logistic")
    folds, (weights, offset) = list(ms.KFold(3).split(X)), rows(80)
    model = rg.GLMClassifierCV(alphas=ALPHAS, cv=folds, class_weight="balanced", tol=1e-13)
    expected = loop_scores(
        "logistic", X, y, folds, weights, offset, minus_deviance, class_weight="balanced"
    )
    np.testing.assert_allclose(split_scores(model.fit(X, y, weights, offset)), expected, rtol=1e-5)


def test_several_l1_ratios_each_have_their_own_grid():
    X, y = sample("squared", 100, 40)
    options = dict(penalty="elasticnet", alphas=20, selection="1se")
    model = rg.GLMRegressorCV(l1_ratio=[0.2, 1], **options).fit(X, y)
    singles = [rg.GLMRegressorCV(l1_ratio=ratio, **options).fit(X, y) for ratio in (0.2, 1)]
    expected = pd.concat([pd.DataFrame(one.cv_results_) for one in singles], ignore_index=True)
    pd.testing.assert_frame_equal(pd.DataFrame(model.cv_results_), expected)
    winner = max(singles, key=lambda one: one.cv_results_["mean_test_score"].max())
    assert (model.l1_ratio_, model.alpha_) == (winner.l1_ratio, winner.alpha_1se_)
    np.testing.assert_allclose(model.path_.coefs, winner.path_.coefs)
    assert model.alphas_.shape == (2, 20)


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


def test_every_alpha_sees_the_same_folds_of_an_unseeded_splitter():
    X, y = sample("squared")
    scores = split_scores(rg.GLMRegressorCV(alphas=[1e3, 1e4], cv=ms.KFold(shuffle=True)).fit(X, y))
    np.testing.assert_array_equal(scores[0], scores[1])


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_the_one_standard_error_rule(order):
    alphas, losses = np.array([1, 0.1, 0.01])[order], np.array([1.30, 1.05, 1.00])[order]
    by_split = -(losses + np.array([[-0.1], [0.1]]))
    choice = choose(alphas[None], Scores.of_splits(by_split[None, :, :, None], repeats=1))
    assert (alphas[choice.best.place], alphas[choice.one_se.place]) == (0.01, 0.1)


def test_ties_go_to_the_larger_alpha():
    model = rg.GLMRegressorCV(alphas=ALPHAS, scoring=lambda *_: 0.5).fit(*sample("squared"))
    assert model.alpha_ == model.alpha_1se_ == 0.3


def test_the_grid_grows_while_its_last_alpha_wins():
    X, y = load_breast_cancer(return_X_y=True)
    model = rg.GLMClassifierCV(alpha_min_ratio=1e-4).fit(X, y)
    assert (np.diff(model.alphas_) < 0).all()
    assert model.alphas_[-1] < model.alpha_ < model.alphas_[99]
    scores = model.cv_results_["mean_test_score"]
    long = rg.GLMClassifierCV(alphas=200, alpha_min_ratio=1e-8).fit(X, y).cv_results_
    assert scores.max() == pytest.approx(long["mean_test_score"].max(), rel=0.01)
    fixed = rg.GLMClassifierCV(alphas=model.alphas_).fit(X, y)
    np.testing.assert_allclose(fixed.cv_results_["mean_test_score"], scores, rtol=5e-3)
    assert len(rg.GLMClassifierCV(alphas=model.alphas_[:100]).fit(X, y).alphas_) == 100


def test_the_grid_grows_four_times_and_then_warns():
    model = rg.GLMRegressorCV(alphas=9, scoring=lambda model, X, y: -np.log(model.alpha))
    with pytest.warns(UserWarning, match="still improves"):
        model.fit(*sample("squared"))
    np.testing.assert_allclose(model.alphas_ / model.alphas_[0], np.logspace(0, -8, 17))


def test_one_warning_covers_all_folds():
    with pytest.warns(ConvergenceWarning, match="of 36 fits") as caught:
        rg.GLMClassifierCV(alphas=ALPHAS, max_iter=1).fit(*sample("logistic"))
    assert len(caught) == 1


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
