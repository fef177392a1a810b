"""The JSON description that tick's objects print."""

import json
from inspect import signature
from typing import Any, ClassVar

import numpy as np


def _plain(value: Any) -> Any:
    if isinstance(value, Described):
        return value._description()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value)


class Described:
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
