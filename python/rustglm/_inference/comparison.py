"""Tests between two nested fits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .distributions import joint_test
from .record import Statistics

#: Each deviance may be this far above its minimum, relatively, at the default `tol`.
_SLACK = 2e-6


class Comparison(NamedTuple):
    """The result of `compare`."""

    #: "likelihood ratio" or "F".
    test: str
    statistic: float
    #: The parameters that the large fit adds.
    df: int
    #: The large fit's residual degrees of freedom, for an F test; otherwise None.
    df_residual: float | None
    p_value: float

    def __str__(self) -> str:
        df = f"{self.df}" + ("" if self.df_residual is None else f" and {self.df_residual:.10g}")
        return (
            f"{self.test} test: {self.statistic:.5g} on {df} degrees of freedom, "
            f"p = {self.p_value:.3g}"
        )


def _check(small: Statistics, large: Statistics) -> None:
    both_free = small.family_parameters and large.family_parameters
    if type(small.loss) is not type(large.loss) or not (both_free or small.loss == large.loss):
        raise ValueError(f"small and large must have one loss; got {small.loss} and {large.loss}")
    # The third sum takes both signs, so its rounding goes by the size of y.
    spread = 1e-11 * np.sqrt(large.signature[1])
    pairs = [(small.total_weight, large.total_weight)]
    pairs += zip(small.signature, large.signature, strict=False)
    slack = [0.0, spread, 0.0, spread]
    if small.n_rows != large.n_rows or not all(
        abs(a - b) <= 1e-11 * abs(b) + own for (a, b), own in zip(pairs, slack, strict=False)
    ):
        raise ValueError(
            "small and large were fitted on different rows, targets or weights; fit both on the "
            "same ones, in the same order"
        )
    if small.is_sandwich or large.is_sandwich:
        raise ValueError(
            "compare assumes the model's own variance, which a robust or clustered covariance "
            "doubts; use the Wald tests of large.summary().terms, or covariance='classical'"
        )
    if large.fault is not None:
        raise ValueError(f"large has no tests: {large.fault}")
    if small.estimates_dispersion != large.estimates_dispersion:
        raise ValueError("small and large must both have covariance='quasi', or neither")
    if large.rank <= small.rank:
        raise ValueError(
            f"large must have more parameters than small; it has {large.rank}, and small has "
            f"{small.rank}"
        )


def compared(small: Statistics, large: Statistics) -> Comparison:
    _check(small, large)
    if len({small.weight_kind, large.weight_kind} - {None}) > 1 and (
        large.total_weight != large.n_rows
    ):
        raise ValueError("small and large must have the same weight_kind")
    large = replace(large, weight_kind=large.weight_kind or small.weight_kind)
    gain = small.deviance - large.deviance
    if large.family_parameters:
        # Deviances under two values of a family's parameter do not compare.
        gain += 2 * (large.constant - small.constant)
    if gain < -_SLACK * large.deviance:
        raise ValueError("large fits worse than small, so small is not nested in it")
    count, df = large.rank - small.rank, large.test_df()
    dispersion = large.dispersion("The F test")
    if dispersion == 0:
        raise ValueError("large fits exactly, which leaves no variance to test against")
    statistic, p_value = joint_test(max(gain, 0.0) / dispersion, count, df)
    if df == np.inf:
        return Comparison("likelihood ratio", statistic, count, None, p_value)
    return Comparison("F", statistic, count, df, p_value)
