"""Vectors as stem plots."""

from collections.abc import Iterable
from typing import Any

from .._input.checks import finite_values, flag, one_of, refuse_where, vector


def stems(
    ys: Iterable[Any],
    titles: Iterable[str] | None = None,
    sync_axes: bool = True,
    rendering: str = "matplotlib",
    fig_size: tuple[float, float] | None = None,
) -> None:
    """Draws a stem plot of each vector, one above the other, in a new pyplot figure.

    Parameters
    ----------
    ys : list of vectors
    titles : list of str, optional
        One for each vector, shown as plain text.
    sync_axes : bool
        Gives all panels the same limits.
    rendering : "matplotlib"
    fig_size : (width, height), optional
        Of one panel, in inches; by default (8, 2.5).
    """
    from matplotlib import pyplot

    one_of(rendering, "rendering", ["matplotlib"])
    shared = flag(sync_axes, "sync_axes")
    listed = list(ys) if isinstance(ys, Iterable) else []
    if not listed or not all(isinstance(y, Iterable) for y in listed):
        raise ValueError("ys must be a non-empty list of vectors; pass one vector as [y]")
    vectors = [finite_values(y, f"ys[{index}]") for index, y in enumerate(listed)]
    if titles is None:
        titles = [""] * len(vectors)
    names = list(titles) if isinstance(titles, Iterable) and not isinstance(titles, str) else []
    if len(names) != len(vectors):
        raise ValueError(f"titles must be a list of {len(vectors)} strings; got {titles!r}")
    size = vector((8, 2.5) if fig_size is None else fig_size, "fig_size", 2)
    refuse_where(size <= 0, size, "fig_size", "must be positive")

    figure = pyplot.figure(figsize=(size[0], size[1] * len(vectors)), layout="constrained")
    panels = figure.subplots(len(vectors), sharex=shared, sharey=shared, squeeze=False)
    for ax, y, name in zip(panels[:, 0], vectors, names, strict=True):
        ax.stem(y)
        ax.set_title(str(name), parse_math=False, usetex=False)
