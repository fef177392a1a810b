"""The shapes of losses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._input.checks import finite_values
from .._tick.model import Model
from ..losses._base import _as_loss
from ._axes import add_legend, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_losses(
    losses: Sequence[Any], ax: "Axes | None" = None, *, y: float = 1.0, z: Any = None
) -> "Axes":
    """Draws each loss, less its least value, against the prediction. Returns the axes.

    Parameters
    ----------
    losses : list
        Names, objects from `rustglm.losses`, or models such as `ModelHuber()`.
    y : float
        The target; -1 or +1 for a classifier's loss.
    z : array, optional
        The predictions; by default from y - 3 to y + 3.
    """
    target = finite_values(y, "y")
    points = np.linspace(y - 3, y + 3, 601) if z is None else finite_values(z, "z")
    curves = []
    for each in [losses] if isinstance(losses, str) else losses:
        loss = each._checked_loss() if isinstance(each, Model) else _as_loss(each)
        if loss._is_survival:
            raise ValueError(f"losses has {each!r}, which is no function of one row's prediction")
        if loss._estimates_theta:
            raise ValueError(f"losses has {each!r}, whose shape needs a theta; give it one")
        if loss.classifies and abs(y) != 1:
            raise ValueError(f"y must be -1 or +1 for {loss!r}; got {y!r}")
        values = _core.loss_values(loss._core, loss._check_targets(target)[0], points.tolist())
        curves.append((each.name if isinstance(each, Model) else str(each), values))
    ax = axes_or_new(ax)
    add_legend(ax, [ax.plot(points, values, label=label)[0] for label, values in curves])
    ax.set(xlabel=f"prediction z, for y = {y:g}", ylabel="loss")
    return ax
