"""Transformers that prepare features for a linear model."""

from .._storage import publish as _publish
from ._binarizer import FeaturesBinarizer

__all__ = ["FeaturesBinarizer"]
_publish(globals())
