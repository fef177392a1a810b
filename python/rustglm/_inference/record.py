"""The statistics of a fit, whatever computed them. What follows is worked out on demand."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from .._input.checks import Counts, Floats
from .._storage import INTERNAL, Stored
from ..losses import Loss
from ..losses._base import _Observations

ALIASED, SEPARATED, AT_BOUND, NO_VARIANCE = "aliased", "separated", "at a bound", "no variance"
WEIGHT_KINDS = ("frequency", "precision")
#: A sandwich's variance below this share of its average in that direction is rounding.
_LEAST_VARIANCE = 1e-14

_Value = TypeVar("_Value", float, Floats)


class MissingStatistic(ValueError, AttributeError):
    """The model does not have this statistic. `hasattr` is then False."""


class UnchosenWeights(MissingStatistic):
    """Its argument is the statistic."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} depends on what sample_weight means. Fit with weight_kind='frequency' "
            "if a weight of 3 stands for three copies of the row, or with weight_kind='precision' "
            "if the row is one observation with a third of the variance, as in R"
        )


@dataclass(eq=False, repr=False)
class Statistics(Stored):
    """Coefficients are numbered from the intercept, which has the place 0 even if it is absent."""

    __module__ = INTERNAL

    loss: Loss
    #: "classical", "quasi", or "HC0" to "HC3".
    kind: str
    #: None if the two kinds may differ, and none was chosen.
    weight_kind: str | None
    has_intercept: bool
    #: The rows that have weight, and their weight.
    n_rows: int
    total_weight: float
    #: The parameters of the mean that the data determine, absorbed ones included.
    rank: int
    deviance: float
    null_deviance: float
    #: The sum of the squared Pearson residuals; None if the dispersion is 1.
    pearson: float | None
    #: From `Loss._saturated_log_likelihood`, and the sum of the weights' logarithms.
    constant: float
    log_weights: float
    #: Sums that tell these rows from others.
    signature: list[float]
    #: B, with a column for each coefficient. B' B is the inverse of the expected information.
    basis: Floats
    #: Directions that the data do not determine. A move of less than 1 along one is rounding.
    null: Floats
    #: The coefficients that have no error, and why.
    marks: dict[int, str] = field(default_factory=dict)
    #: M of the sandwich B' M B, before the factor of HC1. None if it depends on the weights' kind.
    middle: Floats | None = None
    #: How many clusters each column of labels has.
    clusters: tuple[int, ...] = ()
    #: The parameters in `rank` that the factor of HC1 leaves out, as they are nested in clusters.
    nested: int = 0
    #: Estimated parameters of the family besides its dispersion, which AIC and BIC count.
    family_parameters: int = 0
    #: Why there is no covariance, if there is none.
    fault: str | None = None

    @property
    def is_sandwich(self) -> bool:
        return self.kind.startswith("HC")

    @property
    def estimates_dispersion(self) -> bool:
        return self.pearson is not None

    def _by_count(self, subject: str, value: Callable[[float, bool], _Value]) -> _Value:
        """`value` of the number of observations, and of whether the weights are precisions."""
        if self.weight_kind == "frequency":
            return value(self.total_weight, False)
        found = value(self.n_rows, True)
        if self.weight_kind is None:
            try:
                other = value(self.total_weight, False)
            except MissingStatistic:
                raise UnchosenWeights(subject) from None
            if not np.allclose(found, other, rtol=1e-9, atol=0):
                raise UnchosenWeights(subject)
        return found

    def _left(self, count: float) -> float:
        if count <= self.rank:
            raise MissingStatistic(
                f"{count:g} observations leave no degrees of freedom beside {self.rank} "
                "parameters; fit fewer columns or more rows"
            )
        return count - self.rank

    def test_df(self) -> float:
        """Those of t and F; infinite for z and chi-squared."""
        if not self.estimates_dispersion:
            return np.inf
        return self._by_count("The t distribution", lambda count, _: float(self._left(count)))

    def dispersion(self, subject: str = "dispersion_") -> float:
        if (pearson := self.pearson) is None:
            return 1.0
        return self._by_count(subject, lambda count, _: pearson / self._left(count))

    def _loglik(self, count: float, is_precision: bool) -> float:
        if self.kind == "quasi" and not self.loss._has_dispersion:
            raise MissingStatistic(
                "a fit with covariance='quasi' has no likelihood; fit with covariance='classical'"
            )
        rows = _Observations(count, self.total_weight, self.log_weights if is_precision else 0.0)
        found = self.loss._log_likelihood(self.deviance, rows)
        if found is None:
            raise MissingStatistic(
                f"the likelihood of {self.loss!r} has no closed form; compare fits by deviance_, "
                "or with rustglm.compare"
            )
        return self.constant + found

    def loglik(self, subject: str = "loglik_") -> float:
        return self._by_count(subject, self._loglik)

    @property
    def n_parameters(self) -> int:
        return self.rank + self.loss._has_dispersion + self.family_parameters

    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik("aic_")

    def bic(self) -> float:
        def bic(count: float, is_precision: bool) -> float:
            return self.n_parameters * float(np.log(count)) - 2 * self._loglik(count, is_precision)

        return self._by_count("bic_", bic)

    def fit_facts(self) -> list[str]:
        """For a summary's heading."""
        return [f"deviance {self.deviance:.7g}", f"null deviance {self.null_deviance:.7g}"]

    def root(self) -> tuple[Floats, Floats]:
        """R and the signs s for which the covariance is R' diag(s) R.

        A sign is negative only under two columns of clusters.
        """
        subject = "The covariance"
        if self.fault is not None:
            raise MissingStatistic(self.fault)
        if not self.is_sandwich:
            return np.sqrt(self.dispersion(subject)) * self.basis, np.ones(len(self.basis))
        if self.middle is None:
            raise UnchosenWeights(subject)

        def factor(count: float, _: bool) -> float:
            left = self._left(count) + self.nested
            return (count - bool(self.clusters)) / left if self.kind == "HC1" else 1.0

        values, vectors = np.linalg.eigh(self.middle * self._by_count(subject, factor))
        return (vectors * np.sqrt(np.abs(values))).T @ self.basis, np.sign(values)

    def errors(self) -> tuple[Floats, dict[int, str]]:
        """The standard errors, NaN where a coefficient is marked; and the marks."""
        (root, signs), marks = self.root(), {}
        variances = signs @ root**2
        typical = 0.0
        if self.middle is not None and len(self.middle):
            typical = np.abs(self.middle.diagonal()).mean() * (self.basis**2).sum(axis=0)
        for j in np.flatnonzero(variances <= _LEAST_VARIANCE * typical).tolist():
            marks[j] = NO_VARIANCE
        marks |= self.marks
        variances[list(marks)] = np.nan
        if not self.has_intercept:
            marks.pop(0, None)
        return np.sqrt(variances), marks

    def spans(self, places: Counts, share: float) -> bool:
        """Whether a sandwich leaves every mix of these coefficients this share of its variance.

        It does not if there are too few clusters.
        """
        if self.middle is None:
            return True
        own = self.basis[:, places]
        vectors = np.linalg.qr(own / np.linalg.norm(own, axis=0))[0]
        values = np.linalg.eigvalsh(vectors.T @ self.middle @ vectors)
        return bool(len(values) == len(places) and values[0] > share * values[-1])

    def covariance(self) -> Floats:
        (root, signs), first = self.root(), int(not self.has_intercept)
        matrix = (root.T * signs) @ root
        matrix = (matrix + matrix.T) / 2
        marked = [*self.marks, *np.flatnonzero(matrix.diagonal() < 0)]
        matrix[marked] = matrix[:, marked] = np.nan
        return matrix[first:, first:]
