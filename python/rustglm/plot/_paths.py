"""Coefficients and cross-validated scores against alpha."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimators.path import GLMPath
from .._estimators.searching import _GLMCV
from .._input.checks import Floats, is_integer, vector
from ..losses._base import _lookup
from ._axes import add_legend, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _alpha_axes(ax: "Axes | None", alphas: Floats) -> "Axes":
    ax = axes_or_new(ax)
    if alphas.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min(initial=1.0))
    ax.set_xlabel("alpha")
    return ax


def _mark_choices(ax: "Axes", model: _GLMCV) -> list[Any]:
    """None if each target has its own."""
    choices = ("best", model.alpha_best_, "--"), ("1se", model.alpha_1se_, ":")
    return [
        ax.axvline(alpha, color="black", linestyle=style, linewidth=1, label=f"{name}: {alpha:.3g}")
        for name, alpha, style in choices
        if np.ndim(alpha) == 0
    ]


def plot_path(
    path: GLMPath | _GLMCV,
    ax: "Axes | None" = None,
    *,
    feature_names: Sequence[str] | None = None,
    scales: Any = None,
    max_labels: int = 10,
) -> "Axes":
    """Draws each coefficient against alpha, coloured by term, and returns the axes.

    Parameters
    ----------
    path : GLMPath, or a fitted GLMClassifierCV or GLMRegressorCV
        For an estimator, both choices of alpha are marked.
    ax : matplotlib axes, optional
    feature_names : list of str, optional
        A name, and so a colour, for each coefficient. By default they have those of their terms.
    scales : array of shape (n_features,), optional
        Multiplies the coefficients. By default 1; after ``standardize=True``, the columns'
        deviations.
    max_labels : int
        This many terms get a colour and a name: the largest at the chosen alpha, if there
        is one, then the largest anywhere. The others are grey.
    """
    from matplotlib.collections import LineCollection

    model = None
    if isinstance(path, _GLMCV):
        check_is_fitted(path)
        model, path = path, path.path_
    if not isinstance(path, GLMPath):
        raise TypeError(f"path must be a GLMPath or a cross-validated estimator; got {path!r}")
    if not (is_integer(max_labels) and max_labels >= 0):
        raise ValueError(f"max_labels must be a non-negative integer; got {max_labels!r}")
    d = path.coefs.shape[-1]
    names = path.coef_terms if feature_names is None else list(feature_names)
    if len(names) != d:
        raise ValueError(f"feature_names has {len(names)} names for {d} features")
    terms = np.arange(d)
    if path._encoding is not None and feature_names is None:
        terms = path._encoding.term_numbers
    ylabel = "coefficient" if scales is None else "coefficient x scale"
    if scales is None and path.scales is not None:
        scales, ylabel = path.scales, "standardised coefficient"

    def label(index: int) -> str:
        name = str(names[index % d])
        if path.coefs.ndim == 3:
            output = index // d
            name += (
                f", target {output}" if path.classes is None else f", class {path.classes[output]}"
            )
        return name

    order = np.argsort(path.alphas)
    factors = vector(1.0 if scales is None else scales, "scales", d)
    alphas, coefs = path.alphas[order], (path.coefs[order] * factors).reshape(len(order), -1)
    sizes = np.abs(coefs).max(axis=0)
    chosen = sizes if model is None else np.abs(model.coef_ * factors).ravel()
    ranked = np.lexsort([-sizes, -chosen])[: np.count_nonzero(sizes)]
    # A term of one class is a group, which ranks as its first coefficient does.
    groups = terms[ranked % d] + ranked // d * d
    named = groups[np.sort(np.unique(groups, return_index=True)[1])[:max_labels]]
    ax, lines = _alpha_axes(ax, alphas), []

    def add_curves(columns: Any, **style: Any) -> None:
        curves = [np.column_stack([alphas, coefs[:, j]]) for j in columns]
        ax.add_collection(LineCollection(curves, **style))

    add_curves(ranked[~np.isin(groups, named)], colors="0.75", linewidths=0.7, zorder=1)
    for group in named:
        first, *rest = ranked[groups == group]
        lines += ax.plot(alphas, coefs[:, first], label=label(first))
        if rest:
            # The many levels of one factor must not hide the other terms.
            width = 1.0 if len(rest) < 30 else 0.3
            add_curves(rest, colors=lines[-1].get_color(), linewidths=width, zorder=1.5)
    ax.autoscale_view()
    ax.set_ylabel(ylabel)
    lines += [] if model is None else _mark_choices(ax, model)
    add_legend(ax, lines, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _count_nonzeros(ax: "Axes", grid: Floats, alphas: Floats, counts: Any) -> None:
    """Along the top, at up to twelve of the rising alphas. `grid` has all that `ax` shows."""
    figure, top = ax.figure, ax.twiny()
    _alpha_axes(top, grid).set_xlabel("non-zero coefficients")
    scale = top.xaxis.get_transform().transform(alphas)
    wanted = np.linspace(scale[0], scale[-1], 12)
    shown = np.unique(np.abs(scale - wanted[:, np.newaxis]).argmin(axis=1))
    top.set_xticks(alphas[shown], [str(count) for count in counts[shown]])
    top.set_xticks([], minor=True)
    top.set_xlim(ax.get_xlim())
    ax.callbacks.connect("xlim_changed", lambda own: top.set_xlim(own.get_xlim()))
    figure.sca(ax)


def plot_cv(model: _GLMCV, ax: "Axes | None" = None) -> "Axes":
    """Draws the mean held-out score against alpha, and returns the axes.

    Bars span one standard error each way. There is a curve for each `l1_ratio` and gamma, and both
    choices of alpha are marked. The top axis counts the non-zero coefficients at `l1_ratio_`.

    Parameters
    ----------
    model : a fitted GLMClassifierCV or GLMRegressorCV
    ax : matplotlib axes, optional
    """
    if not isinstance(model, _GLMCV):
        raise TypeError(f"model must be a GLMClassifierCV or GLMRegressorCV; got {model!r}")
    check_is_fitted(model)
    results = model.cv_results_
    ax = _alpha_axes(ax, results["alpha"])
    ratios, gammas = results["l1_ratio"], results.get("gamma", np.ones(len(results["alpha"])))
    for ratio, gamma in dict.fromkeys(zip(ratios, gammas, strict=True)):
        varied = [f"l1_ratio {ratio:g}"] * bool(np.ptp(ratios)) + [f"gamma {gamma:g}"] * bool(
            np.ptp(gammas)
        )
        is_scored = np.isfinite(results["mean_test_score"])
        rows = np.flatnonzero((ratios == ratio) & (gammas == gamma) & is_scored)
        rows = rows[np.argsort(results["alpha"][rows])]
        ax.errorbar(
            results["alpha"][rows],
            results["mean_test_score"][rows],
            results["sem_test_score"][rows],
            fmt=".-",
            markersize=4,
            elinewidth=0.6,
            label=", ".join(varied) or "mean and standard error",
        )
    _mark_choices(ax, model)
    name = model.scoring if isinstance(model.scoring, str) else "score"
    default = "log partial likelihood" if _lookup(model.loss)._is_survival else "score (-deviance)"
    ax.set_ylabel(f"held-out {default if model.scoring is None else name}")
    ax.legend()
    rows = np.flatnonzero(
        (results["l1_ratio"] == model.l1_ratio_) & (gammas == getattr(model, "gamma_", 1))
    )
    rows = rows[np.argsort(results["alpha"][rows])]
    _count_nonzeros(ax, results["alpha"], results["alpha"][rows], results["n_nonzero"][rows])
    return ax
