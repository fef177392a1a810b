"""Every loss and penalty, in NumPy and CVXPY, from their documented formulas."""

import warnings

import cvxpy as cp
import numpy as np
import rustglm as rg
from rustglm import losses as L
from scipy import sparse, stats
from scipy.special import expit, xlogy

MARGINS = ["logistic", "hinge", "quadratic_hinge", L.SmoothedHinge(0.4), "modified_huber"]
REGRESSIONS = [
    "squared",
    "poisson",
    L.Poisson(link="identity"),
    "gamma",
    L.Tweedie(1.3),
    L.Huber(0.5),
    "absolute",
    L.Quantile(0.8),
    L.EpsilonInsensitive(0.3),
]
PENALTIES = ["none", "l1", "l2", "elasticnet", "group", "sparse_group", "tv", "slope", "binarsity"]


def as_loss(loss):
    if not isinstance(loss, str):
        return loss
    return getattr(L, loss.title().replace("_", ""))()


def model_for(loss, cv=False, **options):
    kind = "Classifier" if as_loss(loss).classifies else "Regressor"
    return getattr(rg, f"GLM{kind}{'CV' * cv}")(loss=loss, **options)


def draw(loss, n=70, d=9, seed=0, classes=2):
    """X, y, weights and group labels. The columns are correlated, uneven, and partly zero."""
    rng, loss = np.random.default_rng(seed), as_loss(loss)
    X = (rng.standard_normal((n, d)) + 0.7 * rng.standard_normal((n, 1))) * (
        rng.random((n, d)) < 0.7
    )
    scores = X[:, :5] @ rng.standard_normal((min(d, 5), classes))
    scores /= scores.std(axis=0)
    z = scores[:, 0]
    if loss.classifies:
        y = (
            (scores + rng.gumbel(size=scores.shape)).argmax(1)
            if classes > 2
            else rng.random(n) < expit(z)
        )
    elif loss.name in ("poisson", "tweedie"):
        y = rng.poisson(np.exp(0.5 + z / 2)) * (
            rng.gamma(3, 1 / 3, n) if loss.name == "tweedie" else 1
        )
    else:
        y = rng.gamma(2, np.exp(z / 2)) if loss.name == "gamma" else 2 + z + rng.standard_t(3, n)
    groups = rng.permutation(np.arange(d) // 3)
    return X * np.exp(rng.uniform(-1, 1, d)), y.astype(float), rng.uniform(0.3, 2, n), groups


def options_for(penalty, groups, alpha):
    grouped = penalty in ("group", "sparse_group", "binarsity")
    options = dict(penalty=penalty, feature_groups=groups if grouped else None)
    return options if penalty == "none" or alpha is None else options | dict(alpha=alpha)


def row_losses(loss, y, z):
    """Less the saturated model's, as a CVXPY expression. Labels are -1 and +1."""
    loss, r, short = as_loss(loss), z - y, 1 - cp.multiply(y, z)
    match loss:
        case L.Logistic():
            return cp.logistic(short - 1)
        case L.Hinge() | L.SmoothedHinge(smoothness=0):
            return cp.pos(short)
        case L.QuadraticHinge():
            return cp.square(cp.pos(short)) / 2
        case L.SmoothedHinge(smoothness=width):
            return cp.huber(cp.pos(short), width) / (2 * width)
        case L.ModifiedHuber():
            return cp.huber(cp.pos(short), 2)
        case L.Squared():
            return cp.square(r) / 2
        case L.Poisson(link="identity"):
            return z + cp.rel_entr(y, z) - y
        case L.Poisson():
            return cp.exp(z) - cp.multiply(y, z) - y + xlogy(y, y)
        case L.Gamma():
            return cp.multiply(y, cp.exp(-z)) + z - np.log(y) - 1
        case L.Tweedie(power=p):
            a, b = 2 - p, p - 1
            return cp.exp(a * z) / a + cp.multiply(y, cp.exp(-b * z)) / b - y**a / (a * b)
        case L.Huber(threshold=threshold):
            return cp.huber(r, threshold) / 2
        case L.Absolute():
            return cp.abs(r)
        case L.Quantile(quantile=q):
            return cp.maximum(-q * r, (1 - q) * r)
        case L.EpsilonInsensitive(threshold=threshold):
            return cp.pos(cp.abs(r) - threshold)
    raise AssertionError(f"{loss} has no oracle")


def sorted_l1(v, fdr):
    weights = stats.norm.ppf(1 - fdr * np.arange(1, v.size + 1) / (2 * v.size))
    return cp.dotsort(cp.abs(v), weights)


def total_variation(v):
    return cp.norm1(cp.diff(v)) if v.size > 1 else 0


class Oracle:
    """The objective of one fit, for coefficients with a row for each output."""

    def __init__(self, X, y, loss, penalty, alpha=0.0, sample_weight=None, offset=0.0, **more):
        self.X, self.loss = X.toarray() if sparse.issparse(X) else X, as_loss(loss)
        self.penalty, self.alpha, self.offset, self.more = penalty, alpha, offset, more
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.weights, self.intercept = weights / weights.sum(), more.get("fit_intercept", True)
        self.targets = [y]
        if self.loss.classifies:
            classes = np.unique(y)
            self.targets = [2.0 * (y == label) - 1 for label in classes[len(classes) == 2 :]]
        self.joint = len(self.targets) > 1 and self.loss.name == "logistic"
        self.scales = np.ones(X.shape[1])
        if more.get("standardize"):
            self.scales = np.sqrt(
                self.weights @ (self.X - self.intercept * self.weights @ self.X) ** 2
            )
        labels = more.get("feature_groups")
        labels = np.arange(X.shape[1]) if labels is None else np.asarray(labels)
        self.groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]

    def size(self, W):
        V, name = W @ np.diag(self.scales), getattr(self.penalty, "name", self.penalty)
        rows, factors = (
            [V[k] for k in range(V.shape[0])],
            self.more.get("penalty_factor", np.ones(V.shape[1])),
        )
        if name == "tv":
            return sum(map(total_variation, rows))
        if name == "binarsity":
            return sum(total_variation(v[group]) for v in rows for group in self.groups)
        if name == "slope":
            return sum(sorted_l1(v, getattr(self.penalty, "fdr", 0.6)) for v in rows)
        ratio = self.more.get("l1_ratio", {"l1": 1, "l2": 0, "group": 0}.get(name, 0.5))
        if "group" in name:
            parts = [V] if self.joint else [V[k : k + 1] for k in range(V.shape[0])]
            rest = sum(
                factors[g[0]] * len(g) ** 0.5 * cp.norm(part[:, g], "fro")
                for part in parts
                for g in self.groups
            )
        else:
            rest = cp.sum(cp.square(V) @ factors) / 2
        return ratio * cp.sum(cp.abs(V) @ factors) + (1 - ratio) * rest

    def expression(self, W, b):
        scores = [self.X @ W[k] + b[k] + self.offset for k in range(len(self.targets))]
        if self.joint:
            own = sum(cp.multiply(y > 0, z) for y, z in zip(self.targets, scores, strict=True))
            losses = cp.log_sum_exp(cp.vstack(scores), axis=0) - own
        else:
            losses = sum(
                row_losses(self.loss, y, z) for y, z in zip(self.targets, scores, strict=True)
            )
        return self.weights @ losses + self.alpha * self.size(W)

    def __call__(self, coef, intercept):
        coef = np.atleast_2d(coef)
        if self.penalty == "binarsity":
            sums = [coef[:, group].sum(axis=1) for group in self.groups]
            assert np.abs(sums).max() <= 1e-9 * (1 + np.abs(coef).max())
        return float(self.expression(cp.Constant(coef), np.atleast_1d(intercept)).value)

    def minimum(self):
        W, b = cp.Variable((len(self.targets), self.X.shape[1])), cp.Variable(len(self.targets))
        constraints = [] if self.intercept else [b == 0]
        if self.penalty == "binarsity":
            constraints += [cp.sum(W[:, group], axis=1) == 0 for group in self.groups]
        if "bounds" in self.more:
            constraints += [self.more["bounds"][0] <= W, self.more["bounds"][1] >= W]
        problem = cp.Problem(cp.Minimize(self.expression(W, b)), constraints)
        with warnings.catch_warnings():
            # It may stop short of 1e-10; `check` fails unless it came close enough.
            warnings.simplefilter("ignore")
            problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
        return problem.solution.opt_val

    def check(self, coef, intercept, gap):
        """The fit claims 1e-6, is that close to CVXPY's, and no further off than its gap says."""
        excess = 1 - self.minimum() / self(coef, intercept)
        assert gap <= 1e-6
        assert -1e-6 <= excess <= gap + 3e-8
