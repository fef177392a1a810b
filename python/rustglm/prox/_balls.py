"""Projections onto norm balls."""

from typing import Any, ClassVar

import numpy as np

from .. import _core
from .._input.checks import Floats, number
from .._tick.described import Described
from ._base import _vector


class _Ball(Described):
    _norm: ClassVar[int]

    def __init__(self, radius: float) -> None:
        self.radius = number(radius, "radius")

    def call(self, coeffs: Any) -> Floats:
        """The point of the ball that is nearest to `coeffs`, as a new array."""
        coeffs = _vector(coeffs)
        out = np.empty(len(coeffs))
        if not _core.project(self._norm, number(self.radius, "radius"), coeffs, out):
            raise ValueError("coeffs must not contain NaN or infinity, nor exceed 1e308 / length")
        return out


class ProxL1Ball(_Ball):
    """The exact projection onto ``sum(abs(w)) <= radius``, in expected linear time."""

    _norm = 1


class ProxL2Ball(_Ball):
    """The projection onto ``sqrt(sum(w ** 2)) <= radius``."""

    _norm = 2
