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


def labelled_lines(ax: "Axes") -> list[Any]:
    # matplotlib names an unlabelled line "_child<n>".
    return [line for line in ax.lines if not str(line.get_label()).startswith("_child")]


def plain(*texts: Any) -> None:
    """Shows these texts as they are."""
    for text in texts:
        text.set(parse_math=False, usetex=False)


def class_place(classes: Any, target_class: Any) -> int | None:
    """The place of the class that a plot is about; None for a regressor."""
    if classes is None:
        if target_class is not None:
            raise ValueError("target_class is for classifiers; leave it as None")
        return None
    known = list(classes.tolist())
    if target_class is None and len(known) == 2:
        return 1
    if target_class not in known:
        raise ValueError(f"target_class must be one of the classes {known}; got {target_class!r}")
    return known.index(target_class)
