"""The core's learners, in a form that pickles and saves as NumPy arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats, refuse_where, vector
from .._input.matrices import MOST_COLUMNS
from .._input.rows import Rows
from .._input.targets import refuse_missing_labels
from .._storage import INTERNAL, Schema, Stored
from ..losses import Loss
from ..losses._base import _as_loss, _CoreLoss
from .levels import Levels


class Settings(NamedTuple):
    """Stored by name. A new field needs a default, which older states then take."""

    loss: str | Loss
    l1: float
    l2: float
    #: The norm, 1 or 2, and the radius.
    ball: tuple[int, float] | None
    step: float | None
    fit_intercept: bool
    average: bool
    #: Whether the automatic step takes Newton's steps and centres. Older states go on without.
    invariant: bool = False

    @property
    def core_loss(self) -> _CoreLoss:
        return _as_loss(self.loss)._core

    @property
    def allows_newton(self) -> bool:
        return self.invariant and self.step is None and self.ball is None


class OnlineState(Stored):
    __module__ = INTERNAL
    _schema = Schema(("learners",), caches=("_takes_labels",))
    _version = 3

    def __init__(
        self,
        settings: Settings,
        classes: NDArray[Any] | None,
        width: int,
        levels: Levels | None = None,
        class_weights: tuple[float, ...] | None = None,
    ) -> None:
        self.settings, self.classes = settings, classes
        self.levels, self.class_weights = levels, class_weights

        #: Whether the core takes the labels themselves, which spares a call the look-up.
        self._takes_labels = classes is not None and (
            classes.dtype.kind in "biuf" and bool(np.abs(classes.astype(float)).max() < 2**53)
        )
        labels: Any = []
        if classes is not None:
            labels = classes if self._takes_labels else range(len(classes))
        self.learners = _core.Learners(settings, list(map(float, labels)), width)

    @property
    def is_narrow(self) -> bool:
        """Whether every step so far was Newton's, however many columns had a non-zero."""
        return self.settings.allows_newton and self.learners.width <= self.learners.newton_columns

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

    def places(self, targets: Floats) -> NDArray[np.intp]:
        """Each target's place in `classes`. An unknown one gets any, for the core to refuse."""
        assert self.classes is not None
        if not self._takes_labels:
            return targets.astype(np.intp)
        return np.searchsorted(self.classes[:-1].astype(float), targets)

    def weighted(self, rows: Rows) -> Rows:
        """Rows in the core's terms, with their classes' weights."""
        if self.class_weights is None:
            return rows
        factors = np.array(self.class_weights)[self.places(rows.y)]
        return rows._replace(weights=factors if rows.weights is None else factors * rows.weights)

    def forget_unlearnt_levels(self) -> None:
        if self.levels is not None:
            self.levels.truncate(self.learners.width)

    def coefs(self) -> Floats:
        out = np.empty((len(self.learners), self.learners.width))
        self.learners.coefs(out)
        return out

    def _attributes(self) -> dict[str, Any]:
        return super()._attributes() | {
            "settings": self.settings._asdict(),
            "width": self.learners.width,
            "levels": None if self.levels is None else self.levels.stored(),
            "learners": self.learners.state(),
        }

    def _restore(self, attributes: dict[str, Any]) -> None:
        classes, width, learners = (attributes[key] for key in ("classes", "width", "learners"))
        settings, levels = Settings(**attributes["settings"]), attributes.get("levels")
        levels = None if levels is None else Levels(**levels)
        # New learners take memory for each class and column, so the arrays must bear both out.
        # Newton's steps take none for a column that they have not seen.
        expected = 1 if classes is None or len(classes) == 2 else len(classes)
        sound = [
            (settings.allows_newton and "gram" in fields)
            or np.shape(fields.get("w", fields.get("v"))) == (width,)
            for fields in learners
        ]
        if sound != [True] * expected or width > MOST_COLUMNS or (levels and levels.width != width):
            raise ValueError("the saved state does not match its classes and width")
        self._construct(attributes | {"settings": settings, "levels": levels})
        self.learners.restore([_native(fields) for fields in learners])


def _native(fields: dict[str, Any]) -> dict[str, float | Floats]:
    """A stored array may have another byte order or alignment than the core takes."""
    return {
        name: value if type(value) is float else vector(value, name, len(value), infinite=True)
        for name, value in fields.items()
    }
