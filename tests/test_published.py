"""Results that others have published, on real data."""

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
import statsmodels.api as sm
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_poisson_deviance
from support import Objective, data_file, fitted, storages, table


@storages
def test_longley_has_nists_certified_digits(store):
    data = sm.datasets.longley.load_pandas()
    model = rg.GLMRegressor().fit(store(data.exog.to_numpy()), data.endog)
    certified = [
        -3482258.63459582,
        15.0618722713733,
        -0.358191792925910e-01,
        -2.02022980381683,
        -1.03322686717359,
        -0.511041056535807e-01,
        1829.15146461355,
    ]
    np.testing.assert_allclose([model.intercept_, *model.coef_], certified, rtol=1e-10)


def test_unpenalised_fits_equal_statsmodels_to_rounding():
    data = sm.datasets.spector.load_pandas()
    expected = sm.Logit(data.endog, sm.add_constant(data.exog)).fit(disp=False, tol=1e-14).params
    w, b = fitted(rg.GLMClassifier(penalty="none").fit(data.exog, data.endog))
    np.testing.assert_allclose([b, *w], expected, rtol=1e-10)


def test_dobson():
    data = table("dobson")
    X = pd.get_dummies(data[["outcome", "treatment"]].astype(str), drop_first=True)
    model = rg.GLMRegressor("poisson").fit(X, data["counts"])
    assert np.round([model.intercept_, *model.coef_[:2]], 4).tolist() == [3.0445, -0.4543, -0.2930]
    assert round(9 * mean_poisson_deviance(data["counts"], model.predict(X)), 4) == 5.1291


@storages
@pytest.mark.parametrize("drop_first", [True, False])
def test_datacar(drop_first, store):
    data = table("datacar")
    factors = data[["veh_body", "veh_age", "gender", "area", "agecat"]].astype(str)
    X = pd.get_dummies(factors, drop_first=drop_first).assign(value=data["veh_value"])
    X, y, offset = store(X.to_numpy(float)), data["numclaims"], np.log(data["exposure"])
    means = rg.GLMRegressor("poisson").fit(X, y, offset=offset).predict(X, offset=offset)
    assert round(len(y) * mean_poisson_deviance(y, means), 4) == 25331.8078


def test_prostate():
    data = table("prostate_esl")
    X = data.drop(columns=["lpsa", "train"])
    X, train = (X - X.mean()) / X.std(), data["train"].astype(bool)
    model = rg.GLMRegressor().fit(X[train], data["lpsa"][train])
    assert np.round([model.intercept_, model.coef_[0]], 8).tolist() == [2.46493292, 0.67952814]


def test_glmnets_quick_start():
    data = table("glmnet_quickstart")
    model = rg.GLMRegressor(penalty="l1", alpha=0.04, fit_intercept=False, tol=1e-12)
    coef = model.fit(data.drop(columns="y"), data["y"]).coef_
    assert np.round(coef[:5], 6).tolist() == [1.389118, 0.007991, 0.731234, 0.031119, -0.866793]


def test_colon():
    data = table("colon")
    X, y = np.log2(data.drop(columns="label").to_numpy()), pd.factorize(data["label"])[0]
    options = dict(loss="logistic", penalty="l1", standardize=True)
    path = rg.glm_path(X, y, alphas=2, alpha_min_ratio=0.1, tol=1e-12, **options)
    assert round(path.alphas[0], 8) == 0.30404075
    objective = Objective(X, y, alpha=path.alphas[1], **options)
    assert round(objective(path.coefs[1], path.intercepts[1]), 8) == 0.28219970


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_raw_breast_cancer(penalty):
    X, y = load_breast_cancer(return_X_y=True)
    model = rg.GLMClassifier(penalty=penalty).fit(X, y)
    Objective(X, y, "logistic", penalty, 1 / len(y)).check(*fitted(model), model.gap_)
    assert rg.glm_path(X, y, loss="logistic", penalty=penalty, alpha_min_ratio=1e-8).converged.all()


def test_tecator():
    data = table("tecator_meats")
    X, y = data.drop(columns=["water", "fat", "protein"]).to_numpy(), data["fat"].to_numpy()
    expected = np.linalg.lstsq(X - X.mean(0), y - y.mean(), rcond=None)[0]
    np.testing.assert_allclose(rg.GLMRegressor().fit(X, y).coef_, expected, rtol=1e-5)
    for penalty in "l1", "l2", "elasticnet":
        path = rg.glm_path(X, y, loss="squared", penalty=penalty, alpha_min_ratio=1e-7)
        objective = Objective(X, y, "squared", penalty, path.alphas[-1])
        objective.check(path.coefs[-1], path.intercepts[-1], path.gaps[-1])


def test_least_squares_on_the_dependent_columns_of_adult():
    X, y = load_svmlight_file(data_file("binary/adult/adult.trn.bz2"))
    expected = np.linalg.lstsq(X.toarray() - X.toarray().mean(0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(rg.GLMRegressor().fit(X, y).coef_, expected, atol=1e-8)


@pytest.mark.parametrize("name", ["adult", "reuters"])
def test_sparse_text_and_census_data(name):
    X, y = load_svmlight_file(data_file(f"binary/{name}/{name}.trn.bz2"))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    path = rg.glm_path(X, y, loss="logistic", fit_intercept=False)
    assert path.converged.all()
    alpha = path.alphas[60]
    options = dict(l1_ratio=1, penalty="l1", solver="liblinear", tol=1e-8, random_state=0)
    if LogisticRegression().l1_ratio is not None:  # scikit-learn 1.8 reads l1_ratio alone
        del options["penalty"]
    else:
        del options["l1_ratio"]
    theirs = LogisticRegression(C=1 / (len(y) * alpha), fit_intercept=False, **options).fit(X, y)

    def objective(w):
        return np.logaddexp(0, -y * (X @ w)).mean() + alpha * np.abs(w).sum()

    assert objective(path.coefs[60]) == pytest.approx(objective(theirs.coef_[0]), rel=1e-6)
