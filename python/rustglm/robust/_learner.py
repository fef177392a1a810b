"""Linear regression that finds its outliers."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from .._backends.local import LocalProblem
from .._estimators.base import Regressor
from .._estimators.glm import GLMRegressor
from .._input.checks import Floats, flag, fraction, one_of, positive
from .._input.matrices import Matrix, as_matrix
from .._input.rows import Inputs
from .._spec.penalty import make_blocks
from .._spec.records import Penalty
from .._storage import Schema
from .._tick.model import ModelData
from ..linear_model._base import Learner, strength
from ..penalties import Slope
from ..prox import Prox, ProxMulti, ProxSlope
from ..solver import Solver


def _beside_identity(matrix: Matrix) -> Matrix:
    """[X, I] in compressed rows."""
    X, (n, d) = matrix.as_array(), matrix.shape
    if sparse.issparse(X):
        return as_matrix(sparse.hstack([X, sparse.identity(n, X.dtype, "csr")], format="csr"))
    # SciPy would convert through coordinates, at four times the memory.
    values, indices = np.ones((n, d + 1), X.dtype), np.empty((n, d + 1), np.uint32)
    values[:, :d], indices[:, :d], indices[:, d] = X, np.arange(d), d + np.arange(n)
    starts = np.arange(n + 1, dtype=np.uintp) * np.uintp(d + 1)
    return Matrix(values.ravel(), (n, d + n), (starts, indices.ravel()))


@dataclass(eq=False, repr=False)
class RobustLinearRegression(Learner, Regressor):
    """tick's `C` is scikit-learn's `C` times the number of rows n.

    Least squares in which each row has an intercept of its own, under a SLOPE penalty, so that only
    outliers keep one. Virouleau et al. (2017), "High-dimensional robust regression and outliers
    detection with SLOPE". The options not listed are those of `linear_model.LogisticRegression`.

    Parameters
    ----------
    C_sample_intercepts : float
        1 over the strength of that penalty. n over the noise's deviation suits it.
    fdr : float
        The share of false outliers to aim for.
    penalty : {"l2", "l1", "elasticnet", "slope", "none"}
        On the weights; "slope" is at the level `slope_fdr`.
    refit : bool
        Fits the non-zero weights again by plain least squares, on the rows that are no outliers.
    step : float, optional
        "gd" and "agd" keep it fixed; by default it is 1 over the gradient's Lipschitz constant.

    Attributes
    ----------
    sample_intercepts_ : ndarray of shape (n_samples,)
        Non-zero for an outlier. `sample_intercepts` is tick's name for it.
    coeffs : ndarray
        The weights, the intercept if any, and the rows' intercepts.
    """

    _schema = Schema(("sample_intercepts_",))
    loss = "squared"
    _row_intercepts = True
    __metadata_request__fit: ClassVar = {"offset": UNUSED}
    sample_intercepts_: Floats = field(init=False)

    C_sample_intercepts: float
    C: float | None = 1e3
    fdr: float = 0.05
    penalty: str = "l2"
    fit_intercept: bool = True
    refit: bool = False
    solver: str = "auto"
    warm_start: bool = False
    step: float | None = None
    tol: float = 1e-7
    max_iter: int = 200
    verbose: bool = True
    print_every: int = 10
    record_every: int = 10
    elastic_net_ratio: float = 0.95
    slope_fdr: float = 0.05

    def _penalty(self, problem: LocalProblem) -> tuple[Penalty, Prox]:
        """In the engine's terms, on [X, I]; and as an operator."""
        name = one_of(self.penalty, "penalty", ["none", "l2", "l1", "elasticnet", "slope"])
        (n, d), own = problem.shape, strength(self.C)
        of_rows = 1 / positive(self.C_sample_intercepts, "C_sample_intercepts")
        first = d + problem.options.fit_intercept
        fdr, slope_fdr = fraction(self.fdr, "fdr"), fraction(self.slope_fdr, "slope_fdr")
        blocks = [make_blocks(Slope(fdr), d + np.arange(n), [n], of_rows)]
        if name == "slope" and own:
            blocks.append(make_blocks(Slope(slope_fdr), np.arange(d), [d], own))
        on_weights = ProxSlope(own, slope_fdr, (0, d)) if name == "slope" else self._elastic_net(d)
        penalty = Penalty(self._l1_ratio(), np.full(d + n, own), blocks=tuple(blocks))
        return penalty, ProxMulti([on_weights, ProxSlope(of_rows, fdr, (first, first + n))])

    def _named_solver(self, data: ModelData) -> Solver:
        solver = super()._named_solver(data)
        if self.solver in ("gd", "agd"):
            vars(solver).update(linesearch=False, step=self.step or 1 / data.largest_eigenvalue())
        return solver

    def _refitted(self, problem: LocalProblem, x: Floats) -> Floats:
        X, y, d = problem.data.matrix.as_array(), problem.data.targets, problem.shape[1]
        outliers = x[d + problem.options.fit_intercept :] != 0
        if outliers.all():
            raise ValueError("refit found every row to be an outlier; lower C_sample_intercepts")
        factors = np.where(x[:d] == 0, np.inf, 0)
        plain = GLMRegressor(
            penalty_factor=factors, fit_intercept=self.fit_intercept, covariance=None
        )
        residuals = y - plain.fit(X, y, ~outliers).predict(X)
        intercept = [plain.intercept_] if self.fit_intercept else []
        return np.concatenate([plain.coef_, intercept, residuals * outliers])

    def fit(self, X: Any, y: Any) -> Self:
        """Fits the weights and each row's intercept."""
        problem = self._problem(Inputs(X, y))
        (n, d), refit = problem.shape, flag(self.refit, "refit")
        penalty, prox = self._penalty(problem)
        whole = problem.replaced(matrix=_beside_identity(problem.data.matrix))
        start = self._coeffs() if self._warm_start(problem) else None
        if start is not None and len(start) != d + problem.options.fit_intercept + n:
            raise ValueError("warm_start needs as many rows as the last fit")
        x, fitted, warn = self._solve(problem, whole, penalty, 1.0, prox, start)
        x = self._refitted(problem, x) if refit else x
        self._set_model(X, problem, x[:d].copy(), float(x[d:-n].sum()))
        self._store_parameters(fitted | {"sample_intercepts_": x[-n:].copy()})
        warn()
        return self

    def _coeffs(self) -> Floats:
        intercept = [self.intercept_] if self.fit_intercept else []
        return np.concatenate([self.coef_, intercept, self.sample_intercepts_])

    @property
    def sample_intercepts(self) -> NDArray[Any] | None:
        """`sample_intercepts_`, in the dtype of X; None before `fit`."""
        return self._as_fitted_type(self.sample_intercepts_) if hasattr(self, "coef_") else None

    @property
    def coeffs(self) -> NDArray[Any] | None:
        """The weights, the intercept if any, and the rows' intercepts; None before `fit`."""
        return self._as_fitted_type(self._coeffs()) if hasattr(self, "coef_") else None
