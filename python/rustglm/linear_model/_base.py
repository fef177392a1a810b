"""What tick's learners share: the certified engine, or one of tick's solvers by name."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from .._backends.local import LocalProblem, local_problem
from .._estimators.base import LinearModel
from .._estimators.convergence import warn_unless_converged
from .._estimators.single import fit_one
from .._input.checks import (
    Floats,
    count,
    fixed_seed,
    flag,
    is_integer,
    number,
    one_of,
    optional,
    positive,
)
from .._input.rows import Inputs
from .._spec.options import FitOptions
from .._spec.records import Penalty, Point
from .._storage import Schema
from .._tick.described import Described
from .._tick.model import ModelData, by_rows
from ..losses._base import _as_loss
from ..prox import Prox, ProxElasticNet, ProxL2Sq
from ..solver import AGD, BFGS, GD, SAGA, SDCA, SGD, SVRG, AdaGrad, History, Solver

_SOLVERS: dict[str, Any] = {
    kind._algorithm: kind for kind in (GD, AGD, BFGS, SGD, AdaGrad, SVRG, SAGA, SDCA)
}
#: With one of tick's solvers, the engine gives a bound on the optimum that is this much finer.
_BOUND_SHARE = 1e-2


def strength(C: Any, name: str = "C") -> float:
    return 0.0 if C is None or (isinstance(C, float) and np.inf == C) else 1 / positive(C, name)


class Learner(Described, LinearModel):
    _schema = Schema(("history_",), added={"_dtype": "float64"})
    _row_intercepts: ClassVar[bool] = False
    #: That of the fitted X, and so of the results that have tick's names.
    _dtype = "float64"
    n_jobs = None
    sdca_ridge_strength = 1e-3
    random_state: Any = None
    C: float | None
    solver: str
    step: float | None
    tol: float
    max_iter: int
    print_every: int
    record_every: int
    fit_intercept: bool
    elastic_net_ratio: float

    def _l1_ratio(self) -> float | None:
        """None unless the penalty is an elastic net, or one of its ends."""
        if self.penalty == "elasticnet":
            return number(self.elastic_net_ratio, "elastic_net_ratio", 1)
        return {"l1": 1.0, "l2": 0.0}.get(self.penalty)

    def _elastic_net(self, n_features: int) -> Prox:
        ratio, span = self._l1_ratio(), (0, n_features)
        if self.solver == "bfgs" and not ratio:
            return ProxL2Sq(0.0 if ratio is None else strength(self.C), span)
        return ProxElasticNet(0.0 if ratio is None else strength(self.C), ratio or 0.0, span)

    def _problem(self, inputs: Inputs) -> LocalProblem:
        one_of(self.solver, "solver", ["auto", *_SOLVERS])
        optional(positive)(self.step, "step")
        seed = self.random_state
        if not (seed is None or (is_integer(seed) and seed >= 0)):
            raise ValueError(f"random_state must be None or an integer from 0; got {seed!r}")
        if self.solver == "bfgs" and self.penalty not in ("l2", "none"):
            raise ValueError(f"solver='bfgs' cannot take penalty={self.penalty!r}; use 'agd'")
        if inputs.offset is not None and self.solver != "auto":
            raise ValueError("offset needs solver='auto'")
        # tick allows a tol of 0, to fix the iterations; the engine then goes to rounding.
        tol = number(self.tol, "tol") or 1e-12
        max_iter = count(self.max_iter, "max_iter")
        intercept = flag(self.fit_intercept, "fit_intercept")
        loss = _as_loss(self.loss)
        options = FitOptions(loss, self.loss, intercept, tol, max_iter, multi_class=False)
        return local_problem(options._replace(n_jobs=self.n_jobs), inputs)

    def _curvature(self, typical_target: float) -> float:
        """A bound on the loss's second derivative, or an estimate of it."""
        return 1.0

    def _lipschitz(self, data: ModelData, over_rows: Callable[[Floats], Any]) -> float:
        """The largest or the mean Lipschitz constant of the rows' gradients."""
        curvature = self._curvature(float(over_rows(data.targets)))
        return curvature * float(over_rows(data.row_squares()))

    def _default_step(self, data: ModelData) -> float | None:
        largest = max(self._lipschitz(data, np.max), 1e-300)
        steps = {
            "svrg": 1 / largest,
            "saga": 1 / (3 * largest),
            "adagrad": 0.1,
            "sgd": 1.0 if self._classifies else min(1.0, 10 / largest),
        }
        return steps.get(self.solver)

    def _named_solver(self, data: ModelData) -> Solver:
        names = "tol", "max_iter", "verbose", "print_every", "record_every"
        options = {name: getattr(self, name) for name in names}
        if self.solver == "sdca":
            if self.warm_start:
                raise ValueError("solver='sdca' cannot take warm_start=True; use 'svrg' or 'auto'")
            # Under a ridge of L / n, SDCA solves each proximal step in a few epochs.
            least = positive(self.sdca_ridge_strength, "sdca_ridge_strength")
            options["l_l2sq"] = max(least, self._lipschitz(data, np.mean) / len(data.targets))
        elif self.solver != "bfgs":
            options["step"] = self.step or self._default_step(data)
        if self.solver not in ("gd", "agd", "bfgs"):
            options["seed"] = fixed_seed(self.random_state)
        made: Solver = _SOLVERS[self.solver](**options)
        return made

    def _solve(
        self,
        problem: LocalProblem,
        whole: LocalProblem,
        penalty: Penalty,
        alpha: float,
        prox: Prox,
        start: Floats | None,
    ) -> tuple[Floats, dict[str, Any], Any]:
        """The coefficients in tick's order, the fitted attributes, and a function that warns.

        `whole` is the engine's form of the problem, with a column for each row's intercept if any.
        """
        began, d, rows = time.perf_counter(), problem.shape[1], problem.data
        loss, fit_intercept, tol = rows.options.loss, rows.options.fit_intercept, rows.options.tol
        constant, dtype = loss._saturated(rows.targets, rows.weights), rows.matrix.values.dtype.name
        if self.solver == "auto":
            warm = None
            if start is not None:
                warm = Point(np.delete(start, d), start[d]) if fit_intercept else Point(start, 0.0)
            path, coef, intercept = fit_one(whole, penalty, alpha, warm)
            x = np.insert(coef, d, intercept) if fit_intercept else coef
            history, gap = History(), path.gaps[0]
            row = {
                "n_iter": path.iterations[0],
                "obj": path.objectives[0],
                "x": x.astype(dtype, copy=False),
                "time": time.perf_counter() - began,
            }
            history._append(row)
            warn = partial(warn_unless_converged, [path], whole)
        else:
            X, y = by_rows(rows.matrix), rows.targets
            data = ModelData(X, loss, y, rows.weights, fit_intercept, self._row_intercepts)
            solver = self._named_solver(data)
            solver._checked_prox(prox)
            options = rows.options._replace(tol=max(_BOUND_SHARE * tol, 1e-14), max_iter=200)
            path = fit_one(whole.replaced(options=options), penalty, alpha, None)[0]
            certificate = path.objectives[0] - path.gaps[0] * path.scales[0], path.scales[0]
            first = solver._start(start, data)
            run = solver._run(data, prox, first, 0, certificate)
            x, gap, history = run["x"], run["gap"], solver.history
            warn = partial(self._warn, gap)
        history.values["obj"] = [value + constant for value in history.values["obj"]]
        if self.verbose and self.solver == "auto":
            history.print_full_history()
        n_iter = history.last_values["n_iter"] + (self.solver == "bfgs")
        fitted = {"gap_": gap, "converged_": gap <= tol, "n_iter_": n_iter}
        return x, fitted | {"history_": history, "_dtype": dtype}, warn

    def _warn(self, gap: float) -> None:
        if gap > (self.tol or 1e-12):
            message = (
                f"The fit did not converge (gap {gap:.2g}, tol {self.tol:g}): "
                f"solver={self.solver!r} stopped by max_iter={self.max_iter}; "
                "raise it, or use solver='auto'."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _as_fitted_type(self, values: Any) -> NDArray[Any]:
        return np.ravel(values).astype(self._dtype, copy=False)

    @property
    def weights(self) -> NDArray[Any] | None:
        """`coef_` as a vector, in the dtype of X; None before `fit`."""
        return self._as_fitted_type(self.coef_) if hasattr(self, "coef_") else None

    @property
    def intercept(self) -> float | np.float32 | None:
        """`intercept_` as a number; None before `fit`, and without an intercept."""
        if not (hasattr(self, "coef_") and self.fit_intercept):
            return None
        value = self._as_fitted_type(self.intercept_)[0]
        return float(value) if self._dtype == "float64" else value
