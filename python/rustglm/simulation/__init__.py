"""Random weights and features. A seed gives the same result at any thread count.

A `seed` of 0 or more never touches NumPy's global state. With None or a negative one, the seed is
drawn from that state, so `np.random.seed` makes a script repeatable.
"""

from .._storage import publish as _publish
from ._features import features_normal_cov_toeplitz, features_normal_cov_uniform, features_sparse
from ._weights import weights_sparse_exp, weights_sparse_gauss

__all__ = [
    "features_normal_cov_toeplitz",
    "features_normal_cov_uniform",
    "features_sparse",
    "weights_sparse_exp",
    "weights_sparse_gauss",
]
_publish(globals())
