"""The simulators' `features_scaling`. Each works by column, and returns a new matrix."""

from typing import Any

import numpy as np
from scipy import sparse

SCALINGS = ("none", "standard", "min-max", "norm")


def _below_one(values: Any, peaks: Any) -> Any:
    """A float64 copy, divided exactly by a power of two so that squares stay in range."""
    return np.ldexp(values, -np.frexp(peaks)[1], dtype=np.float64)


def _dense(X: Any, scaling: str) -> Any:
    values = _below_one(X, np.maximum(X.max(axis=0), -X.min(axis=0)))
    if scaling != "norm":
        # This makes a constant column exactly zero, which subtracting its mean may not.
        values -= values.min(axis=0)
    if scaling == "standard":
        values -= values.mean(axis=0)
    if scaling == "min-max":
        sizes = values.max(axis=0)
    else:
        squares = np.einsum("ij,ij->j", values, values)
        sizes = np.sqrt(squares / len(values) if scaling == "standard" else squares)
    values /= np.where(sizes > 0, sizes, 1)
    return values.astype(X.dtype, copy=False)


def _sparse_norm(X: Any) -> Any:
    X, peaks = X.copy(), np.zeros(X.shape[1], X.dtype)
    np.maximum.at(peaks, X.indices, np.abs(X.data))
    values = _below_one(X.data, peaks[X.indices])
    sizes = np.sqrt(np.bincount(X.indices, values**2))
    X.data[:] = values / np.where(sizes > 0, sizes, 1)[X.indices]
    return X


def scaled(X: Any, scaling: str) -> Any:
    """`X` is an array or canonical CSR. A column with nothing to divide by becomes zero."""
    if scaling == "none":
        return X
    if not sparse.issparse(X):
        return _dense(X, scaling)
    if scaling != "norm":
        raise ValueError(
            f"features_scaling={scaling!r} would make sparse features dense: use 'norm' or "
            "'none', or pass features.toarray()"
        )
    return _sparse_norm(X)
