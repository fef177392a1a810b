"""Each term's effect, above the weight of its levels or ranges."""

import warnings
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import LinearModel
from .._estimators.reports import Reporting
from .._estimators.terms import coef_terms
from .._inference.distributions import quantile
from .._inference.record import MissingStatistic, UnchosenWeights
from .._input.checks import Floats, count, flag, fraction
from .._input.frames import validate_columns
from .._input.matrices import as_matrix
from .._input.rows import Inputs
from .._input.tables import collected
from .._terms.encoding import Encoding
from .._terms.fitting import learn_design
from .._terms.learning import TermOptions, spellings, squeezed
from ._axes import class_place, plain
from ._effects import Curve, Fitted, panel
from ._panels import draw_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The terms that are drawn if none is named.
MOST_PANELS = 12


def _chosen(terms: Any, keys: Sequence[set[Hashable]], sizes: Floats) -> list[int]:
    """The places of the named terms, or of the largest."""
    if terms is None:
        return sorted(np.argsort(-sizes, kind="stable")[:MOST_PANELS].tolist())
    places = {key: place for place, own in enumerate(keys) for key in own}
    names = [terms] if isinstance(terms, str) or not np.iterable(terms) else list(terms)
    for name in names:
        if not isinstance(name, Hashable) or squeezed(name) not in places:
            raise ValueError(f"terms has {name!r}, which is not a term of the model")
    return list(dict.fromkeys(places[squeezed(name)] for name in names))


def _of_encoding(fit: Fitted, terms: Any) -> list[int]:
    encoding = fit.encoding
    keys = [spellings([encoding.variables[k] for k in term.variables]) for term in encoding.terms]
    sizes = np.zeros(len(keys))
    if terms is None and len(keys) > MOST_PANELS:
        for place in range(len(keys)):
            drawn = np.concatenate([[0], *(own.effects for own in panel(fit, place, 30).curves)])
            sizes[place] = np.nanmax(drawn) - np.nanmin(drawn)
    return _chosen(terms, keys, sizes)


def _of_matrix(
    model: LinearModel, coef: Floats, terms: Any, X: Any, sample_weight: Any
) -> tuple[Encoding, list[int]]:
    """An encoding of the chosen columns, and their places in X."""
    import pandas

    if X is None:
        raise ValueError(
            "X is needed: a model that was fitted on plain numbers does not keep their ranges"
        )
    array = as_matrix(X := collected(X)).as_array()
    validate_columns(model, X, reset=False)
    names = coef_terms(None, getattr(model, "feature_names_in_", None), len(coef))
    ranges = array.max(axis=0) - array.min(axis=0)
    ranges = ranges.toarray().ravel() if sparse.issparse(ranges) else ranges
    if not (finite := np.isfinite(ranges)).all():
        raise ValueError(f"column {names[finite.argmin()]!r} of X has NaN or infinity")
    places = _chosen(terms, [{squeezed(name)} for name in names], np.abs(coef) * ranges)
    if not places:
        raise ValueError("terms must name at least one term")
    own = array[:, places]
    frame = pandas.DataFrame(own.toarray() if sparse.issparse(own) else own, columns=names[places])
    design = learn_design(Inputs(frame, None, sample_weight), TermOptions(missing="indicator"))
    assert design is not None
    return design.encoding, places


def _uncertainty(model: Any, width: int, level: float) -> tuple[Floats | None, float]:
    """The covariance of `coef_`, and the standard errors in half an interval."""
    try:
        covariance = model.covariance_ if isinstance(model, Reporting) else None
    except UnchosenWeights as error:
        warnings.warn(f"No intervals are drawn. {error}", stacklevel=3)
        return None, 0.0
    except MissingStatistic:
        return None, 0.0
    if covariance is None or not width:
        return None, 0.0
    return covariance[-width:, -width:], quantile(level, model._statistics.test_df())


def _fitted(model: LinearModel, target_class: Any) -> tuple[Floats, str]:
    """The coefficients that are drawn, and the words for their class."""
    classes, coefs = getattr(model, "classes_", None), np.atleast_2d(model.coef_)
    if classes is None and len(coefs) > 1:
        if target_class not in range(len(coefs)):
            raise ValueError(f"target_class must be the number of one of the {len(coefs)} targets")
        return coefs[target_class], f" on target {target_class}"
    place = class_place(classes, target_class)
    if classes is None or place is None:
        return coefs[0], ""
    coef = coefs[place] if len(coefs) > 1 else coefs[0] * (2 * place - 1)
    return coef, f" on class {classes[place]}"


def plot_terms(
    model: LinearModel,
    terms: Any = None,
    *,
    exponentiate: bool = False,
    level: float | None = 0.95,
    max_levels: int = 30,
    target_class: Any = None,
    X: Any = None,
    sample_weight: Any = None,
) -> "Figure":
    """Draws each term's part of the linear prediction, above the weight of its levels or ranges.

    A number or spline on its own is measured from the column's mean. Returns the figure, whose
    `axes` are the effect and then the weights of each term in turn.

    Parameters
    ----------
    model : a fitted batch estimator, CV estimator or learner
    terms : str or list of str, optional
        By default all, or the twelve whose effects span most.
    exponentiate : bool
        Draws exp(effect): relativities under a log link, and odds ratios under the logit.
    level : float or None
        Of the pointwise confidence intervals, which are drawn if the model has `covariance_`.
    max_levels : int
        An unordered factor shows this many levels, the heaviest. An ordered one shows all.
    target_class : label, optional
        The class whose score is drawn; by default the second of two. With several targets, the
        number of one.
    X, sample_weight : optional
        Only for a model of plain numbers without a formula, which does not keep their ranges.
    """
    from matplotlib import pyplot

    if not isinstance(model, LinearModel):
        raise TypeError(f"model must be a batch estimator or a learner; got {model!r}")
    check_is_fitted(model)
    exponentiate, max_levels = flag(exponentiate, "exponentiate"), count(max_levels, "max_levels")
    level = None if level is None else fraction(level, "level")
    coef, of_class = _fitted(model, target_class)
    covariance, reach = (None, 0.0) if level is None else _uncertainty(model, len(coef), level)
    if (encoding := model._encoding) is None:
        encoding, kept = _of_matrix(model, coef, terms, X, sample_weight)
        covariance = None if covariance is None else covariance[np.ix_(kept, kept)]
        fit, places, n_terms = Fitted(encoding, coef[kept], covariance), range(len(kept)), len(coef)
        panels = [panel(fit, place, max_levels) for place in places]
    else:
        if X is not None or sample_weight is not None:
            raise ValueError(
                "X and sample_weight have no effect: this model keeps the weights of its terms"
            )
        fit, n_terms = Fitted(encoding, coef, covariance), len(encoding.terms)
        chosen = _of_encoding(fit._replace(covariance=None), terms)
        panels = [panel(fit, place, max_levels) for place in chosen]
    if not panels:
        raise ValueError("there is nothing to draw: terms is empty, or the model has no term")

    def scale(curve: Curve) -> tuple[Floats, Floats | None]:
        drawn: Any = np.exp if exponentiate else np.asarray
        with np.errstate(over="ignore"):
            if curve.errors is None:
                return drawn(curve.effects), None
            ends = curve.effects + np.outer([-reach, reach], curve.errors)
            return drawn(curve.effects), drawn(ends)

    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = pyplot.figure(figsize=(max(4.6 * columns, 7), 3.8 * rows + 0.3), layout="constrained")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    for k, shown in enumerate(panels):
        row, column = divmod(k, columns)
        top = figure.add_subplot(grid[2 * row, column])
        under = figure.add_subplot(grid[2 * row + 1, column], sharex=top)
        draw_panel(top, under, shown, scale, max_levels)
        if not column:
            plain(top.set_ylabel(("exp(effect)" if exponentiate else "effect") + of_class))
            under.set_ylabel("weight")
    if terms is None and len(panels) < n_terms:
        figure.suptitle(f"The {len(panels)} of {n_terms:,} terms whose effects span most")
    return figure
