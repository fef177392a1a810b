"""Plots. They need matplotlib, which the `plot` extra installs."""

from ._coefficients import plot_coefficients
from ._curves import plot_learning_curve
from ._history import plot_history
from ._lift import plot_calibration, plot_lift
from ._losses import plot_losses
from ._paths import plot_cv, plot_path
from ._stems import stems
from ._survival import plot_survival
from ._terms import plot_terms

__all__ = [
    "plot_calibration",
    "plot_coefficients",
    "plot_cv",
    "plot_history",
    "plot_learning_curve",
    "plot_lift",
    "plot_losses",
    "plot_path",
    "plot_survival",
    "plot_terms",
    "stems",
]
