import pickle

import numpy as np
import pytest
import rustglm as rg
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import sample


def order_dependent_checks(estimator):
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    is_online = hasattr(estimator, "fit_stream")
    return dict.fromkeys(names, "one long step is not several short ones") if is_online else {}


@parametrize_with_checks(
    [
        rg.GLMClassifier(),
        rg.GLMClassifier(penalty="l1", alpha=0.01),
        rg.GLMRegressor(),
        rg.GLMRegressor(penalty="elasticnet", alpha=0.01, standardize=True),
        rg.GLMRegressor(loss="poisson", alpha=0.01),
        rg.GLMClassifierCV(),
        rg.GLMRegressorCV(),
        rg.OnlineSVMClassifier(),
        rg.OnlineLogisticRegressionClassifier(),
        rg.OnlineGLMClassifier(),
        rg.OnlineGLMRegressor(),
        rg.OnlineSearchCV(rg.OnlineGLMClassifier(), {"average": [False, True]}, cv=2),
    ],
    expected_failed_checks=order_dependent_checks,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_standardize_equals_a_scaler_in_a_pipeline():
    X, y = sample("logistic")
    plain = rg.GLMClassifier(penalty="l1", tol=1e-13)
    grid = [0.1, 0.01, 0.001]
    piped = GridSearchCV(make_pipeline(StandardScaler(), plain), {"glmclassifier__alpha": grid})
    direct = GridSearchCV(clone(plain).set_params(standardize=True), {"alpha": grid})
    np.testing.assert_allclose(
        piped.fit(X, y).predict_proba(X), direct.fit(X, y).predict_proba(X), atol=1e-5
    )


@pytest.mark.parametrize("model", [rg.GLMClassifier(), rg.GLMClassifierCV(alphas=5)])
def test_a_pickle_predicts_alike_and_holds_no_training_data(model):
    X, y = sample("logistic", 20_000)
    saved = pickle.dumps(clone(model).fit(X, y))
    assert len(saved) < 10_000
    np.testing.assert_array_equal(pickle.loads(saved).predict(X), model.fit(X, y).predict(X))


def test_offsets_are_routed():
    X, y = sample("poisson")
    offset, model = np.cos(np.arange(80)), rg.GLMRegressor("poisson", alpha=0.1)
    expected = [
        clone(model).fit(X[a], y[a], offset=offset[a]).score(X[b], y[b], offset=offset[b])
        for a, b in KFold(5).split(X)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {"alpha": [0.1]}).fit(X, y, offset=offset)
        pipeline = make_pipeline("passthrough", clone(model))
        piped = pipeline.fit(X, y, offset=offset).predict(X, offset=offset)
    assert search.best_score_ == pytest.approx(np.mean(expected))
    np.testing.assert_array_equal(piped, search.best_estimator_.predict(X, offset=offset))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_predict(model, X, y, params={"offset": offset})


@pytest.mark.parametrize(
    ("model", "key", "value", "expected"),
    [
        (rg.GLMRegressor(rg.losses.Tweedie()), "loss__power", 1.3, rg.losses.Tweedie(1.3)),
        (rg.GLMRegressor("tweedie"), "loss__power", 1.3, rg.losses.Tweedie(1.3)),
        (rg.GLMRegressorCV("poisson"), "loss__link", "identity", rg.losses.Poisson("identity")),
        (rg.OnlineGLMRegressor("huber"), "loss__threshold", 2, rg.losses.Huber(2)),
        (rg.GLMClassifier(penalty="slope"), "penalty__fdr", 0.1, rg.penalties.Slope(0.1)),
    ],
)
def test_parameters_of_losses_and_penalties_can_be_set(model, key, value, expected):
    option = key.partition("__")[0]
    params = clone(model).set_params(**{key: value}).get_params()
    assert (params[option], params[key]) == (expected, value)
    with pytest.raises(ValueError, match="Invalid parameter 'speed'"):
        model.set_params(**{f"{option}__speed": 1})


def test_a_search_tunes_a_loss_and_leaves_the_given_one_alone():
    X, y = sample("squared", 60, 3)
    loss, grid = rg.losses.Quantile(), {"loss__quantile": [0.02, 0.4]}
    search = GridSearchCV(rg.GLMRegressor(loss), grid, cv=2).fit(X, y)
    assert (search.best_estimator_.loss, loss.quantile) == (rg.losses.Quantile(0.4), 0.5)
    online = rg.OnlineSearchCV(rg.OnlineGLMRegressor(loss, n_epochs=20), grid, cv=2).fit(X, y)
    assert online.best_estimator_.loss == rg.losses.Quantile(0.4)
    assert rg.GLMRegressor().set_params(loss__quantile=0.4, loss=loss).loss.quantile == 0.4
