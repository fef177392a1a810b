"""The online learners against plain loops and batch optima."""

import pickle

import numpy as np
import pytest
import rustglm as rg
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.svm import SVC
from support import LOSSES, TOY_A, Objective, data_file, fitted, l1_projection, sample, storages

X, Y = sample("logistic", 1500, 21, density=0.3)
SIGNS = 2 * Y - 1
RULES = [
    dict(),
    dict(penalty="l1", alpha=0.01),
    dict(penalty="l2", alpha=0.1),
    dict(penalty="elasticnet", alpha=0.02),
    dict(penalty="l1_ball", radius=0.5),
    dict(penalty="l2_ball", radius=0.3),
]
rules = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.get("penalty", "none"))


def online(loss, **options):
    classifies = loss in ("logistic", "hinge")
    return (rg.OnlineGLMClassifier if classifies else rg.OnlineGLMRegressor)(loss, **options)


def bits(model):
    return np.r_[*fitted(model), model.progressive_loss_].tobytes()


def svm_step(w, x, y, eta, lbd):
    w = w + eta * y * x * (y * w @ x < 1)
    return w / max(1, np.linalg.norm(w) * np.sqrt(lbd))


def logistic_step(w, x, y, eta, lbd):
    return l1_projection(w + eta * y * x * expit(-y * w @ x), 1 / lbd**2)


@storages
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("lbd", [1e-4, 0.3, 1, 100])
@pytest.mark.parametrize(
    ("learner", "step"),
    [(rg.OnlineSVMClassifier, svm_step), (rg.OnlineLogisticRegressionClassifier, logistic_step)],
)
def test_the_classic_learners_equal_a_plain_loop(learner, step, lbd, average, store):
    iterates = [np.zeros(21)]
    for t, (x, y) in enumerate(zip(X, SIGNS, strict=True), 1):
        iterates.append(step(iterates[-1], x, y, t**-0.5, lbd))
    model = learner(lbd, average=average).fit(store(X), np.where(Y, "yes", "no"))
    expected = np.mean(iterates[1:], axis=0) if average else iterates[-1]
    np.testing.assert_allclose(
        model.w, expected, rtol=0, atol=1e-9 * min(1, np.abs(expected).max())
    )
    margins = SIGNS * np.einsum("ij,ij->i", X, iterates[:-1])
    losses = np.maximum(1 - margins, 0) if step is svm_step else np.logaddexp(0, -margins)
    assert model.progressive_loss_ == pytest.approx(losses.mean(), rel=1e-9)


def test_the_svm_on_adult():
    X, y = rg.io.read_svmlight(data_file("binary/adult/adult.trn.bz2"))
    test = load_svmlight_file(data_file("binary/adult/adult.tst.bz2"), n_features=123)
    assert round(rg.OnlineSVMClassifier(lbd=0.01).fit(X, y).score(*test), 5) == 0.84995


def test_a_single_row_and_a_score_of_zero():
    model = rg.OnlineSVMClassifier().fit([[0.5, 0]], [-1])
    assert model.classes_.tolist() == [-1, 1]
    assert model.coef_.tolist() == [[-0.5, 0]]
    assert model.predict([[0, 1], [-1, 0]]).tolist() == [-1, 1]
    assert not hasattr(model, "predict_proba")
    with pytest.raises(ValueError, match="classes="):
        rg.OnlineSVMClassifier().fit([[0.5, 0]], ["spam"])
    model = rg.OnlineLogisticRegressionClassifier().partial_fit([[1.0]], ["b"], classes=["b", "a"])
    np.testing.assert_allclose(model.predict_proba([[1.0]]), [[expit(-0.5), expit(0.5)]])


@rules
@storages
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("step", ["auto", 3.0])
@pytest.mark.parametrize("loss", [*LOSSES, "hinge"])
def test_chunks_saves_and_reads_change_no_bit(loss, step, average, rule, store, tmp_path):
    options = dict(step=step, average=average, shuffle=False, **rule)
    given, weights = store(X), np.arange(1500) % 3 * 0.5
    whole, pieces = online(loss, **options).fit(given, Y, weights), online(loss, **options)
    classes = getattr(whole, "classes_", None)
    for start, end in zip(cuts := [0, 1, 2, 7, 12, 400, 401, 1111], [*cuts[1:], 1500], strict=True):
        pieces.partial_fit(given[start:end], Y[start:end], classes, weights[start:end])
        np.testing.assert_allclose(pieces.predict(given[:1]), pieces.predict(given[:50])[:1])
        if end == 400:
            pieces.save(tmp_path / "model")
            pieces = rg.load(tmp_path / "model")
        if end == 1111:
            pieces = pickle.loads(pickle.dumps(pieces))
    assert bits(pieces) == bits(whole)
    assert pieces.n_samples_seen_ == 1500


@rules
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("step", ["auto", 0.1])
def test_storage_changes_only_rounding(rule, step, average):
    model = online("squared", step=step, average=average, n_epochs=2, **rule)
    given, y = X.astype(np.float32), X[:, 0] + 100
    expected = np.hstack(fitted(model.fit(given.astype(float), y)))
    for store in np.asfortranarray, np.asarray, sparse.csr_array, sparse.csc_array:
        np.testing.assert_allclose(
            np.hstack(fitted(model.fit(store(given), y))), expected, atol=1e-8
        )


@rules
def test_dense_and_sparse_batches_can_alternate(rule):
    whole, mixed = (online("logistic", shuffle=False, average=True, **rule) for _ in range(2))
    for start in range(0, 1500, 100):
        store = sparse.csr_array if start % 200 else np.asarray
        mixed.partial_fit(store(X[start : start + 100]), Y[start : start + 100])
    np.testing.assert_allclose(mixed.coef_, whole.fit(X, Y).coef_, atol=1e-9)


@storages
@pytest.mark.parametrize("loss", LOSSES)
def test_the_automatic_step_ignores_the_scale_of_columns(loss, store):
    scales = np.geomspace(1e-8, 1e8, 21)
    scaled = online(loss).fit(store(X * scales), Y)
    np.testing.assert_allclose(
        scaled.coef_ * scales, online(loss).fit(store(X), Y).coef_, atol=1e-9
    )


@storages
@pytest.mark.parametrize("rule", RULES[:4], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_many_epochs_approach_the_batch_optimum(loss, rule, store):
    X, y = sample(loss, 300, density=0.4)
    weights = 1.0 + np.arange(300) % 3
    model = online(loss, n_epochs=400, average=True, **rule).fit(store(X), y, weights)
    objective = Objective(X, y, loss, sample_weight=weights, **{"penalty": "none"} | rule)
    assert objective(*fitted(model)) / objective.minimum() < 1.002


@pytest.mark.parametrize(("ball", "penalty"), [("l1_ball", "l1"), ("l2_ball", "l2")])
def test_a_ball_reaches_the_optimum_of_its_penalty(ball, penalty):
    batch = rg.GLMClassifier(penalty=penalty, alpha=0.03, tol=1e-12).fit(X, Y)
    radius, loss = np.linalg.norm(batch.coef_[0], int(penalty[1])), Objective(X, Y, "logistic")
    model = online("logistic", penalty=ball, radius=radius, n_epochs=1000, average=True).fit(X, Y)
    assert 1 - 1e-9 < loss(*fitted(model)) / loss(*fitted(batch)) < 1.002


def test_the_hinge_loss_reaches_libsvms_optimum():
    def objective(model):
        w, b = fitted(model)
        return np.maximum(1 - SIGNS * (X @ w + b), 0).mean() + 0.1 * w @ w / 2

    model = online("hinge", penalty="l2", alpha=0.1, n_epochs=200, average=True).fit(X, Y)
    assert objective(model) / objective(SVC(kernel="linear", C=1 / 150).fit(X, Y)) < 1.002


def test_several_classes_are_each_learnt_against_the_rest():
    X, y = load_iris(return_X_y=True)
    model = rg.OnlineGLMClassifier(n_epochs=200).fit(X, np.array(["a", "b", "c"])[y])
    for k in range(3):
        single = rg.OnlineGLMClassifier(n_epochs=200).fit(X, y == k)
        np.testing.assert_array_equal(model.coef_[k], single.w)
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1)
    assert model.score(X, np.array(["a", "b", "c"])[y]) > 0.8


@storages
@pytest.mark.parametrize("rule", [*RULES, dict(penalty="l2", alpha=10)], ids=str)
@pytest.mark.parametrize("step", ["auto", 1, 1e9])
@pytest.mark.parametrize("scale", [1e-120, 1, 1e49])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_no_step_diverges(loss, scale, step, rule, store):
    X, y = TOY_A
    model = online(loss, step=step, n_epochs=50, **rule).fit(store(X * scale), y + 1)
    assert np.isfinite(np.hstack(fitted(model))).all()


@storages
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (dict(X=X[:600, 1:]), "20 features"),
        (dict(X=np.vstack([X[:599], X[:1] * np.nan])), "NaN or infinity at row 599"),
        (dict(X=np.vstack([X[:599], X[:1] + 1e200])), "row 599"),
        (dict(y=np.r_[Y[:599], 7]), r"y\[599\]"),
        (dict(y=np.r_[Y[:599], np.nan]), r"y\[599\]"),
        (dict(y=["a"] * 600), "one of the classes"),
        (dict(sample_weight=np.r_[np.ones(599), -1]), r"sample_weight\[599\]"),
        (dict(classes=[0, 2]), "classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_batch_changes_nothing(fault, message, store):
    model = rg.OnlineGLMClassifier().fit(X, Y)
    before, batch = pickle.dumps(model), dict(X=X[:600], y=Y[:600]) | fault
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**batch | {"X": store(batch["X"])})
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(penalty="l1"), "needs alpha"),
        (dict(penalty="l1_ball"), "needs radius"),
        (dict(penalty="l2_ball", radius=0), "radius"),
        (dict(radius=1), "radius has no effect"),
        (dict(penalty="l2_ball", radius=1, alpha=1), "alpha has no effect"),
        (dict(step="fast"), "step"),
        (dict(step=0), "step"),
        (dict(n_epochs=0), "n_epochs"),
        (dict(loss="squared"), "loss"),
    ],
)
def test_a_bad_option_is_named_and_the_earlier_fit_survives(options, message):
    model = rg.OnlineGLMClassifier().fit(X, Y)
    before = bits(model)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, Y)
    assert bits(model) == before


def test_partial_fit_refuses_changed_parameters():
    with pytest.raises(ValueError, match="parameters have changed"):
        rg.OnlineSVMClassifier().fit(X, Y).set_params(lbd=2).partial_fit(X, Y)


@rules
def test_ten_million_columns(rule):
    columns = np.arange(21) * 476_000
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (1500, 10**7))
    model = online("logistic", shuffle=False, **rule)
    for row in range(1500):
        model.partial_fit(wide[[row]], Y[[row]], [0, 1])
    expected = online("logistic", shuffle=False, **rule).fit(narrow, Y)
    np.testing.assert_allclose(model.w[columns], expected.w, atol=1e-9)


@pytest.mark.parametrize("lbd", [0.05, 0.5, 3])
def test_a_long_sparse_stream_in_the_l1_ball_equals_a_plain_loop(lbd):
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 900), density=0.03, format="csr", rng=rng)
    signs, w = np.sign(X @ rng.normal(size=900) + 1e-9), np.zeros(900)
    for t, (x, y) in enumerate(zip(X.toarray(), signs, strict=True), 1):
        w = logistic_step(w, x, y, t**-0.5, lbd)
    model = rg.OnlineLogisticRegressionClassifier(lbd).fit(X, signs)
    np.testing.assert_allclose(model.w, w, atol=1e-9)
