"""The JSON description that tick's objects print."""

import json
from collections.abc import Callable
from datetime import datetime
from inspect import signature
from typing import Any, ClassVar

import numpy as np

from .._storage import Stored


def timestamp() -> str:
    return datetime.now().strftime("%Y-%m-%d_%H-%M-%S-%f")


def _plain(value: Any) -> Any:
    if isinstance(value, Described):
        return value._description()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value)


class Described(Stored):
    """Prints its constructor's arguments and the attributes in `_shown`, but no data arrays."""

    _shown: ClassVar[tuple[str, ...]] = ()

    @property
    def name(self) -> str:
        """The name of the class."""
        return type(self).__name__

    def _description(self) -> dict[str, Any]:
        names = [*signature(type(self)).parameters, *self._shown, "name"]
        values = {name: getattr(self, name, None) for name in names}
        return {name: value for name, value in values.items() if not getattr(value, "shape", ())}

    def __str__(self) -> str:
        return json.dumps(self._description(), sort_keys=True, indent=2, default=_plain)


class Checked(Described):
    """Checks each attribute as it is set, and refuses one that it does not have."""

    #: For each attribute, a function of the value and the name that returns what to store.
    _checks: ClassVar[dict[str, Callable[[Any, str], Any]]] = {}
    #: Attributes that take any value.
    _free: ClassVar[tuple[str, ...]] = ()

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Takes the `locals()` of a constructor."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._checks:
            value = self._checks[name](value, name)
        elif not (name.startswith("_") or name in self._free):
            raise AttributeError(f"{self.name} has no attribute {name!r} that can be set")
        object.__setattr__(self, name, value)
