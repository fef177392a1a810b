"""Which statistics a fit is to have. It is decided first, so that a fault costs no fit."""

from typing import Any, NamedTuple

import numpy as np

from .._input.checks import Indices, one_of
from .._input.clusters import cluster_codes
from .._spec.problem import Problem
from .._spec.records import Penalty
from .record import WEIGHT_KINDS

KINDS = ("auto", "classical", "quasi", "HC0", "HC1", "HC2", "HC3")
#: Above this many coefficients, "auto" computes nothing. Their covariance takes 32 MB.
MOST_AUTOMATIC = 2000

PENALISED = (
    "the fit is penalised, so the usual standard errors, tests and criteria do not hold; fit with "
    "penalty='none' to get them"
)


class Request(NamedTuple):
    kind: str
    weight_kind: str | None
    clusters: list[Indices]
    #: If so, a fault in the statistics must not fail the fit.
    is_automatic: bool
    #: As in `Statistics`.
    family_parameters: int


def _is_penalised(penalty: Penalty, alpha: float) -> bool:
    if penalty.blocks:
        return True
    if alpha == 0 or penalty.l1_ratio is None:
        return False
    factors = penalty.factors
    return factors is None or bool(((factors > 0) & (factors < np.inf)).any())


def _obstacle(problem: Problem, penalty: Penalty, alpha: float) -> str | None:
    options = problem.options
    if not options.loss._is_likelihood:
        return (
            f"loss={options.given_loss!r} is not a likelihood, so it has no standard errors or "
            "tests; choose a loss that is, such as 'squared', 'poisson' or 'logistic'"
        )
    if problem.outputs.size > 1:
        return "a fit with several outputs has no standard errors or tests; fit one at a time"
    if _is_penalised(penalty, alpha):
        return PENALISED
    if options.class_weight is not None:
        return "with class_weight the loss is not a likelihood; leave class_weight as None"
    return None


def _too_large(problem: Problem) -> str | None:
    n, size = problem.shape[0], problem.shape[1] + problem.options.fit_intercept
    if size <= min(n, MOST_AUTOMATIC):
        return None
    limit = f"more than {MOST_AUTOMATIC:,} coefficients"
    limit = limit if size > MOST_AUTOMATIC else "more coefficients than rows"
    return f"covariance='auto' computes no statistics for {limit}; fit with covariance='classical'"


def read_request(
    estimator: Any, problem: Problem, fit: tuple[Penalty, float], X: Any, clusters: Any
) -> Request | str:
    """A string says why the fit will have no statistics."""
    kind, weight_kind, loss = estimator.covariance, estimator.weight_kind, problem.options.loss
    if kind is not None and not (isinstance(kind, str) and kind in KINDS):
        raise ValueError(f"covariance must be None or one of {str(KINDS)[1:-1]}; got {kind!r}")
    if weight_kind is not None:
        one_of(weight_kind, "weight_kind", WEIGHT_KINDS)
    obstacle = PENALISED if estimator.penalty == "firth" else _obstacle(problem, *fit)
    if kind is None:
        obstacle = obstacle or "covariance=None computes no statistics; fit with covariance='auto'"
    if obstacle is not None:
        if kind not in (None, "auto"):
            raise ValueError(f"covariance={kind!r} cannot be honoured: {obstacle}")
        if clusters is not None or weight_kind is not None:
            name = "weight_kind" if clusters is None else "clusters"
            raise ValueError(f"{name} has no effect: {obstacle}")
        return obstacle
    if loss._is_survival and kind not in ("auto", "classical", "HC0"):
        raise ValueError(
            f"covariance of a Cox model must be 'auto', 'classical', 'HC0' or None; got {kind!r}"
        )
    if loss._weights_are_trials:
        if weight_kind == "frequency":
            raise ValueError("weight_kind must not be 'frequency': binomial weights are trials")
        weight_kind = "precision"
    assert kind is not None
    extra = int(loss._estimates_theta)
    if clusters is None:
        if kind != "auto":
            return Request(kind, weight_kind, [], False, extra)
        return _too_large(problem) or Request("classical", weight_kind, [], True, extra)
    if problem.partitioning is not None:
        raise ValueError(
            "clusters cannot be used with Dask input, as a cluster may span partitions; use "
            "covariance='HC0' to 'HC3', or call compute() first"
        )
    if kind not in ("auto", "HC0", "HC1"):
        raise ValueError(f"with clusters, covariance must be 'auto', 'HC0' or 'HC1'; got {kind!r}")
    if kind == "auto":
        # As in vcovCL, for lm and for glm.
        kind = "HC1" if loss._is_quadratic else "HC0"
    return Request(kind, weight_kind, cluster_codes(clusters, X, problem.shape[0]), False, extra)
