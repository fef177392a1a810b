"""Seeds, and the call that fills an array with random draws."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats, fixed_seed, float_type
from .._spec.runtime import Runtime, thread_count

Output = NDArray[np.floating[Any]]


class Law(NamedTuple):
    """A distribution that the core knows by name."""

    name: str
    #: A standard deviation, or a correlation.
    parameter: float = 0.0
    nonzeros: int = 0
    #: For labels: what each one depends on.
    predictions: Floats = np.empty(0)


class Pattern(NamedTuple):
    """The places of a random sparse matrix's non-zeros."""

    width: int
    density: float
    key: int


def stream_key(seed: int, purpose: str) -> int:
    """Keys differ by purpose, so weights, features and labels from one seed are independent."""
    sequence = np.random.SeedSequence(seed, spawn_key=tuple(purpose.encode()))
    return int(sequence.generate_state(1, np.uint64)[0])


def runtime_for(draws: int) -> Runtime:
    return Runtime(thread_count(None, draws))


def draw(law: Law, shape: tuple[int, ...], dtype: Any, seed: Any) -> Output:
    # Sparse weights rely on the zeros, which large arrays get from the system for nothing.
    out: Output = (np.zeros if law.name == "weights" else np.empty)(shape, float_type(dtype))
    _core.draw(law, stream_key(fixed_seed(seed), law.name), out, runtime_for(out.size))
    return out
