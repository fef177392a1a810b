"""Solvers that see all rows at every step."""

from dataclasses import dataclass
from typing import Any, ClassVar

from .._input.checks import flag, fraction, number
from .._tick.model import ModelData
from ..prox import Prox, ProxL2Sq, ProxZero
from ..prox._base import Stage
from ..prox._multi import checked_proxs, exact_stages
from ._base import Solver


def _increase(value: Any, name: str) -> float:
    if number(value, name) < 1:
        raise ValueError(f"{name} must be at least 1; got {value!r}")
    return float(value)


class _Searching(Solver):
    _checks: ClassVar = Solver._checks | {
        "linesearch_step_increase": _increase,
        "linesearch_step_decrease": fraction,
    }
    linesearch_step_increase: float
    linesearch_step_decrease: float

    def _search(self) -> tuple[float, float]:
        return self.linesearch_step_increase, self.linesearch_step_decrease


@dataclass(eq=False, repr=False)
class _Gradient(_Searching):
    _checks: ClassVar = _Searching._checks | {"linesearch": flag}

    step: float | None = None
    tol: float = 0.0
    max_iter: int = 100
    linesearch: bool = True
    linesearch_step_increase: float = 2.0
    linesearch_step_decrease: float = 0.5
    verbose: bool = True
    print_every: int = 10
    record_every: int = 1

    def _options(self, data: ModelData) -> dict[str, Any]:
        if not self.linesearch:
            return super()._options(data)
        return {"step": self.step or 1e9, "search": self._search()}


class GD(_Gradient):
    """Proximal gradient descent. With `linesearch`, `step` only starts the search."""

    _algorithm = "gd"


@dataclass(eq=False, repr=False)
class AGD(_Gradient):
    """`GD` with FISTA's momentum, which restarts whenever it points uphill."""

    _algorithm = "agd"

    tol: float = 1e-10


@dataclass(eq=False, repr=False)
class BFGS(Solver):
    """BFGS with a memory of 50 steps, for `ProxZero` or `ProxL2Sq`.

    `tol` bounds the largest entry of the gradient. Its history counts from 0.
    """

    _algorithm = "bfgs"
    _first_number = 0

    tol: float = 1e-10
    max_iter: int = 10
    verbose: bool = True
    print_every: int = 1
    record_every: int = 1

    def _checked_prox(self, prox: Any) -> Any:
        members = getattr(super()._checked_prox(prox), "proxs", [prox])
        if not all(type(each) in (ProxZero, ProxL2Sq) and not each.positive for each in members):
            raise ValueError("BFGS takes only ProxZero and ProxL2Sq, without positive; use AGD")
        return prox

    def _options(self, data: ModelData) -> dict[str, Any]:
        return {}


def _relaxation(value: Any, name: str) -> float:
    return number(value, name, 2, positive=True)


@dataclass(eq=False, repr=False)
class GFB(Solver):
    """Generalised forward-backward splitting, for a list of penalties that add up.

    `step` should be at most ``1 / model.get_lip_best()``. `surrelax` scales each update.
    """

    _algorithm = "gfb"
    _checks: ClassVar = Solver._checks | {"surrelax": _relaxation}

    step: float | None = None
    tol: float = 1e-10
    max_iter: int = 500
    surrelax: float = 1.0
    verbose: bool = True
    print_every: int = 10
    record_every: int = 1

    def _checked_prox(self, prox: Any) -> Any:
        return checked_proxs([prox] if isinstance(prox, Prox) else prox, "prox")

    def _operators(self, prox: Any, n_coeffs: int) -> list[list[Stage]]:
        return [exact_stages(each, n_coeffs) for each in prox] or [[]]

    def _options(self, data: ModelData) -> dict[str, Any]:
        return super()._options(data) | {"relaxation": self.surrelax}


@dataclass(eq=False, repr=False)
class SCPG(_Searching):
    """Proximal gradient descent for `ModelPoisReg(link="identity")`, whose loss is self-concordant.

    `x0` must give every row a positive mean. `step` sets the first metric. Each iteration tries its
    longest step first, so `modified` changes nothing.
    """

    _algorithm = "scpg"
    _checks: ClassVar = _Searching._checks | {"modified": flag}

    step: float | None = None
    tol: float = 0.0
    max_iter: int = 100
    verbose: bool = True
    print_every: int = 10
    record_every: int = 1
    linesearch_step_increase: float = 2.0
    linesearch_step_decrease: float = 0.5
    modified: bool = False

    def _check_data(self, data: ModelData) -> None:
        if not data.loss._constrains_domain:
            raise ValueError("SCPG takes only ModelPoisReg(link='identity'); use AGD or SDCA")

    def _options(self, data: ModelData) -> dict[str, Any]:
        return super()._options(data) | {"search": self._search()}
