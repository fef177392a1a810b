"""Sparse coefficient vectors."""

import warnings
from typing import Any

import numpy as np

from .._input.checks import check_seed, count, float_type, is_integer, number
from .._input.matrices import MOST_COLUMNS
from ._draw import Law, Output, draw


def _sizes(n_weights: Any, nnz: Any) -> tuple[int, int]:
    length = count(n_weights, "n_weights", MOST_COLUMNS)
    if not (is_integer(nnz) and nnz >= 0):
        raise ValueError(f"nnz must be a non-negative integer; got {nnz!r}")
    if nnz >= length:
        message = f"nnz is {nnz} and n_weights is {length}, so none of the weights is zero"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return length, min(int(nnz), length)


def weights_sparse_gauss(
    n_weights: int = 100,
    nnz: int = 10,
    std: float = 1.0,
    dtype: Any = "float64",
    seed: int | None = None,
) -> Output:
    """Zeros, but for `nnz` centred normals with deviation `std` at uniformly chosen places.

    An `nnz` of `n_weights` or more is capped, with a warning.
    """
    length, nnz = _sizes(n_weights, nnz)
    weights = draw(Law("weights", number(std, "std"), nnz), (length,), dtype, seed)
    if not np.isfinite(weights).all():
        raise ValueError(f"std is too large for {weights.dtype}; got {std!r}")
    return weights


def weights_sparse_exp(
    n_weights: int = 100,
    nnz: int = 10,
    scale: float = 10.0,
    dtype: Any = "float64",
    seed: int | None = None,
) -> Output:
    """(-1)^(j + 1) exp(-j / scale) at each j < `nnz`, then zeros.

    An `nnz` of `n_weights` or more is capped, with a warning. Nothing is random: `seed` is there
    so that either function for weights can stand in for the other.
    """
    length, nnz = _sizes(n_weights, nnz)
    check_seed(seed)
    weights: Output = np.zeros(length, float_type(dtype))
    with np.errstate(over="ignore"):
        weights[:nnz] = np.exp(-np.arange(nnz) / number(scale, "scale", positive=True))
    weights[:nnz:2] *= -1
    return weights
