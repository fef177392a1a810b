"""What all proximal operators share."""

from copy import deepcopy
from math import isnan
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import (
    Floats,
    check_out,
    flag,
    float_type,
    floats,
    is_integer,
    non_negative,
    number,
    vector,
)
from .._storage import Schema
from .._tick.described import Checked


class Stage(NamedTuple):
    """An operator on one range, in the core's terms."""

    start: int
    end: int
    #: Of the L1 term, or of the blocks' norm.
    strength: float = 0.0
    ridge: float = 0.0
    positive: bool = False
    weights: Floats | None = None
    blocks: _core.Blocks | None = None


def _range(value: Any, name: str) -> tuple[int, int] | None:
    if value is None:
        return None
    pair = list(value) if np.iterable(value) else []
    if not (len(pair) == 2 and all(map(is_integer, pair)) and 0 <= pair[0] < pair[1]):
        raise ValueError(
            f"{name} must be None or integers (start, end), with 0 <= start < end; got {value!r}"
        )
    return int(pair[0]), int(pair[1])


def _vector(coeffs: Any) -> Floats:
    values = floats(coeffs, "coeffs")
    if values.ndim != 1:
        raise ValueError(f"coeffs must be a vector; got shape {values.shape}")
    return values


def _require_finite(finite: bool) -> None:
    if not finite:
        raise ValueError("coeffs must not contain NaN or infinity, nor exceed 1e300")


class Prox(Checked):
    """A penalty g on the entries in `range`, with its proximal operator."""

    _schema = Schema(("_dtype",), caches=("_prepared",))
    _checks: ClassVar = {"range": _range, "positive": flag, "strength": number}
    _shown: ClassVar[tuple[str, ...]] = ("dtype",)
    _dtype = "float64"
    range: tuple[int, int] | None = None
    positive = False
    #: The length of the last vector, and the stages for it.
    _prepared: tuple[int, list[Stage]] = (-1, [])

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop("_prepared", None)
        super().__setattr__(name, value)

    def _stage(self, length: int) -> dict[str, Any]:
        """The fields of its `Stage`, on a range of this length."""
        return {}

    def _stages(self, length: int) -> list[Stage]:
        if (prepared := self._prepared)[0] == length:
            return prepared[1]
        start, end = self.range or (0, length)
        if end > length:
            raise ValueError(f"range={self.range} ends beyond the {length} coefficients")
        if start == end:
            return []
        stages = [Stage(start, end, positive=self.positive)._replace(**self._stage(end - start))]
        self._prepared = length, stages
        return stages

    def call(self, coeffs: Any, step: Any = 1.0, out: Any = None) -> NDArray[np.floating[Any]]:
        """The u that minimises ``|u - coeffs|^2 / 2 + step * g(u)``.

        `out` may be `coeffs` itself. A separable operator also takes a step for each entry in its
        range.
        """
        values = _vector(coeffs)
        stages = self._stages(len(values))
        steps: float | Floats
        if isinstance(step, float) or not np.ndim(step):
            steps = number(step[()] if isinstance(step, np.ndarray) else step, "step")
        else:
            steps = self._steps(step, stages, len(values))
        if out is None:
            result = np.empty(len(values))
            _require_finite(_core.apply_prox(stages, values, steps, result))
            single = coeffs is not values and getattr(coeffs, "dtype", None) == np.float32
            return result.astype(np.float32) if single or self._dtype == "float32" else result
        check_out(out, len(values))
        direct = out.dtype == np.float64 and out.flags.carray
        if direct and (out is values or not np.may_share_memory(out, values)):
            _require_finite(_core.apply_prox(stages, None if out is values else values, steps, out))
        else:
            result = np.empty(len(values))
            _require_finite(_core.apply_prox(stages, values, steps, result))
            out[:] = result
        return cast(Floats, out)

    def _steps(self, step: Any, stages: list[Stage], length: int) -> Floats:
        if any(stage.blocks for stage in stages):
            raise ValueError(f"{self.name} is not separable, so step must be one number")
        (start, end), steps = self.range or (0, length), np.zeros(length)
        steps[start:end] = non_negative(vector(step, "step", end - start), "step")
        return steps

    def value(self, coeffs: Any) -> float:
        """g(coeffs). `positive` adds nothing to it."""
        values = _vector(coeffs)
        found = _core.prox_value(self._stages(len(values)), values)
        _require_finite(not isnan(found))
        return found

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of its results. Arithmetic is always in float64."""
        return np.dtype(self._dtype)

    def astype(self, dtype: Any) -> Self:
        """A copy whose results have this dtype, or that of this object."""
        copy = deepcopy(self)
        copy._dtype = float_type(dtype)
        return copy
