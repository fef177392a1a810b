"""Every loss with every penalty."""

import numpy as np
import pytest
import rustglm as rg
from rustglm import losses as L
from rustglm.penalties import Slope
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import TOY_D, storages
from table import MARGINS, PENALTIES, REGRESSIONS, Oracle, as_loss, draw, model_for, options_for

CASES = [(loss, 2) for loss in MARGINS + REGRESSIONS] + [("logistic", 3), ("hinge", 3)]
cases = pytest.mark.parametrize(("loss", "classes"), CASES, ids=str)
ONLINE = [
    loss
    for loss in MARGINS + REGRESSIONS
    if as_loss(loss)._learns_online and not as_loss(loss)._constrains_domain
]
BLOCKED = ["group", "sparse_group", "tv", "slope", "binarsity"]


def check(X, y, loss, weights=None, offset=None, **options):
    model = model_for(loss, **options).fit(X, y, weights, offset)
    assert model.converged_
    oracle = Oracle(
        X, y, loss, sample_weight=weights, offset=0 if offset is None else offset, **options
    )
    oracle.check(model.coef_, model.intercept_, model.gap_)
    return model


@storages
@pytest.mark.parametrize("penalty", PENALTIES)
@cases
def test_defaults_reach_the_optimum(loss, classes, penalty, store):
    X, y, weights, groups = draw(loss, classes=classes)
    check(store(X), y, loss, weights, **options_for(penalty, groups, 0.02))


@pytest.mark.parametrize("penalty", PENALTIES[1:])
@cases
def test_wide_and_raw_columns_reach_the_optimum(loss, classes, penalty):
    for shape, alpha in ((30, 45), 1e-3), ((200, 12), 1e-4):
        X, y, weights, groups = draw(loss, *shape, seed=1, classes=classes)
        rng = np.random.default_rng(1)
        X = X * 10 ** rng.uniform(-2, 2, shape[1]) + rng.choice([0, 0, 100], shape[1])
        options = options_for(penalty, groups, alpha)
        model = model_for(loss, **options).fit(X, y, weights)
        assert model.converged_
        oracle = Oracle(X, y, loss, sample_weight=weights, **options)
        oracle.check(model.coef_, model.intercept_, model.gap_, oracle.null_value())


@pytest.mark.parametrize("penalty", ["l1", "l2", *BLOCKED[:-1]])
@pytest.mark.parametrize(("loss", "classes"), [("logistic", 3), ("hinge", 2), ("gamma", 2)])
def test_options_are_honoured(loss, classes, penalty):
    X, y, weights, groups = draw(loss, 90, seed=2, classes=classes)
    options = options_for(penalty, groups, 0.02) | dict(standardize=True)
    if penalty not in ("tv", "slope"):
        options["penalty_factor"] = np.array([0, 0.5, 2])[groups]
    if penalty in ("l1", "l2"):
        options["bounds"] = -0.1, 0.4
    if penalty == "sparse_group":
        options["l1_ratio"] = 0.8
    offset = None if classes > 2 else np.linspace(-0.5, 0.5, len(y))
    check(X, y, loss, weights, offset, **options)
    check(X, y, loss, fit_intercept=False, **options)


@pytest.mark.parametrize(
    ("penalty", "option", "value"),
    [
        *((penalty, "bounds", (0, 1)) for penalty in BLOCKED),
        *((penalty, "penalty_factor", 2) for penalty in BLOCKED[2:]),
        *((penalty, "l1_ratio", 0.3) for penalty in BLOCKED if penalty != "sparse_group"),
        ("tv", "feature_groups", np.zeros(9)),
        (Slope(), "feature_groups", np.zeros(9)),
        ("binarsity", "standardize", True),
        ("group", "penalty_factor", np.arange(9)),
        ("group", "feature_groups", None),
        ("group", "feature_groups", [0, 1]),
        ("group", "feature_groups", [0, np.nan] * 4 + [0]),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(penalty, option, value):
    X, y, _, groups = draw("squared")
    with pytest.raises(ValueError, match=option):
        rg.GLMRegressor(**options_for(penalty, groups, 0.1) | {option: value}).fit(X, y)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: L.Huber(0), "threshold"),
        (lambda: L.Quantile(1), "quantile"),
        (lambda: L.Tweedie(3), "power"),
        (lambda: L.Tweedie(0.5), "power"),
        (lambda: L.Tweedie(True), "power"),
        (lambda: L.SmoothedHinge(2), "smoothness"),
        (lambda: L.Poisson("sqrt"), "link"),
        (lambda: Slope(0), "fdr"),
        (lambda: rg.GLMRegressor("gamma").fit([[1], [2]], [1, 0]), "positive"),
        (lambda: rg.GLMRegressor(L.Hinge()).fit([[1], [2]], [1, 0]), "loss"),
        (lambda: rg.GLMClassifier().fit(np.eye(3), [0, 1, 2], offset=1), "offset"),
    ],
)
def test_bad_parameters_are_named(make, name):
    with pytest.raises(ValueError, match=name):
        make()


@pytest.mark.parametrize("seed", range(8))
def test_every_class_is_level_where_a_grid_starts(seed):
    X, y, _, _ = draw("hinge", seed=seed, classes=3)
    assert not np.diff(rg.glm_path(X, y, loss="hinge", penalty="tv", alphas=1).coefs).any()


@pytest.mark.parametrize("penalty", ["l1", *BLOCKED])
@cases
def test_a_grid_starts_where_the_fit_leaves_rest(loss, classes, penalty):
    X, y, weights, groups = draw(loss, seed=3, classes=classes)
    options = options_for(penalty, groups, None)
    grid = dict(alphas=4, alpha_min_ratio=0.1)
    path = rg.glm_path(X, y, loss=loss, sample_weight=weights, **grid, **options)
    below = model_for(loss, alpha=0.97 * path.alphas[0], tol=1e-8, **options).fit(X, y, weights)
    penalised = np.diff if penalty == "tv" else np.asarray
    assert not penalised(path.coefs[0]).any()
    assert penalised(below.coef_).any()
    assert path.converged.all()
    oracle = Oracle(X, y, loss, alpha=path.alphas[-1], sample_weight=weights, **options)
    oracle.check(path.coefs[-1], path.intercepts[-1], path.gaps[-1])


@pytest.mark.parametrize(("loss", "classes"), [("logistic", 4), ("hinge", 3), (L.Quantile(0.3), 2)])
@pytest.mark.parametrize("penalty", ["l2", "group"])
def test_cross_validation_scores_as_separate_fits_do(loss, classes, penalty):
    from sklearn.model_selection import KFold, cross_val_score

    X, y, _, groups = draw(loss, 120, classes=classes)
    options = options_for(penalty, groups, None) | dict(tol=1e-9)
    if as_loss(loss).classifies:
        options["class_weight"] = "balanced"
    scoring = {"logistic": "neg_log_loss", "hinge": "accuracy"}.get(loss, "neg_mean_absolute_error")
    search = model_for(loss, cv=True, alphas=[0.02, 0.003], scoring=scoring, **options)
    found = search.set_params(cv=KFold(3)).fit(X, y).cv_results_["mean_test_score"]
    models = [model_for(loss, alpha=alpha, **options) for alpha in search.alphas_]
    expected = [
        cross_val_score(model, X, y, cv=KFold(3), scoring=scoring).mean() for model in models
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("correlation", [0, 0.98])
def test_a_wide_group_path_meets_its_optimality_conditions(correlation):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 300)) * (1 - correlation) + rng.standard_normal((60, 1))
    y, groups = X[:, :12].sum(axis=1) + rng.standard_normal(60), np.arange(300) // 4
    path = rg.glm_path(X, y, loss="squared", penalty="group", feature_groups=groups, tol=1e-9)
    residuals = y - path.predict(X)
    pulls = (residuals @ X / 60 / (2 * path.alphas[:, None])).reshape(100, -1, 4)
    w = path.coefs.reshape(100, -1, 4)
    sizes = np.linalg.norm(w, axis=2)
    assert np.linalg.norm(pulls, axis=2).max() < 1 + 1e-6
    np.testing.assert_allclose(pulls[sizes > 0], w[sizes > 0] / sizes[sizes > 0, None], atol=1e-4)


def test_one_feature_groups_give_the_lasso():
    model = rg.GLMRegressor(penalty="group", alpha=0.1, feature_groups=["b", "a"]).fit(*TOY_D)
    np.testing.assert_allclose(model.coef_, [0.8, -0.7], atol=1e-9)


@storages
@pytest.mark.parametrize("alpha", [None, 0.0])
def test_a_multinomial_is_scikit_learns(alpha, store):
    from sklearn.linear_model import LogisticRegression

    X, y, _, _ = draw("logistic", 600, 5, classes=11)
    labels = np.array(list("kjihgfedcba"))[y.astype(int)]
    ours = rg.GLMClassifier(alpha=alpha, tol=1e-12).fit(store(X), labels)
    theirs = LogisticRegression(
        C=1 if alpha is None else np.inf, solver="newton-cg", tol=1e-12
    ).fit(X, labels)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert (ours.predict(X) == theirs.predict(X)).all()


def test_a_multinomial_group_spans_the_classes():
    X, y, _, _ = draw("logistic", 200, 20, classes=4)
    path = rg.glm_path(X, y, loss="logistic", penalty="group", alphas=10, alpha_min_ratio=0.1)
    assert path.coefs.shape == (10, 4, 20)
    assert path.predict_proba(X).shape == (10, 200, 4)
    kept = path.coefs != 0
    assert (kept.all(axis=1) == kept.any(axis=1)).all()
    assert 0 < kept[3].sum() < kept[3].size


def test_extreme_class_scores_and_separable_classes():
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = rg.GLMClassifier(penalty="none").fit([[0.0], [1], [2]], [0, 1, 2])
    model.coef_, model.intercept_ = np.zeros((3, 1)), np.array([-2000.0, -3000, -4000])
    assert model.predict_proba([[0]]).tolist() == [[1, 0, 0]]
    assert model.predict_log_proba([[0]]).tolist() == [[0, -1000, -2000]]
    assert not hasattr(rg.GLMClassifier("hinge"), "predict_proba")


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    "loss", ["hinge", "quadratic_hinge", "absolute", L.EpsilonInsensitive(0.3)]
)
def test_a_ridge_on_wide_sparse_rows(loss, intercept):
    X = sparse.random(400, 900, 0.02, "csr", random_state=0)
    y = X @ np.random.default_rng(0).standard_normal(900)
    y = y > 0.3 if as_loss(loss).classifies else y
    weights = np.arange(400) % 3.0
    check(X, y, loss, weights, penalty="l2", alpha=3e-3, fit_intercept=intercept, standardize=False)


@pytest.mark.parametrize(("loss", "classes"), [("logistic", 5), ("hinge", 3), ("quantile", 2)])
@pytest.mark.parametrize("penalty", ["l2", "group", "tv"])
def test_threads_change_no_bit(loss, classes, penalty):
    X, y, _, groups = draw(loss, 4000, 30, classes=classes)
    fits = [
        model_for(loss, n_jobs=n, **options_for(penalty, groups, 0.01)).fit(X, y) for n in (1, 3)
    ]
    assert np.array_equal(fits[0].coef_, fits[1].coef_)


@pytest.mark.parametrize("loss", ONLINE, ids=str)
def test_online_learners_approach_the_optimum(loss, tmp_path):
    X, y, _, _ = draw(loss, 500, 6)
    kind = rg.OnlineGLMClassifier if as_loss(loss).classifies else rg.OnlineGLMRegressor
    model = kind(loss, "l2", 0.01, n_epochs=60, average=True).fit(X, y)
    oracle = Oracle(X, y, loss, "l2", 0.01)
    assert oracle(model.coef_, model.intercept_) < 1.01 * oracle.minimum()
    model.save(tmp_path / "model")
    assert np.array_equal(
        rg.load(tmp_path / "model").partial_fit(X, y).w, model.partial_fit(X, y).w
    )


def test_the_identity_link_has_no_online_step():
    with pytest.raises(ValueError, match="GLMRegressor"):
        rg.OnlineGLMRegressor(L.Poisson("identity")).fit([[1.0]], [1])


def test_objects_and_classes_are_saved(tmp_path):
    X, y, _, _ = draw("hinge", classes=3)
    model = rg.GLMClassifierCV(L.SmoothedHinge(0.5), Slope(0.1), alphas=[0.1, 0.01], cv=2).fit(X, y)
    model.save(tmp_path / "model")
    loaded = rg.load(tmp_path / "model")
    assert (loaded.loss, loaded.penalty) == (L.SmoothedHinge(0.5), Slope(0.1))
    assert np.array_equal(loaded.path_.predict(X), model.path_.predict(X))
