"""The scales of the columns and of y. Those of parts of the rows can be merged."""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._input.checks import Floats
from .._input.matrices import Matrix
from .dataset import Dataset
from .runtime import Runtime


class Scales(NamedTuple):
    """Under the sample weights. Each array has an entry for each column, and a last one for y."""

    weight: float
    means: Floats
    variances: Floats
    #: The share of the weight that is on rows where the column is not 0.
    densities: Floats
    #: The machine epsilon of the type that X is stored in.
    epsilon: float

    @property
    def deviations(self) -> Floats:
        """0 for a column that is constant but for rounding."""
        # In float64 there is room for the error of a long sum, such as of shares that add up to 1.
        noise = max(4 * self.epsilon, 1e-13) * np.abs(self.means)
        noise[-1] = 0
        deviations = np.sqrt(self.variances)
        return np.where(deviations > noise, deviations, 0.0)


def measure_scales(data: Dataset, runtime: Runtime, *, densities: bool) -> Scales:
    """Takes one pass over X. With `densities` it takes a second; without, they are all 1."""
    weight = float(data.sample_weights.sum())
    of_columns = data._replace(weights=data.sample_weights / weight)
    by_target = data.targets.reshape(len(data.weights), -1)
    # Of several targets, the one with the widest range stands for all.
    widest = np.ptp(by_target, axis=0).argmax() if data.outputs.are_targets else 0
    targets = by_target[:, widest, np.newaxis]
    of_targets = of_columns._replace(matrix=Matrix(targets, (len(targets), 1)))
    found = [_core.column_moments(each, runtime) for each in (of_columns, of_targets)]
    centres = np.concatenate([each["centres"] for each in found])
    shifts, squares = np.concatenate([each["sums"] for each in found]).reshape(-1, 2).T
    shares = np.ones(len(centres))
    if densities:
        shares[:-1] = _core.column_densities(of_columns, runtime)
    with np.errstate(all="ignore"):
        variances = np.maximum(squares - shifts**2, 0)
    return Scales(weight, centres + shifts, variances, shares, data.matrix.epsilon)


def merge_scales(first: Scales, second: Scales) -> Scales:
    """Chan, Golub and LeVeque's update, which keeps the variance's digits beside a large mean."""
    weight = first.weight + second.weight
    a, b = first.weight / weight, second.weight / weight
    with np.errstate(all="ignore"):
        shift = second.means - first.means
        return Scales(
            weight,
            first.means + b * shift,
            a * first.variances + b * second.variances + a * b * shift**2,
            a * first.densities + b * second.densities,
            max(first.epsilon, second.epsilon),
        )
