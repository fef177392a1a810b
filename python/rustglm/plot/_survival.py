"""Survival curves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._estimators.cox import CoxRegressor, CoxRegressorCV
from .._input.checks import finite_values
from .._input.frames import _is_instance
from .._input.tables import collected
from ._axes import add_legend, axes_or_new, labelled_lines

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 1000
#: More rows than this get a legend only if `labels` names them.
_MOST_NAMED = 10


def plot_survival(
    model: CoxRegressor | CoxRegressorCV,
    X: Any,
    times: Any = None,
    ax: "Axes | None" = None,
    *,
    strata: Any = None,
    offset: Any = None,
    labels: Sequence[Any] | None = None,
) -> "Axes":
    """Draws the survival curve of each row of X, as steps. Returns the axes.

    `times`, `strata` and `offset` are as in `predict_survival`. By default the curves run from 0
    to the last event. `labels` names them; by default a pandas frame's index does.
    """
    if not isinstance(model, CoxRegressor | CoxRegressorCV):
        raise TypeError(f"model must be a CoxRegressor or CoxRegressorCV; got {model!r}")
    count = len(model.predict(X := collected(X), offset))
    if count > _MOST_CURVES:
        raise ValueError(f"X has {count} rows, past the limit of {_MOST_CURVES} curves")
    if labels is None and count <= _MOST_NAMED:
        labels = list(X.index if _is_instance(X, "pandas", "DataFrame") else range(count))
    if labels is not None and len(labels) != count:
        raise ValueError(f"labels must name each of the {count} rows of X; got {len(labels)}")
    if times is None:
        steps = model.event_times_
        times = np.append(min(0.0, np.nextafter(steps[0], -np.inf)), steps)
    times = np.sort(finite_values(times, "times"))
    curves, ax = model.predict_survival(X, times, strata, offset), axes_or_new(ax)
    names = [None] * count if labels is None else map(str, labels)
    for curve, name in zip(curves, names, strict=True):
        ax.step(times, curve, where="post", label=name)
    ax.set(xlabel="time", ylabel="survival probability", ylim=(0, 1.02))
    add_legend(ax, labelled_lines(ax))
    return ax
