"""A barrier method in NumPy, which finds the minimum of any loss and penalty without rustglm.

It follows the central path by Newton's method (Boyd and Vandenberghe, Convex Optimization, chapter
11). Smooth losses enter as they are, so no exponential or power cone is needed. At the centre for a
weight mu, the objective is within mu times the barriers' total degree of its minimum.

A term is a function f(t, mu) of t = A x + shift. It gives its gradient in t, and a square root of
its Hessian: a vector for a diagonal one, or else a function that multiplies A by it.
"""

import numpy as np
from rustglm import losses as L
from scipy import linalg, sparse
from scipy.special import expit, log_expit, log_ndtr, softmax, xlogy

#: The relative error that it aims for, one that it settles for, and one that fails the test.
AIM, ENOUGH, WORST = 1e-12, 1e-9, 2e-8
#: Adding mu TETHER |x|^2 / 2 gives a centre to objectives that are flat in some direction.
TETHER = 1e-6


def smoothed_norm(size, mu):
    """The least of u - mu log(u^2 - size^2) is at u = mu + q. Returns u and q."""
    q = np.hypot(mu, size)
    return mu + q, q


def binomial_logs(link, z):
    """The logarithms of F, 1 - F and F', and the slope of the last."""
    if link == "logit":
        return log_expit(z), log_expit(-z), log_expit(z) + log_expit(-z), -np.tanh(z / 2)
    if link == "probit":
        return log_ndtr(z), log_ndtr(-z), -(z**2 + np.log(2 * np.pi)) / 2, -z
    rate = np.exp(z)
    return np.log(-np.expm1(-rate)), -rate, z - rate, 1 - rate


def binomial_losses(link, y, z):
    success, failure, _, _ = binomial_logs(link, z)
    return xlogy(y, y) + xlogy(1 - y, 1 - y) - y * success - (1 - y) * failure


def derivatives(loss, y, z):
    """The slope and the curvature in z of a loss without kinks. Labels are -1 and +1."""

    def clipped(t, low, high):
        return np.clip(t, low, high), 1.0 * ((low < t) & (t < high))

    def margin(scale, width):
        slope, curvature = clipped(1 - y * z, 0, width)
        return -scale * y * slope, scale * curvature

    match loss:
        case L.Squared():
            return z - y, np.ones_like(z)
        case L.Huber(threshold=threshold):
            return clipped(z - y, -threshold, threshold)
        case L.Logistic():
            return -y * expit(-y * z), expit(z) * expit(-z)
        case L.QuadraticHinge():
            return margin(1, np.inf)
        case L.SmoothedHinge(smoothness=width):
            return margin(1 / width, width)
        case L.ModifiedHuber():
            return margin(2, 2)
        case L.Binomial(link=link):
            success, failure, density, bend = binomial_logs(link, z)
            down = np.exp(density - success)
            up = np.exp(z if link == "cloglog" else density - failure)
            rising = up if link == "cloglog" else up * (up + bend)
            return (1 - y) * up - y * down, np.abs(y * down * (down - bend) + (1 - y) * rising)
        case L.NegativeBinomial(theta=theta):
            p, q = expit(z - np.log(theta)), expit(np.log(theta) - z)
            return theta * p - y * q, (y + theta) * p * q
        case L.Poisson(link="identity"):
            return 1 - y / z, y / z**2
        case L.Poisson() | L.Gamma() | L.Tweedie():
            power = {"poisson": 1, "gamma": 2}.get(loss.name) or loss.power
            rising, falling = np.exp((2 - power) * z), y * np.exp((1 - power) * z)
            return rising - falling, (2 - power) * rising + (power - 1) * falling
    raise AssertionError(f"{loss} has no oracle")


def hinges(loss, y):
    """A piecewise linear loss as a sum of max(0, slope (z - kink)), in (slope, kink) pairs."""
    match loss:
        case L.Hinge() | L.SmoothedHinge(smoothness=0):
            return [(-y, y)]
        case L.Absolute():
            return [(1, y), (-1, y)]
        case L.Quantile(quantile=q):
            return [(1 - q, y), (-q, y)]
        case L.EpsilonInsensitive(threshold=threshold):
            return [(1, y + threshold), (-1, y - threshold)]
    return []


class Program:
    """A sum of terms. Each reads the variables at its `columns`, through a matrix A if it has one.

    `start` must be strictly inside every bound.
    """

    def __init__(self, start):
        self.start, self.terms, self.held, self.degree = np.array(start, float), [], [], 1

    def add(self, f, columns, A=None, shift=0.0, degree=0):
        if len(columns) and (A is None or A.shape[0]):
            self.terms.append((f, np.asarray(columns), A, shift))
            self.degree += degree * (len(columns) if A is None else A.shape[0])

    def hold(self, columns, A):
        """A x keeps the value that it has at the start."""
        self.held.append((columns, np.atleast_2d(A)))

    def add_squares(self, weights, columns):
        """The sum of weights t^2 / 2."""
        root = np.sqrt(np.broadcast_to(weights, len(columns)))
        self.add(lambda t, mu: (weights * t, root), columns)

    def add_magnitudes(self, weights, columns, A=None):
        """The sum of weights |t|."""

        def f(t, mu):
            u, q = smoothed_norm(weights * t, mu)
            return weights**2 * t / u, weights * np.sqrt(mu / (u * q))

        if np.any(weights):
            self.add(f, columns, A, degree=2)

    def add_hinges(self, slopes, columns, A, shift=0.0):
        """The sum of max(0, s) = (s + |s|) / 2, for s = slopes t."""

        def f(t, mu):
            u, q = smoothed_norm(half := slopes * t / 2, mu)
            # (u + half) / u, without the cancellation where half is far below 0.
            share = (mu + np.where(half < 0, mu**2 / (q + abs(half)), q + half)) / u
            return slopes / 2 * share, abs(slopes) / 2 * np.sqrt(mu / (u * q))

        self.add(f, columns, A, shift, degree=2)

    def add_bound(self, sign, columns, A=None, shift=0.0):
        """sign t >= 0."""
        self.add(
            lambda t, mu: (np.where(sign * t > 0, -mu / t, np.nan), mu**0.5 / t),
            columns,
            A,
            shift,
            degree=1,
        )

    def add_norm(self, weight, columns):
        """weight times the Euclidean norm."""

        def f(t, mu):
            u, q = smoothed_norm(weight * (size := np.linalg.norm(t)), mu)
            along = np.outer(t, t) / (size**2 or 1)
            return (
                weight**2 * t / u,
                lambda A: weight / u**0.5 * (A - (1 - (mu / q) ** 0.5) * along),
            )

        self.add(f, columns, np.eye(len(columns)))
        self.degree += 2

    def add_nuclear_norm(self, weight, columns):
        """weight times the sum of the singular values of the matrix of variables `columns`."""
        columns = columns if len(columns) <= columns.shape[1] else columns.T
        k, width = columns.shape

        def f(t, mu):
            U, s, Vt = np.linalg.svd(weight * t.reshape(k, width))
            u, q = smoothed_norm(s, mu)
            # In the singular basis, the gradient's derivative is a divided difference of s / u on
            # the symmetric part of a change, and a divided sum on the rest.
            s, u, q, full = s + 1e-100, u[:, None], q[:, None], np.r_[s, np.zeros(width - k)]
            full_u, full_q = smoothed_norm(full, mu)
            sums = (s[:, None] / u + full / full_u) / (s[:, None] + full)
            cross = mu * (s[:, None] + full) / (s[:, None] * full_q + full * q)
            differences = (mu * (1 + cross) / (u * full_u))[:, :k]

            def root(_):
                basis = np.kron(U.T, Vt).reshape(k, width, -1)
                symmetric = (basis[:, :k] + basis[:, :k].swapaxes(0, 1)) / 2
                rows = np.sqrt(sums)[..., None] * basis
                rows[:, :k] += (np.sqrt(differences) - np.sqrt(sums[:, :k]))[..., None] * symmetric
                return weight * rows.reshape(k * width, -1)

            return weight * (U * (s / u[:, 0]) @ Vt[:k]).ravel(), root

        self.add(f, columns.ravel(), np.eye(columns.size), degree=2)

    def add_total_variation(self, weight, columns):
        self.add_magnitudes(weight, columns, np.diff(np.eye(len(columns)), axis=0))

    def add_sorted_l1(self, weights, columns):
        """The falling `weights` times the sorted magnitudes of the variables v.

        The k largest sum to the least, over a level c, of k c + sum max(0, v - c) + max(0, -v - c).
        """
        d, drops = len(columns), -np.diff(weights, append=0)
        levels = len(self.start) + np.arange(d)
        self.start = np.r_[self.start, np.zeros(d)]
        self.add(lambda t, mu: (drops * np.arange(1, d + 1), 0 * t), levels)
        v = sparse.kron(np.ones((d, 1)), sparse.eye(d))
        c = sparse.kron(sparse.eye(d), np.ones((d, 1)))
        A = sparse.csr_array(sparse.bmat([[v, -c], [-v, -c]]))
        self.add_hinges(np.tile(np.repeat(drops, d), 2), np.r_[columns, levels], A)

    def add_loss(self, loss, y, weights, columns, X, offset=0.0):
        """The sum of weights times the loss at X x + offset."""

        def f(z, mu):
            slope, curvature = derivatives(loss, y, z)
            return weights * slope, np.sqrt(weights * curvature)

        for slope, kink in (pieces := hinges(loss, y)):
            self.add_hinges(weights * slope, columns, X, offset - kink)
        if not pieces:
            self.add(f, columns, X, offset)
        if loss == L.Poisson("identity"):
            self.add_bound(1, columns, X, offset)

    def add_softmax_loss(self, indicators, weights, columns, X):
        """`indicators` and `columns` have a row for each class."""

        def f(z, mu):
            p = softmax(z.reshape(indicators.shape), axis=0)[..., None]

            def root(A):
                A = A.reshape(*indicators.shape, -1)
                return np.vstack(np.sqrt(weights[:, None] * p) * (A - (p * A).sum(axis=0)))

            return (weights * (p[..., 0] - indicators)).ravel(), root

        self.add(f, columns.ravel(), np.kron(np.eye(len(indicators)), X))

    def _derivatives(self, x, mu):
        gradient, roots = mu * TETHER * x, []
        for f, columns, A, shift in self.terms:
            slopes, root = f((x[columns] if A is None else A @ x[columns]) + shift, mu)
            gradient[columns] += slopes if A is None else slopes @ A
            roots.append(root)
        return gradient, roots

    def _factor(self, roots, mu):
        """R with R'R = the Hessian, by QR: near the end the Hessian itself has too few digits."""
        n = len(self.start)
        diagonal, blocks = np.full(n, mu * TETHER), [np.zeros((1, n))]
        for root, (_, columns, A, _) in zip(roots, self.terms, strict=True):
            if A is None:
                diagonal[columns] += root**2
                continue
            if sparse.issparse(A):
                rows = sparse.csr_array(A.multiply(root[:, None]))
                gram = (rows.T @ rows).toarray()
                rows = linalg.cholesky(gram + np.diag(1e-14 * gram.diagonal() + 1e-300))
            else:
                rows = root(A) if callable(root) else root[:, None] * A
            blocks.append(np.zeros((len(rows), n)))
            blocks[-1][:, columns] = rows
        return linalg.lapack.dtpqrt(0, min(n, 16), np.diag(diagonal**0.5), np.vstack(blocks))[0]

    def _free_directions(self):
        rows = []
        for columns, A in self.held:
            rows.append(np.zeros((len(A), len(self.start))))
            rows[-1][:, columns] = A
        return linalg.null_space(np.vstack(rows)) if sum(map(len, rows)) else None

    def _centre(self, x, mu, free, steps):
        """The centre for mu, or None if rounding keeps Newton's method from it."""
        for _ in range(steps):
            gradient, roots = self._derivatives(x, mu)
            R = self._factor(roots, mu)
            if free is None:
                step = -linalg.cho_solve((R, False), gradient, check_finite=False)
            else:
                R = np.linalg.qr(R @ free, mode="r")
                step = -free @ linalg.cho_solve((R, False), gradient @ free, check_finite=False)
            if -gradient @ step <= mu / 10:
                return x
            # The objective is convex, so it falls by the end of a step if its slopes there and
            # halfway have a negative sum. Slopes keep their digits where values do not.
            ahead = self._derivatives(x + step, mu)[0] @ step
            for _ in range(200):
                halfway = self._derivatives(x + step / 2, mu)[0] @ step
                if -np.inf < ahead + halfway <= 0:
                    break
                step, ahead = step / 2, halfway / 2
            else:
                return None
            x = x + step
        return None

    def minimum(self, objective):
        """`objective` at a feasible point near its minimiser, so never below the true minimum.

        It is a function of x, written apart from the terms so that each checks the other.
        """
        x, free = self.start, self._free_directions()
        scale = first = abs(objective(x))
        mu, error, previous = first / self.degree, np.inf, None
        with np.errstate(all="ignore"):
            while error > AIM * scale:
                # Near its end the path is straight, so the last two centres predict the next.
                guess = x if previous is None else x + (x - previous) / 10
                inside = np.isfinite(self._derivatives(guess, mu)[0]).all()
                # Once it is close enough, a centre that takes long is one that rounding hides.
                steps = 20 if error <= ENOUGH * scale else 500
                if (centre := self._centre(guess if inside else x, mu, free, steps)) is None:
                    break
                previous, x = None if error == np.inf else x, centre
                value, error = objective(x), mu * (self.degree + TETHER * x @ x)
                # A minimum of 0 has no relative error.
                scale, mu = max(abs(value), 1e-6 * first), mu / 10
        assert error <= WORST * scale < np.inf, "the oracle stopped short"
        return value
