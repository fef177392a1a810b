"""The core's learners, in a form that pickles and saves as NumPy arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats, refuse_where, vector
from .._input.targets import refuse_missing_labels
from .._storage import Stored
from ..losses import Loss, _as_loss, _CoreLoss


class Settings(NamedTuple):
    loss: str | Loss
    l1: float
    l2: float
    #: The norm, 1 or 2, and the radius.
    ball: tuple[int, float] | None
    step: float | None
    fit_intercept: bool
    average: bool

    @property
    def core_loss(self) -> _CoreLoss:
        return _as_loss(self.loss)._core


class OnlineState(Stored):
    def __init__(self, settings: Settings, classes: NDArray[Any] | None, width: int) -> None:
        self.settings, self.classes = settings, classes
        labels: list[float] = []
        #: Whether the core takes the labels themselves, which spares a call the look-up.
        self._takes_labels = classes is not None and (
            classes.dtype.kind in "biuf" and bool(np.abs(classes.astype(float)).max() < 2**53)
        )
        if classes is not None:
            labels = (
                (classes if self._takes_labels else np.arange(len(classes))).astype(float).tolist()
            )
        self.learners = _core.Learners(settings, labels, width)

    def codes(self, y: NDArray[Any]) -> NDArray[np.intp]:
        """Each label's place in `classes`."""
        assert self.classes is not None
        refuse_missing_labels(y)
        codes = np.full(len(y), -1, np.intp)
        for code, label in enumerate(self.classes):
            codes[y == label] = code
        refuse_where(codes < 0, y, "y", f"must be one of the classes {self.classes.tolist()}")
        return codes

    def targets(self, y: NDArray[Any]) -> Floats:
        """y in the core's terms. The core checks numbers for NaN and for unknown classes."""
        numeric = y.dtype.kind in "biuf"
        if self.classes is None:
            values = y.astype(np.float64) if numeric else vector(y, "y", len(y))
            return _as_loss(self.settings.loss)._check_targets(values)
        if self._takes_labels:
            return (y if numeric else self.classes[self.codes(y)]).astype(np.float64)
        return self.codes(y).astype(np.float64)

    def coefs(self) -> Floats:
        out = np.empty((len(self.learners), self.learners.width))
        self.learners.coefs(out)
        return out

    def _stored_state(self) -> dict[str, Any]:
        state = [(np.array(numbers), arrays) for numbers, arrays in self.learners.state()]
        shape = {"classes": self.classes, "width": self.learners.width}
        return {"settings": self.settings._asdict(), **shape, "learners": state}

    def _restore(self, state: dict[str, Any]) -> None:
        classes, width = state["classes"], state["width"]
        learners = [
            (numbers.tolist(), [vector(array, "state", width, infinite=True) for array in arrays])
            for numbers, arrays in state["learners"]
        ]
        # New learners take memory for each class and column, so the arrays must bear both out.
        expected = 1 if classes is None or len(classes) == 2 else len(classes)
        if len(learners) != expected or not all(arrays for _, arrays in learners):
            raise ValueError("the saved state does not match its classes and width")
        OnlineState.__init__(self, Settings(**state["settings"]), classes, width)
        self.learners.restore(learners)

    def __getstate__(self) -> dict[str, Any]:
        return self._stored_state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(state)
