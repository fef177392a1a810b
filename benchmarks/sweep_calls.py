"""The calls of `sweep`. Each name has our maker and a peer's, which turn data into a call."""

import importlib
import pickle
import tempfile
from functools import partial, reduce
from pathlib import Path

import numpy as np
import rustglm as rg
from sklearn import datasets, model_selection, preprocessing, svm
from sklearn import linear_model as sk

FOLDER = tempfile.TemporaryDirectory()
FILE = Path(FOLDER.name) / "file"
CALLS = {}


def named(path):
    """Imports a peer only once it is needed."""
    module, _, name = path.partition(":")
    return reduce(getattr, name.split("."), importlib.import_module(module))


def fit(build, target="y"):
    return lambda p: lambda: build(p).fit(p.X, getattr(p, target))


def add_fit(name, target, ours, theirs=None):
    CALLS[f"fit: {name}"] = fit(ours, target), theirs and fit(theirs, target)


def add_methods(title, target, ours, theirs, *methods):
    def make(build, method, p):
        y = getattr(p, target)
        model = build(p).fit(p.X, y)
        if method in ("save", "load"):
            save = getattr(model, "save", lambda path: path.write_bytes(pickle.dumps(model)))
            load = rg.load if hasattr(model, "save") else lambda f: pickle.loads(f.read_bytes())
            save(FILE)
            return partial(save if method == "save" else load, FILE)
        return partial(getattr(model, method), p.X, *[y] * (method in ("score", "partial_fit")))

    for method in methods:
        CALLS[f"{title}.{method}"] = partial(make, ours, method), partial(make, theirs, method)


def add_twins(title, make):
    """For tick's interface: `make` takes a function that finds a name within the library."""
    CALLS[title] = [
        partial(make, lambda path, library=library: named(f"{library}.{path}"))
        for library in ("rustglm", "tick")
    ]


C, R = rg.GLMClassifier, rg.GLMRegressor


def groups(p):
    return np.arange(p.d) // 5


def l1_logistic(p):
    return sk.LogisticRegression(C=2 / (p.n * p.alpha), l1_ratio=1, solver="liblinear")


add_fit("logistic", "signs", lambda p: C(), lambda p: sk.LogisticRegression())
add_fit("logistic L1", "signs", lambda p: C(penalty="l1", alpha=p.alpha / 2), l1_logistic)
add_fit("multinomial", "classes", lambda p: C(), lambda p: sk.LogisticRegression())
add_fit("hinge", "signs", lambda p: C("hinge"), lambda p: svm.LinearSVC(loss="hinge"))
add_fit("quadratic hinge", "signs", lambda p: C("quadratic_hinge"), lambda p: svm.LinearSVC(C=0.5))
add_fit("smoothed hinge", "signs", lambda p: C("smoothed_hinge"))
add_fit("modified Huber", "signs", lambda p: C("modified_huber"))
add_fit("least squares", "y", lambda p: R(), lambda p: sk.LinearRegression())
add_fit("ridge", "y", lambda p: R(alpha=1 / p.n), lambda p: sk.Ridge())
add_fit("lasso", "y", lambda p: R(penalty="l1", alpha=p.alpha), lambda p: sk.Lasso(p.alpha))
add_fit(
    "elastic net",
    "y",
    lambda p: R(penalty="elasticnet", alpha=p.alpha),
    lambda p: sk.ElasticNet(p.alpha),
)
add_fit(
    "non-negative",
    "y",
    lambda p: R(bounds=(0, np.inf)),
    lambda p: sk.LinearRegression(positive=True),
)
add_fit("Huber", "y", lambda p: R("huber", alpha=1 / p.n), lambda p: sk.HuberRegressor(alpha=1))
add_fit("absolute", "y", lambda p: R("absolute", alpha=1 / p.n), lambda p: svm.LinearSVR())
add_fit("quantile L1", "y", lambda p: R(rg.losses.Quantile(0.8), "l1", p.alpha))
for loss, target, peer in [
    ("poisson", "counts", sk.PoissonRegressor),
    ("gamma", "amounts", sk.GammaRegressor),
    ("tweedie", "counts", partial(sk.TweedieRegressor, power=1.5)),
]:
    add_fit(
        loss,
        target,
        lambda p, loss=loss: R(loss, alpha=1 / p.n),
        lambda p, peer=peer: peer(alpha=1 / p.n),
    )
add_fit(
    "group",
    "y",
    lambda p: R(penalty="group", alpha=p.alpha, feature_groups=groups(p)),
    lambda p: named("skglm:GroupLasso")(5, p.alpha * 5**0.5),
)
add_fit(
    "SLOPE",
    "y",
    lambda p: R(penalty="slope", alpha=p.alpha / 3),
    lambda p: named("sortedl1:Slope")(alpha=p.alpha / 3),
)
add_fit("TV", "y", lambda p: R(penalty="tv", alpha=p.alpha))
add_fit("CV lasso", "y", lambda p: rg.GLMRegressorCV(), lambda p: sk.LassoCV(eps=1e-4, n_jobs=-1))
add_fit(
    "CV logistic L2",
    "signs",
    lambda p: rg.GLMClassifierCV(penalty="l2", alphas=10),
    lambda p: sk.LogisticRegressionCV(),
)
CALLS["glm_path"] = (
    lambda p: partial(rg.glm_path, p.X, p.y, loss="squared"),
    lambda p: partial(sk.lasso_path, p.X, p.y, eps=1e-4),
)
CALLS["GLMPath.predict"] = (
    lambda p: partial(rg.glm_path(p.X, p.y, loss="squared", alpha_min_ratio=0.1).predict, p.X),
    lambda p: partial(lambda coefs: p.X @ coefs + 1.0, np.ones((p.d, 100))),
)

CLASSIFYING = "decision_function", "predict", "predict_proba", "predict_log_proba", "score"
for title, target in ("two classes", "signs"), ("four classes", "classes"):
    add_methods(title, target, lambda p: C(), lambda p: sk.LogisticRegression(), *CLASSIFYING)
add_methods(
    "regressor", "y", lambda p: R(alpha=1), lambda p: sk.Ridge(), "predict", "score", "save", "load"
)


def one_pass(p, kind=sk.SGDClassifier, **options):
    return kind(max_iter=1, tol=None, **options)


LOGISTIC = partial(one_pass, loss="log_loss")
for title, target, ours, theirs in [
    ("online SVM", "signs", lambda p: rg.OnlineSVMClassifier(), partial(one_pass, shuffle=False)),
    (
        "online L1 ball",
        "signs",
        lambda p: rg.OnlineLogisticRegressionClassifier(),
        partial(LOGISTIC, penalty="l1", shuffle=False),
    ),
    ("online classifier", "signs", lambda p: rg.OnlineGLMClassifier(), LOGISTIC),
    ("online, four classes", "classes", lambda p: rg.OnlineGLMClassifier(), LOGISTIC),
    (
        "online regressor",
        "y",
        lambda p: rg.OnlineGLMRegressor(),
        partial(one_pass, kind=sk.SGDRegressor),
    ),
]:
    add_fit(title, target, ours, theirs)
    add_methods(title, target, ours, theirs, "partial_fit")
add_methods("online", "signs", lambda p: rg.OnlineGLMClassifier(), LOGISTIC, "predict", "score")
GRID = np.geomspace(1e-3, 1, 16)
add_fit(
    "OnlineSearchCV",
    "signs",
    lambda p: rg.OnlineSearchCV(rg.OnlineLogisticRegressionClassifier(), {"lbd": GRID}, cv=3),
    lambda p: model_selection.GridSearchCV(LOGISTIC(p, penalty="l1"), {"alpha": GRID}, cv=3),
)
CALLS["online_learning_curve"] = (
    lambda p: partial(rg.online_learning_curve, rg.OnlineSVMClassifier(), *[p.X, p.signs] * 2),
    None,
)


def from_file(read):
    def make(p):
        if p.kind != "sparse":
            raise TypeError
        datasets.dump_svmlight_file(p.X, p.signs, str(FILE))
        return partial(read, str(FILE))

    return make


def narrow_indices(path):
    X, y = datasets.load_svmlight_file(path)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


CALLS["read_svmlight"] = from_file(rg.io.read_svmlight), from_file(datasets.load_svmlight_file)
CALLS["fit_stream"] = (
    from_file(lambda path: rg.OnlineGLMClassifier().fit_stream(rg.io.stream_svmlight(path))),
    from_file(lambda path: LOGISTIC(None).fit(*narrow_indices(path))),
)


def learner(path, target, find, p):
    build = partial(find(path), *[float(p.n)] * ("Robust" in path), verbose=False)
    return lambda: build().fit(p.X, getattr(p, target))


for path, target in [
    ("linear_model:LinearRegression", "y"),
    ("linear_model:LogisticRegression", "signs"),
    ("linear_model:PoissonRegression", "counts"),
    ("robust:RobustLinearRegression", "y"),
]:
    add_twins(path.partition(":")[2], partial(learner, path, target))


def model(path, target, method, find, p):
    made = lambda: find(path)().fit(p.X, getattr(p, target))  # noqa: E731
    if method.startswith("get_lip"):
        return lambda: getattr(made(), method)()
    if method == "fit":
        return made
    fitted = made()
    return partial(getattr(fitted, method), np.resize(p.w, fitted.n_coeffs))


for path, target, methods in [
    ("linear_model:ModelLogReg", "signs", "fit loss grad loss_and_grad get_lip_max get_lip_best"),
    ("linear_model:ModelLinReg", "y", "loss grad"),
    ("linear_model:ModelPoisReg", "counts", "grad"),
    ("linear_model:ModelHinge", "signs", "grad"),
    ("robust:ModelHuber", "y", "grad"),
    ("robust:ModelLinRegWithIntercepts", "y", "grad"),
]:
    for method in methods.split():
        add_twins(f"{path.partition(':')[2]}.{method}", partial(model, path, target, method))


def solver(name, find, p):
    fitted = find("linear_model:ModelLogReg")().fit(p.X, p.signs)
    if name == "BFGS" and p.d > 1000 and "tick" in type(fitted).__module__:
        raise NotImplementedError("its dense inverse Hessian would take minutes")
    prox = find("prox:ProxL2Sq")(1e-3).astype(p.X.dtype)
    options = {"SDCA": dict(l_l2sq=1e-3), "BFGS": {}}.get(name, dict(step=1 / fitted.get_lip_max()))
    build = partial(find(f"solver:{name}"), max_iter=5, verbose=False, **options)
    return lambda: build().set_model(fitted).set_prox(prox).solve()


for name in "GD", "AGD", "BFGS", "SVRG", "SAGA", "SDCA", "SGD", "AdaGrad":
    add_twins(f"{name}, five iterations", partial(solver, name))


def simulator(name, find, p):
    build = partial(find(f"linear_model:{name}"), p.w[1:], seed=1, verbose=False, dtype=p.X.dtype)
    options = dict(features=p.X) if p.kind == "sparse" else {}
    return lambda: build(n_samples=p.n, **options).simulate()


def features(name, find, p):
    options = {} if p.kind == "float64" else dict(dtype=p.kind)
    return partial(find(f"simulation:features_normal_cov_{name}"), p.n, p.d, **options)


for name in "SimuLinReg", "SimuLogReg", "SimuPoisReg":
    add_twins(name, partial(simulator, name))
for name in "toeplitz", "uniform":
    add_twins(f"features_normal_cov_{name}", partial(features, name))
CALLS["features_sparse"] = (
    lambda p: partial(named("rustglm.simulation:features_sparse"), p.n, p.d, min(1, 20 / p.d)),
    lambda p: partial(named("scipy.sparse:random_array"), (p.n, p.d), density=min(1, 20 / p.d)),
)
for name in "weights_sparse_gauss", "weights_sparse_exp":
    add_twins(name, lambda find, p, name=name: partial(find(f"simulation:{name}"), p.n, p.n // 10))
for name in "std_mad", "std_iqr":
    add_twins(name, lambda find, p, name=name: partial(find(f"robust:{name}"), p.y))
for name in "support_fdp", "support_recall":
    add_twins(name, lambda find, p, name=name: partial(find(f"metrics:{name}"), p.y, p.counts))

BINARIZERS = (
    lambda p: named("rustglm.preprocessing:FeaturesBinarizer")(),
    lambda p: preprocessing.KBinsDiscretizer(10),
)
add_fit("FeaturesBinarizer", "y", *BINARIZERS)
add_methods("FeaturesBinarizer", "y", *BINARIZERS, "transform")
