"""What all solvers share: their parts, their settings, and the run in the core."""

import time
import warnings
from copy import copy, deepcopy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from .. import _core
from .._input.checks import Floats, count, float_type, number, optional, positive, vector
from .._storage import Schema
from .._tick.described import Checked, timestamp
from .._tick.model import Model, ModelData, runtime_for
from ..prox._base import Prox, Stage
from ..prox._multi import exact_stages
from ._history import History


class Options(NamedTuple):
    algorithm: str
    tol: float
    max_iter: int
    record_every: tuple[int, int]
    step: float = 1.0
    #: The factors by which a line search raises and lowers the step.
    search: tuple[float, float] | None = None
    relaxation: float = 1.0
    epoch_size: int = 1
    shuffles: bool = False
    seed: int = 0
    snapshot: str = "last"
    adapts_step: bool = False
    ridge: float = 0.0
    #: A bound on the least objective, and the least scale of a gap. `tol` is then on the gap.
    certificate: tuple[float, float] | None = None


def _count(value: Any, name: str) -> int:
    """Scripts write counts such as 1e4."""
    is_whole = isinstance(value, float) and value.is_integer()
    return count(int(value) if is_whole else value, name, 2**53)


class Solver(Checked):
    """Minimises ``model.loss + prox.value``. The prox acts on the intercept unless its range ends
    before it.

    It stops once the objective changes by less than `tol`, relatively, and a check confirms that it
    has not just paused. If `max_iter` comes first and `tol` is positive, it warns. The history has
    each iteration that `record_every` or `print_every` divides, and the last.
    """

    _schema = Schema(
        ("model", "prox", "solution", "history", "time_start", "time_elapsed", "time_end")
    )
    _checks: ClassVar = {
        "step": optional(positive),
        "tol": number,
        "max_iter": _count,
        "print_every": _count,
        "record_every": _count,
        "verbose": lambda value, name: bool(value),
    }
    _shown = ("dtype", "model", "prox", "time_start", "time_elapsed", "time_end")
    _algorithm: ClassVar[str]
    _takes_kinks: ClassVar[bool] = False
    #: The number of the first iteration in the history.
    _first_number: ClassVar[int] = 1
    step: float | None = None
    tol: float
    max_iter: int
    print_every: int
    record_every: int
    verbose: bool
    #: The parts, and the minimiser that the last `solve` found.
    model: Model | None = None
    prox: Any = None
    solution: NDArray[Any] | None = None
    history: History
    time_start: str | None = None
    time_elapsed: float | None = None
    time_end: str | None = None

    def __post_init__(self) -> None:
        vars(self)["history"] = History()

    def _check_data(self, data: ModelData) -> None:
        if not (data.loss._is_smooth or self._takes_kinks):
            raise ValueError(
                f"{self.name} needs a loss without a kink; "
                "use SDCA, SGD or AdaGrad, or a smoothed loss"
            )

    def _checked_prox(self, prox: Any) -> Any:
        if not isinstance(prox, Prox):
            hint = "; GFB takes a list" if isinstance(prox, list | tuple) else ""
            raise ValueError(f"prox must be one of rustglm.prox's penalties{hint}; got {prox!r}")
        return prox

    def _operators(self, prox: Any, n_coeffs: int) -> list[list[Stage]]:
        return [exact_stages(prox, n_coeffs)]

    def _options(self, data: ModelData) -> dict[str, Any]:
        """The fields of `Options` that are its own."""
        if self.step is None:
            raise ValueError(f"{self.name} needs a step; give one to it or to solve")
        return {"step": self.step}

    def _start(self, x0: Any, data: ModelData) -> Floats:
        return vector(0.0 if x0 is None else x0, "x0", data.n_coeffs)

    def _keep(self, run: "_core.Solved") -> None:
        vars(self)["solution"] = run["x"].astype(self.dtype, copy=False)

    def set_model(self, model: Model) -> Self:
        """Takes a model that has been given its data."""
        if not isinstance(model, Model):
            raise ValueError(f"model must be one of rustglm's models; got {model!r}")
        self._check_data(model._fitted())
        vars(self)["model"] = model
        return self

    def set_prox(self, prox: Any) -> Self:
        """Takes the penalty."""
        vars(self)["prox"] = self._checked_prox(prox)
        return self

    def _parts(self) -> tuple[Model, Any]:
        if self.model is None or self.prox is None:
            raise ValueError(f"{self.name} needs set_model and set_prox first")
        return self.model, self.prox

    def _run(
        self,
        data: ModelData,
        prox: Any,
        start: Floats,
        n_threads: int,
        certificate: tuple[float, float] | None = None,
    ) -> "_core.Solved":
        self._check_data(data)
        operators = self._operators(prox, data.n_coeffs)
        own: dict[str, Any] = self._options(data) | {"certificate": certificate}
        every = self.record_every, self.print_every
        options = Options(self._algorithm, self.tol, self.max_iter, every, **own)
        history, journal, model = self.history, _core.Journal(), self.model
        history._clear(data.n_coeffs)
        counted, printed = (0, 0), 0

        def record(_: int = 0) -> None:
            nonlocal counted, printed
            for entry in journal.take():
                iteration, losses, both = entry["iteration"], entry["losses"], entry["gradients"]
                row = {
                    "n_iter": iteration - 1 + self._first_number,
                    "x": entry["x"].astype(data.matrix.values.dtype, copy=False),
                    **dict(entry["numbers"]),
                }
                if model is not None:
                    model._count(losses - counted[0], 0, both - counted[1])
                    counted = losses, both
                    row |= model._counters()
                history._append(row)
                if self.verbose and iteration % self.print_every == 0:
                    if (printed := printed + 1) == 1:
                        history._print_header()
                    history._print_row(-1)

        if self.verbose:
            print(f"Launching the solver {self.name}...")
        began = time.perf_counter()
        vars(self).update(time_start=timestamp(), time_elapsed=None, time_end=None)
        try:
            runtime = runtime_for(n_threads, data)._replace(progress=record)
            run = _core.solve(data, operators, options, start, journal, runtime)
        finally:
            record()
        vars(self).update(time_elapsed=time.perf_counter() - began, time_end=timestamp())
        if self.verbose:
            print(f"Done solving using {self.name} in {self.time_elapsed:.3g} seconds")
        return run

    def solve(self, x0: Any = None, step: float | None = None) -> NDArray[Any]:
        """Returns the minimiser, from `x0` or zeros. A given `step` replaces the solver's."""
        model, prox = self._parts()
        if step is not None:
            self.step = step
        data, counts = model._fitted(), (model.n_threads, getattr(self, "n_threads", 1))
        run = self._run(data, prox, self._start(x0, data), max(counts) if min(counts) > 0 else 0)
        self._keep(run)
        if self.tol > 0 and not run["converged"]:
            hint = "; if the minimum has a mean of 0, use GLMRegressor"
            hint = hint if data.loss._constrains_domain else ""
            steps = self.history.last_values["n_iter"] + 1 - self._first_number
            message = (
                f"{self.name} stopped after {steps} iterations without reaching "
                f"tol={self.tol:g}: raise max_iter or tol{hint}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return np.asarray(self.solution)

    def objective(self, coeffs: Any, loss: float | None = None) -> float:
        """The loss, unless it is given, plus the penalty."""
        model, prox = self._parts()
        proxs = prox if isinstance(prox, list) else [prox]
        penalty: float = sum(each.value(coeffs) for each in proxs)
        return (model.loss(coeffs) if loss is None else loss) + penalty

    def get_history(self, key: str | None = None) -> Any:
        """That key's list; or the whole dict, if there is no such key."""
        return self.history.values.get(key or "", self.history.values)

    def print_history(self) -> None:
        """Prints every recorded iteration."""
        self.history.print_full_history()

    @property
    def dtype(self) -> Any:
        """That of the model."""
        return None if self.model is None else self.model.dtype

    def astype(self, dtype: Any) -> Self:
        """A copy whose model and prox have this dtype, or that of this object."""
        solver, name = copy(self), float_type(dtype)
        model = self.model and self.model.astype(name)
        vars(solver).update(history=deepcopy(self.history), model=model)
        if isinstance(self.prox, list):
            solver.set_prox([each.astype(name) for each in self.prox])
        elif self.prox is not None:
            solver.set_prox(self.prox.astype(name))
        return solver
