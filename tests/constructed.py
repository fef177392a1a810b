"""Problems on ill-conditioned columns whose minimiser is known by construction.

Coefficients are chosen first. Each row of X then comes several times, with targets on either side
of its prediction. Their weights make the loss's gradient cancel a subgradient of the penalty.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from barrier import binomial_losses, derivatives
from rustglm import losses as L
from scipy import stats
from scipy.special import softmax, xlogy
from table import as_loss

ROWS = 60


def times(rng, duration):
    start = np.round(1.7e12 + rng.uniform(0, 3e10, ROWS))
    return np.c_[start, start + np.round(rng.uniform(0, duration, ROWS))]


def twins(rng):
    x = rng.standard_normal(ROWS)
    return np.c_[x, x + 10 ** rng.uniform(-9, -6) * rng.standard_normal(ROWS)] * 1e4


#: Each draws the columns that make a problem hard.
DESIGNS = {
    "times": lambda rng: times(rng, 2000),
    "instants": lambda rng: times(rng, 4),
    "twins": twins,
    "polynomial": lambda rng: rng.integers(1990, 2021, (ROWS, 1)) ** np.arange(1.0, 5),
    "offsets": lambda rng: rng.standard_normal((ROWS, 3)) + 10 ** rng.uniform(6, 10, 3),
    "scales": lambda rng: rng.standard_normal((ROWS, 3)) * rng.permutation([1e10, 1e5, 1]),
    "wild": lambda rng: rng.standard_normal((ROWS, 2)),
}


def predictions(X, coef, intercept):
    """Summed as fractions, and rounded once."""
    models = [
        ([Fraction(x) for x in w], Fraction(float(b)))
        for w, b in zip(np.atleast_2d(coef), np.atleast_1d(intercept), strict=True)
    ]
    rows = [[Fraction(x) for x in row] for row in X]
    sums = [[sum(x * v for x, v in zip(r, w, strict=True)) + b for w, b in models] for r in rows]
    return np.array(sums, float)


def penalty_and_subgradient(name, w, groups):
    """Of one class's coefficients, or of all classes' under a group penalty."""
    signs = np.sign(w)
    if name in ("none", "l1", "l2", "elasticnet"):
        l1, l2 = {"none": (0, 0), "l1": (1, 0), "l2": (0, 1), "elasticnet": (0.5, 0.5)}[name]
        return l1 * np.abs(w).sum() + l2 * (w * w).sum() / 2, l1 * signs + l2 * w
    if name == "slope":
        ranks = stats.rankdata(-np.abs(w), "ordinal", axis=1)
        weights = stats.norm.ppf(1 - 0.3 * ranks / w.shape[1])
        return (weights * np.abs(w)).sum(), weights * signs
    if name in ("tv", "binarsity"):
        jumps = np.diff(w) * (np.diff(groups) == 0 if name == "binarsity" else 1)
        return np.abs(jumps).sum(), -np.diff(np.sign(jumps), prepend=0, append=0)
    ratio = 0.5 * (name == "sparse_group")
    value, slopes = ratio * np.abs(w).sum(), ratio * signs
    for own in (groups == label for label in set(groups)):
        length, weight = np.linalg.norm(w[:, own]), (1 - ratio) * own.sum() ** 0.5
        value += weight * length
        slopes[:, own] += weight * w[:, own] / (length or 1)
    return value, slopes


def row_losses(loss, y, z):
    """Less the saturated model's. Two classes are 0 and 1."""
    if z.shape[1] > 1:
        return np.logaddexp.reduce(z - np.take_along_axis(z, y[:, None].astype(int), 1), axis=1)
    z = z[:, 0]
    r, short = z - y, np.maximum(0, 1 - (2 * y - 1) * z)

    def huber(r, width):
        return np.where(np.abs(r) < width, r * r / 2, width * (np.abs(r) - width / 2))

    formulas = {
        L.Logistic: lambda: np.logaddexp(0, (1 - 2 * y) * z),
        L.Hinge: lambda: short,
        L.QuadraticHinge: lambda: short**2 / 2,
        L.SmoothedHinge: lambda: huber(short, loss.smoothness) / loss.smoothness,
        L.ModifiedHuber: lambda: 2 * huber(short, 2),
        L.Squared: lambda: r * r / 2,
        L.Huber: lambda: huber(r, loss.threshold),
        L.Absolute: lambda: np.abs(r),
        L.Quantile: lambda: np.maximum(-loss.quantile * r, (1 - loss.quantile) * r),
        L.EpsilonInsensitive: lambda: np.maximum(0, np.abs(r) - loss.threshold),
        L.Gamma: lambda: y * np.exp(-z) + z - np.log(y) - 1,
    }
    if isinstance(loss, L.Poisson):
        mean = z if loss.link == "identity" else np.exp(z)
        return mean - y + xlogy(y, y / mean)
    if isinstance(loss, L.Binomial):
        return binomial_losses(loss.link, y, z)
    if isinstance(loss, L.NegativeBinomial):
        mean, theta = np.exp(z), loss.theta
        return xlogy(y, y / mean) - (y + theta) * np.log((y + theta) / (mean + theta))
    if isinstance(loss, L.Tweedie):
        a, b = 2 - loss.power, loss.power - 1
        return np.exp(a * z) / a + y * np.exp(-b * z) / b - y**a / (a * b)
    return formulas[type(loss)]()


def copies(loss, z, slopes):
    """Each copy's targets, offsets and weights, under which a row's slopes add up to `slopes`."""
    none = np.zeros(len(z))
    if z.shape[1] > 1:
        return [(none + k, none, weights) for k, weights in enumerate((softmax(z, 1) - slopes).T)]
    z, slopes = z[:, 0], slopes[:, 0]
    if isinstance(loss, L.Hinge):
        # Two copies on the kink, one of each class, cancel any small slope between them.
        inside = [(none + y, -z, none + 1) for y in (0, 1)]
        return [*inside, (none, -1 - z, none + 1), (none + 1, 1 - z, none + 1)]
    if isinstance(loss, L.Absolute | L.Quantile | L.EpsilonInsensitive):
        level, slack = getattr(loss, "quantile", 0.5), getattr(loss, "threshold", 0)
        outside = [(z + 3, none, none + 1 - level), (z - 3, none, none + level)]
        return [*outside, (z + slack, none, none + 1), (z - slack, none, none + 1)]
    if isinstance(loss, L.Binomial):
        targets, offsets = (none + 1, none + 0.2), -z
        up, down = (derivatives(loss, y, none)[0] for y in targets)
    elif loss.classifies:
        targets, offsets = (none + 1, none), -z + 0.7 * isinstance(loss, L.SmoothedHinge)
        up, down = (derivatives(loss, 2 * y - 1, z + offsets)[0] for y in targets)
    else:
        is_linear = isinstance(loss, L.Squared | L.Huber) or loss == L.Poisson("identity")
        targets, offsets = (z + 0.9, z - 0.9) if is_linear else np.exp([z + 0.9, z - 0.9]), none
        up, down = (derivatives(loss, y, z)[0] for y in targets)
    return [(targets[0], offsets, (slopes - 0.5) / up), (targets[1], offsets, 0.5 / down)]


class Problem(NamedTuple):
    loss: object
    X: np.ndarray
    y: np.ndarray
    #: The keywords of `fit`, and the estimator's options.
    given: dict
    options: dict
    #: The targets, with each wild one moved in along its straight piece of the loss.
    tame: np.ndarray
    groups: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray

    def objective(self, coef, intercept):
        z = np.tile(predictions(self.X[:ROWS], coef, intercept), (len(self.y) // ROWS, 1))
        rows = row_losses(self.loss, self.tame, z + self.given.get("offset", 0 * self.y)[:, None])
        size = penalty_and_subgradient(self.options["penalty"], np.atleast_2d(coef), self.groups)[0]
        mean = np.average(rows, weights=self.given["sample_weight"])
        return mean + self.options.get("alpha", 0) * size

    def excess(self, model):
        found = self.objective(model.coef_, model.intercept_)
        return 1 - self.objective(self.coef, self.intercept) / found


def construct(design, loss, classes, penalty, seed):
    rng, loss, outputs = np.random.default_rng(seed), as_loss(loss), 1 if classes == 2 else classes
    hard = DESIGNS[design](rng)
    centred = hard - hard.mean(axis=0)
    triangle = np.linalg.qr(centred, "r")
    # The weakest direction of the hard columns matters as much as the strongest.
    w = np.linalg.solve(triangle, rng.uniform(1, 2, len(triangle)) * rng.choice([-1, 1]))
    # A column's slopes sum to 0 over the classes, as those of w, -w and 0 do.
    w = np.outer([1, -1, 0][:outputs], w)
    # One more column lets the first group sum to 0, and a second group stays at 0.
    w = np.c_[w, -w.sum(axis=1), np.zeros((outputs, 2))]
    plain = rng.standard_normal((ROWS, 3))
    X = np.c_[hard, plain[:, 0] / max(1, 5 * np.abs(w[:, -3]).max()), plain[:, 1:]]
    groups = (np.arange(X.shape[1]) >= X.shape[1] - 2).astype(int)
    b = 4.0 * (loss == L.Poisson("identity")) - predictions(X, w, np.zeros(outputs)).mean(axis=0)
    z = predictions(X, w, b)

    subgradient = penalty_and_subgradient(penalty, w, groups)[1]
    basis, triangle = np.linalg.qr(X - X.mean(axis=0) - (X - X.mean(axis=0)).mean(axis=0))
    slopes = -basis @ np.linalg.solve(triangle.T, subgradient.T)
    strength = 0.005 / (np.abs(slopes).max() or 1)
    y, offset, weights = np.hstack(copies(loss, z, strength * slopes))
    assert weights.min() > 0

    given = dict(sample_weight=weights) | (dict(offset=offset) if offset.any() else {})
    options = dict(penalty=penalty)
    if penalty != "none":
        options["alpha"] = strength / weights.sum()
    if penalty in ("group", "sparse_group", "binarsity"):
        options["feature_groups"] = groups
    wild = y.copy()
    if design == "wild":
        wild[: rng.integers(1, 20)] = 10.0 ** rng.choice([6, 9, 12, 30])
    return Problem(loss, np.tile(X, (len(y) // ROWS, 1)), wild, given, options, y, groups, w, b)
