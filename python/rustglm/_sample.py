"""A check for functions that take a vector of any length."""

from typing import Any

from ._checks import Floats, floats, vector


def finite_values(values: Any, name: str) -> Floats:
    """At least one number and all finite, as a vector. A single row or column counts as one."""
    array = floats(values, name)
    if not array.size or array.squeeze().ndim > 1:
        raise ValueError(f"{name} must be a non-empty vector; got shape {array.shape}")
    return vector(array.ravel(), name, array.size)
