"""Saved models: a ZIP archive of JSON and NumPy arrays, with no pickle. See docs/file-format.md."""

import json
import os
import zipfile
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import numpy as np

FORMAT, VERSION = "rustglm-model", 1

#: The only classes that loading can build, by name.
_CLASSES: dict[str, type[Any]] = {}


class Stored:
    """A class whose instances are saved by their attributes, under its own name."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("rustglm.") and not cls.__name__.startswith("_"):
            _CLASSES[cls.__name__] = cls

    def _stored_state(self) -> dict[str, Any]:
        # Routing requests belong to a pipeline, not to the model.
        return {name: value for name, value in vars(self).items() if name != "_metadata_request"}

    def _restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class Saveable(Stored):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes this object to a file that `rustglm.load` reads.

        An existing file is replaced only once the new one is whole and on disk.
        """
        arrays: list[Any] = []
        header = {"format": FORMAT, "version": VERSION, "model": _encode(self, arrays, "the model")}
        target = Path(path).resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"the folder of {os.fspath(path)!r} does not exist")
        partial = target.with_name(f".{target.name}.{uuid4().hex}.partial")
        try:
            with partial.open("xb") as file:
                _write(file, header, arrays)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _write(file: IO[bytes], header: dict[str, Any], arrays: list[Any]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.json", json.dumps(header, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _splitter(name: str) -> Any:
    from sklearn import model_selection

    found = getattr(model_selection, name, None)
    return found if hasattr(found, "split") else None


def _distribution(name: str) -> Any:
    from scipy import stats

    found = getattr(stats, name, None)
    return found if isinstance(found, stats.rv_continuous | stats.rv_discrete) else None


def _encode(value: Any, arrays: list[Any], name: str) -> Any:
    """JSON's own scalars and lists stand for themselves; anything else is {tag: content}."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays, name) for item in items]

    def fields(state: Mapping[str, Any]) -> dict[str, Any]:
        return {key: _encode(item, arrays, key) for key, item in state.items()}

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
    if _CLASSES.get(kind.__name__) is kind:
        return {"object": [kind.__name__, fields(value._stored_state())]}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return {"objects": [each(array.ravel()), list(array.shape)]}
        arrays.append(array)
        return {"scalar" if isinstance(value, np.generic) else "array": len(arrays) - 1}
    if kind is np.random.RandomState:
        return {"random_state": each(value.get_state())}
    if hasattr(value, "split") and _splitter(kind.__name__) is kind:
        known = getattr(value, "cvargs", {}) | vars(value)
        return {
            "splitter": [kind.__name__, fields({k: known[k] for k in signature(kind).parameters})]
        }
    if hasattr(value, "rvs") and type(
        _distribution(getattr(getattr(value, "dist", None), "name", ""))
    ) is type(getattr(value, "dist", 0)):
        return {"distribution": [value.dist.name, each(value.args), fields(value.kwds)]}
    raise TypeError(
        f"{name} holds a {kind.__name__}, which cannot be saved; set it to a plain value"
    )


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    def fields(state: dict[str, Any]) -> dict[str, Any]:
        return {key: _decode(item, archive) for key, item in state.items()}

    if isinstance(node, list):
        return [_decode(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    match next(iter(node.items())):
        case "float", text:
            return float(text)
        case "tuple", items:
            return tuple(_decode(items, archive))
        case "dict", pairs:
            return dict(_decode(pairs, archive))
        case ("array" | "scalar") as tag, number:
            with archive.open(f"{number}.npy") as member:
                array = np.load(member, allow_pickle=False)
                member.read()  # the checksum is checked at the member's end
            return array if tag == "array" else array[()]
        case "objects", [items, shape]:
            return np.fromiter(_decode(items, archive), object, len(items)).reshape(shape)
        case "object", [name, state]:
            if name not in _CLASSES:
                # tick's learners are registered as their modules load.
                from . import linear_model, robust  # noqa: F401
            instance = object.__new__(_CLASSES[name])
            instance._restore(fields(state))
            return instance
        case "random_state", state:
            generator = np.random.RandomState()
            generator.set_state(tuple(_decode(state, archive)))
            return generator
        case "splitter", [name, options]:
            return _splitter(name)(**fields(options))
        case "distribution", [name, arguments, options]:
            return _distribution(name)(*_decode(arguments, archive), **fields(options))
    raise ValueError(f"unknown entry {list(node)}")


def load(path: str | os.PathLike[str]) -> Any:
    """Reads what `save` wrote. Nothing in the file is run as code."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(archive.read("model.json"))
            if header["format"] != FORMAT:
                raise ValueError("it has another format")
            if header["version"] <= VERSION:
                return _decode(header["model"], archive)
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"{path} is not a rustglm model, or is damaged: {error!r}") from error
    raise ValueError(
        f"{path} has format version {header['version']}, and this rustglm reads up to {VERSION}; "
        "upgrade rustglm"
    )
