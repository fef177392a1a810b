"""Losses of survival times."""

from dataclasses import dataclass

from .._input.checks import one_of
from ._base import Loss, _CoreLoss, _named


@_named
@dataclass(frozen=True)
class Cox(Loss):
    """Minus the log partial likelihood, for `glm_path`. `ties` is "efron" or "breslow"."""

    name = "cox"
    _is_survival = _is_likelihood = True
    _learns_online = False
    ties: str = "efron"

    def __post_init__(self) -> None:
        one_of(self.ties, "ties", ["efron", "breslow"])

    @property
    def _core(self) -> _CoreLoss:
        """It is the Poisson loss of the events at the best baseline, which the timeline gives."""
        return _CoreLoss("poisson", {})
