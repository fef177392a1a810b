"""What a fitted batch estimator reports: its statistics, summary, intervals and residuals."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._backends import predict as _predict
from .._inference import predictions
from .._inference.comparison import Comparison, compared
from .._inference.levels import levels_of
from .._inference.options import PENALISED
from .._inference.record import MissingStatistic, Statistics, UnchosenWeights
from .._inference.summary import Estimates, Summary
from .._input.checks import Floats, fraction, is_dask, one_of, refuse_dask, refuse_where
from .._input.frames import check_aligned
from .._input.rows import read_rows
from .._input.tables import collected
from .._input.targets import target_columns
from .._spec.dataset import make_dataset
from .._spec.options import FitOptions
from .._terms.predicting import read_design
from ..losses import Loss, NegativeBinomial
from ..losses._base import _as_loss, _has_probabilities
from .terms import TermModel

_Value = TypeVar("_Value")


class _derived(Generic[_Value]):
    """As `property`, but a user may still set an attribute of that name."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, model: Any, kind: type | None = None) -> _Value:
        return cast(_Value, self) if model is None else self._compute(model)


class Reporting(TermModel):
    fit_intercept: bool
    #: Or why there are none.
    _statistics: Statistics | str = PENALISED

    def _measured(self, subject: str) -> Statistics:
        check_is_fitted(self)
        if isinstance(self._statistics, str):
            raise MissingStatistic(f"{subject} is not available: {self._statistics}")
        return self._statistics

    @_derived
    def covariance_(self) -> Floats:
        """Of the intercept, if one was fitted, and then `coef_`. NaN for a marked coefficient."""
        return self._measured("covariance_").covariance()

    @_derived
    def deviance_(self) -> float:
        """Twice the log-likelihood of a perfect fit less this one's, at a dispersion of 1."""
        return self._measured("deviance_").deviance

    @_derived
    def null_deviance_(self) -> float:
        """The deviance of the intercept and the offset alone."""
        return self._measured("null_deviance_").null_deviance

    @_derived
    def dispersion_(self) -> float:
        """Pearson's estimate; 1 for a family that fixes it, unless ``covariance="quasi"``."""
        return self._measured("dispersion_").dispersion()

    @_derived
    def loglik_(self) -> float:
        """The log-likelihood, with all its constants."""
        return self._measured("loglik_").loglik()

    @_derived
    def aic_(self) -> float:
        """Akaike's criterion. An estimated dispersion or theta counts as a parameter."""
        return self._measured("aic_").aic()

    @_derived
    def bic_(self) -> float:
        """Schwarz's criterion."""
        return self._measured("bic_").bic()

    def _estimates(self) -> Estimates:
        check_is_fitted(self)
        encoding, intercept = self._encoding, np.atleast_1d(self.intercept_)
        if isinstance(self._statistics, Statistics):
            has_intercept = self._statistics.has_intercept
        else:
            has_intercept = bool(intercept.any()) or (
                encoding.intercept if encoding else self.fit_intercept
            )
        classes = self._output_labels()
        title = f"{type(self).__name__}, {self._fitted_loss} loss"
        if len(classes) == 2 and self._classifies:
            title += f", for class {classes[1]!r}"
        if hasattr(self, "theta_"):
            title += ", theta " + " and ".join(f"{own:.6g}" for own in np.ravel(self.theta_))
        intercepts = intercept if has_intercept else None
        names, terms = self.coef_names_.tolist(), self.coef_terms_.tolist()
        levels = partial(levels_of, encoding)
        facts = [effect.described() for effect in encoding.effects] if encoding else []
        return Estimates(title, names, terms, self.coef_, intercepts, classes, levels, facts)

    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """The table of coefficients. It prints as text and HTML, and holds pandas frames.

        Parameters
        ----------
        level : float
            The coverage of the intervals.
        exponentiate : bool
            Shows estimates and intervals as rate or odds ratios. Errors stay on the link's scale.
        """
        return Summary(self._estimates(), self._statistics, level, exponentiate)

    def _means(self, z: Floats) -> Floats:
        """For a classifier, the probabilities of `classes_[1]`."""
        if not self._classifies:
            return _predict.means(z, self._fitted_loss)
        return _predict.probabilities(_predict.log_odds(z, self._fitted_loss), self.classes_)[
            ..., 1
        ]

    def predict_interval(self, X: Any, level: float = 0.95, offset: Any = None) -> Floats:
        """The lower and upper confidence limits of each row's mean, of shape (n_samples, 2).

        They are formed on the link's scale. A classifier's are for the probability of
        `classes_[1]`. A row whose mean the data do not determine gets the mean's whole range.
        """
        statistics, level = self._measured("predict_interval"), fraction(level, "level")
        if self._encoding is not None and self._encoding.effects:
            raise MissingStatistic(
                "predict_interval needs the errors of the fixed effects; put them before the |"
            )
        if is_dask(X):
            from .._backends.dask.predict import lazily

            return cast(
                Floats, lazily(partial(_interval, copy(self), level), X, offset, 0, self._encoding)
            )
        z = self._linear_prediction(X := collected(X), offset)
        matrix = read_design(self._encoding, X)[0]
        widths = predictions.half_widths(statistics, matrix, level, self.n_jobs)
        with np.errstate(over="ignore", under="ignore"):
            return np.column_stack([self._means(z - widths), self._means(z + widths)])

    def residuals(
        self,
        X: Any,
        y: Any = None,
        kind: str = "deviance",
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Floats:
        """Each row's residual. A classifier's y counts as 1 for `classes_[1]`, and else as 0.

        `kind` is "response" (y less its mean), "pearson" or "deviance". The last two grow with the
        square root of `sample_weight`, and need a loss that is a likelihood. Without y, the
        formula's left side gives it.
        """
        one_of(kind, "kind", predictions.RESIDUALS)
        refuse_dask(X, "X")
        X, y, *_ = self._scored(X, y, sample_weight, offset)
        z = self._linear_prediction(X, offset)
        if self._classifies and (z.ndim > 1 or not _has_probabilities(self)):
            raise ValueError("residuals need one mean a row: a regressor, or two probabilities")
        check_aligned(X, y=y, sample_weight=sample_weight)
        if y is None:
            raise ValueError("residuals need y, as the model has no formula with a left side")
        if z.ndim == 1:
            return self._residuals(z, y, sample_weight, kind, self._fitted_losses()[0])
        columns = zip(z.T, target_columns(y, z.shape).T, self._fitted_losses(), strict=True)
        return np.column_stack(
            [self._residuals(own, y, sample_weight, kind, loss) for own, y, loss in columns]
        )

    def _fitted_losses(self) -> list[Loss]:
        """One for each row of `coef_`, with the theta that it has."""
        loss, size = _as_loss(self._fitted_loss, self._classifies), len(np.atleast_2d(self.coef_))
        if not loss._estimates_theta:
            return [loss] * size
        return [NegativeBinomial(float(theta)) for theta in np.broadcast_to(self.theta_, size)]

    def _residuals(self, z: Floats, y: Any, sample_weight: Any, kind: str, loss: Loss) -> Floats:
        classes = getattr(self, "classes_", None)
        rows = read_rows(predictions.without_columns(len(z)), y, sample_weight)
        if classes is not None:
            unknown = (rows.y != classes[0]) & (rows.y != classes[1])
            refuse_where(unknown, rows.y, "y", f"must be one of {classes.tolist()}")
        data = make_dataset(FitOptions(loss, loss, n_jobs=self.n_jobs), rows, classes, z)
        if kind == "response":
            return (data.targets if classes is None else data.targets > 0) - self._means(z)
        if not loss._is_likelihood:
            raise ValueError(
                f"kind={kind!r} needs a likelihood, which loss={self._fitted_loss!r} is not; use "
                "kind='response'"
            )
        return predictions.scaled_residuals(data, kind)

    def _named_coefficients(self) -> str:
        if not hasattr(self, "coef_"):
            return ""
        try:
            return self.summary()._repr_html_()
        except UnchosenWeights as error:
            return Summary(self._estimates(), str(error), 0.95, False)._repr_html_()

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_
        return lambda: diagram() + self._named_coefficients()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle:
            bundle["text/html"] += self._named_coefficients()
        return bundle


def _interval(model: Reporting, level: float, X: Any, offset: Any) -> Floats:
    return model.predict_interval(X, level, offset)


def compare(small: Any, large: Any) -> Comparison:
    """Tests whether `large` fits better than `small`, which must be nested in it.

    Both are unpenalised fits of one loss on the same rows. The test is the likelihood ratio's, or F
    where the dispersion is estimated, as in R's ``anova``.

    Returns
    -------
    A named tuple of `test`, `statistic`, `df`, `df_residual` and `p_value`.
    """
    for name, model in ("small", small), ("large", large):
        if not isinstance(model, Reporting):
            raise TypeError(
                f"{name} must be a GLMRegressor or GLMClassifier, or a CoxRegressor; got {model!r}"
            )
    first, second = small._measured("A test of small"), large._measured("A test of large")
    effects = large._encoding.effects if large._encoding else []
    if first.n_rows > second.n_rows and any(effect.at_limit.any() for effect in effects):
        raise ValueError(
            "large counts fewer rows than small, as it leaves out those of levels at their limit; "
            "fit both without the levels that are infinite in large.fixed_effects_"
        )
    return compared(first, second)
