"""The relaxed lasso, beside glmnet's numbers and plain refits."""

import json
from pathlib import Path

import numpy as np
import pytest
import rustglm as rg
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from support import cv_estimator, estimator, fitted, sample, storages

GLMNET = json.loads((Path(__file__).parent / "from_r" / "relaxed.json").read_text())


@storages
@pytest.mark.parametrize("case", GLMNET.values(), ids=GLMNET)
def test_scores_and_choices_are_glmnets(case, store):
    i, j = (np.arange(1, size + 1) for size in case["shape"])
    X = ((np.outer(i * i, j) + 31 * np.outer(i, j * j) + 7 * j) % 211 - 105) / 60
    loss = {"gaussian": "squared", "binomial": "logistic"}.get(case["family"], "poisson")
    folds = [(i % 5 != k, i % 5 == k) for k in range(5)]
    model = cv_estimator(loss, alphas=case["alphas"], cv=folds, relax=True, tol=1e-12)
    results = model.fit(store(X), case["y"]).cv_results_
    for gamma, means, errors in zip(case["gammas"], case["means"], case["errors"], strict=True):
        # glmnet's gamma of 0 is 1e-5, and it stops a refit on nearly as many columns as rows early.
        own, rtol = results["gamma"] == gamma, np.where(results["n_nonzero"] < 15, 1e-3, 0.05)
        assert np.all(np.abs(-results["mean_test_score"][own] / means - 1) <= rtol[own])
        assert np.all(np.abs(results["sem_test_score"][own] / errors - 1) <= 3 * rtol[own])
    assert model.gamma_ == case["best"][1]
    # Alphas with the same columns in every fold tie at gamma 0, and we take the largest.
    theirs = (results["alpha"] == case["best"][0]) & (results["gamma"] == model.gamma_)
    assert results["mean_test_score"][theirs] == results["mean_test_score"].max()
    assert model.at("1se").alpha == case["1se"][0]
    for rule in "best", "1se":
        coef, intercept = fitted(model.at(rule))
        assert_allclose([intercept, *coef], case[rule][2:], atol=1e-4)
    assert model.set_params(selection="1se").fit(X, case["y"]).gamma_ == case["1se"][1]


@pytest.mark.parametrize("loss", ["squared", "poisson", "huber"])
def test_the_path_blends_each_fit_with_its_refit_within_bounds(loss):
    X, y = sample("poisson" if loss == "poisson" else "squared", n=150, d=20, seed=3)
    rows = dict(sample_weight=np.linspace(0.5, 2, 150), offset=np.linspace(-0.3, 0.3, 150))
    options = dict(penalty="l1", bounds=(-0.3, 5), standardize=True, tol=1e-12)
    model = cv_estimator(loss, alphas=[0.3, 0.25], relax=True, **options).fit(X, y, **rows)
    assert model.gamma_ < 1
    lasso = estimator(loss, alpha=model.alpha_, **options).fit(X, y, **rows)
    used = lasso.coef_ != 0
    refit = estimator(loss, bounds=(-0.3, 5), tol=1e-12).fit(X[:, used], y, **rows)
    expected = model.gamma_ * lasso.coef_[used] + (1 - model.gamma_) * refit.coef_
    assert_allclose(model.coef_[used], expected, atol=1e-5)
    assert not model.coef_[~used].any()
    if loss == "squared":
        z, weights = model.predict(X, rows["offset"]) - rows["offset"], rows["sample_weight"]
        rest = y - rows["offset"]
        null = weights @ (rest - np.average(rest, weights=weights)) ** 2
        explained = model.path_.deviance_explained[model.alphas_ == model.alpha_]
        assert_allclose(explained, 1 - weights @ (rest - z) ** 2 / null)


def test_each_target_is_refitted_on_its_own_columns():
    X, y = sample("squared", n=100, d=12)
    Y = np.c_[y, X[:, 7] * 2 + np.sin(np.arange(100))]
    options = dict(alphas=[0.5, 0.2, 0.05], relax=True, tol=1e-12)
    alone = [rg.GLMRegressorCV(**options).fit(X, own).cv_results_["mean_test_score"] for own in Y.T]
    together = rg.GLMRegressorCV(**options).fit(X, Y).cv_results_["mean_test_score"]
    assert_allclose(together, np.mean(alone, axis=0), rtol=1e-6)


def test_a_refit_without_a_minimiser_cannot_win():
    X, y = load_iris(return_X_y=True)
    model = rg.GLMClassifierCV(alphas=[0.3, 0.2], relax=True).fit(X, y == 0)
    assert (model.gamma_, model.converged_) == (1, True)
    assert np.isneginf(model.cv_results_["mean_test_score"][2:]).all()


@pytest.mark.parametrize("penalty", ["l2", "tv", "multitype"])
def test_a_penalty_that_selects_nothing_is_refused(penalty):
    with pytest.raises(ValueError, match=r"relax=True.*penalty must be one of"):
        rg.GLMRegressorCV(penalty=penalty, relax=True).fit(*sample("squared"))


def test_a_later_fit_drops_what_its_options_do_not_give():
    model = rg.GLMRegressorCV(alphas=5, relax=True, keep_folds=True).fit(*sample("squared"))
    model.set_params(relax=False, keep_folds=False).fit(*sample("squared"))
    assert not {"gamma_", "oof_predictions_", "selection_frequency_"} & vars(model).keys()
    assert "gamma" not in model.cv_results_
