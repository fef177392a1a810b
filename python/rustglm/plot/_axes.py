"""What all plots share."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: "Axes | None") -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(8, 4.5), layout="constrained")[1] if ax is None else ax


def add_legend(ax: "Axes", lines: list[Any], **placement: Any) -> None:
    """Labels are set afterwards, as plain text: matplotlib gives "_" and "$" a meaning."""
    if lines:
        legend = ax.legend(lines, ["name"] * len(lines), **placement)
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set(text=line.get_label(), parse_math=False, usetex=False)
