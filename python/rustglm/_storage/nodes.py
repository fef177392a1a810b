"""Objects as JSON nodes and back. Decoding builds only the types that are listed by name."""

import warnings
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from .archive import Archive
from .classes import CLASSES, find_class
from .migrations import NewerVersionError, upgraded
from .schema import Stored
from .values import CODECS, codec_name, mersenne_twister


def _sections(model: Stored) -> dict[str, dict[str, Any]]:
    """An object's attributes, as its class declares them."""
    declared, rest = model._declaration(), model._attributes()
    # Routing requests belong to a pipeline, not to the model.
    rest.pop("_metadata_request", None)
    parameters = {name: rest.pop(name) for name in declared.parameters if name in rest}
    fields = {name: rest.pop(name) for name in list(rest) if name in declared.fields}
    if rest:
        message = f"{type(model).__name__} does not declare {list(rest)}, which are saved unchecked"
        warnings.warn(message, stacklevel=2)
    return {"parameters": parameters, "fields": fields, "undeclared": rest}


def _build(name: str, version: int, declared: dict[str, Any], undeclared: dict[str, Any]) -> Stored:
    kind = find_class(name)
    known = kind._declaration()
    # A newer release may add an option or a field without raising the version.
    if version == kind._version and (new := declared.keys() - known.parameters - known.fields):
        raise NewerVersionError(f"{name} has {sorted(new)}")
    model: Stored = object.__new__(kind)
    model._restore(upgraded(kind, version, undeclared | declared))
    return model


def _splitter(name: str) -> Any:
    from sklearn import model_selection

    found = getattr(model_selection, name, None)
    return found if hasattr(found, "split") else None


def _distribution(name: str) -> Any:
    from scipy import stats

    found = getattr(stats, name, None)
    return found if isinstance(found, stats.rv_continuous | stats.rv_discrete) else None


def encode(value: Any, arrays: list[Any], name: str) -> Any:
    """JSON's own scalars and lists stand for themselves; anything else is {tag: content}."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, name) for item in items]

    def fields(state: Mapping[str, Any]) -> dict[str, Any]:
        return {key: encode(item, arrays, key) for key, item in state.items()}

    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and np.isfinite(value)):
        return value
    if kind is float:
        return {"float": repr(value)}
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, Mapping):
        return {"dict": each([key, item] for key, item in value.items())}
    if CLASSES.get(kind.__name__) is kind:
        with value._locked():
            sections = {key: fields(section) for key, section in _sections(value).items()}
        return {"instance": {"class": kind.__name__, "version": value._version, **sections}}
    if kind is np.random.RandomState and value.get_state(False)["bit_generator"] == "MT19937":
        return {"random_state": each(value.get_state())}
    if (key := codec_name(kind)) in CODECS:
        return {"value": [key, each(CODECS[key].parts(value))]}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return {"objects": [each(array.ravel()), list(array.shape)]}
        if array.dtype.kind == "T":
            given = [option for option in ("coerce", "na_object") if hasattr(array.dtype, option)]
            options = {option: getattr(array.dtype, option) for option in given}
            return {"strings": each([array.astype(object), options])}
        if not array.dtype.hasobject:
            arrays.append(array)
            return {"scalar" if isinstance(value, np.generic) else "array": len(arrays) - 1}
    if hasattr(value, "split") and _splitter(kind.__name__) is kind:
        known = getattr(value, "cvargs", {}) | vars(value)
        options = {key: known[key] for key in signature(kind).parameters}
        return {"splitter": [kind.__name__, fields(options)]}
    family = getattr(value, "dist", 0)
    if hasattr(value, "rvs") and type(_distribution(getattr(family, "name", ""))) is type(family):
        return {"distribution": [value.dist.name, each(value.args), fields(value.kwds)]}
    raise TypeError(
        f"{name} holds a {kind.__name__}, which cannot be saved; set it to a plain value"
    )


def decode(node: Any, archive: Archive, width: int | None) -> Any:
    """`width` is the number of columns of the model that holds the node, if it states one."""

    def inner(item: Any) -> Any:
        return decode(item, archive, width)

    def fields(state: dict[str, Any]) -> dict[str, Any]:
        decoded, columns = {}, state.get("n_features_in_", width)
        for key, item in state.items():
            try:
                decoded[key] = decode(item, archive, columns)
            except NewerVersionError:
                raise
            except (TypeError, ValueError) as error:
                raise ValueError(f"{key}: {error}") from error
        return decoded

    if isinstance(node, list):
        return [inner(item) for item in node]
    if not isinstance(node, dict):
        return node
    match next(iter(node.items())):
        case "float", text:
            return float(text)
        case "tuple", items:
            return tuple(inner(items))
        case "dict", pairs:
            return dict(inner(pairs))
        case "array", number:
            return archive.array(number, width)
        case "scalar", number:
            return archive.array(number, width)[()]
        case "objects", [items, shape]:
            return np.fromiter(inner(items), object, len(items)).reshape(shape)
        case "strings", [items, options]:
            return inner(items).astype(np.dtypes.StringDType(**inner(options)))
        case "value", [name, parts] if name in CODECS:
            return CODECS[name].build(*inner(parts))
        case "instance", saved:
            declared = fields(saved["parameters"] | saved["fields"])
            return _build(saved["class"], saved["version"], declared, fields(saved["undeclared"]))
        case "object", [name, state]:
            # Format 1 had no sections, and every class was at version 1.
            return _build(name, 1, {}, fields(state))
        case "random_state", state:
            return mersenne_twister(*inner(state))
        case "splitter", [name, options]:
            return _splitter(name)(**fields(options))
        case "distribution", [name, arguments, options]:
            return _distribution(name)(*inner(arguments), **fields(options))
    raise ValueError(f"unknown entry {list(node)}, perhaps from a newer rustglm")
