"""Predictions of fitted coefficients, shared by estimators and paths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from .. import _core
from .._input.checks import Floats, vector
from .._input.matrices import Matrix, as_matrix
from .._spec.runtime import Runtime, thread_count
from ..losses import Loss
from ..losses._base import _as_loss


def linear_predictions(matrix: Matrix, coefs: Any, intercepts: Any, n_jobs: int | None) -> Floats:
    """X w + b, a row for each row of `coefs`."""
    n, d = matrix.shape
    coefs = np.require(np.atleast_2d(coefs), np.float64, ["C", "A"])
    if coefs.shape[1] != d:
        raise ValueError(f"X has {d} features, but the model has {coefs.shape[1]}")
    z = np.empty((len(coefs), n))
    # One product is a small part of the work of a fit.
    threads = thread_count(n_jobs, matrix.n_stored * len(coefs) // 10)
    _core.predict(matrix, coefs, z, Runtime(threads))
    z += np.reshape(intercepts, (-1, 1))
    return z


def class_scores(
    matrix: Matrix, coefs: Floats, intercepts: Any, offset: Any, n_jobs: Any
) -> Floats:
    """From coefs of shape (..., classes, d) to (..., n, classes), or (..., n) for one class."""
    if not matrix.shape[1]:
        matrix, coefs = as_matrix(np.zeros((matrix.shape[0], 1))), np.zeros((*coefs.shape[:-1], 1))
    z = linear_predictions(matrix, coefs.reshape(-1, coefs.shape[-1]), intercepts, n_jobs)
    if offset is not None:
        z += vector(offset, "offset", matrix.shape[0])
    z = z.reshape(*coefs.shape[:-1], -1).swapaxes(-1, -2)
    return z[..., 0] if z.shape[-1] == 1 else z


def labels(z: Floats, classes: NDArray[Any]) -> NDArray[Any]:
    """With more than two classes, z has a last axis for them. A tie goes to the first."""
    return np.asarray(classes[(z > 0).astype(np.intp) if len(classes) == 2 else z.argmax(axis=-1)])


def probabilities(z: Floats, classes: NDArray[Any], *, log: bool = False) -> Floats:
    if len(classes) > 2:
        return np.asarray((log_softmax if log else softmax)(z, axis=-1))
    # NumPy's exp and log1p are vectorised, where SciPy's expit is not.
    out = np.empty((*z.shape, 2))
    with np.errstate(under="ignore", over="ignore"):
        if log:
            shared = np.log1p(np.exp(-np.abs(z)))
            out[..., 0], out[..., 1] = np.minimum(-z, 0) - shared, np.minimum(z, 0) - shared
        else:
            out[..., 0], out[..., 1] = 1 / (1 + np.exp(z)), 1 / (1 + np.exp(-z))
    return out


def margins(z: Floats, loss: str | Loss) -> Floats:
    """Shifted, if need be, so that two classes tie at 0."""
    boundary = _as_loss(loss)._boundary
    return z - boundary if boundary else z


def log_odds(z: Floats, loss: str | Loss) -> Floats:
    return _as_loss(loss)._log_odds(z)


def means(z: Floats, loss: str | Loss) -> Floats:
    return _as_loss(loss)._mean(z)
