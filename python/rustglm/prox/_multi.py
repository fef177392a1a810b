"""Several operators as one."""

from itertools import combinations
from typing import Any, ClassVar

from ._base import Prox, Stage


def checked_proxs(value: Any, name: str) -> list[Prox]:
    proxs: list[Any] = list(value) if isinstance(value, list | tuple) else [None]
    if not all(isinstance(prox, Prox) for prox in proxs):
        raise ValueError(f"{name} must be a list of rustglm.prox's penalties; got {value!r}")
    return proxs


class ProxMulti(Prox):
    """The sum of its members' values. `call` applies them in turn.

    That is the prox of the sum if their ranges are disjoint. Otherwise, give the list to `GFB`.
    """

    _checks: ClassVar = {"proxs": checked_proxs}
    proxs: list[Prox]

    def __init__(self, proxs: Any) -> None:
        self._store_parameters(locals())

    def _stages(self, length: int) -> list[Stage]:
        return [stage for prox in self.proxs for stage in prox._stages(length)]


def _composes(first: Stage, second: Stage) -> bool:
    """Whether applying one after the other is the prox of their sum (Yu 2013)."""
    idle = any(not (s.strength or s.ridge or s.positive or s.blocks) for s in (first, second))
    if idle or first.end <= second.start or second.end <= first.start:
        return True
    norms = [stage.blocks and stage.blocks.name for stage in (first, second)]
    if not norms[0]:
        return not first.ridge and norms[1] in (None, "group")
    covers = second.start <= first.start and first.end <= second.end and second.weights is None
    is_ridge = not (second.strength or second.positive)
    return covers and not norms[1] and (norms[0] == "tv" or is_ridge)


def exact_stages(prox: Prox, length: int) -> list[Stage]:
    """Those of an operator that a solver relies on."""
    stages = prox._stages(length)
    # The core adds up separable terms.
    if not any(stage.blocks for stage in stages):
        return stages
    if not all(_composes(*pair) for pair in combinations(stages, 2)):
        raise ValueError(
            "the members of ProxMulti overlap, so applying them in turn is not the prox of their "
            "sum; give GFB the list"
        )
    return stages
