"""Plots. They need matplotlib, which the `plot` extra installs."""

from ._curves import plot_learning_curve
from ._paths import plot_cv, plot_path

__all__ = ["plot_cv", "plot_learning_curve", "plot_path"]
