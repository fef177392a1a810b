"""Estimates and their intervals, as a forest plot."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._estimators.reports import Reporting
from .._inference.record import SEPARATED
from .._input.checks import count, flag
from ._axes import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_coefficients(
    model: Any,
    ax: "Axes | None" = None,
    *,
    level: float = 0.95,
    exponentiate: bool = False,
    intercept: bool = False,
    max_rows: int = 40,
) -> "Axes":
    """Draws each estimate with its confidence interval, and returns the axes.

    A penalised fit has points alone. A marked coefficient has its reason beside its name, and a
    separated one has no point.

    Parameters
    ----------
    model : a fitted GLMRegressor or GLMClassifier, or its CV form
    ax : matplotlib axes, optional
    level, exponentiate
        As in `summary`. Ratios get a logarithmic axis.
    intercept : bool
        Whether to draw the intercept too.
    max_rows : int
        Of more coefficients, it draws those of the largest statistics, or else estimates.
    """
    from matplotlib import ticker

    if not isinstance(model, Reporting):
        raise TypeError(f"model must be a GLMRegressor or GLMClassifier; got {model!r}")
    table, most = model.summary(level, exponentiate).coefficients, count(max_rows, "max_rows")
    width = model.coef_.shape[-1]
    if not flag(intercept, "intercept") and len(table) > model.coef_.size:
        table = table[np.arange(len(table)) % (width + 1) > 0]
    if not (total := len(table)):
        raise ValueError("there is nothing to draw: the model has no coefficient of a term")
    if total > most:
        with np.errstate(divide="ignore"):
            links = np.log(table["estimate"]) if exponentiate else table["estimate"]
        sizes = np.nan_to_num(np.abs(table.get("statistic", links).to_numpy()))
        table = table.iloc[np.sort(np.argsort(-sizes, kind="stable")[:most])]
    notes, places = np.asarray(table.get("note", [""] * len(table))), np.arange(len(table))

    is_new, ax = ax is None, axes_or_new(ax)
    if is_new:
        ax.figure.set(size_inches=(7, 1.2 + 0.25 * len(table)))
    ax.axvline(float(exponentiate), color="grey", linewidth=1)
    label = "exp(estimate)" if exponentiate else "estimate"
    if "conf_low" in table:
        ax.hlines(places, table["conf_low"], table["conf_high"], color="C0")
        label += f", with its {100 * level:.10g}% interval"
    plain, hollow = notes == "", (notes != "") & (notes != SEPARATED)
    ax.plot(table["estimate"][plain], places[plain], "o", color="C0", markersize=5)
    ax.plot(table["estimate"][hollow], places[hollow], "o", color="grey", markersize=5, mfc="none")
    if exponentiate:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        steps = ticker.LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,))
        ax.xaxis.set_major_locator(ticker.AutoLocator() if high < 5 * low else steps)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    names = [f"{n} ({note})" if note else n for n, note in zip(table.index, notes, strict=True)]
    ax.set_yticks(places, names, parse_math=False, usetex=False)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel(label + f" ({most} of {total:,} coefficients)" * (total > most))
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    return ax
