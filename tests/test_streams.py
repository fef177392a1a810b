"""fit_stream, checkpoints, searches and learning curves."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rustglm as rg
from scipy import sparse, stats
from sklearn import model_selection as ms
from sklearn.base import clone, is_classifier
from sklearn.datasets import dump_svmlight_file, load_iris
from support import sample, storages

X, Y = sample("logistic", 900, 12, density=0.4)
MODEL = rg.OnlineGLMClassifier(penalty="l1", alpha=1e-3, average=True, shuffle=False)
EXPECTED = clone(MODEL).fit(X, Y).coef_


def batches(size, y=Y, fail_at=None):
    for start in range(0, 900, size):
        if start == fail_at:
            raise ConnectionError
        yield X[start : start + size], y[start : start + size]


@pytest.mark.parametrize("wrap", [pd.DataFrame, pa.table])
def test_a_stream_of_frames_equals_one_fit(wrap, capsys):
    frames = [
        (wrap(dict(zip("abcdefghijkl", x.T, strict=True))), pa.array(y)) for x, y in batches(250)
    ]
    model = clone(MODEL).set_params(verbose=True).fit(X[:9], Y[:9])
    model.fit_stream([(X[:0], Y[:0]), *frames])
    np.testing.assert_array_equal(model.coef_, EXPECTED)
    assert "900row" in capsys.readouterr().err


def test_a_refused_batch_keeps_those_before_it():
    model = clone(MODEL)
    with pytest.raises(ValueError, match=r"batch 9: .*11 features"):
        model.fit_stream([*batches(100), (X[:, 1:], Y)])
    for stream, message in ([], "no rows"), ([X], "batch 0"), ([(X * np.nan, Y)], "NaN"):
        with pytest.raises(ValueError, match=message):
            model.fit_stream(stream)
    np.testing.assert_array_equal(model.coef_, EXPECTED)


def test_a_killed_job_resumes_at_the_right_row(tmp_path):
    options = dict(checkpoint=tmp_path / "checkpoint", checkpoint_rows=150)
    with pytest.raises(ConnectionError):
        clone(MODEL).fit_stream(batches(100, fail_at=500), **options)
    assert rg.load(options["checkpoint"]).n_samples_seen_ == 400
    for model, stream, message in [
        (clone(MODEL), batches(70, y=1 - Y), "other targets"),
        (clone(MODEL), [(X[:50], Y[:50])], "more rows"),
        (clone(MODEL).set_params(alpha=1), batches(70), "parameters"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit_stream(stream, **options)
        assert not hasattr(model, "coef_")
    for _ in range(2):
        model = clone(MODEL).fit_stream(batches(70), **options)
        np.testing.assert_array_equal(model.coef_, EXPECTED)
        assert model.n_samples_seen_ == 900


@pytest.mark.parametrize(
    "model", [MODEL, rg.OnlineSVMClassifier(), rg.OnlineLogisticRegressionClassifier()]
)
def test_only_a_stream_of_files_widens_a_model(model, tmp_path):
    growing, paths = np.tril(X, -300), [str(tmp_path / "a"), str(tmp_path / "b")]
    dump_svmlight_file(growing[:305], Y[:305], paths[0])
    dump_svmlight_file(growing[305:], Y[305:], paths[1])
    stream = rg.io.stream_svmlight(paths, batch_bytes=300)
    streamed = clone(model).fit_stream(stream)
    np.testing.assert_allclose(streamed.coef_, clone(model).fit(growing, Y).coef_, atol=1e-10)
    with pytest.raises(ValueError, match="features"):
        clone(model).fit_stream(list(stream))
    with pytest.raises(ValueError, match="features"):
        streamed.partial_fit(sparse.csr_array((1, 13)), [1])


@storages
@pytest.mark.parametrize(
    ("model", "grid", "scoring", "data"),
    [
        (rg.OnlineSVMClassifier(), {"lbd": [1e-6, 1e-5, 0.1, 1, 9]}, None, (X, Y)),
        (rg.OnlineLogisticRegressionClassifier(), {"lbd": [0.1, 1]}, "roc_auc", (X, Y)),
        (
            rg.OnlineLogisticRegressionClassifier(),
            {"lbd": [1e-3, 0.3, 0.5, 0.7, 1, 2, 30, 1e4, 1e12]},
            "roc_auc",
            (X, Y),
        ),
        (MODEL, {"shuffle": [False, True], "n_epochs": [1, 3]}, "neg_log_loss", (X, Y)),
        (MODEL, {"loss": ["hinge", "logistic"]}, "f1", (X, Y)),
        (rg.OnlineGLMClassifier(), {"step": ["auto", 0.1]}, None, load_iris(return_X_y=True)),
        (rg.OnlineGLMRegressor("poisson"), {"step": ["auto", 0.1]}, None, sample("poisson", 300)),
    ],
)
def test_a_search_has_grid_search_cvs_results(model, grid, scoring, data, store):
    X, y = store(data[0]), data[1]
    ours = rg.OnlineSearchCV(model, grid, cv=3, scoring=scoring).fit(X, y)
    folds = (ms.StratifiedKFold if is_classifier(model) else ms.KFold)(
        3, shuffle=True, random_state=0
    )
    theirs = ms.GridSearchCV(model, grid, cv=folds, scoring=scoring).fit(X, y)
    for key in "split1_test_score", "mean_test_score", "std_test_score", "rank_test_score":
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-12)
    assert ours.best_params_ == theirs.best_params_
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert pd.DataFrame(ours.cv_results_).params.tolist() == theirs.cv_results_["params"]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_random_search_draws_what_scikit_learn_draws(n_jobs):
    model, options = (
        rg.OnlineSVMClassifier(),
        dict(cv=ms.StratifiedKFold(3), n_iter=30, random_state=1),
    )
    space = {"lbd": stats.uniform(0.01, 5), "average": [False, True]}
    ours = rg.OnlineSearchCV(model, space, n_jobs=n_jobs, **options).fit(X, Y)
    theirs = ms.RandomizedSearchCV(model, space, **options).fit(X, Y)
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"]
    )


def test_a_search_on_a_stream_picks_the_least_progressive_loss():
    alphas = [1, 1e-3, 0.1]
    search = rg.OnlineSearchCV(MODEL, {"alpha": alphas}).fit_stream(batches(100))
    losses = [clone(MODEL).set_params(alpha=a).fit(X, Y).progressive_loss_ for a in alphas]
    assert (-search.cv_results_["mean_test_score"]).tolist() == losses
    assert search.best_params_ == {"alpha": alphas[np.argmin(losses)]}
    with pytest.raises(ValueError, match="vary the loss"):
        rg.OnlineSearchCV(MODEL, {"loss": ["hinge", "logistic"]}).fit_stream(batches(100))
    with pytest.raises(ValueError, match="lambda"):
        rg.OnlineSearchCV(MODEL, {"lambda": [1]}).fit(X, Y)


def test_a_learning_curve_equals_fits_on_prefixes():
    model = rg.OnlineSVMClassifier(0.1)
    curve = rg.online_learning_curve(model, X[:700], Y[:700], X[700:], Y[700:], 6, n_shuffles=2)
    assert curve.sizes.tolist() == [1, 4, 14, 51, 189, 700]
    generator = np.random.RandomState(0)
    for scores in curve.scores:
        order = generator.permutation(700)
        fits = (clone(model).partial_fit(X[order[:k]], Y[order[:k]], [0, 1]) for k in curve.sizes)
        np.testing.assert_allclose(scores, [fit.score(X[700:], Y[700:]) for fit in fits])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": True, "n_epochs": 2, "shuffle": True}])
def test_candidates_that_share_a_vector_score_as_lone_ones(store, options):
    X, y = sample("logistic", 300, 70, density=0.3)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    model, grid = rg.OnlineSVMClassifier(**options), {"lbd": np.geomspace(1e-3, 1e6, 61)}

    def margin(model, X, y, sample_weight=None):
        return np.mean(model.decision_function(X) * (2 * y - 1))

    train, test = np.arange(200), np.arange(200, 300)
    search = rg.OnlineSearchCV(model, grid, cv=[(train, test)], scoring=margin)
    search.fit(store(X), y, sample_weight=weights)
    alone = [
        margin(model.set_params(lbd=lbd).fit(X[train], y[train], weights[train]), X[test], y[test])
        for lbd in grid["lbd"]
    ]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], alone, rtol=1e-9)


def test_a_checkpoint_that_has_gone_its_own_way_is_refused(tmp_path):
    path = tmp_path / "model"
    clone(MODEL).fit_stream(batches(300), checkpoint=path)
    with pytest.raises(ValueError, match="classes"):
        clone(MODEL).fit_stream(batches(300), [0, 1, 2], checkpoint=path)
    rg.load(path).partial_fit(X, Y).save(path)
    with pytest.raises(ValueError, match="other rows"):
        clone(MODEL).fit_stream(batches(300), checkpoint=path)


def test_a_search_scores_an_unseen_label_as_a_miss():
    search = rg.OnlineSearchCV(MODEL, {"alpha": [1e-3]}).fit(X, Y)
    assert search.score(X, np.full(900, 7)) == 0


@pytest.mark.parametrize("name", ["model[1]", "m" * 230], ids=["short", "long"])
@pytest.mark.parametrize("saves", [0, 1])
def test_resuming_removes_what_a_killed_save_left(saves, name, tmp_path):
    source = f"""if True:
        import itertools, os, sys
        import rustglm as rg
        calls = itertools.count()
        os.fsync = lambda _: next(calls) == {saves} and os._exit(9)
        stream = [([[1.0]], [2.0])] * 3
        rg.OnlineGLMRegressor().fit_stream(stream, checkpoint=sys.argv[1], checkpoint_rows=1)
    """
    path, others = tmp_path / name, tmp_path / f".other.{'0' * 32}.partial"
    assert subprocess.run([sys.executable, "-c", source, path]).returncode == 9
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    others.touch()
    model = rg.OnlineGLMRegressor().fit_stream([([[1.0]], [2.0])] * 3, checkpoint=path)
    assert model.n_samples_seen_ == 3
    assert set(tmp_path.iterdir()) == {path, others}


@pytest.mark.parametrize("scale", [1, 1e12])
@pytest.mark.parametrize("kind", [rg.OnlineSVMClassifier, rg.OnlineLogisticRegressionClassifier])
def test_candidates_that_take_dense_rows_together_score_as_lone_ones(kind, scale):
    X, y = sample("logistic", 1003, 21)
    X, model = scale * X, kind(fit_intercept=True, step=0.3)
    grid, folds = {"lbd": np.geomspace(1e-3, 10, 20)}, [(np.arange(803), np.arange(803, 1003))]
    for scoring in None, lambda model, X, y: np.abs(model.w).sum() + model.intercept_[0]:
        ours, theirs = (
            search(model, grid, cv=folds, scoring=scoring).fit(X, y).cv_results_["mean_test_score"]
            for search in (rg.OnlineSearchCV, ms.GridSearchCV)
        )
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)
