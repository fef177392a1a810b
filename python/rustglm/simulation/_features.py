"""Random feature matrices."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from .. import _core
from .._input.checks import count, fixed_seed, float_type, number
from .._input.matrices import MOST_COLUMNS, MOST_ROWS
from ._draw import Law, Output, Pattern, draw, runtime_for, stream_key


def _shape(n_samples: Any, n_features: Any) -> tuple[int, int]:
    return count(n_samples, "n_samples", MOST_ROWS), count(n_features, "n_features", MOST_COLUMNS)


def correlation(cov_corr: Any) -> float:
    if isinstance(cov_corr, bool) or not (isinstance(cov_corr, Real) and abs(float(cov_corr)) <= 1):
        raise ValueError(f"cov_corr must be a number in [-1, 1]; got {cov_corr!r}")
    return float(cov_corr)


def features_normal_cov_toeplitz(
    n_samples: int = 200,
    n_features: int = 30,
    cov_corr: float = 0.5,
    dtype: Any = "float64",
    seed: int | None = None,
) -> Output:
    """Independent centred normal rows, whose columns i and j have covariance cov_corr^|i - j|."""
    return draw(Law("toeplitz", correlation(cov_corr)), _shape(n_samples, n_features), dtype, seed)


def features_normal_cov_uniform(
    n_samples: int = 200, n_features: int = 30, dtype: Any = "float64", seed: int | None = None
) -> Output:
    """Independent centred normal rows, with variances of 1 and random correlations of mean 1/2.

    Columns i and j have correlation a_i a_j, where each a_j is uniform on [sqrt(2) - 1, 1). That
    is a covariance at any width. A matrix of independent uniform entries, which is tick's
    definition, nearly always has a negative eigenvalue from ten columns on.
    """
    return draw(Law("one_factor"), _shape(n_samples, n_features), dtype, seed)


def features_sparse(
    n_samples: int,
    n_features: int,
    density: float,
    dtype: Any = "float64",
    seed: int | None = None,
) -> Any:
    """A CSR matrix whose entries are each standard normal with probability `density`, else zero.

    Time and memory grow with the rows and the non-zeros, whatever the width.
    """
    n, d = _shape(n_samples, n_features)
    density, dtype, seed = number(density, "density", 1), float_type(dtype), fixed_seed(seed)
    expected = int(n * d * density)
    # Counting entries that cannot be stored could take hours, so ask for their memory first.
    np.empty(expected * (np.dtype(dtype).itemsize + 4) + 8 * n, np.uint8)
    pattern, runtime = Pattern(d, density, stream_key(seed, "pattern")), runtime_for(n + expected)
    indptr = np.zeros(n + 1, np.uintp)
    _core.draw_row_lengths(pattern, indptr[1:], runtime)
    np.cumsum(indptr, out=indptr)
    indices = np.empty(indptr[-1], np.uint32)
    _core.draw_columns(pattern, indptr, indices, runtime)
    # Rows of one entry are independent standard normals.
    values = draw(Law("toeplitz"), indices.shape, dtype, stream_key(seed, "values"))
    return sparse.csr_matrix((values, indices.view(np.int32), indptr.view(np.intp)), shape=(n, d))
