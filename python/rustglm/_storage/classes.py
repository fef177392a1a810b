"""rustglm's stored classes by name, so that no file or pickle depends on where one is defined."""

from importlib import import_module
from typing import Any

CLASSES: dict[str, type[Any]] = {}
#: The `__module__` of a stored class that has no public name. Pickles find it by `__getattr__`.
INTERNAL = __name__
#: The public modules that `import rustglm` leaves out. Importing one registers its classes.
_LAZY_MODULES = ("linear_model", "robust", "solver", "preprocessing")


def find_class(name: str) -> type[Any]:
    for module in _LAZY_MODULES:
        if name not in CLASSES:
            import_module(f"rustglm.{module}")
    return CLASSES[name]


def publish(namespace: dict[str, Any]) -> None:
    """Takes the `globals()` of a public module, whose exports then pickle under its name."""
    for name in namespace["__all__"]:
        if callable(namespace[name]):
            namespace[name].__module__ = namespace["__name__"]


def __getattr__(name: str) -> type[Any]:
    if name not in CLASSES:
        raise AttributeError(f"rustglm has no stored class {name!r}")
    return CLASSES[name]
