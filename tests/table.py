"""Every loss and penalty, from their documented formulas. CVXPY only evaluates them."""

import cvxpy as cp
import numpy as np
import rustglm as rg
from barrier import Program, binomial_losses
from rustglm import losses as L
from scipy import sparse, stats
from scipy.special import expit, xlogy
from support import relative_excess

MARGINS = ["logistic", "hinge", "quadratic_hinge", L.SmoothedHinge(0.4), "modified_huber"]
LINKS = [L.Binomial(link) for link in ("logit", "probit", "cloglog")]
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
    L.NegativeBinomial(1.7),
    *LINKS,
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
    elif loss.name == "binomial":
        y = rng.binomial(4, expit(z)) / 4
    elif loss.name == "negative_binomial":
        y = rng.poisson(np.exp(0.5 + z / 2) * rng.gamma(2, 1 / 2, n))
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
        case L.NegativeBinomial(theta=theta):
            saturated = xlogy(y, y / theta) - (y + theta) * np.log1p(y / theta)
            odds = z - np.log(theta)
            return cp.multiply(y + theta, cp.logistic(odds)) - cp.multiply(y, odds) + saturated
        case L.Binomial(link=link):
            # CVXPY has no exact atom for two of the links.
            return cp.Constant(binomial_losses(link, y, z.value))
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


def slope_weights(d, fdr):
    return stats.norm.ppf(1 - fdr * np.arange(1, d + 1) / (2 * d))


def sorted_l1(v, fdr):
    return cp.dotsort(cp.abs(v), slope_weights(v.size, fdr))


def total_variation(v):
    return cp.norm1(cp.diff(v)) if v.size > 1 else 0


class Oracle:
    """The objective of one fit, for coefficients with a row for each output."""

    def __init__(self, X, y, loss, penalty, alpha=0.0, sample_weight=None, offset=0.0, **more):
        self.X, self.loss = X.toarray() if sparse.issparse(X) else X, as_loss(loss)
        self.penalty, self.alpha, self.offset, self.more = penalty, alpha, offset, more
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.weights, self.intercept = weights / weights.sum(), more.get("fit_intercept", True)
        self.y, self.targets = y, [y]
        if self.loss.classifies:
            classes = np.unique(y)
            self.targets = [2.0 * (y == label) - 1 for label in classes[len(classes) == 2 :]]
        self.joint = len(self.targets) > 1 and self.loss.name == "logistic"
        #: Whether a group spans the outputs.
        self.spans = self.joint
        self.scales = np.ones(X.shape[1])
        if more.get("standardize"):
            self.scales = np.sqrt(
                self.weights @ (self.X - self.intercept * self.weights @ self.X) ** 2
            )
        labels = more.get("feature_groups")
        labels = np.arange(X.shape[1]) if labels is None else np.asarray(labels)
        self.groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self.name, self.fdr = getattr(penalty, "name", penalty), getattr(penalty, "fdr", 0.6)
        self.factors = more.get("penalty_factor", np.ones(X.shape[1]))
        self.ratio = more.get("l1_ratio", {"l1": 1, "l2": 0, "group": 0}.get(self.name, 0.5))

    def size(self, W):
        V, name, factors, ratio = W @ np.diag(self.scales), self.name, self.factors, self.ratio
        rows = [V[k] for k in range(V.shape[0])]
        if name == "tv":
            return sum(map(total_variation, rows))
        if name == "binarsity":
            return sum(total_variation(v[group]) for v in rows for group in self.groups)
        if name == "slope":
            return sum(sorted_l1(v, self.fdr) for v in rows)
        if "group" in name:
            parts = [V] if self.spans else [V[k : k + 1] for k in range(V.shape[0])]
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

    def _add_penalty(self, program, columns):
        """On the variables `columns`, a row for each output: the coefficients times `scales`."""
        strengths = self.alpha * np.asarray(self.factors, float)
        for row in columns:
            if self.name == "slope":
                program.add_sorted_l1(self.alpha * slope_weights(len(row), self.fdr), row)
            elif self.name == "tv":
                program.add_total_variation(self.alpha, row)
            elif self.name == "binarsity":
                for group in self.groups:
                    program.add_total_variation(self.alpha, row[group])
                    program.hold(row[group], np.ones(len(group)))
            else:
                program.add_magnitudes(self.ratio * strengths, row)
                program.add_squares(("group" not in self.name) * (1 - self.ratio) * strengths, row)
        for group in self.groups if "group" in self.name else []:
            for part in [columns] if self.spans else columns[:, None]:
                weight = (1 - self.ratio) * strengths[group[0]] * len(group) ** 0.5
                program.add_norm(weight, part[:, group].ravel())

    def minimum(self):
        """The objective at the barrier method's solution."""
        (n, d), outputs = self.X.shape, len(self.targets)
        centres = self.intercept * self.weights @ self.X
        design = np.c_[(self.X - centres) / self.scales, np.full(n, self.intercept)]
        columns = np.arange(outputs * (d + 1)).reshape(outputs, d + 1)
        start = np.zeros(columns.shape)
        if "bounds" in self.more:
            start[:, :d] = np.mean(self.more["bounds"]) * self.scales
        if self.loss == L.Poisson("identity"):
            start[:, d] = 1 - np.min(design @ start[0] + self.offset)
        program = Program(start.ravel())
        if self.joint:
            program.add_softmax_loss(np.array(self.targets) > 0, self.weights, columns, design)
            # A shift of every class's score changes no probability, so the free shifts are fixed.
            program.hold(columns[:, d], np.ones(outputs))
            if self.name == "tv":
                program.hold(columns[:, :d].ravel(), np.ones(outputs * d))
        for y, row in zip(self.targets, columns, strict=True):
            if not self.joint:
                program.add_loss(self.loss, y, self.weights, row, design, self.offset)
            for side, sign in zip(self.more.get("bounds", ()), (1, -1), strict=False):
                program.add_bound(sign, row[:d], shift=-side * self.scales)
        self._add_penalty(program, columns[:, :d])

        def objective(x):
            W = x[columns[:, :d]] / self.scales
            b = self.intercept * x[columns[:, d]] - W @ centres
            if self.loss == L.Poisson("identity"):
                # Or rounding could take a mean that is nearly 0 below it.
                b += 1e-15 * (np.abs(self.X) @ np.abs(W[0])).max()
            return self(W, b)

        return program.minimum(objective)

    def null_value(self):
        """The objective at w = 0, with the best intercept."""
        more = dict(sample_weight=self.weights, offset=self.offset, fit_intercept=self.intercept)
        return Oracle(np.zeros((len(self.y), 1)), self.y, self.loss, "l2", **more).minimum()

    def check(self, coef, intercept, gap, null=0.0):
        """The fit claims 1e-6, is that close to the minimum, and no further off than its gap."""
        excess = relative_excess(self(coef, intercept), self.minimum(), null)
        assert gap <= 1e-6
        assert -1e-6 <= excess <= gap + 1e-10
