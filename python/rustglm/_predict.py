"""Predictions of fitted coefficients, shared by estimators and paths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from . import _core
from ._checks import Floats, vector
from ._losses import LOSSES
from ._matrix import Matrix
from ._runtime import Runtime, thread_count


def linear_predictions(
    matrix: Matrix,
    coefs: Any,
    intercepts: Any,
    offset: Any,
    *,
    needs_offset: bool,
    n_jobs: int | None,
) -> Floats:
    """X w + b + offset, a row for each row of `coefs`."""
    if offset is None and needs_offset:
        raise ValueError(
            "This model was fitted with an offset, so it needs offset= here too (0 gives the "
            "rate). scikit-learn's searches pass it only with "
            "sklearn.set_config(enable_metadata_routing=True) and scoring=None."
        )
    n, d = matrix.shape
    coefs = np.require(np.atleast_2d(coefs), np.float64, ["C", "A"])
    if coefs.shape[1] != d:
        raise ValueError(f"X has {d} features, but the model has {coefs.shape[1]}")
    z = np.empty((len(coefs), n))
    # One product is a small part of the work of a fit.
    threads = thread_count(n_jobs, matrix.values.size * len(coefs) // 10)
    _core.predict(matrix, coefs, z, Runtime(threads))
    z += np.reshape(intercepts, (-1, 1))
    if offset is not None:
        z += vector(offset, "offset", n)
    return z


def labels(z: Floats, classes: NDArray[Any]) -> NDArray[Any]:
    return classes[(z > 0).astype(np.intp)]


def both_classes(z: Floats) -> Floats:
    """The log-odds of each class, along a new last axis."""
    return np.stack([-z, z], axis=-1)


def probabilities(z: Floats) -> Floats:
    return np.asarray(expit(both_classes(z)))


def means(z: Floats, loss: str) -> Floats:
    return LOSSES[loss].mean(z)
