"""A plain loop over folds and alphas, as an oracle for searches."""

import numpy as np
import pandas as pd
from sklearn import metrics
from support import estimator

ALPHAS = [0.02, 0.3, 0.1, 0.002, 0.017, 0.015]
DEVIANCES = {
    "squared": metrics.mean_squared_error,
    "logistic": lambda y, p, sample_weight: 2 * metrics.log_loss(y, p, sample_weight=sample_weight),
    "poisson": metrics.mean_poisson_deviance,
}


def split_scores(model):
    return pd.DataFrame(model.cv_results_).filter(like="split").to_numpy()


def loop_scores(loss, X, y, folds, weights, offset, score, **options):
    def one(alpha, train, test):
        model = estimator(loss, alpha=alpha, tol=1e-13, **{"penalty": "l1"} | options)
        model.fit(X[train], y[train], weights[train], offset[train])
        return score(model, X[test], y[test], weights[test], offset[test])

    return np.array([[one(alpha, *fold) for fold in folds] for alpha in ALPHAS])


def minus_deviance(model, X, y, weights, offset):
    predict = model.predict_proba if model.loss == "logistic" else model.predict
    return -DEVIANCES[model.loss](y, predict(X, offset), sample_weight=weights)


def rows(n):
    return np.arange(n) % 4 * 0.5, np.cos(np.arange(n)) / 2
