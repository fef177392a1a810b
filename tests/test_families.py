"""The binomial and negative binomial families, against R's glm and MASS::glm.nb."""

import json
import pickle

import dask.array as da
import numpy as np
import pytest
import rustglm as rg
from barrier import binomial_logs, binomial_losses
from families import cases
from rustglm import _core
from rustglm import losses as L
from scipy import optimize, sparse, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from table import LINKS, PENALTIES, draw, options_for

R = json.loads(cases.NUMBERS.read_text())
PROPORTIONS, COUNTS = cases.proportions(), cases.counts()
links = pytest.mark.parametrize("loss", LINKS, ids=str)


def parameters(model):
    return np.r_[model.intercept_, model.coef_.ravel()]


def log_likelihood(loss, model, X, y, weights, offset):
    z = X @ model.coef_ + model.intercept_ + offset
    values = [_core.loss_values(loss._core, a, [b])[0] for a, b in zip(y, z, strict=True)]
    return loss._saturated_log_likelihood(y, weights) - weights @ values


@links
@pytest.mark.parametrize("name", PROPORTIONS)
def test_proportions_give_the_numbers_of_r(name, loss):
    model, expected = rg.GLMRegressor(loss).fit(*PROPORTIONS[name]), R["binomial"][name][loss.link]
    assert model.converged_
    assert parameters(model) == pytest.approx(expected["coef"], rel=1e-5)
    assert log_likelihood(loss, model, *PROPORTIONS[name]) == pytest.approx(expected["loglik"])


@pytest.mark.parametrize("name", COUNTS)
def test_counts_give_the_numbers_of_r(name):
    model, expected = rg.GLMRegressor("negative_binomial").fit(*COUNTS[name]), R["counts"][name]
    assert model.converged_
    assert parameters(model) == pytest.approx(expected["coef"], rel=1e-5)
    assert model.theta_ == pytest.approx(expected["theta"], rel=1e-6)
    found = log_likelihood(L.NegativeBinomial(model.theta_), model, *COUNTS[name])
    assert found == pytest.approx(expected["loglik"])


@links
@pytest.mark.parametrize("y", [0.0, 0.3, 1.0])
def test_the_far_tails_keep_their_digits(loss, y):
    z = np.array([-300, -35, -25, -9, -3, 2, 3.5, 9, 25, 35, 300.0])
    expected = binomial_losses(loss.link, y, z)
    if (loss.link, y) == ("cloglog", 1):
        expected[z > 0] = -np.log1p(-np.exp(-np.exp(z[z > 0])))
    found = _core.loss_values(loss._core, y, z.tolist())
    assert found == pytest.approx(expected, rel=1e-12, abs=1e-170)


@links
def test_a_classifier_is_the_fit_of_zeros_and_ones(loss, tmp_path):
    X, y, weights, offset = PROPORTIONS["fair"]
    labels = np.array(["no", "yes"])[y.astype(int)]
    model = rg.GLMClassifier(loss, "none").fit(X, labels, weights, offset)
    assert parameters(model) == pytest.approx(R["binomial"]["fair"][loss.link]["coef"], rel=1e-5)
    model.save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(rg.load(tmp_path / "model")))
    chances = model.predict_proba(X, offset)
    means = rg.GLMRegressor(loss).fit(X, y, weights, offset).predict(X, offset)
    assert chances == pytest.approx(np.c_[1 - means, means], abs=1e-6)
    assert np.array_equal(model.predict(X, offset), model.classes_[chances.argmax(axis=1)])
    assert np.array_equal(model.decision_function(X, offset) > 0, chances[:, 1] > 0.5)
    for shift in -200, 200:
        z = X @ model.coef_[0] + model.intercept_ + shift
        success, failure, _, _ = binomial_logs(loss.link, z)
        assert model.predict_log_proba(X, shift) == pytest.approx(np.c_[failure, success])


@links
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "neg_mean_squared_error"])
def test_held_out_scores_are_those_of_the_predictions(loss, scoring):
    X, y, _, _ = draw("logistic", 120)
    kinds = [rg.GLMClassifierCV, rg.GLMClassifier, rg.GLMRegressorCV, rg.GLMRegressor]
    searched, plain = kinds[2:] if "squared" in scoring else kinds[:2]
    folds = list(KFold(3).split(X))
    search = searched(loss, alphas=[0.01], cv=folds, scoring=scoring, tol=1e-12).fit(X, y)
    for k, (train, test) in enumerate(folds):
        model = plain(loss, "l1", 0.01, tol=1e-12).fit(X[train], y[train])
        expected = get_scorer(scoring)(model, X[test], y[test])
        assert search.cv_results_[f"split{k}_test_score"][0] == pytest.approx(expected, rel=1e-5)
    assert search.path_.predict(X)[0] == pytest.approx(search.predict(X))
    if searched is rg.GLMClassifierCV:
        assert search.path_.predict_proba(X)[0] == pytest.approx(search.predict_proba(X))


@links
def test_a_classifier_runs_on_dask(loss):
    X, y, _, _ = draw("logistic", 120)
    model = rg.GLMClassifier(loss, tol=1e-12).fit(da.from_array(X, (50, 9)), da.from_array(y, 50))
    local = rg.GLMClassifier(loss, tol=1e-12).fit(X, y)
    assert model.predict_proba(X) == pytest.approx(local.predict_proba(X), abs=1e-5)


@pytest.mark.parametrize("loss", [*LINKS, L.NegativeBinomial(2), "negative_binomial"], ids=str)
def test_separation_is_named(loss):
    X, y, _, _ = draw(loss)
    for level in [0, 1] if loss in LINKS else [0]:
        rare = (y == level) & (np.cumsum(y == level) <= 3)
        with pytest.warns(ConvergenceWarning, match="separable.* by column 9;"):
            assert not rg.GLMRegressor(loss).fit(np.c_[X, rare], y).converged_
        with pytest.warns(ConvergenceWarning, match="no minimiser exists, as every target"):
            assert not rg.GLMRegressor(loss, alpha=0.1).fit(X, 0 * y + level).converged_


def test_without_overdispersion_the_fit_is_poissons():
    X, _, weights, _ = draw("poisson", 200)
    y = np.random.default_rng(0).binomial(6, 0.5, 200)
    model = rg.GLMRegressor("negative_binomial").fit(X, y, weights)
    assert model.theta_ == np.inf
    assert model.converged_
    poisson = rg.GLMRegressor("poisson", tol=1e-12).fit(X, y, weights)
    assert parameters(model) == pytest.approx(parameters(poisson))
    near = rg.GLMRegressor(L.NegativeBinomial(1e15), tol=1e-12).fit(X, y, weights)
    assert parameters(near) == pytest.approx(parameters(poisson), abs=1e-7)
    assert not hasattr(model.set_params(loss="poisson").fit(X, y), "theta_")


def test_one_large_count_does_not_hide_overdispersion():
    """Its own column fits it exactly, which makes Poisson's fit a local maximum."""
    y = np.r_[np.random.default_rng(0).negative_binomial(1, 0.2, 100), 1e5]
    X = 1.0 * (y == 1e5)[:, None]
    model = rg.GLMRegressor("negative_binomial").fit(X, y)
    means = model.predict(X)
    best = optimize.minimize_scalar(
        lambda theta: -stats.nbinom.logpmf(y, theta, theta / (theta + means)).sum(), bounds=(0.1, 9)
    )
    assert model.theta_ == pytest.approx(best.x, rel=1e-4)


@pytest.mark.parametrize("penalty", PENALTIES[1:])
def test_a_path_has_the_plain_fit_at_each_alpha(penalty):
    X, y, weights, groups = draw("negative_binomial", 150)
    given = dict(loss="negative_binomial", sample_weight=weights, alphas=3)
    path = rg.glm_path(sparse.csr_array(X), y, **given, **options_for(penalty, groups, None))
    assert path.converged.all()
    assert path.thetas[0] < path.thetas[-1]
    for alpha, theta, coef in zip(path.alphas, path.thetas, path.coefs, strict=True):
        model = rg.GLMRegressor("negative_binomial", **options_for(penalty, groups, alpha))
        assert model.fit(X, y, weights).theta_ == pytest.approx(theta, rel=1e-4)
        assert model.coef_ == pytest.approx(coef, abs=1e-4)


def test_a_search_holds_one_theta(tmp_path):
    X, y, weights, offset = COUNTS["randhie"]
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))
    search = rg.GLMRegressorCV("negative_binomial", alphas=12, cv=iter(folds))
    search.fit(X, y, weights, offset).set_params(cv=3).save(tmp_path / "model")
    search = rg.load(tmp_path / "model")
    assert search.theta_ == pytest.approx(R["counts"]["randhie"]["theta"], rel=0.05)
    assert (search.path_.thetas == search.theta_).all()
    held = rg.GLMRegressorCV(L.NegativeBinomial(search.theta_), alphas=12, cv=folds)
    scores = held.fit(X, y, weights, offset).cv_results_["mean_test_score"]
    assert np.array_equal(scores, search.cv_results_["mean_test_score"])


def test_theta_is_estimated_from_a_formula():
    frame = cases.load("cancer")
    formula = "cancer ~ population + offset(log(population))"
    model = rg.GLMRegressor("negative_binomial", formula=formula).fit(frame)
    assert model.theta_ == pytest.approx(R["counts"]["cancer"]["theta"])
    assert model.loglik_ == pytest.approx(R["counts"]["cancer"]["loglik"])


def test_a_theta_that_has_not_settled_is_reported():
    with pytest.warns(ConvergenceWarning) as caught:
        model = rg.GLMRegressor("negative_binomial", max_iter=2).fit(*COUNTS["committee"])
    assert not model.converged_
    assert any("theta did not converge" in str(each.message) for each in caught)


X3, Y3 = np.eye(3), np.arange(3.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: L.Binomial("log"), "link"),
        *((lambda t=t: L.NegativeBinomial(t), "theta") for t in (0, -1, np.nan, True, "1", 1e99)),
        (lambda: rg.GLMRegressor("binomial").fit(X3, Y3), "y must be a proportion"),
        (lambda: rg.GLMRegressor("negative_binomial").fit(X3, -Y3), "y must"),
        (lambda: rg.GLMClassifier("binomial").fit(X3, Y3), "3 classes"),
        (lambda: rg.GLMClassifier("negative_binomial").fit(X3, Y3), "loss"),
        (lambda: rg.GLMRegressor("negative_binomial").fit(da.from_array(X3), Y3), "Dask"),
        (lambda: rg.OnlineGLMRegressor("negative_binomial").fit(X3, Y3), "GLMRegressor"),
        (lambda: rg.OnlineGLMRegressor("binomial").fit(X3, Y3 / 2), "GLMRegressor"),
        (lambda: rg.OnlineGLMClassifier(LINKS[1]).fit(X3, Y3 > 0), "GLMClassifier"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
