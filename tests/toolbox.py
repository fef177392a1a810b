"""tick's models and operators, each beside its formula in CVXPY."""

import warnings

import cvxpy as cp
import numpy as np
from barrier import Program
from rustglm import linear_model as lm
from rustglm import losses as L
from rustglm import prox as P
from rustglm import robust
from scipy.special import xlogy
from table import draw, row_losses, slope_weights, sorted_l1, total_variation

#: Each model, as a function that makes it and its loss.
MODELS = {
    "linear": (lm.ModelLinReg, L.Squared()),
    "logistic": (lm.ModelLogReg, L.Logistic()),
    "poisson": (lm.ModelPoisReg, L.Poisson()),
    "identity": (lambda **more: lm.ModelPoisReg(link="identity", **more), L.Poisson("identity")),
    "hinge": (lm.ModelHinge, L.Hinge()),
    "quadratic hinge": (lm.ModelQuadraticHinge, L.QuadraticHinge()),
    "smoothed hinge": (
        lambda **more: lm.ModelSmoothedHinge(smoothness=0.4, **more),
        L.SmoothedHinge(0.4),
    ),
    "huber": (lambda **more: robust.ModelHuber(threshold=0.7, **more), L.Huber(0.7)),
    "modified huber": (robust.ModelModifiedHuber, L.ModifiedHuber()),
    "absolute": (robust.ModelAbsoluteRegression, L.Absolute()),
    "insensitive": (
        lambda **more: robust.ModelEpsilonInsensitive(threshold=0.3, **more),
        L.EpsilonInsensitive(0.3),
    ),
    "intercepts": (robust.ModelLinRegWithIntercepts, L.Squared()),
}


def data_for(name, n=60, d=6):
    loss = MODELS[name][1]
    X, y, _, _ = draw(loss, n, d)
    X = X / X.std(axis=0) / 2
    if name == "identity":
        X, y = np.abs(X), y + 1
    return X, 2 * y - 1 if loss.classifies else y


def mean_loss(name, X, y, x, intercept=True):
    """tick's formula, as a CVXPY expression."""
    d, loss = X.shape[1], MODELS[name][1]
    z = X @ x[:d] + (x[d] if intercept else 0) + (x[d + intercept :] if name == "intercepts" else 0)
    constant = np.mean(y - xlogy(y, y)) if loss.name == "poisson" else 0
    return cp.sum(row_losses(loss, y, z)) / len(y) + constant


def blocks_of(prox, v):
    return [
        v[start : start + size]
        for start, size in zip(prox.blocks_start, prox.blocks_length, strict=True)
    ]


def penalty(prox, x):
    """The value and the constraints, in CVXPY."""
    if isinstance(prox, P.ProxMulti | list):
        parts = [penalty(each, x) for each in getattr(prox, "proxs", prox)]
        return sum(part[0] for part in parts), [rule for part in parts for rule in part[1]]
    v = x if prox.range is None else x[slice(*prox.range)]
    size, rules = 0, [v >= 0] if prox.positive or prox.name == "ProxPositive" else []
    match prox.name.removeprefix("Prox"):
        case "L1":
            size = cp.norm1(v)
        case "L1w":
            size = prox.weights @ cp.abs(v)
        case "L2Sq":
            size = cp.sum_squares(v) / 2
        case "L2":
            size = v.size**0.5 * cp.norm2(v)
        case "ElasticNet":
            size = prox.ratio * cp.norm1(v) + (1 - prox.ratio) * cp.sum_squares(v) / 2
        case "TV":
            size = total_variation(v)
        case "Slope":
            size = sorted_l1(v, prox.fdr)
        case "Equality":
            rules.append(cp.diff(v) == 0)
        case "GroupL1":
            size = sum(block.size**0.5 * cp.norm2(block) for block in blocks_of(prox, v))
        case "Binarsity":
            size = sum(map(total_variation, blocks_of(prox, v)))
            rules += [cp.sum(block) == 0 for block in blocks_of(prox, v)]
        case "Nuclear":
            size = cp.normNuc(cp.reshape(v, (prox.n_rows, v.size // prox.n_rows), order="C"))
    return (getattr(prox, "strength", None) or 0) * size + cp.Constant(0), rules


def add_penalty(program, prox, x):
    """`penalty`, for the barrier method. x numbers the variables."""
    if isinstance(prox, P.ProxMulti | list):
        for each in getattr(prox, "proxs", prox):
            add_penalty(program, each, x)
        return
    v, strength = x if prox.range is None else x[slice(*prox.range)], getattr(prox, "strength", 0)
    if prox.positive or prox.name == "ProxPositive":
        program.start[v] = 0.01
        program.add_bound(1, v)
    match name := prox.name.removeprefix("Prox"):
        case "L1" | "L2Sq" | "ElasticNet":
            ratio = getattr(prox, "ratio", name == "L1")
            program.add_magnitudes(strength * ratio, v)
            program.add_squares(strength * (1 - ratio), v)
        case "L1w":
            program.add_magnitudes(strength * prox.weights, v)
        case "L2" | "GroupL1":
            for block in [v] if name == "L2" else blocks_of(prox, v):
                program.add_norm(strength * block.size**0.5, block)
        case "TV":
            program.add_total_variation(strength, v)
        case "Slope":
            program.add_sorted_l1(strength * slope_weights(v.size, prox.fdr), v)
        case "Equality":
            program.hold(v, np.diff(np.eye(v.size), axis=0))
        case "Binarsity":
            for block in blocks_of(prox, v):
                program.add_total_variation(strength, block)
                program.hold(block, np.ones(block.size))
        case "Nuclear":
            program.add_nuclear_norm(strength, v.reshape(prox.n_rows, -1))


def least_objective(name, X, y, prox, ridge=0.0):
    """The minimum of a model with an intercept, plus `prox`, plus ridge |x|^2 / 2."""
    n, d = X.shape
    design = np.c_[X, np.ones(n), np.eye(n, n * (name == "intercepts"))]
    x = np.arange(design.shape[1])
    # An intercept of 1 starts the identity link inside its domain.
    program = Program(x == d)
    program.add_loss(MODELS[name][1], y, np.full(n, 1 / n), x, design)
    program.add_squares(ridge, x)
    add_penalty(program, prox, x)

    def objective(point):
        coeffs = cp.Constant(point[x])
        size = penalty(prox, coeffs)[0] + ridge * cp.sum_squares(coeffs) / 2
        return float((mean_loss(name, X, y, coeffs) + size).value)

    return program.minimum(objective)


def minimise(objective, rules):
    """For a strongly convex quadratic plus a norm. On other losses Clarabel may stop short."""
    problem = cp.Problem(cp.Minimize(objective), rules)
    with warnings.catch_warnings():
        # It may stop short of 1e-10; callers compare with it from both sides.
        warnings.simplefilter("ignore")
        problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return problem.solution.opt_val


def operators(strength, span):
    """One of each, on six entries."""
    return [
        P.ProxZero(span),
        P.ProxPositive(span),
        P.ProxL1(strength, span),
        P.ProxL1w(strength, [0, 1, 2, 0.5, 3, 1], span),
        P.ProxL2Sq(strength, span),
        P.ProxL2(strength, span),
        P.ProxElasticNet(strength, 0.3, span),
        P.ProxTV(strength, span),
        P.ProxSlope(strength, 0.2, span),
        P.ProxEquality(range=span),
        P.ProxGroupL1(strength, [0, 3], [2, 3], span),
        P.ProxBinarsity(strength, [0, 3], [2, 3], span),
        P.ProxNuclear(strength, 2, span),
        P.ProxMulti([P.ProxTV(strength, span), P.ProxL1(strength, span)]),
    ]
