"""Models that outliers sway little. r is the residual z - y, and m the margin y z."""

from .. import losses
from .._input.checks import positive
from .._tick.model import Model, SmoothModel


class _WithThreshold(Model):
    _free = (*Model._free, "threshold")
    threshold: float

    def __init__(
        self, fit_intercept: bool = True, threshold: float = 1, n_threads: int = 1
    ) -> None:
        self._store_parameters(locals())


class ModelHuber(_WithThreshold, SmoothModel):
    """r^2 / 2 up to abs(r) = `threshold`, and linear beyond."""

    def _loss(self) -> losses.Loss:
        return losses.Huber(self.threshold)


class ModelEpsilonInsensitive(_WithThreshold):
    """max(0, abs(r) - `threshold`), for a positive threshold."""

    def _loss(self) -> losses.Loss:
        return losses.EpsilonInsensitive(positive(self.threshold, "threshold"))


class ModelModifiedHuber(SmoothModel):
    """max(0, 1 - m)^2 for m >= -1, else -4 m."""

    def _loss(self) -> losses.Loss:
        return losses.ModifiedHuber()

    def _curvature(self) -> float:
        return 2.0


class ModelAbsoluteRegression(Model):
    """abs(r), with the slope 0 at r = 0."""

    def _loss(self) -> losses.Loss:
        return losses.Absolute()


class ModelLinRegWithIntercepts(SmoothModel):
    """Least squares with one more intercept for each row. Those are the last coefficients."""

    _row_intercepts = True

    def _loss(self) -> losses.Loss:
        return losses.Squared()
