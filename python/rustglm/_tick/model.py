"""What tick's models share: data, a mean loss and its gradient."""

from copy import copy
from inspect import signature
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .. import _core
from .._backends.predict import linear_predictions
from .._input.checks import (
    Floats,
    check_out,
    flag,
    float_type,
    floats,
    is_integer,
    refuse_where,
    vector,
)
from .._input.frames import check_aligned
from .._input.matrices import Matrix
from .._input.rows import read_rows
from .._spec.runtime import ONE_THREAD, Runtime, thread_count
from .._storage import Schema
from ..losses import Loss
from .described import Checked

_COUNTERS = ("n_calls_loss", "n_calls_grad", "n_calls_loss_and_grad", "n_passes_over_data")


class ModelData(NamedTuple):
    matrix: Matrix
    loss: Loss
    targets: Floats
    #: They sum to 1.
    weights: Floats
    intercept: bool
    row_intercepts: bool
    #: Added to the core's loss, whose least value is 0.
    constant: float = 0.0

    @property
    def n_coeffs(self) -> int:
        n, d = self.matrix.shape
        return d + self.intercept + n * self.row_intercepts

    def row_squares(self) -> Floats:
        """Each row's squared length, with the ones of its intercepts, times its weight."""
        squares = _core.row_squares(self.matrix)
        squares += self.intercept + self.row_intercepts
        squares *= self.weights * len(squares)
        return squares

    def largest_eigenvalue(self) -> float:
        """That of the mean of the rows' outer products, the intercepts' ones included."""
        from scipy.sparse.linalg import LinearOperator, eigsh

        X, (n, d) = self.matrix.as_array().astype(np.float64, copy=False), self.matrix.shape

        def times(v: Floats) -> Floats:
            z = X @ np.ravel(v)[:d] + np.ravel(v)[d] * self.intercept
            return np.append(z @ X, z.sum() * self.intercept)

        # The seeded start makes the result repeatable; only a matrix of zeros takes it to zero.
        start, value = np.random.default_rng(0).standard_normal(d + 1), 0.0
        if times(start).any():
            gram = LinearOperator((d + 1, d + 1), times, dtype=np.float64)
            value = eigsh(gram, 1, v0=start, tol=1e-12, return_eigenvectors=False)[0]
        return float(value + self.row_intercepts) / n


def by_rows(matrix: Matrix) -> Matrix:
    """Stochastic solvers read a row at a time, and take the entries to be finite."""
    matrix = matrix._replace(values=np.ascontiguousarray(matrix.values))
    # A product shows any NaN or infinity.
    linear_predictions(matrix, np.zeros(matrix.shape[1]), 0.0, n_jobs=1)
    return matrix


def thread_option(value: Any, name: str) -> int:
    if not is_integer(value):
        raise ValueError(f"{name} must be an integer, and 0 or less for all cores; got {value!r}")
    return int(value)


def runtime_for(n_threads: int, data: ModelData) -> Runtime:
    if n_threads == 1:
        return ONE_THREAD
    return Runtime(thread_count(max(n_threads, 0) or None, data.matrix.values.size))


class ParameterError(ValueError, RuntimeError):
    """A loss's parameter is out of range. tick raises a RuntimeError for that."""


class Model(Checked):
    """The mean of a loss over the rows, as a function of the vector [weights, intercept].

    `n_threads` of 0 or less uses all cores.
    """

    _schema = Schema(("_data", *_COUNTERS))
    _version = 2
    _checks: ClassVar = {"fit_intercept": flag, "n_threads": thread_option}
    _free: ClassVar[tuple[str, ...]] = _COUNTERS
    _shown = ("dtype", "n_coeffs", "n_features", "n_samples", *_COUNTERS)
    _row_intercepts: ClassVar[bool] = False
    _data: ModelData | None = None
    fit_intercept: bool
    n_threads: int
    n_calls_loss = n_calls_grad = n_calls_loss_and_grad = n_passes_over_data = 0

    def __init__(self, fit_intercept: bool = True, n_threads: int = 1) -> None:
        self._store_parameters(locals())

    def _attributes(self) -> dict[str, Any]:
        data = self._data and (self._data.matrix.as_array(), self._data.targets)
        return super()._attributes() | {"_data": data}

    def _restore(self, attributes: dict[str, Any]) -> None:
        data = attributes.pop("_data", None)
        super()._restore(attributes)
        if data:
            Model.fit(self, *data)
            vars(self).update({name: attributes[name] for name in _COUNTERS})

    def __copy__(self) -> Self:
        """Shares the data, which `_restore` would check again."""
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _checked_loss(self) -> Loss:
        try:
            return self._loss()
        except ValueError as error:
            raise ParameterError(str(error)) from None

    def __setattr__(self, name: str, value: Any) -> None:
        if self._data is None or name.startswith("_") or name in _COUNTERS:
            return super().__setattr__(name, value)
        # Tried on a copy, so that a bad value changes nothing.
        trial = copy(self)
        Checked.__setattr__(trial, name, value)
        trial._data = self._data._replace(loss=trial._checked_loss(), intercept=trial.fit_intercept)
        return vars(self).update(vars(trial))

    def fit(self, features: Any, labels: Any) -> Self:
        """Keeps the data, without a copy if it is in C order or CSR, and zeroes the counters."""
        check_aligned(features, labels=labels)
        loss, rows = self._checked_loss(), read_rows(features, labels)
        matrix, n = by_rows(rows.matrix), len(rows.y)
        y = loss._check_targets(vector(rows.y, "labels", n))
        if loss.classifies:
            refuse_where(np.abs(y) != 1, y, "labels", "must be -1 or +1")
        weights = np.full(n, 1 / n)
        constant = loss._saturated(y, weights)
        self._data = ModelData(
            matrix, loss, y, weights, self.fit_intercept, self._row_intercepts, constant
        )
        vars(self).update(dict.fromkeys(_COUNTERS, 0))
        return self

    def _fitted(self) -> ModelData:
        if self._data is None:
            raise ValueError(f"{self.name} has no data yet; call fit first")
        return self._data

    def _coeffs(self, coeffs: Any, name: str = "coeffs") -> Floats:
        values, length = floats(coeffs, name), self._fitted().n_coeffs
        if values.shape != (length,):
            raise ValueError(f"{name} must have shape ({length},); got {values.shape}")
        return values

    def _finite(self, loss: float, coeffs: Floats) -> float:
        if not np.isfinite(loss):
            vector(coeffs, "coeffs", len(coeffs))
            raise ValueError(
                "coeffs must give every row a positive mean"
                if self._fitted().loss._constrains_domain
                else "the loss overflows float64 at these coeffs"
            )
        return loss

    def _count(self, losses: int, gradients: int, both: int = 0) -> None:
        counts = vars(self)
        counts["n_calls_loss"] += losses + both
        counts["n_calls_grad"] += gradients + both
        counts["n_calls_loss_and_grad"] += both
        counts["n_passes_over_data"] += losses + gradients + 2 * both

    def _counters(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _COUNTERS}

    def loss(self, coeffs: Any) -> float:
        """The mean loss."""
        data, x = self._fitted(), self._coeffs(coeffs)
        loss = self._finite(_core.model_loss(data, x, runtime_for(self.n_threads, data)), x)
        self._count(1, 0)
        return loss

    def _derivatives(self, coeffs: Any, out: Any) -> tuple[float, NDArray[Any]]:
        data, x = self._fitted(), self._coeffs(coeffs)
        if out is not None:
            check_out(out, len(x))
        loss, gradient = _core.model_gradient(data, x, runtime_for(self.n_threads, data))
        self._finite(loss, x)
        if out is None:
            return loss, gradient.astype(data.matrix.values.dtype, copy=False)
        out[:] = gradient
        return loss, out

    def grad(self, coeffs: Any, out: Any = None) -> NDArray[Any]:
        """Its gradient, which is written to `out` if that is given."""
        gradient = self._derivatives(coeffs, out)[1]
        self._count(0, 1)
        return gradient

    def loss_and_grad(self, coeffs: Any, out: Any = None) -> tuple[float, NDArray[Any]]:
        """Both, from one pass over the data."""
        found = self._derivatives(coeffs, out)
        self._count(0, 0, 1)
        return found

    def astype(self, dtype: Any) -> Self:
        """A copy whose features have this dtype, or that of this object."""
        name, model = float_type(dtype), copy(self)
        return model.fit(self.features.astype(name), self._data.targets) if self._data else model

    @property
    def features(self) -> Any:
        """X; None before `fit`."""
        X = self._data and self._data.matrix.as_array()
        return sparse.csr_matrix(X) if sparse.issparse(X) else X

    @property
    def labels(self) -> Any:
        """y, in the features' dtype; None before `fit`."""
        return self._data and self._data.targets.astype(self.dtype, copy=False)

    @property
    def dtype(self) -> Any:
        """That of the features and of gradients. Sums are always in float64."""
        return self._data and self._data.matrix.values.dtype

    @property
    def n_samples(self) -> int | None:
        """The rows of X."""
        return None if self._data is None else self._data.matrix.shape[0]

    @property
    def n_features(self) -> int | None:
        """The columns of X."""
        return None if self._data is None else self._data.matrix.shape[1]

    @property
    def n_coeffs(self) -> int:
        """The length of a coefficient vector."""
        return self._fitted().n_coeffs

    def _description(self) -> dict[str, Any]:
        if self._data:
            return super()._description()
        names = [*signature(type(self)).parameters, *_COUNTERS, "name"]
        return {name: getattr(self, name) for name in names}


class SmoothModel(Model):
    """A model whose loss has a bounded second derivative."""

    def _curvature(self) -> float:
        return 1.0

    def get_lip_max(self) -> float:
        """The largest Lipschitz constant of one row's gradient."""
        return self._curvature() * float(self._fitted().row_squares().max())

    def get_lip_mean(self) -> float:
        """The mean of the rows' Lipschitz constants."""
        return self._curvature() * float(self._fitted().row_squares().mean())

    def get_lip_best(self) -> float:
        """The Lipschitz constant of the whole gradient."""
        return self._curvature() * self._fitted().largest_eigenvalue()
