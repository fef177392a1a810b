"""Transformers that prepare features for a linear model."""

from ._binarizer import FeaturesBinarizer

__all__ = ["FeaturesBinarizer"]
