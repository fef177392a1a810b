"""Operators that are not separable."""

from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from .. import _core
from .._input.checks import Floats, Indices, count, floats, fraction, optional
from ..penalties import TV, Binarsity, BlockPenalty, Group, Slope
from ._base import Prox
from ._separable import _Range, _Scaled


@lru_cache(maxsize=2)
def _norm(kind: BlockPenalty, length: int) -> tuple[str, Floats]:
    """Cached, since SLOPE's quantiles take as long as its prox."""
    return kind._core(length, 0.0, 1)


def _whole(strength: float, norm: tuple[str, Floats], length: int) -> dict[str, Any]:
    blocks = _core.Blocks(*norm, np.zeros(1, np.uintp), np.full(1, length, np.uintp))
    return {"strength": strength, "blocks": blocks}


class _OneBlock(_Scaled):
    _kind: BlockPenalty

    def _stage(self, length: int) -> dict[str, Any]:
        return _whole(self.strength, _norm(self._kind, length), length)


class ProxL2(_OneBlock):
    """``strength * sqrt(len(v)) * norm(v)``."""

    _kind = Group()


class ProxTV(_OneBlock):
    """``strength * sum(abs(diff(v)))``, the total variation."""

    _kind = TV()


class ProxSlope(_Scaled):
    """`strength` times the sorted L1 norm of `rustglm.penalties.Slope`."""

    _checks: ClassVar = Prox._checks | {"fdr": fraction}
    fdr: float
    weights = None

    def __init__(
        self, strength: float, fdr: float = 0.6, range: _Range = None, positive: bool = False
    ) -> None:
        self._store_parameters(locals())

    def _stage(self, length: int) -> dict[str, Any]:
        return _whole(self.strength, _norm(Slope(self.fdr), length), length)


class ProxEquality(Prox):
    """The constraint that all entries are equal. It has no strength, so that reads None."""

    _checks: ClassVar = Prox._checks | {"strength": lambda value, name: None}

    def __init__(self, strength: float = 0, range: _Range = None, positive: bool = False) -> None:
        self._store_parameters(locals())

    def _stage(self, length: int) -> dict[str, Any]:
        return _whole(np.inf, _norm(TV(), length), length)


class ProxNuclear(_Scaled):
    """`strength` times the sum of the singular values of v, as `n_rows` rows one after another."""

    _checks: ClassVar = Prox._checks | {"n_rows": optional(count)}
    n_rows: int | None

    def __init__(
        self,
        strength: float,
        n_rows: int | None = None,
        range: _Range = None,
        positive: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _stage(self, length: int) -> dict[str, Any]:
        if self.n_rows is None or length % self.n_rows:
            raise ValueError(f"n_rows must divide the {length} entries in range; got {self.n_rows}")
        return _whole(self.strength, ("nuclear", np.array([self.n_rows], float)), length)

    def value(self, coeffs: Any) -> float:
        """g(coeffs). It takes the matrix itself too, and then needs no `n_rows`."""
        matrix = floats(coeffs, "coeffs")
        if matrix.ndim != 2 or self.range is not None:
            return super().value(matrix)
        if self.n_rows not in (None, len(matrix)):
            raise ValueError(f"coeffs has {len(matrix)} rows, but n_rows is {self.n_rows}")
        return ProxNuclear(self.strength, len(matrix)).value(matrix.ravel())

    def _stages(self, length: int) -> Any:
        if self.positive:
            raise ValueError(
                "ProxNuclear has no exact prox with positive=True; give GFB it and ProxPositive"
            )
        return super()._stages(length)


def _places(value: Any, name: str) -> Any:
    places = np.array(value)
    whole = places.dtype.kind in "iu" or (places.dtype.kind == "f" and not (places % 1).any())
    is_list = places.ndim == 1 and places.size
    if not (is_list and whole and 0 <= places.min() <= places.max() < 2**53):
        raise ValueError(f"{name} must be a list of non-negative integers; got {value!r}")
    return places.astype(np.int64)


def checked_blocks(
    blocks_start: Any, blocks_length: Any, size: int | None
) -> tuple[Indices, Indices]:
    """The starts and lengths of blocks within `size` entries."""
    starts, lengths = _places(blocks_start, "blocks_start"), _places(blocks_length, "blocks_length")
    if len(starts) != len(lengths):
        raise ValueError("blocks_start and blocks_length must have the same length")
    ends = starts + lengths
    if not lengths.all() or (ends[:-1] > starts[1:]).any():
        raise ValueError(
            "blocks_start and blocks_length must give sorted blocks, none empty or overlapping"
        )
    if size is not None and ends[-1] > size:
        raise ValueError(
            f"blocks_start and blocks_length end at {ends[-1]}, beyond the {size} entries"
        )
    return starts.view(np.uintp), lengths.view(np.uintp)


def _read_only(value: Any, name: str) -> Any:
    """The blocks are prepared once, so a change in place would be missed."""
    places = _places(value, name)
    places.flags.writeable = False
    return places


class _Blocks(_Scaled):
    _checks: ClassVar = Prox._checks | dict.fromkeys(["blocks_start", "blocks_length"], _read_only)
    _shown: ClassVar[tuple[str, ...]] = ("dtype", "n_blocks")
    _kind: BlockPenalty
    blocks_start: Any
    blocks_length: Any

    def __init__(
        self,
        strength: float,
        blocks_start: Any,
        blocks_length: Any,
        range: _Range = None,
        positive: bool = False,
    ) -> None:
        self._store_parameters(locals())
        checked_blocks(blocks_start, blocks_length, None)

    def _restore(self, attributes: dict[str, Any]) -> None:
        super()._restore(attributes)
        # Makes them read-only in a user's subclass too, whose constructor is not called.
        self.blocks_start, self.blocks_length = self.blocks_start, self.blocks_length

    @property
    def n_blocks(self) -> int:
        """How many blocks there are."""
        return len(self.blocks_start)

    def _stage(self, length: int) -> dict[str, Any]:
        blocks = checked_blocks(self.blocks_start, self.blocks_length, length)
        return {"strength": self.strength, "blocks": _core.Blocks(*_norm(self._kind, 1), *blocks)}


class ProxGroupL1(_Blocks):
    """`ProxL2` on each block. Starts count from the range's; gaps are unpenalised."""

    _kind = Group()


class ProxBinarsity(_Blocks):
    """`ProxTV` on each block, which must sum to 0. With `positive`, only zeros do.

    Starts count from the range's; gaps are unpenalised.
    """

    _kind = Binarsity()
