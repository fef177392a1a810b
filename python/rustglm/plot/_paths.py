"""Coefficients and cross-validated scores against alpha."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimators.cv import _GLMCV
from .._estimators.path import GLMPath
from .._input.checks import Floats, is_integer, vector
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
    choices = ("best", model.alpha_best_, "--"), ("1se", model.alpha_1se_, ":")
    return [
        ax.axvline(alpha, color="black", linestyle=style, linewidth=1, label=f"{name}: {alpha:.3g}")
        for name, alpha, style in choices
    ]


def plot_path(
    path: GLMPath | _GLMCV,
    ax: "Axes | None" = None,
    *,
    feature_names: Sequence[str] | None = None,
    scales: Any = None,
    max_labels: int = 10,
) -> "Axes":
    """Draws each coefficient against alpha, and returns the axes.

    Parameters
    ----------
    path : GLMPath, or a fitted GLMClassifierCV or GLMRegressorCV
        For an estimator, both choices of alpha are marked.
    ax : matplotlib axes, optional
    feature_names : list of str, optional
        By default the columns of the frame that was fitted, or "x0", "x1" and so on.
    scales : array of shape (n_features,), optional
        Multiplies the coefficients. The columns' deviations make raw ones comparable.
    max_labels : int
        This many coefficients get a colour and a name: the largest at the chosen alpha, if there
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
    names = path.feature_names if feature_names is None else list(feature_names)
    d = path.coefs.shape[-1]
    if names is not None and len(names) != d:
        raise ValueError(f"feature_names has {len(names)} names for {d} features")

    def label(index: int) -> str:
        name = f"x{index % d}" if names is None else str(names[index % d])
        if path.coefs.ndim == 3:
            name += f", class {np.asarray(path.classes)[index // d]}"
        return name

    order = np.argsort(path.alphas)
    factors = vector(1.0 if scales is None else scales, "scales", d)
    alphas, coefs = path.alphas[order], (path.coefs[order] * factors).reshape(len(order), -1)
    sizes = np.abs(coefs).max(axis=0)
    chosen = sizes if model is None else np.abs(model.coef_ * factors).ravel()
    ranked = np.lexsort([-sizes, -chosen])[: np.count_nonzero(sizes)]
    ax = _alpha_axes(ax, alphas)
    others = [np.column_stack([alphas, coefs[:, j]]) for j in ranked[max_labels:]]
    ax.add_collection(LineCollection(others, colors="0.75", linewidths=0.7))
    lines = [ax.plot(alphas, coefs[:, j], label=label(j))[0] for j in ranked[:max_labels]]
    ax.autoscale_view()
    ax.set_ylabel("coefficient" if scales is None else "coefficient x scale")
    lines += [] if model is None else _mark_choices(ax, model)
    add_legend(ax, lines, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_cv(model: _GLMCV, ax: "Axes | None" = None) -> "Axes":
    """Draws the mean held-out score against alpha, and returns the axes.

    Bars span one standard error each way. There is a curve for each `l1_ratio`, and both choices
    of alpha are marked.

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
    ratios = list(dict.fromkeys(results["l1_ratio"]))
    for ratio in ratios:
        rows = np.flatnonzero(results["l1_ratio"] == ratio)
        rows = rows[np.argsort(results["alpha"][rows])]
        ax.errorbar(
            results["alpha"][rows],
            results["mean_test_score"][rows],
            results["sem_test_score"][rows],
            fmt=".-",
            markersize=4,
            elinewidth=0.6,
            label=f"l1_ratio {ratio:g}" if len(ratios) > 1 else "mean and standard error",
        )
    _mark_choices(ax, model)
    name = model.scoring if isinstance(model.scoring, str) else "score"
    ax.set_ylabel(f"held-out {'score (-deviance)' if model.scoring is None else name}")
    ax.legend()
    return ax
