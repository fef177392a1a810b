"""Solvers' progress."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.checks import one_of
from ..solver import History
from ._axes import add_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _curve(solver: Any, key: str, name: str) -> Any:
    history = getattr(solver, "history", None) or getattr(solver, "history_", None)
    if not (isinstance(history, History) and history.values):
        raise ValueError(f"solvers must be solvers or learners that have run; got {solver!r}")
    return np.array(
        history.values[one_of(key, name, [k for k in history.values if k != "x"])], float
    )


def plot_history(
    solvers: Sequence[Any],
    x: str = "n_iter",
    y: str = "obj",
    labels: Sequence[str] | None = None,
    show: bool = True,
    log_scale: bool = False,
    dist_min: bool = False,
    rendering: str = "matplotlib",
    ax: "Axes | None" = None,
) -> Any:
    """Draws one key of each solver's or learner's history against another. Returns the figure.

    Parameters
    ----------
    labels : list of str, optional
        By default the solvers' names.
    show : bool
        Shows a new figure, if matplotlib has a window for it.
    log_scale : bool
        For the y axis.
    dist_min : bool
        Subtracts the smallest y of all the curves.
    """
    from matplotlib import pyplot

    one_of(rendering, "rendering", ["matplotlib"])
    solvers = list(solvers) if isinstance(solvers, list | tuple) else [solvers]
    curves = [(_curve(solver, x, "x"), _curve(solver, y, "y")) for solver in solvers]
    if labels is None:
        names = [getattr(each, "solver", "auto") for each in solvers]
        labels = [
            each.name if name == "auto" else name.upper().replace("ADAGRAD", "AdaGrad")
            for each, name in zip(solvers, names, strict=True)
        ]
    if not solvers or len(labels) != len(solvers):
        raise ValueError("solvers must not be empty, and labels must have one entry for each")
    least = min(ys.min() for _, ys in curves) if dist_min else 0
    axes = pyplot.subplots(figsize=(8, 4), layout="constrained")[1] if ax is None else ax
    for (xs, ys), label in zip(curves, labels, strict=True):
        axes.plot(xs, ys - least, label=str(label), marker="o" if len(xs) == 1 else "")
    if log_scale and any((ys > least).any() for _, ys in curves):
        axes.set_yscale("log", nonpositive="mask")
    axes.set(xlabel=x, ylabel=f"{y} less its minimum" if dist_min else y)
    add_legend(axes, list(axes.lines[-len(curves) :]))
    if show and ax is None and axes.figure.canvas.required_interactive_framework:
        pyplot.show()
    return axes.figure
