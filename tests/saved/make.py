"""Writes files and pickles of every public class to a folder: `python make.py FOLDER`.

Release 0.1.0 (commit 9da9031) wrote `version1`, and the first build of format 2 wrote `version2`.
Never write a folder again: it stands for what users have on disk. test_saved.py reads them all.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import rustglm as rg
from rustglm import linear_model as lm
from rustglm import losses, penalties, preprocessing, prox, robust, solver
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

# Integer arithmetic gives the same rows on every machine.
_CODES = np.arange(1, 161).reshape(40, 4) ** 3 % 101
X = np.where(_CODES % 4, (_CODES - 50) / 32, 0)
W = np.array([1, -0.5, 0, 0.25])
REAL = X @ W + (np.arange(40) ** 2 % 7 - 3) / 4
SIGNS, COUNTS = np.where(REAL > 0, 1.0, -1.0), np.floor(np.abs(REAL) * 2)
LABELS = np.array(["low", "mid", "high"])[np.digitize(REAL, [-0.5, 0.5])]
FRAME, SPARSE = pd.DataFrame(X, columns=list("abcd")), sparse.csr_array(X)
MIXED = np.column_stack([REAL + X[:, 0] / 8, COUNTS])


def estimators():
    """Unfitted estimators with their X and y, by name."""
    online, regressor = rg.OnlineGLMClassifier, rg.OnlineGLMRegressor
    return {
        "classifier": (rg.GLMClassifier(), FRAME, LABELS),
        "regressor": (rg.GLMRegressor(losses.Tweedie(1.2), penalties.Slope(0.3), 0.01), X, COUNTS),
        "classifier_cv": (rg.GLMClassifierCV(alphas=[0.1, 0.01], cv=2), X, SIGNS),
        "regressor_cv": (rg.GLMRegressorCV(alphas=[0.1, 0.01], cv=2), FRAME, REAL),
        "logistic": (lm.LogisticRegression(C=10), X, SIGNS),
        "linear": (lm.LinearRegression(solver="agd", record_every=100), X, REAL),
        "poisson": (lm.PoissonRegression(), X, COUNTS),
        "robust": (robust.RobustLinearRegression(20, verbose=False), X, REAL),
        "search": (rg.OnlineSearchCV(rg.OnlineSVMClassifier(), {"lbd": [0.1, 1]}, 2), X, SIGNS),
        "online_svm": (rg.OnlineSVMClassifier(), SPARSE, SIGNS),
        "online_logistic": (rg.OnlineLogisticRegressionClassifier(), SPARSE, SIGNS),
        "online_classes": (online(), FRAME, LABELS),
        "online_net": (regressor("poisson", "elasticnet", 0.01, average=True), SPARSE, COUNTS),
        "online_step": (regressor(losses.Huber(0.5), "l1", 0.01, step=0.1), SPARSE, REAL),
        "online_l1_ball": (online(penalty="l1_ball", radius=0.5, average=True), SPARSE, SIGNS),
        "online_l2_ball": (regressor(penalty="l2_ball", radius=0.5, average=True), X, REAL),
    }


def exported(module, prefix=""):
    found = [getattr(module, name) for name in module.__all__ if name.startswith(prefix)]
    return [kind for kind in found if isinstance(kind, type)]


def toolbox():
    """An object of every public class that has no `save`."""
    blocks = 0.1, [0, 2], [2, 2]
    arguments = {
        "Prox": (),
        "ProxZero": (),
        "ProxL1w": (0.1, np.arange(4.0)),
        "ProxElasticNet": (0.1, 0.3, (1, 3), True),
        "ProxNuclear": (0.1, 2),
        "ProxGroupL1": blocks,
        "ProxBinarsity": blocks,
        "ProxMulti": ([prox.ProxTV(0.1), prox.ProxL1(0.1)],),
        "ProxPositive": (),
    }
    made = [kind(*arguments.get(kind.__name__, [0.1])) for kind in exported(prox)]
    made += [kind() for kind in exported(losses) + exported(penalties)]
    for k, kind in enumerate(exported(lm, "Model") + exported(robust, "Model")):
        y = COUNTS if kind is lm.ModelPoisReg else SIGNS
        made.append(kind().fit([X, SPARSE.astype(np.float32)][k % 2][:8], y[:8]))
    for kind in exported(solver):
        if kind in (solver.Solver, solver.History):
            made.append(kind())
            continue
        options = {"tol": 0, "max_iter": 2, "verbose": False}
        options |= {"BFGS": {}, "SDCA": {"l_l2sq": 0.1}}.get(kind.__name__, {"step": 0.01})
        each, model = kind(**options), lm.ModelLogReg().fit(X[:8], SIGNS[:8])
        if hasattr(each, "seed"):
            each.seed = 1
        if kind is solver.SCPG:
            model = lm.ModelPoisReg(link="identity").fit(np.abs(X[:8]), COUNTS[:8])
        each.set_model(model).set_prox(prox.ProxL2Sq(0.1)).solve(start_of(each))
        made.append(each)
    for kind, features in zip(exported(lm, "Simu"), [X[:8], None, None], strict=True):
        made.append(kind(W, 0.5, features, 8, features_scaling="standard", seed=1, verbose=False))
        made[-1].simulate()
    made.append(preprocessing.FeaturesBinarizer(n_cuts=2).fit(MIXED))
    made.append(rg.online_learning_curve(rg.OnlineSVMClassifier(), X, SIGNS, X, SIGNS, 3, 2))
    made.append(rg.io.stream_svmlight("rows.svm", zero_based=False))
    return {type(each).__name__: each for each in made}


def start_of(each):
    return np.ones(5) if isinstance(each, solver.SCPG) else None


def objects():
    """Call it in the folder of this script, which has rows.svm."""
    fitted = {name: model.fit(X, y) for name, (model, X, y) in estimators().items()}
    fitted["path"] = rg.glm_path(X, COUNTS, loss="poisson", alphas=[0.1, 0.01])
    for name, loss, formula in [
        ("terms", "negative_binomial", "bs(a, df=3) + C(b > 0) * c + offset(d)"),
        ("effects", "poisson", "poly(a, 2) | cut(b, 3) + C(c > 0):C(d > 0)"),
    ]:
        fitted[name] = rg.GLMRegressor(loss, formula=formula).fit(FRAME, COUNTS, clusters=LABELS)
    y = rg.Surv(COUNTS + 1, SIGNS > 0, COUNTS // 2)
    fitted["cox"] = rg.CoxRegressor(formula="a + C(b > 0) + strata(c > 0)").fit(FRAME, y)
    fitted["cox_cv"] = rg.CoxRegressorCV(alphas=[0.1, 0.01], ties="breslow", cv=2).fit(X, y)
    fitted["cox_path"] = rg.glm_path(X, y, loss="cox", ties="breslow", alphas=[0.1, 0.01])
    return fitted | toolbox()


def wrapped():
    """scikit-learn's own containers, which only a pickle can store."""
    binarizer = preprocessing.FeaturesBinarizer(n_cuts=2)
    return {
        "pipeline": make_pipeline(binarizer, lm.LogisticRegression(C=10)).fit(X, SIGNS),
        "grid": GridSearchCV(rg.OnlineSVMClassifier(), {"lbd": [0.1, 1]}, cv=2).fit(X, SIGNS),
    }


def behaviour(each):
    """Numbers that the object computes from all that it stores."""
    if hasattr(each, "predict"):
        rows = FRAME if hasattr(each, "feature_names_in_") else X
        found = getattr(each, "decision_function", each.predict)(rows[:4])
        return [*found, *each.covariance_[0]] if getattr(each, "formula", None) else found
    if hasattr(each, "call"):
        return each.call(W)
    if hasattr(each, "grad"):
        x = np.linspace(0, 1, each.n_coeffs)
        return [each.loss(x), *each.grad(x), each.n_calls_loss]
    if getattr(each, "solution", None) is not None:
        return [*each.solution, *each.get_history("obj"), *each.solve(start_of(each))]
    if hasattr(each, "simulate"):
        return [*each.features[0], *each.labels, *each.simulate()[1]]
    if hasattr(each, "transform"):
        return each.transform(MIXED[:4]).toarray()
    if isinstance(each, rg.io.SvmlightStream):
        return next(iter(each))[0].toarray()
    return getattr(each, "mean", [])


def stream(stop=None):
    for start in range(0, 40, 10)[:stop]:
        yield SPARSE[start : start + 10], SIGNS[start : start + 10]


def main(folder):
    folder.mkdir()
    made, containers = objects(), wrapped()
    for name, each in made.items():
        if hasattr(each, "save"):
            each.save(folder / f"{name}.rustglm")
    rg.OnlineLogisticRegressionClassifier().fit_stream(stream(2), checkpoint=folder / "checkpoint")
    for name, group in ("objects", made), ("wrapped", containers):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(group, protocol=4))
        joblib.dump(group, folder / f"{name}.joblib", compress=3)
    expected = {k: np.ravel(behaviour(each)).tolist() for k, each in (made | containers).items()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("error")
    main(Path(sys.argv[1]))
