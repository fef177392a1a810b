"""Predictions against outcomes, in bins of equal weight."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from .._input.checks import Floats, count, refuse_dask, refuse_where, vector
from .._input.frames import check_aligned
from .._input.tables import Table, collected, is_table
from .._input.targets import as_column, sample_weights
from .._terms.reading import read_numbers, read_response
from ..linear_model import PoissonRegression
from ..losses._base import _lookup
from ._axes import add_legend, axes_or_new, class_place, labelled_lines, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Bins(NamedTuple):
    """From the lowest prediction to the highest."""

    weights: Floats
    observed: Floats
    #: None for a classifier without probabilities.
    predicted: Floats | None
    #: What is averaged.
    quantity: str


def _per_row(values: Any, name: str, X: Any) -> Any:
    """A string names a column of X."""
    refuse_dask(values, name)
    if not isinstance(values, str):
        check_aligned(X, **{name: values})
        return values
    if not is_table(X) or values not in (table := Table(X)).keys:
        raise ValueError(f"{name}={values!r} is not a column of X")
    return read_numbers(("column", values), values, table, None).values


def _predictions(model: Any, X: Any, offset: Any, place: int | None) -> tuple[Floats, bool]:
    """Means or probabilities, and True; or scores that only rank the rows."""
    if offset is not None and not hasattr(model, "_needs_offset"):
        raise ValueError(f"{type(model).__name__} takes no offset")
    if _lookup(getattr(model, "_fitted_loss", None))._is_survival:
        raise ValueError("a Cox model predicts no mean to set beside y; use plot_survival")
    more = {} if offset is None else {"offset": offset}
    if place is None:
        # This learner's `predict` rounds the mean.
        method = model.decision_function if isinstance(model, PoissonRegression) else model.predict
        return method(X, **more), True
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X, **more)[:, place], True
    scores = model.decision_function(X, **more)
    return (scores[:, place] if scores.ndim == 2 else scores * (2 * place - 1)), False


def _outcomes(model: Any, X: Any, y: Any, place: int | None, n: int) -> Floats:
    if y is None:
        response = getattr(getattr(model, "_encoding", None), "response", None)
        if response is None:
            raise ValueError("y is needed, since the model has no formula with a left side")
        y = read_response(response[0], response[1], Table(X))
    check_aligned(X, y=y)
    y = as_column(y, n, warn=False)
    if place is None:
        return vector(y, "y", n)
    classes = model.classes_.tolist()
    if unknown := [label for label in dict.fromkeys(y.tolist()) if label not in classes]:
        raise ValueError(f"y has {unknown[0]!r}, which is not one of {classes}")
    return np.asarray(y == model.classes_[place], float)


def _bin_numbers(values: Floats, weights: Floats, bins: int) -> Any:
    """Rows with equal values go together, to the bin that holds the middle of their weight."""
    order = np.argsort(values)
    ordered = values[order]
    # Dividing by the exposure leaves equal rates a few roundings apart.
    ties = np.r_[0, (np.diff(ordered) > 1e-12 * np.abs(ordered[1:])).cumsum()]
    own = np.bincount(ties, weights[order])
    middles = (own.cumsum() - own / 2) / own.sum()
    numbers = np.empty(len(values), np.intp)
    numbers[order] = np.minimum(middles * bins, bins - 1).astype(np.intp)[ties]
    return numbers


def _binned(
    model: Any, X: Any, y: Any, per_row: dict[str, Any], bins: int, target_class: Any
) -> _Bins:
    if not (hasattr(model, "__sklearn_tags__") and (is_classifier(model) or is_regressor(model))):
        raise TypeError(f"model must be a fitted classifier or regressor; got {model!r}")
    check_is_fitted(model)
    refuse_dask(X, "X")
    X, bins = collected(X), count(bins, "bins", 10_000)
    weights, exposure, offset = (_per_row(own, name, X) for name, own in per_row.items())
    place = class_place(model.classes_ if is_classifier(model) else None, target_class)
    predicted, are_means = _predictions(model, X, offset, place)
    n = len(predicted)
    predicted = vector(predicted, "the predictions", n)
    observed, weights = _outcomes(model, X, y, place, n), sample_weights(weights, n)
    quantity = "mean" if place is None else f"share of class {model.classes_[place]}"
    if exposure is not None:
        if not are_means:
            raise ValueError("exposure needs a model with probabilities")
        exposure, quantity = vector(exposure, "exposure", n), f"{quantity} per unit of exposure"
        refuse_where(exposure <= 0, exposure, "exposure", "must be positive")
        predicted, observed, weights = predicted / exposure, observed / exposure, weights * exposure
    numbers = _bin_numbers(predicted, weights, bins)
    totals = np.asarray(np.bincount(numbers, weights), float)
    means = [
        np.bincount(numbers, weights * own)[totals > 0] / totals[totals > 0]
        for own in (observed, predicted)
    ]
    return _Bins(totals[totals > 0], means[0], means[1] if are_means else None, quantity)


def plot_lift(
    model: Any,
    X: Any,
    y: Any = None,
    ax: "Axes | None" = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    offset: Any = None,
    bins: int = 10,
    target_class: Any = None,
    label: str | None = None,
) -> "Axes":
    """Draws the observed and predicted means of the rows, ranked by prediction. Returns the axes.

    Parameters
    ----------
    model : a fitted classifier or regressor
        One without probabilities ranks the rows by its scores, and has no predicted curve.
    X, y
        Best held out. y may be left out if the formula has a left side.
    ax : matplotlib axes, optional
    sample_weight, exposure, offset : array of shape (n_samples,) or the name of a column, optional
        `exposure` is for a model of totals, such as counts with an offset: y and the predictions
        are divided by it, and the weights multiplied. `offset` goes to the model.
    bins : int
        They have equal weights, but rows with equal predictions stay together.
    target_class : label, optional
        The class whose share is drawn; by default the second of two.
    label : str, optional
        Tells apart models that share the axes.
    """
    from matplotlib.ticker import PercentFormatter

    per_row = {"sample_weight": sample_weight, "exposure": exposure, "offset": offset}
    found, ax = _binned(model, X, y, per_row, bins, target_class), axes_or_new(ax)
    shares, prefix = found.weights / found.weights.sum(), "" if label is None else f"{label}: "
    middles = shares.cumsum() - shares / 2
    (line,) = ax.plot(middles, found.observed, "o-", label=f"{prefix}observed")
    if found.predicted is not None:
        style: Any = {"color": line.get_color(), "markerfacecolor": "white"}
        ax.plot(middles, found.predicted, "s--", label=f"{prefix}predicted", **style)
    ax.axhline(shares @ found.observed, color="0.5", linewidth=0.6, zorder=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ranked = "weight" if exposure is None else "exposure"
    ax.set(xlim=(0, 1), xlabel=f"share of the {ranked}, from the lowest prediction to the highest")
    plain(ax.set_ylabel(found.quantity))
    add_legend(ax, labelled_lines(ax))
    return ax


def plot_calibration(
    model: Any,
    X: Any,
    y: Any = None,
    ax: "Axes | None" = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    offset: Any = None,
    bins: int = 10,
    target_class: Any = None,
    label: str | None = None,
) -> "Axes":
    """Draws each bin's observed mean against its predicted one, and returns the axes.

    A calibrated model is on the diagonal. The arguments are those of `plot_lift`, but a classifier
    must have probabilities.
    """
    per_row = {"sample_weight": sample_weight, "exposure": exposure, "offset": offset}
    found = _binned(model, X, y, per_row, bins, target_class)
    if found.predicted is None:
        raise ValueError("model gives no probabilities to calibrate; plot_lift takes its scores")
    ax = axes_or_new(ax)
    ax.plot(found.predicted, found.observed, "o-", label=label)
    ends = found.predicted[[0, -1]]
    ax.plot(ends, ends, color="0.5", linewidth=0.8, linestyle="--", zorder=0)
    plain(ax.set_xlabel(f"predicted {found.quantity}"), ax.set_ylabel(f"observed {found.quantity}"))
    add_legend(ax, labelled_lines(ax))
    return ax
