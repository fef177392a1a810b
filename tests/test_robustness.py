"""Odd input to every entry point gives a right answer or a clear error."""

import sys
import warnings
from contextlib import nullcontext, suppress

import numpy as np
import pytest
import rustglm as rg
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rustglm import linear_model, prox, robust, solver
from rustglm.preprocessing import FeaturesBinarizer
from scipy import sparse
from support import run_script
from table import MARGINS, PENALTIES, REGRESSIONS, Oracle, as_loss, draw, model_for, options_for
from toolbox import operators

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

losses = st.sampled_from(MARGINS + REGRESSIONS)
online = losses.filter(lambda loss: as_loss(loss)._learns_online)
scales = st.sampled_from([1e-150, 1e-60, 1e-12, 1.0, 1e12, 1e60, 1e150])
shapes = st.tuples(st.sampled_from([1, 2, 3, 9, 40]), st.sampled_from([1, 2, 7, 17]))
ORDINARY = 40, 9
layouts = st.sampled_from(
    [
        np.asarray,
        np.asfortranarray,
        lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.longdouble),
        np.ndarray.tolist,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
    ]
)
MODELS = {
    linear_model.ModelLinReg: "squared",
    linear_model.ModelLogReg: "logistic",
    linear_model.ModelPoisReg: "poisson",
    linear_model.ModelHinge: "hinge",
    linear_model.ModelQuadraticHinge: "hinge",
    linear_model.ModelSmoothedHinge: "hinge",
    robust.ModelHuber: "squared",
    robust.ModelModifiedHuber: "hinge",
    robust.ModelAbsoluteRegression: "squared",
    robust.ModelEpsilonInsensitive: "squared",
    robust.ModelLinRegWithIntercepts: "squared",
}
SOLVERS = ["GD", "AGD", "BFGS", "GFB", "SGD", "AdaGrad", "SVRG", "SAGA", "SDCA"]


def data(loss, shape, seed):
    X, y, _, groups = draw(loss, 40, shape[1], seed)
    return X[: shape[0]], (2 * y - 1 if as_loss(loss).classifies else y)[: shape[0]], groups


def refusal_if_odd(shape):
    """Odd input may be refused. The ordinary example may not, or refusing all would pass."""
    return nullcontext() if shape == ORDINARY else suppress(ValueError)


def all_finite(*arrays):
    return all(np.isfinite(each).all() for each in arrays)


@settings(max_examples=400)
@given(losses, st.sampled_from(PENALTIES), shapes, scales, layouts, st.integers(0, 99))
@example("logistic", "l1", ORDINARY, 1e12, np.asarray, 0)
def test_a_certified_fit_is_indifferent_to_units(loss, penalty, shape, scale, layout, seed):
    X, y, groups = data(loss, shape, seed)
    options = options_for(penalty, groups, 0.05)
    factor = {"l2": scale**2, "elasticnet": 1}.get(penalty, scale)
    scale = 1.0 if penalty == "elasticnet" else scale
    with refusal_if_odd(shape):
        model = model_for(loss, **options_for(penalty, groups, 0.05 * factor))
        model.fit(layout(X * scale), y)
        assert all_finite(model.coef_, model.intercept_)
        plain = model_for(loss, **options).fit(X, y)
        assert model.converged_ or shape != ORDINARY
        if model.converged_:
            labels = np.maximum(y, 0) if as_loss(loss).classifies else y
            objective = Oracle(X, labels, loss, **options)
            found = objective(model.coef_ * scale, model.intercept_)
            assert found <= objective(plain.coef_, plain.intercept_) * (1 + 2e-6) + 1e-6


@settings(max_examples=200)
@given(losses, st.sampled_from(PENALTIES[1:]), shapes, scales, scales, layouts, st.booleans())
@example("squared", "l1", ORDINARY, 1.0, 1.0, np.asarray, False)
@example("squared", "l1", ORDINARY, 1.0, 1.0, np.asarray, True)
def test_paths_and_searches_are_finite(loss, penalty, shape, scale, y_scale, layout, search):
    X, y, groups = data(loss, shape, 0)
    y_scale = min(y_scale, 1) if as_loss(loss).name == "binomial" else y_scale
    X, y = layout(X * scale), y if as_loss(loss).classifies else y * y_scale
    options = options_for(penalty, groups, None) | dict(alphas=4, max_iter=30)
    with refusal_if_odd(shape), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        if search:
            model = model_for(loss, cv=True, **options).set_params(cv=2).fit(X, y)
            assert all_finite(model.coef_, model.intercept_, model.alpha_)
        else:
            path = rg.glm_path(X, y, loss=loss, **options)
            assert all_finite(path.coefs, path.intercepts, path.alphas)


@settings(max_examples=300)
@given(online, st.sampled_from(["l1", "l2", "l1_ball", "l2_ball"]), shapes, scales, scales, layouts)
@example("squared", "l1", ORDINARY, 1.0, 1.0, np.asarray)
def test_online_learners_are_finite(loss, penalty, shape, scale, y_scale, layout):
    X, y, _ = data(loss, shape, 0)
    classifies = as_loss(loss).classifies
    kind = rg.OnlineGLMClassifier if classifies else rg.OnlineGLMRegressor
    options = dict(radius=2.0) if "ball" in penalty else dict(alpha=0.01)
    with refusal_if_odd(shape):
        model = kind(loss=loss, penalty=penalty, random_state=0, **options)
        model.fit(layout(X * scale), y if classifies else y * y_scale)
        assert all_finite(model.coef_, model.intercept_)
        assert not np.isnan(model.predict(layout(X * scale))).any()


@settings(max_examples=400)
@given(
    st.sampled_from(list(MODELS)), st.sampled_from(SOLVERS), shapes, scales, layouts, st.booleans()
)
@example(linear_model.ModelLogReg, "AGD", ORDINARY, 1.0, np.asarray, True)
def test_models_and_solvers_are_finite(kind, name, shape, scale, layout, intercept):
    X, y, _ = data(MODELS[kind], shape, 0)
    options = {"SDCA": dict(l_l2sq=0.1), "GD": {}, "AGD": {}, "BFGS": {}}.get(name, dict(step=0.1))
    with refusal_if_odd(shape):
        model = kind(fit_intercept=intercept).fit(layout(X * scale), y)
        loss, gradient = model.loss_and_grad(np.ones(model.n_coeffs))
        assert not np.isnan([loss, *gradient]).any()
        made = getattr(solver, name)(max_iter=8, verbose=False, **options).set_model(model)
        ridge = prox.ProxL2Sq(0.1)
        assert all_finite(made.set_prox([ridge] if name == "GFB" else ridge).solve())


@given(st.sampled_from(["Linear", "Logistic", "Poisson", "RobustLinear"]), shapes, scales, layouts)
@example("Logistic", ORDINARY, 1.0, np.asarray)
def test_learners_are_finite(name, shape, scale, layout):
    X, y, _ = data("squared" if "Linear" in name else name.lower(), shape, 0)
    learner = (
        robust.RobustLinearRegression(C_sample_intercepts=10.0)
        if "Robust" in name
        else getattr(linear_model, f"{name}Regression")()
    )
    with refusal_if_odd(shape):
        learner.fit(layout(X * scale), y)
        assert all_finite(learner.weights, learner.intercept)


@pytest.mark.parametrize("scale", [1e-150, 1e-20, 1e20, 1e150])
def test_operators_are_indifferent_to_units(scale):
    v = np.random.default_rng(0).standard_normal(6)
    for plain, scaled in zip(operators(0.4, None), operators(0.4 * scale, None), strict=True):
        if plain.name not in ("ProxL2Sq", "ProxElasticNet"):
            np.testing.assert_allclose(scaled.call(v * scale) / scale, plain.call(v), atol=1e-12)
    for ball in prox.ProxL1Ball, prox.ProxL2Ball:
        np.testing.assert_allclose(ball(scale).call(v * scale) / scale, ball(1).call(v), atol=1e-12)


ENTRY_POINTS = {
    "path": lambda X, y: rg.glm_path(X, y, loss="hinge", penalty="tv"),
    "cv": lambda X, y: rg.GLMClassifierCV(cv=2).fit(X, y),
    "classes": lambda X, y: rg.GLMClassifier().fit(X, np.arange(len(y)) % 3),
    "online": lambda X, y: rg.OnlineGLMClassifier().fit(X, y),
    "stream": lambda X, y: rg.OnlineSVMClassifier().fit_stream([(X, y)]),
    "search": lambda X, y: rg.OnlineSearchCV(rg.OnlineSVMClassifier(), {"lbd": [1, 2]}).fit(X, y),
    "curve": lambda X, y: rg.online_learning_curve(rg.OnlineSVMClassifier(), X, y, X, y),
    "model": lambda X, y: linear_model.ModelLogReg().fit(X, y).grad(np.ones(8)),
    "learner": lambda X, y: linear_model.LogisticRegression(solver="sdca").fit(X, y),
    "robust": lambda X, y: robust.RobustLinearRegression(10.0).fit(X, y),
    "simulator": lambda X, y: linear_model.SimuLogReg(np.ones(7), features=X).simulate(),
    "predict": lambda X, y: rg.GLMClassifier().fit(np.eye(40, 7), y).predict(X),
}


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("field", "value"),
    [("indices", 10**6), ("indices", -1), ("indptr", 10**6), ("indptr", -1), ("data", np.nan)],
)
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_corrupt_sparse_rows_are_refused(name, field, value, kind):
    X, y, _ = data("logistic", (40, 7), 0)
    X = kind(X)
    getattr(X, field)[3] = value
    with pytest.raises(ValueError, match=r"X|features"):
        ENTRY_POINTS[name](X, y)


@given(shapes, scales, st.sampled_from(["quantile", "linspace"]))
def test_the_binarizer_marks_one_bin_a_column(shape, scale, method):
    X = data("squared", shape, 0)[0] * scale
    assert (FeaturesBinarizer(method).fit_transform(X).sum(axis=1) == shape[1]).all()


@linux
def test_an_impossible_request_raises_memory_error():
    source = """
        import resource, sys
        import numpy as np, rustglm as rg
        from rustglm import linear_model, simulation
        from scipy import sparse

        X, y = np.random.default_rng(0).standard_normal((50, 9)), np.arange(50) % 2
        wide = sparse.csr_array(X)
        wide.resize(50, 10**8)
        rg.GLMClassifierCV().fit(X, y)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**9,) * 2)
        calls = {
            "fit": lambda: rg.GLMClassifier().fit(wide, y),
            "tv": lambda: rg.GLMClassifier("hinge", penalty="tv", alpha=0.1).fit(wide, y),
            "path": lambda: rg.glm_path(wide[:, : 10**7], y, loss="logistic"),
            "cv": lambda: rg.GLMClassifierCV().fit(wide[:, : 10**7], y),
            "online": lambda: rg.OnlineGLMClassifier(step=1, average=True).fit(wide, y),
            "learner": lambda: linear_model.LogisticRegression().fit(wide, y),
            "dense": lambda: simulation.features_normal_cov_toeplitz(10**6, 10**3),
            "sparse": lambda: simulation.features_sparse(10**6, 10**6, 1e-3),
        }
        refused = 0
        for name, call in calls.items():
            print(name, file=sys.stderr)
            try:
                call()
            except MemoryError:
                refused += 1
        print(refused, rg.GLMClassifier().fit(X, y).converged_)
    """
    assert run_script(source, RUST_BACKTRACE="0").split()[-2:] == ["8", "True"]


@linux
def test_ten_thousand_fits_do_not_grow_the_process():
    source = """
        import numpy as np, rustglm as rg
        from rustglm.linear_model import LogisticRegression

        X, y = np.random.default_rng(0).standard_normal((60, 5)), np.arange(60) % 2
        models = [rg.GLMClassifier(), rg.GLMRegressor("absolute", penalty="tv", alpha=0.1)]
        models += [rg.OnlineGLMClassifier(), LogisticRegression(), rg.GLMRegressor()]
        for count in 200, 2000:
            for model in models * count:
                model.fit(X, y)
            print(open("/proc/self/statm").read().split()[1])
    """
    before, after = map(int, run_script(source).split())
    assert after - before < 256
