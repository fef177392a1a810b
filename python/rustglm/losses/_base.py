"""What every loss declares, and the lookup of one by name."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

from .._input.checks import Floats, non_negative
from .._storage import Stored

_BY_NAME: dict[str, "Loss"] = {}
_Kind = TypeVar("_Kind", bound=type["Loss"])


class _CoreLoss(NamedTuple):
    """A name in the core's registry, and that loss's parameters."""

    name: str
    parameters: dict[str, float]


class _Observations(NamedTuple):
    size: float
    total_weight: float
    #: The sum of the logarithms of their precisions.
    log_precision: float


@dataclass(frozen=True)
class Loss(Stored):
    """What Python knows of a loss. Its formulas are in the core."""

    name: ClassVar[str]
    classifies: ClassVar[bool] = False
    #: Whether z is the log-odds. Such a loss gives probabilities, and fits all classes jointly.
    _is_log_odds: ClassVar[bool] = False
    #: Whether one Newton step solves it.
    _is_quadratic: ClassVar[bool] = False
    #: Whether y must not be negative.
    _non_negative: ClassVar[bool] = False
    #: Whether a classifier with this loss has probabilities, and takes only two classes.
    _is_binary: ClassVar[bool] = False
    _learns_online: ClassVar[bool] = True
    #: Whether it is half the deviance of an exponential family, and so has standard errors.
    _is_likelihood: ClassVar[bool] = False
    #: Whether that family has a dispersion to estimate.
    _has_dispersion: ClassVar[bool] = False
    _weights_are_trials: ClassVar[bool] = False
    #: Whether y is a count as a rule, and so has few distinct values.
    _is_of_counts: ClassVar[bool] = False
    #: Whether y holds survival times, and the loss is no sum over the rows.
    _is_survival: ClassVar[bool] = False

    @property
    def _core(self) -> _CoreLoss:
        return _CoreLoss(self.name, {name: float(value) for name, value in vars(self).items()})

    @property
    def _is_smooth(self) -> bool:
        """Whether the slope is continuous."""
        return True

    @property
    def _constrains_domain(self) -> bool:
        """Whether the loss is infinite for a negative z."""
        return False

    @property
    def _theta(self) -> float | None:
        """What a fitted model reports as `theta_`."""
        return None

    @property
    def _estimates_theta(self) -> bool:
        return False

    @property
    def _boundary(self) -> float:
        """The z at which a classifier's two classes tie."""
        return 0.0

    @property
    def _as_binomial(self) -> "Loss | None":
        """The same likelihood for proportions, if there is one."""
        return None

    def _for_labels(self) -> "Loss":
        """The form that a classifier fits."""
        return self

    def _log_odds(self, z: Floats) -> Floats:
        return z

    def _saturated(self, y: Floats, weights: Floats) -> float:
        """The least weighted sum of tick's formula. The core's formula has this subtracted."""
        return 0.0

    def _saturated_log_likelihood(self, y: Floats, weights: Floats) -> float:
        """The part of the log-likelihood that depends on neither the fit nor a dispersion."""
        return 0.0

    def _log_likelihood(self, deviance: float, rows: "_Observations") -> float | None:
        """The rest of it, with a dispersion as R's `logLik` takes it. None without a formula."""
        return None if self._has_dispersion else -deviance / 2

    def _check_targets(self, y: Floats) -> Floats:
        return non_negative(y, "y") if self._non_negative else y

    def _mean(self, z: Floats) -> Floats:
        return z


class _Kinked(Loss):
    _is_smooth = False


def _named(kind: _Kind) -> _Kind:
    _BY_NAME[kind.name] = kind()
    return kind


def _as_loss(loss: Any, classifies: bool | None = None) -> Loss:
    """The object for a `loss` option. `classifies` says which kind it must be."""
    found = _lookup(loss)._for_labels() if classifies else _lookup(loss)
    if found._is_survival and classifies is not None:
        raise ValueError(f"loss={loss!r} is fitted by CoxRegressor, CoxRegressorCV and glm_path")
    if hasattr(found, "name") and classifies in (None, found.classifies):
        return found
    forms = [each._for_labels() if classifies else each for each in _BY_NAME.values()]
    forms = [each for each in forms if classifies is None or not each._is_survival]
    names = [repr(each.name) for each in forms if classifies in (None, each.classifies)]
    raise ValueError(
        f"loss must be one of {', '.join(names)}, or one of those from rustglm.losses; got {loss!r}"
    )


def _lookup(loss: Any) -> Loss:
    """As `_as_loss`, but a bad option gives a bare `Loss`. Tags and `hasattr` must not fail."""
    found = _BY_NAME.get(loss) if isinstance(loss, str) else loss
    return found if isinstance(found, Loss) else Loss()


def _has_probabilities(estimator: Any) -> bool:
    loss = _lookup(getattr(estimator, "_fitted_loss", estimator.loss))
    return loss._is_log_odds or loss._is_binary
