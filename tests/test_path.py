import pickle

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from sklearn.exceptions import ConvergenceWarning
from support import LOSSES, TOY_A, TOY_B, Objective, estimator, sample, storages


@storages
@pytest.mark.parametrize("shape", [(300, 12), (50, 200), (30, 1000)], ids=str)
@pytest.mark.parametrize("penalty", ["l1", "l2", "elasticnet"])
@pytest.mark.parametrize("loss", LOSSES)
def test_alphas_along_a_path_are_optimal(loss, penalty, shape, store):
    X, y = sample(loss, *shape, density=0.3)
    path = rg.glm_path(store(X), y, loss=loss, penalty=penalty)
    assert path.converged.all()
    assert path.coefs.shape == (100, shape[1])
    for k in 42, 99:
        objective = Objective(X, y, loss, penalty, path.alphas[k])
        objective.check(path.coefs[k], path.intercepts[k], path.gaps[k])


@storages
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"standardize": True, "penalty": "elasticnet", "l1_ratio": 0.3},
        {"penalty_factor": np.array([0, 0, 2, np.inf, 1, 1, 1, 1])},
        {"bounds": (np.r_[[0] * 4, [-np.inf] * 4], np.r_[[np.inf] * 4, [0] * 4])},
        {"sample_weight": np.arange(80) % 4, "offset": np.cos(np.arange(80))},
    ],
    ids=lambda options: ",".join(options),
)
def test_the_grid_starts_at_the_true_alpha_max(loss, options, store):
    X, y = sample(loss)
    penalised = np.broadcast_to(options.get("penalty_factor", 1), 8) > 0
    path = rg.glm_path(store(X), y, loss=loss, alphas=2, alpha_min_ratio=0.9999, **options)
    assert not path.coefs[0, penalised].any()
    assert path.coefs[1, penalised].any()
    objective = Objective(X, y, loss, alpha=path.alphas[0], **{"penalty": "l1"} | options)
    objective.check(path.coefs[0], path.intercepts[0], path.gaps[0])


@storages
@pytest.mark.parametrize(
    ("X", "y", "options", "expected"),
    [
        (*TOY_A, dict(loss="squared"), 10),
        (*TOY_A, dict(loss="squared", sample_weight=[3, 1, 1, 1]), 32 / 3),
        (*TOY_B, dict(loss="logistic"), 1 / 8),
        (np.array([[10.0], [10], [10], [11]]), [0, 0, 0, 1], dict(loss="logistic"), 3 / 16),
    ],
)
def test_known_alpha_max(X, y, options, expected, store):
    assert rg.glm_path(store(X), y, **options).alphas[0] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("shape", "ratio"), [((80, 8), 1e-4), ((8, 8), 1e-2)])
def test_the_default_span_of_the_grid(shape, ratio):
    X, y = sample("squared", *shape)
    lasso = rg.glm_path(X, y, loss="squared").alphas
    ridge = rg.glm_path(X, y, loss="squared", penalty="l2").alphas
    np.testing.assert_allclose(lasso, lasso[0] * np.geomspace(1, ratio, 100))
    np.testing.assert_allclose(ridge[[0, -1]], [1000 * lasso[0], lasso[-1]])


@pytest.mark.parametrize("loss", LOSSES)
def test_given_alphas_come_back_in_their_order(loss):
    X, y = sample(loss)
    alphas = [0.01, 100, 0, 0.1, 0.01, 0.012, 0.011, 1e-9]
    path = rg.glm_path(X, y, loss=loss, alphas=alphas, tol=1e-12)
    assert path.alphas.tolist() == alphas
    for k, alpha in enumerate(alphas):
        model = estimator(loss, penalty="l1", alpha=alpha, tol=1e-12).fit(X, y)
        np.testing.assert_allclose(path.coefs[k], np.ravel(model.coef_), atol=1e-5)
        np.testing.assert_allclose(path.predict(X)[k], model.predict(X), atol=1e-4)


def test_a_short_path_keeps_every_result_and_warns_once():
    X, y = sample("logistic", 80, 200)
    with pytest.warns(ConvergenceWarning, match="20 of 20 fits.*max_iter=1") as caught:
        path = rg.glm_path(X, y, loss="logistic", alphas=np.geomspace(1e-3, 1e-4, 20), max_iter=1)
    assert len(caught) == 1
    assert path.converged.tolist() == [False] * 20
    assert np.isfinite(path.coefs).all()


def test_a_constant_target_gives_a_path_of_zeros():
    path = rg.glm_path(sample("squared")[0], np.full(80, 0.1), loss="squared")
    assert np.abs(path.coefs).max() < 1e-12
    np.testing.assert_allclose(path.intercepts, 0.1)


def test_a_path_keeps_labels_names_and_its_need_for_an_offset():
    X, y = sample("logistic")
    frame, labels = pd.DataFrame(X, columns=list("abcdefgh")), np.where(y, "yes", "no")
    path = rg.glm_path(frame, labels, loss="logistic", alphas=11, offset=np.zeros(80))
    path = pickle.loads(pickle.dumps(path))
    assert path.classes.tolist() == ["no", "yes"]
    z = path.coefs @ X.T + path.intercepts[:, None] + 1
    np.testing.assert_allclose(path.predict_proba(frame, offset=1)[..., 1], 1 / (1 + np.exp(-z)))
    np.testing.assert_array_equal(path.predict(frame, offset=1), np.where(z > 0, "yes", "no"))
    with pytest.raises(ValueError, match="offset"):
        path.predict(frame)
    with pytest.raises(ValueError, match="feature names"):
        path.predict(frame[list("bacdefgh")], offset=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(alphas=0), "alphas"),
        (dict(alphas=0.1), "alphas"),
        (dict(alphas=10**9), "alphas"),
        (dict(alphas=[]), "alphas"),
        (dict(alphas=[1, -1]), r"alphas\[1\]"),
        (dict(alphas=[1, np.nan]), r"alphas\[1\]"),
        (dict(alphas=[1], alpha_min_ratio=0.1), "alpha_min_ratio"),
        (dict(alpha_min_ratio=0), "alpha_min_ratio"),
        (dict(penalty="none"), "penalty"),
        (dict(class_weight="balanced"), "class_weight"),
    ],
)
def test_bad_grids(options, message):
    with pytest.raises(ValueError, match=message):
        rg.glm_path(*TOY_A, loss="squared", **options)
