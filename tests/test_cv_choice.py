"""A search's grids, and its choice among their alphas."""

import numpy as np
import pandas as pd
import pytest
import rustglm as rg
from cv_loop import ALPHAS
from rustglm._selection.choice import choose
from rustglm._spec.scores import Scores
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from support import sample


def test_several_l1_ratios_each_have_their_own_grid():
    X, y = sample("squared", 100, 40)
    options = dict(penalty="elasticnet", alphas=20, selection="1se")
    model = rg.GLMRegressorCV(l1_ratio=[0.2, 1], **options).fit(X, y)
    singles = [rg.GLMRegressorCV(l1_ratio=ratio, **options).fit(X, y) for ratio in (0.2, 1)]
    expected = pd.concat([pd.DataFrame(one.cv_results_) for one in singles], ignore_index=True)
    pd.testing.assert_frame_equal(pd.DataFrame(model.cv_results_), expected)
    winner = max(singles, key=lambda one: one.cv_results_["mean_test_score"].max())
    assert (model.l1_ratio_, model.alpha_) == (winner.l1_ratio, winner.alpha_1se_)
    np.testing.assert_allclose(model.path_.coefs, winner.path_.coefs)
    assert model.alphas_.shape == (2, 20)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_the_one_standard_error_rule(order):
    alphas, losses = np.array([1, 0.1, 0.01])[order], np.array([1.30, 1.05, 1.00])[order]
    by_split = -(losses + np.array([[-0.1], [0.1]]))
    choice = choose(alphas[None], Scores.of_splits(by_split[None, :, :, None], repeats=1))
    assert (alphas[choice.best.place], alphas[choice.one_se.place]) == (0.01, 0.1)


def test_ties_go_to_the_larger_alpha():
    model = rg.GLMRegressorCV(alphas=ALPHAS, scoring=lambda *_: 0.5).fit(*sample("squared"))
    assert model.alpha_ == model.alpha_1se_ == 0.3


def test_the_grid_grows_while_its_last_alpha_wins():
    X, y = load_breast_cancer(return_X_y=True)
    model = rg.GLMClassifierCV(alpha_min_ratio=1e-4).fit(X, y)
    assert (np.diff(model.alphas_) < 0).all()
    assert model.alphas_[-1] < model.alpha_ < model.alphas_[99]
    scores = model.cv_results_["mean_test_score"]
    long = rg.GLMClassifierCV(alphas=200, alpha_min_ratio=1e-8).fit(X, y).cv_results_
    assert scores.max() == pytest.approx(long["mean_test_score"].max(), rel=0.01)
    fixed = rg.GLMClassifierCV(alphas=model.alphas_).fit(X, y)
    np.testing.assert_allclose(fixed.cv_results_["mean_test_score"], scores, rtol=5e-3)
    assert len(rg.GLMClassifierCV(alphas=model.alphas_[:100]).fit(X, y).alphas_) == 100


def test_the_grid_grows_four_times_and_then_warns():
    model = rg.GLMRegressorCV(alphas=9, scoring=lambda model, X, y: -np.log(model.alpha))
    with pytest.warns(UserWarning, match="still improves"):
        model.fit(*sample("squared"))
    np.testing.assert_allclose(model.alphas_ / model.alphas_[0], np.logspace(0, -8, 17))


def test_one_warning_covers_all_folds():
    with pytest.warns(ConvergenceWarning, match="of 36 fits") as caught:
        rg.GLMClassifierCV(alphas=ALPHAS, max_iter=1).fit(*sample("logistic"))
    assert len(caught) == 1
