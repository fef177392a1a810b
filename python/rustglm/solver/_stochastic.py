"""Solvers that see one row at a time. An iteration is an epoch of `epoch_size` steps."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import (
    Floats,
    check_seed,
    count,
    fixed_seed,
    one_of,
    optional,
    positive,
    vector,
)
from .._storage import Schema
from .._tick.model import ModelData, thread_option
from ..prox._base import Stage
from ._base import Solver, _count


def _seed(value: Any, name: str) -> Any:
    check_seed(value)
    return value


class _Stochastic(Solver):
    _checks: ClassVar = Solver._checks | {
        "epoch_size": optional(_count),
        "rand_type": partial(one_of, choices=["unif", "perm"]),
        "seed": _seed,
    }
    epoch_size: int | None
    rand_type: str
    seed: int

    def _draws(self, data: ModelData) -> dict[str, Any]:
        size, seed = self.epoch_size or len(data.targets), fixed_seed(self.seed) % 2**64
        return {"epoch_size": size, "shuffles": self.rand_type == "perm", "seed": seed}


@dataclass(eq=False, repr=False)
class _Stepping(_Stochastic):
    step: float | None = None
    epoch_size: int | None = None
    rand_type: str = "unif"
    tol: float = 1e-10
    max_iter: int = 100
    verbose: bool = True
    print_every: int = 10
    record_every: int = 1
    seed: int = -1

    def _options(self, data: ModelData) -> dict[str, Any]:
        return super()._options(data) | self._draws(data)


class SGD(_Stepping):
    """Stochastic proximal gradient descent, whose k-th step has the size ``step / (k + 1)``.

    `epoch_size` is by default the number of rows. `rand_type` is "unif", with replacement, or
    "perm", for shuffled passes. With a negative `seed`, one is drawn from NumPy's global state.
    Under a separable prox, a step on a sparse row costs only its non-zeros.
    """

    _algorithm = "sgd"
    _takes_kinks = True

    def _check_data(self, data: ModelData) -> None:
        if data.row_intercepts:
            raise ValueError(
                "SGD's steps fall too fast for the rows' own intercepts; use SAGA or AGD"
            )


@dataclass(eq=False, repr=False)
class AdaGrad(_Stepping):
    """`SGD` with a step for each coefficient: `step` over the root of its summed squared gradients.

    The prox must be separable.
    """

    _algorithm = "adagrad"
    _takes_kinks = True

    step: float | None = 0.01

    def _operators(self, prox: Any, n_coeffs: int) -> list[list[Stage]]:
        if any(stage.blocks for stage in prox._stages(n_coeffs)):
            raise ValueError("AdaGrad needs a separable prox; use SGD, SVRG or SAGA")
        return super()._operators(prox, n_coeffs)


@dataclass(eq=False, repr=False)
class SVRG(_Stepping):
    """Stochastic variance-reduced gradient, with a full gradient at each epoch's start.

    The next epoch starts from this one's "last" iterate, their "avg", or a "rand" one, as
    `variance_reduction` says. `step_type="bb"` resets the step at each epoch by Barzilai and
    Borwein's rule. `n_threads` serves the full gradients, and never changes the result. The other
    options are those of `SGD`.
    """

    _algorithm = "svrg"
    _checks: ClassVar = _Stochastic._checks | {
        "variance_reduction": partial(one_of, choices=["last", "avg", "rand"]),
        "step_type": partial(one_of, choices=["fixed", "bb"]),
        "n_threads": thread_option,
    }

    max_iter: int = 10
    print_every: int = 1
    variance_reduction: str = "last"
    step_type: str = "fixed"
    n_threads: int = 1

    def _options(self, data: ModelData) -> dict[str, Any]:
        own = {"snapshot": self.variance_reduction, "adapts_step": self.step_type == "bb"}
        return super()._options(data) | own

    def multi_solve(
        self,
        coeffes: Sequence[Any],
        solvers: Sequence[Solver],
        max_iter: int,
        threads: int | None = None,
        set_start: bool = True,
    ) -> list[NDArray[Any]]:
        """Runs the solvers side by side for `max_iter` epochs, and returns their solutions.

        Each starts from its entry of `coeffes`; without `set_start`, from its last solution.
        """
        if len(coeffes) != len(solvers):
            raise ValueError("coeffes must have one entry for each of solvers")

        def solve(solver: Solver, start: Any) -> NDArray[Any]:
            own, solver.max_iter = solver.max_iter, max_iter
            try:
                return solver.solve(start if set_start else solver.solution)
            finally:
                solver.max_iter = own

        workers = _core.available_cores() if threads is None else count(threads, "threads")
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(solve, solvers, coeffes))


@dataclass(eq=False, repr=False)
class SAGA(_Stepping):
    """Variance reduction from one remembered slope for each row.

    `n_threads` serves the objective, and never changes the result. The other options are those of
    `SGD`.
    """

    _algorithm = "saga"
    _checks: ClassVar = _Stochastic._checks | {"n_threads": thread_option}

    tol: float = 0.0
    n_threads: int = 1


@dataclass(eq=False, repr=False)
class SDCA(_Stochastic):
    """Stochastic dual coordinate ascent, for any loss. It has no step.

    The objective gains ``l_l2sq * sum(coeffs ** 2) / 2``, intercept included. `x0` is dual,
    like `dual_solution`: minus each row's slope, or for the identity link y over the mean of each
    row with a positive count. The other options are those of `SGD`.
    """

    _schema = Schema(("dual_solution",))
    _algorithm = "sdca"
    _takes_kinks = True
    _checks: ClassVar = _Stochastic._checks | {"l_l2sq": positive}
    dual_solution: NDArray[Any] | None = field(default=None, init=False)

    l_l2sq: float
    epoch_size: int | None = None
    rand_type: str = "unif"
    tol: float = 1e-10
    max_iter: int = 10
    verbose: bool = True
    print_every: int = 1
    record_every: int = 1
    seed: int = -1

    def _options(self, data: ModelData) -> dict[str, Any]:
        return self._draws(data) | {"ridge": self.l_l2sq}

    def _start(self, x0: Any, data: ModelData) -> Floats:
        model: Any = self.model
        if x0 is not None and data.loss._constrains_domain:
            return np.asarray(1 - model._dual_by_row(x0, "x0"))
        return -vector(0.0 if x0 is None else x0, "x0", len(data.targets))

    def _keep(self, run: "_core.Solved") -> None:
        super()._keep(run)
        data, slopes = self._parts()[0]._fitted(), run["duals"]
        duals = (1 - slopes)[data.targets > 0] if data.loss._constrains_domain else -slopes
        vars(self)["dual_solution"] = duals.astype(self.dtype, copy=False)

    def objective(self, coeffs: Any, loss: float | None = None) -> float:
        """The loss, unless it is given, plus the penalty and the ridge."""
        ridge = self.l_l2sq * float(np.sum(np.square(coeffs, dtype=float))) / 2
        return super().objective(coeffs, loss) + ridge

    def dual_objective(self, dual_coeffs: Any) -> float:
        """A bound from below on the objective, for `ModelPoisReg(link="identity")`."""
        model, prox = self._parts()
        if not model._fitted().loss._constrains_domain:
            raise ValueError("dual_objective needs ModelPoisReg(link='identity')")
        poisson: Any = model
        slopes = poisson._dual_by_row(dual_coeffs, "dual_coeffs") - 1
        scaled = slopes / (self.l_l2sq * poisson.n_samples)
        v = np.append(scaled @ model.features, [scaled.sum()] * model.fit_intercept)
        w = prox.call(v, 1 / self.l_l2sq)
        return float(poisson.dual_loss(dual_coeffs) - self.l_l2sq * w @ (v - w / 2) + prox.value(w))
