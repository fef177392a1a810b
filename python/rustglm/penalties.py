"""Penalties that couple coefficients, for the `penalty` option.

Each class's name in snake case stands for it with its defaults. "none", "l1", "l2", "elasticnet"
and "multitype" are names alone.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from ._input.checks import Floats, fraction
from ._storage import Stored

__all__ = ["TV", "Binarsity", "BlockPenalty", "Group", "Slope", "SparseGroup"]


@dataclass(frozen=True)
class BlockPenalty(Stored):
    """A norm on each block of columns: the groups if it takes `feature_groups`, else one of all."""

    name: ClassVar[str]
    #: The options that it honours.
    options: ClassVar[tuple[str, ...]] = ("standardize",)
    #: Whether a multinomial's classes, or several targets, share each block.
    joins_classes: ClassVar[bool] = False

    def _core(self, n_columns: int, l1_ratio: float, outputs: int) -> tuple[str, Floats]:
        """The name in the core's registry, and the parameters."""
        return self.name, np.empty(0)


class Group(BlockPenalty):
    """The sum over groups of sqrt(columns in the group) times the L2 norm."""

    name = "group"
    options: ClassVar[tuple[str, ...]] = ("feature_groups", "penalty_factor", "standardize")
    joins_classes = True

    def _core(self, n_columns: int, l1_ratio: float, outputs: int) -> tuple[str, Floats]:
        return "group", np.array([l1_ratio, outputs], float)


class SparseGroup(Group):
    """`l1_ratio` times L1, plus the rest times `Group`."""

    name = "sparse_group"
    options = (*Group.options, "l1_ratio")


class TV(BlockPenalty):
    """The total variation: the sum of abs(w[j + 1] - w[j])."""

    name = "tv"


class Binarsity(BlockPenalty):
    """The total variation within each group, whose coefficients must sum to 0."""

    name = "binarsity"
    options = ("feature_groups",)


@dataclass(frozen=True)
class Slope(BlockPenalty):
    """The k-th largest of d magnitudes times the normal quantile at 1 - `fdr` k / (2 d), summed."""

    name = "slope"
    fdr: float = 0.6

    def __post_init__(self) -> None:
        fraction(self.fdr, "fdr")

    def _core(self, n_columns: int, l1_ratio: float, outputs: int) -> tuple[str, Floats]:
        return self.name, -ndtri(self.fdr / (2 * n_columns) * np.arange(1, n_columns + 1))


_BY_NAME = {kind.name: kind() for kind in (Group, SparseGroup, TV, Slope, Binarsity)}
