"""Held-out scores. Each array has an axis of candidates, and then one of alphas."""

from typing import NamedTuple

import numpy as np

from .._input.checks import Floats


def standard_errors(scores: Floats, repeats: float = 1) -> Floats:
    """Of the mean over the last axis, whose splits test each row `repeats` times; 0 for one split.

    Testing a row again adds no data, so only one round of the splits counts as independent.
    """
    return np.asarray(scores.std(axis=-1) / np.sqrt(max(scores.shape[-1] / repeats - 1, 1)))


class Scores(NamedTuple):
    #: Over the splits and the targets. Minus infinity for an alpha that must not win.
    means: Floats
    errors: Floats
    deviations: Floats
    #: With a last axis of splits, which is empty for leave-one-out.
    by_split: Floats
    #: With a last axis of targets.
    target_means: Floats
    target_errors: Floats

    @classmethod
    def of_splits(cls, scores: Floats, repeats: float, sizes: Floats | None = None) -> "Scores":
        """`scores` has the axes of candidates, splits, alphas and targets.

        Scores that are sums grow with their splits' `sizes`, which is no error of their mean.
        """
        by_target = np.moveaxis(scores, 1, -1)
        table = np.ascontiguousarray(by_target.mean(axis=2))
        means = table.mean(axis=-1)
        spread = table if sizes is None else table - means[..., np.newaxis] * sizes / sizes.mean()
        overall = means, standard_errors(spread, repeats), table.std(axis=-1)
        return cls(*overall, table, by_target.mean(axis=-1), standard_errors(by_target, repeats))

    @classmethod
    def of_rows(cls, means: Floats, errors: Floats, n_rows: int) -> "Scores":
        """From those of each target. The mean of their errors bounds the error of their mean."""
        error = errors.mean(axis=-1)
        no_splits = np.empty((*error.shape, 0))
        return cls(
            means.mean(axis=-1), error, error * np.sqrt(n_rows - 1), no_splits, means, errors
        )

    def joined(self, later: "Scores") -> "Scores":
        return Scores._make(np.concatenate(pair, axis=1) for pair in zip(self, later, strict=True))

    def of_target(self, target: int) -> "Scores":
        means, errors = self.target_means[..., target], self.target_errors[..., target]
        return self._replace(means=means, errors=errors)
