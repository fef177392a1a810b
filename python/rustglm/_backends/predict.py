"""Predictions of fitted coefficients, shared by estimators and paths."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from numbers import Number
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from .. import _core
from .._input.checks import Floats, is_dask, vector
from .._input.matrices import Matrix
from .._input.targets import as_column, distinct_labels, sample_weights
from .._spec.runtime import Runtime, thread_count
from ..losses import Loss, _as_loss

_Method = TypeVar("_Method", bound=Callable[..., Any])


def lazy_on_dask(axis: int = 0) -> Callable[[_Method], _Method]:
    """Makes a method of X and `offset` return a Dask array for a Dask X, with rows on `axis`."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def dispatch(self: Any, X: Any, offset: Any = None) -> Any:
            if not is_dask(X):
                return method(self, X, offset)
            from .dask.predict import lazily

            # A copy, so that a later fit does not change what is computed.
            return lazily(getattr(copy(self), method.__name__), X, offset, axis)

        return cast(_Method, dispatch)

    return decorate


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


def class_scores(
    matrix: Matrix, coefs: Any, intercepts: Any, offset: Any, *, needs_offset: bool, n_jobs: Any
) -> Floats:
    """From coefs of shape (..., classes, d) to scores of shape (..., n, classes)."""
    flat = np.reshape(coefs, (-1, np.shape(coefs)[-1]))
    z = linear_predictions(
        matrix, flat, intercepts, offset, needs_offset=needs_offset, n_jobs=n_jobs
    )
    return z.reshape(*np.shape(coefs)[:-1], -1).swapaxes(-1, -2)


def labels(z: Floats, classes: NDArray[Any]) -> NDArray[Any]:
    """With more than two classes, z has a last axis for them. A tie goes to the first."""
    return np.asarray(classes[(z > 0).astype(np.intp) if len(classes) == 2 else z.argmax(axis=-1)])


def _label_kind(label: Any) -> str:
    kinds: dict[str, Any] = {"strings": str, "bytes": bytes, "numbers": Number | np.bool_}
    return next((name for name, kind in kinds.items() if isinstance(label, kind)), "objects")


def accuracy(y: Any, predictions: NDArray[Any], sample_weight: Any) -> float:
    """It takes all the labels that `fit` does, which scikit-learn's does not."""
    n = len(predictions)
    y = as_column(y, n, warn=False)
    given, fitted = _label_kind(distinct_labels(y, several=True)[0]), _label_kind(predictions[0])
    if given != fitted:
        raise ValueError(f"y holds {given}, but the model's classes are {fitted}")
    return float(np.average(y == predictions, weights=sample_weights(sample_weight, n)))


def r2(y: Any, predictions: Floats, sample_weight: Any) -> float:
    """scikit-learn's, with y and the weights read as in `fit`."""
    from sklearn.metrics import r2_score

    n = len(predictions)
    y = vector(as_column(y, n, warn=False), "y", n)
    return float(r2_score(y, predictions, sample_weight=sample_weights(sample_weight, n)))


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


def means(z: Floats, loss: str | Loss) -> Floats:
    return _as_loss(loss)._mean(z)
