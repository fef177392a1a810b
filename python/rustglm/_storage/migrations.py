"""Reads what earlier releases wrote: files of format 1, older classes, and pickles of 0.1.

The names and orders in this module describe data that already exists. They never change.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from .classes import CLASSES

Attributes = dict[str, Any]


class NewerVersionError(ValueError):
    def __init__(self, found: str) -> None:
        super().__init__(f"{found}, which this rustglm does not know; upgrade rustglm")


def _name_learner_state(old: Attributes) -> Attributes:
    """Each learner was a vector of numbers and a list of arrays."""
    settings = old["settings"]
    names = "validation_loss validation_weight rows intercept intercept_sum weight_sum"
    names += " gradient_squares slope_squares largest_target"
    if settings["ball"] is None:
        names += " clock lengths"
        arrays = "w" + " inverse_sizes squares" * (settings["step"] is None)
        arrays += " stamps" * (settings["l1"] > 0 or settings["l2"] > 0)
        arrays += " sums counts" * settings["average"]
    else:
        names += " updates row_norms gradient_norms"
        names += " level norm count age" if settings["ball"][0] == 1 else " scale scale_sum square"
        arrays = "v" + " sums" * settings["average"]
    learners = [
        dict(zip(f"{names} {arrays}".split(), [*numbers.tolist(), *vectors], strict=True))
        for numbers, vectors in old["learners"]
    ]
    return old | {"learners": learners}


def _name_learning_parameters(old: Attributes) -> Attributes:
    """`_begun_with` was a list: of four values for the two presets, and else of eight."""
    if not isinstance(values := old.get("_begun_with"), list):
        return old
    own = ["lbd"] if len(values) == 4 else ["loss", "penalty", "alpha", "l1_ratio", "radius"]
    names = [*own, "step", "fit_intercept", "average"]
    return old | {"_begun_with": dict(zip(names, values, strict=True))}


def _unpack_model_data(old: Attributes) -> Attributes:
    """A model of tick held its data in private tuples."""
    if (data := old.pop("_data", None)) is None:
        return old
    (X, shape, structure), _, labels = data[:3]
    if structure is not None:
        X = sparse.csr_array((X, structure[1].view(np.int32), structure[0].view(np.intp)), shape)
    return old | {"_data": (X, labels)}


#: By the name of a class or of one of its bases, and the version that the step converts from.
_STEPS: dict[tuple[str, int], Callable[[Attributes], Attributes]] = {
    ("OnlineState", 1): _name_learner_state,
    ("OnlineModel", 1): _name_learning_parameters,
    ("Model", 1): _unpack_model_data,
    ("SvmlightStream", 1): lambda old: {"_threads": old.pop("_runtime")[0], **old},
}


def upgraded(kind: type[Any], version: int, attributes: Attributes) -> Attributes:
    """Converts the attributes that `version` of a class stored to those of its current version."""
    if version > kind._version:
        raise NewerVersionError(f"{kind.__name__} has version {version}")
    for older in range(max(version, 1), kind._version):
        for base in reversed(kind.__mro__):
            if step := _STEPS.get((base.__name__, older)):
                attributes = step(attributes)
    return attributes


#: The private modules that pickles of 0.1 name, by the public module that has their classes.
_OLD_MODULES = {
    "rustglm": "_glm _cv _path _model _matrix _runtime"
    " _online.estimators _online.search _online.curve _online.state",
    "rustglm.linear_model": "_learners _models _simulators",
    "rustglm.preprocessing": "_binarizer _blocks",
    "rustglm.prox": "_balls _base _coupled _multi _separable",
    "rustglm.robust": "_learner _models _scale",
    "rustglm.simulation": "_features _weights",
    "rustglm.solver": "_base _batch _history _stochastic",
}
_PUBLIC = {f"{new}.{old}": new for new, names in _OLD_MODULES.items() for old in names.split()}


class _OldTuple(tuple[Any, ...]):
    """Stands in for a private named tuple until a step reads its items."""

    def __new__(cls, *items: Any) -> "_OldTuple":
        return super().__new__(cls, items)


class _OldModules:
    """An import hook. Python asks it last, so it supplies only the modules that are gone."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in _PUBLIC else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        public = import_module(_PUBLIC[module.__name__])
        vars(module).update(CLASSES, **{name: getattr(public, name) for name in public.__all__})
        vars(module).update(dict.fromkeys(["Matrix", "ModelData", "Runtime"], _OldTuple))


sys.meta_path.append(_OldModules())
