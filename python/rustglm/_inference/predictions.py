"""What a fit says of given rows: intervals for their means, and their residuals."""

import numpy as np

from .. import _core
from .._input.checks import Floats
from .._input.matrices import Matrix
from .._spec.dataset import Dataset
from .._spec.records import Point
from .._spec.runtime import ONE_THREAD, Runtime, thread_count
from .distributions import quantile
from .record import Statistics

RESIDUALS = ("response", "pearson", "deviance")


def half_widths(statistics: Statistics, matrix: Matrix, level: float, n_jobs: int | None) -> Floats:
    """On the link's scale. It is infinite for a row whose prediction the data do not determine."""
    (root, signs), df = statistics.root(), statistics.test_df()
    runtime = Runtime(thread_count(n_jobs, matrix.shape[0] * root.size // 80))

    def squares(directions: Floats) -> Floats:
        if not matrix.shape[1]:
            return np.full(matrix.shape[0], (directions**2).sum())
        return _core.whitened_squares(matrix, np.array(directions, order="C"), runtime)

    variances = squares(root[signs > 0]) - squares(root[signs < 0])
    variances[(variances < 0) | (squares(statistics.null) > 1)] = np.inf
    return quantile(level, df) * np.sqrt(variances)


def without_columns(n_rows: int) -> Matrix:
    """An X that adds nothing, for rows whose whole linear prediction is given as an offset."""
    return Matrix(np.zeros((n_rows, 1)), (n_rows, 1))


def scaled_residuals(data: Dataset, kind: str) -> Floats:
    """Pearson's or the deviance's, at the offsets. Their squares add up to that statistic."""
    zero = Point(np.zeros(1), 0.0)
    values, slopes, information, _ = _core.row_terms(data.normalised(), zero, ONE_THREAD).T
    if kind == "pearson":
        unit = -slopes / np.sqrt(np.maximum(information, 1e-300))
    else:
        unit = -np.sign(slopes) * np.sqrt(2 * values)
    weights = data.sample_weights
    return np.asarray(np.where(weights > 0, unit, 0.0) * np.sqrt(weights))
