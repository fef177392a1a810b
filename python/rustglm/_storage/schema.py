"""What each class stores. Saved files, pickles and copies all go through these declarations."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from inspect import Parameter, signature
from typing import Any, ClassVar, NamedTuple

from .classes import CLASSES
from .migrations import upgraded

#: The key of the class's version in a pickle's state. Release 0.1 wrote none.
_VERSION_KEY = "_rustglm_version"


class Schema(NamedTuple):
    """What a class stores beside its constructor's parameters, and beside what its bases store."""

    #: Attributes that `fit` or another method sets. Each is stored if the object has it.
    fields: tuple[str, ...] = ()
    #: Fields that came later, with the value that each takes in an older fitted object.
    added: Mapping[str, Any] = {}
    #: Attributes that are never stored.
    caches: tuple[str, ...] = ()


class Declaration(NamedTuple):
    """The parameters of a class, and the union of its schema and those of its bases."""

    parameters: Mapping[str, Parameter]
    fields: frozenset[str]
    added: dict[str, Any]
    caches: frozenset[str]


#: A cache, since reading a signature takes longer than restoring an object.
_DECLARATIONS: dict[type, Declaration] = {}


class Stored:
    """An object that is stored as its constructor's parameters and the fields of its `_schema`."""

    _schema: ClassVar[Schema] = Schema()
    #: Raise it when a stored name or meaning changes, and add a step to `migrations`.
    _version: ClassVar[int] = 1
    #: False if the object does not keep its constructor's arguments, and is only its fields.
    _has_parameters: ClassVar[bool] = True
    #: This class if it is rustglm's own; for a user's subclass, the nearest base that is.
    _declared_by: ClassVar[type["Stored"]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("rustglm."):
            cls._declared_by = cls
            if not cls.__name__.startswith("_"):
                CLASSES[cls.__name__] = cls

    @classmethod
    def _declaration(cls) -> Declaration:
        if (kind := cls._declared_by) not in _DECLARATIONS:
            schemas = [vars(base).get("_schema", Schema()) for base in reversed(kind.__mro__)]
            added = {name: value for schema in schemas for name, value in schema.added.items()}
            _DECLARATIONS[kind] = Declaration(
                signature(kind).parameters if kind._has_parameters else {},
                frozenset(added).union(*(schema.fields for schema in schemas)),
                added,
                frozenset().union(*(schema.caches for schema in schemas)),
            )
        return _DECLARATIONS[kind]

    def _locked(self) -> AbstractContextManager[Any]:
        """While this is held, no other thread changes the object in place."""
        return nullcontext()

    def _attributes(self) -> dict[str, Any]:
        """What to store, by name. A class that overrides this undoes it in `_restore`."""
        caches = self._declaration().caches
        return {name: value for name, value in vars(self).items() if name not in caches}

    def _construct(self, attributes: dict[str, Any]) -> None:
        """A parameter that `attributes` lacks takes its default."""
        names = self._declaration().parameters
        type(self).__init__(self, **{key: attributes[key] for key in names if key in attributes})

    def _restore(self, attributes: dict[str, Any]) -> None:
        """Fills a blank object from attributes of the current version."""
        kind = type(self)
        parameters, fields, added, _ = self._declaration()
        if not fields.isdisjoint(attributes):
            attributes = {name: copy(value) for name, value in added.items()} | attributes
        if kind is self._declared_by and kind._has_parameters:
            self._construct(attributes)
            attributes = {key: value for key, value in attributes.items() if key not in parameters}
        else:
            # A user's constructor may take other arguments or have effects, so it is not called.
            for name, parameter in parameters.items():
                if parameter.default is not Parameter.empty and not hasattr(kind, name):
                    vars(self)[name] = parameter.default
        vars(self).update(attributes)

    # These go through rustglm's class, since a user's subclass may reuse the private names.
    def __getstate__(self) -> dict[str, Any]:
        kind = self._declared_by
        return kind._attributes(self) | {_VERSION_KEY: kind._version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind, attributes = self._declared_by, dict(state)
        kind._restore(self, upgraded(kind, attributes.pop(_VERSION_KEY, 1), attributes))
