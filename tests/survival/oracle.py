"""The partial likelihood, straight from its definition."""

import numpy as np
from scipy.special import logsumexp


def loglik(z, y, ties="efron", weights=None):
    """With its gradient in z."""
    names, time = y.dtype.names, y["time"]
    weights = np.ones(len(y)) if weights is None else np.asarray(weights)
    entry = y["entry"] if "entry" in names else np.full(len(y), -np.inf)
    strata = y["strata"] if "strata" in names else np.zeros(len(y))
    events = y["event"] & (weights > 0)
    total, gradient = (weights * z)[events].sum(), weights * events
    for stratum, t in set(zip(strata[events], time[events], strict=True)):
        at_risk = (strata == stratum) & (entry < t) & (time >= t) & (weights > 0)
        failing = (events & (time == t))[at_risk]
        own, scores, count = weights[at_risk], z[at_risk], failing.sum()
        for k in range(count):
            shares = own * (1 - failing * (k / count if ties == "efron" else 0))
            size = logsumexp(scores + np.log(shares))
            total -= own[failing].mean() * size
            gradient[at_risk] -= own[failing].mean() * shares * np.exp(scores - size)
    return total, gradient


def concordance(z, y, weights):
    """For a y with entries and strata."""
    time, event = y["time"][:, None], y["event"][:, None]
    later = (y["time"] > time) | ((y["time"] == time) & ~y["event"])
    pairs = event & later & (y["entry"] < time) & (y["strata"] == y["strata"][:, None])
    pairs = pairs * weights * weights[:, None]
    return (pairs * (np.sign(z[:, None] - z) + 1) / 2).sum() / pairs.sum()
