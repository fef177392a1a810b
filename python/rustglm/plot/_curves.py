"""Learning curves."""

from typing import TYPE_CHECKING

from .._input.checks import one_of
from .._online.curve import LearningCurve
from ._axes import add_legend, axes_or_new, labelled_lines

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_learning_curve(
    curve: LearningCurve, ax: "Axes | None" = None, *, xscale: str = "log", label: str | None = None
) -> "Axes":
    """Draws the mean test score, in a band of one deviation over the shuffles. Returns the axes.

    `xscale` is "log" or "linear". Curves that share the axes are told apart by `label`.
    """
    if not isinstance(curve, LearningCurve):
        raise TypeError(f"curve must come from online_learning_curve; got {curve!r}")
    one_of(xscale, "xscale", ["log", "linear"])
    ax = axes_or_new(ax)
    (line,) = ax.plot(curve.sizes, curve.mean, ".-", label=label)
    band = curve.mean - curve.std, curve.mean + curve.std
    ax.fill_between(curve.sizes, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xscale=xscale, xlabel="training rows", ylabel="test score")
    add_legend(ax, labelled_lines(ax))
    return ax
