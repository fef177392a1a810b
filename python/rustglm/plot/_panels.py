"""Draws one term on two axes: its effect, and the weights under it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.checks import Floats
from .._terms.variables import FactorVariable, NumberVariable
from ._axes import add_legend, plain
from ._effects import MOST_BESIDE, N_POINTS, Curve, Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_LEVEL = 24
_GREY = "0.7"

#: From a curve to its drawn values, and the ends of their intervals if they have any.
_Scale = Callable[[Curve], tuple[Floats, Floats | None]]


def _shortened(name: str) -> str:
    half = _LONGEST_LEVEL // 2
    return name if len(name) <= _LONGEST_LEVEL else f"{name[: half - 1]}…{name[-half:]}"


def _draw_levels(top: "Axes", under: "Axes", shown: Panel, scale: _Scale, most: int) -> list[Any]:
    variable, n, lines = shown.variable, len(shown.curves), []
    assert isinstance(variable, FactorVariable)
    x = np.arange(len(shown.points))
    below, crowded = np.zeros(len(x)), len(x) > most
    for k, curve in enumerate(shown.curves):
        (values, ends), own, colour = scale(curve), x + 0.6 * (k - (n - 1) / 2) / n, f"C{k}"
        if variable.ordered:
            known = slice(len(x) - (variable.levels[-1] is None))
            top.plot(own[known], values[known], color=colour, linewidth=0.8, alpha=0.6)
        size = 2 if crowded else 4
        lines += top.plot(own, values, "o", color=colour, markersize=size, label=curve.label)
        if ends is not None:
            top.vlines(own, *ends, color=colour, linewidth=1, alpha=0.3 if crowded else 0.7)
        assert curve.weights is not None
        style: Any = {"color": colour, "alpha": 0.5} if n > 1 else {"color": _GREY}
        if crowded:
            edges, tops = np.arange(len(x) + 1) - 0.5, below + curve.weights
            under.stairs(tops, edges, baseline=below, fill=True, **style)
        else:
            under.bar(x, curve.weights, bottom=below, **style)
        below = below + curve.weights
    _name_levels(under, shown, most)
    if not crowded:
        top.grid(axis="x", color="0.93", linewidth=0.6)
        top.set_axisbelow(True)
    return lines


def _draw_cells(top: "Axes", under: "Axes", shown: Panel, scale: _Scale, most: int) -> None:
    """A heat map, in which a cell without weight is grey."""
    from matplotlib import colormaps, colors

    values = np.array([scale(curve)[0] for curve in shown.curves])
    effects = np.array([curve.effects for curve in shown.curves])
    reach = float(np.nanmax(np.abs(effects), initial=0.0)) or 1.0
    # Equal and opposite effects get equally strong colours, on either scale.
    low, middle, high = scale(Curve("", np.array([-1, 0, 1]) * min(reach, 700), None, None))[0]
    norm = (colors.LogNorm if middle else colors.Normalize)(low, high)
    palette = colormaps["RdBu_r"].with_extremes(bad="0.8")
    image = top.imshow(values, palette, norm, aspect="auto", interpolation="nearest")
    bar = top.figure.colorbar(image, cax=top.inset_axes((1.02, 0, 0.03, 1)))
    ticks = scale(Curve("", np.linspace(-1, 1, 5) * min(reach, 700), None, None))[0]
    bar.set_ticks(ticks.tolist(), labels=[f"{tick:.3g}" for tick in ticks], fontsize=8)
    bar.minorticks_off()
    top.set_yticks(range(len(values)), [_shortened(own.label) for own in shown.curves], fontsize=7)
    plain(*top.get_yticklabels())
    weights = np.array([curve.weights for curve in shown.curves]).sum(axis=0)
    under.stairs(weights, np.arange(len(weights) + 1) - 0.5, fill=True, color=_GREY)
    _name_levels(under, shown, most)


def _name_levels(under: "Axes", shown: Panel, most: int) -> None:
    variable, x = shown.variable, np.arange(len(shown.points))
    assert isinstance(variable, FactorVariable)
    crowded = len(x) > most
    ticks = x[:: -(-len(x) // min(most, 12))] if crowded else x
    names = [_shortened(variable.level_names[place]) for place in shown.points[ticks]]
    upright = len(names) * (max(map(len, names)) + 1) > 45
    size = 7 if len(names) > 20 else 9
    under.set_xticks(ticks, names, rotation=90 * upright, fontsize=size)
    plain(*under.get_xticklabels())


def _draw_number(top: "Axes", under: "Axes", shown: Panel, scale: _Scale) -> list[Any]:
    variable, x, lines = shown.variable, shown.points[:N_POINTS], []
    assert isinstance(variable, NumberVariable)
    shade = 0.2 if len(shown.curves) <= 2 else 0.07
    span = (x[-1] - x[0]) or 1.0
    aside, width = x[-1] + 0.15 * span, span / len(variable.weights)
    for k, curve in enumerate(shown.curves):
        (values, ends), colour = scale(curve), f"C{k}"
        style = "-" if x[-1] > x[0] else "o"
        lines += top.plot(x, values[:N_POINTS], style, color=colour, label=curve.label)
        if ends is not None:
            top.fill_between(x, *ends[:, :N_POINTS], color=colour, alpha=shade, linewidth=0)
        if variable.missing_weight is not None:
            top.plot([aside], values[-1:], "o", color=colour, markersize=4)
            if ends is not None:
                top.vlines(aside, *ends[:, -1], color=colour, linewidth=1)
    under.bar(variable.edges[:-1], variable.weights, width, align="edge", color=_GREY)
    under.locator_params("x", nbins=5)
    if variable.missing_weight is not None:
        under.bar(aside, variable.missing_weight, width, color=_GREY)
        ticks = [tick for tick in under.get_xticks() if x[0] <= tick <= x[-1] - 0.02 * span]
        under.set_xticks([*ticks, aside], [*(f"{tick:.10g}" for tick in ticks), "missing"])
    return lines


def _limits(shown: Panel, scale: _Scale, neutral: float) -> tuple[float, float] | None:
    """Room for the effects and their usual intervals. That of a rare level would flatten them."""
    drawn = [scale(curve) for curve in shown.curves]
    values = np.concatenate([[neutral], *(own for own, _ in drawn)])
    ends = np.concatenate([[], *(own.ravel() for _, own in drawn if own is not None)])
    values, ends = values[np.isfinite(values)], ends[np.isfinite(ends)]
    if not ends.size or not np.ptp(ends):
        return None
    low, high = values.min(), values.max()
    room = max(high - low, 4 * np.median(np.abs(ends[ends != neutral] - neutral)))
    low, high = np.clip(ends.min(), low - room, low), np.clip(ends.max(), high, high + room)
    return (low - 0.05 * (high - low), high + 0.05 * (high - low)) if high > low else None


def _frame_lines(top: "Axes", lines: list[Any], shown: Panel, scale: _Scale) -> None:
    neutral = scale(Curve("", np.zeros(1), None, None))[0][0]
    top.axhline(neutral, color="0.5", linewidth=0.6, zorder=1)
    bottom, ceiling = _limits(shown, scale, neutral) or top.get_ylim()
    if len(lines) > 1:
        ceiling += (ceiling - bottom) * (0.06 + 0.09 * -(-len(lines) // 2))
        add_legend(top, lines, fontsize=7, ncols=2, loc="upper center", frameon=False)
    top.set_ylim(bottom, ceiling)


def draw_panel(top: "Axes", under: "Axes", shown: Panel, scale: _Scale, max_levels: int) -> None:
    variable = shown.variable
    if isinstance(variable, NumberVariable):
        _frame_lines(top, _draw_number(top, under, shown, scale), shown, scale)
    elif len(shown.curves) > MOST_BESIDE:
        _draw_cells(top, under, shown, scale, max_levels)
    else:
        _frame_lines(top, _draw_levels(top, under, shown, scale, max_levels), shown, scale)
    top.tick_params(labelbottom=False)
    notes = shown.notes
    if len(shown.curves) == 1 and shown.curves[0].label:
        notes = [shown.curves[0].label, *notes]
    plain(top.set_title(shown.title + (f"\n({'; '.join(notes)})" if notes else ""), fontsize=10))
    if variable.name != shown.title:
        bare = variable.source[0] == "column" and isinstance(variable, NumberVariable)
        plain(under.set_xlabel(str(variable.source[1]) if bare else variable.name))
