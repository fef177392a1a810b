"""Models, for the solvers of `rustglm.solver`. m is the margin y z, for labels -1 and +1."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, xlogy

from .. import _core, losses
from .._input.checks import Floats, non_negative, one_of, vector
from .._storage import Schema
from .._tick.model import Model, SmoothModel, runtime_for


class ModelLinReg(SmoothModel):
    """Least squares: (z - y)^2 / 2."""

    def _loss(self) -> losses.Loss:
        return losses.Squared()


class ModelLogReg(SmoothModel):
    """Logistic regression: log(1 + exp(-m))."""

    def _loss(self) -> losses.Loss:
        return losses.Logistic()

    def _curvature(self) -> float:
        return 0.25

    @staticmethod
    def sigmoid(coeffs: Any, out: Any = None) -> NDArray[Any]:
        """The logistic function of each entry."""
        return np.asarray(expit(coeffs, out=out))


class ModelHinge(Model):
    """max(0, 1 - m), with the slope -y up to and at m = 1."""

    def _loss(self) -> losses.Loss:
        return losses.SmoothedHinge(0.0)


class ModelQuadraticHinge(SmoothModel):
    """max(0, 1 - m)^2 / 2."""

    def _loss(self) -> losses.Loss:
        return losses.QuadraticHinge()


class ModelSmoothedHinge(SmoothModel):
    """The loss of `rustglm.losses.SmoothedHinge`, for a `smoothness` from 0 to 1."""

    _free = (*Model._free, "smoothness")
    smoothness: float

    def __init__(
        self, fit_intercept: bool = True, smoothness: float = 1.0, n_threads: int = 1
    ) -> None:
        self._store_parameters(locals())

    def _loss(self) -> losses.Loss:
        return losses.SmoothedHinge(self.smoothness)

    def _curvature(self) -> float:
        if self.smoothness == 0:
            raise ValueError("with smoothness=0 the gradient has no Lipschitz constant")
        return 1 / self.smoothness


class ModelPoisReg(Model):
    """Poisson regression: mean - y log(mean), where the mean is exp(z), or z for "identity"."""

    _schema = Schema(("n_calls_hessian_norm",))
    _checks: ClassVar = Model._checks | {
        "link": partial(one_of, choices=["exponential", "identity"])
    }
    _free = (*Model._free, "n_calls_hessian_norm")
    link: str
    n_calls_hessian_norm = 0

    def __init__(
        self, fit_intercept: bool = True, link: str = "exponential", n_threads: int = 1
    ) -> None:
        self._store_parameters(locals())

    def _loss(self) -> losses.Loss:
        return losses.Poisson(self.link)

    def fit(self, features: Any, labels: Any) -> "ModelPoisReg":
        super().fit(features, labels).n_calls_hessian_norm = 0
        return self

    def _require_identity(self, method: str) -> None:
        if self.link != "identity":
            raise ValueError(f"{method} needs link='identity'")

    def hessian_norm(self, coeffs: Any, point: Any) -> float:
        """The length of `coeffs` under the Hessian at `point`. It needs the identity link."""
        self._require_identity("hessian_norm")
        data, direction, x = self._fitted(), self._coeffs(coeffs), self._coeffs(point, "point")
        runtime = runtime_for(self.n_threads, data)
        self._finite(_core.model_loss(data, x, runtime), x)
        norm = _core.hessian_norm(data, vector(direction, "coeffs", len(x)), x, runtime)
        self.n_calls_hessian_norm += 1
        return norm

    def _dual_by_row(self, dual_coeffs: Any, name: str) -> Floats:
        """One for each row, from one for each positive count or for each row."""
        y = self._fitted().targets
        rows = np.arange(len(y)) if np.shape(dual_coeffs) == y.shape else np.flatnonzero(y)
        duals = np.zeros(len(y))
        duals[rows] = non_negative(vector(dual_coeffs, name, len(rows)), name)
        return duals

    def dual_loss(self, dual_coeffs: Any) -> float:
        """The mean of y (1 + log(dual / y)), with a dual for each positive count.

        It needs the identity link.
        """
        self._require_identity("dual_loss")
        y = self._fitted().targets
        duals = self._dual_by_row(dual_coeffs, "dual_coeffs")
        return float(np.mean(y - xlogy(y, y) + xlogy(y, duals)))
