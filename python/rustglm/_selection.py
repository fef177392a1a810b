"""The choice of alpha from a table of scores."""

from typing import NamedTuple

import numpy as np

from ._checks import Floats

#: Equal scores may differ by this much, relatively, when their means are summed.
_TIE = 1e-12


class Choice(NamedTuple):
    """A candidate, and two places in its grid."""

    candidate: int
    best: int
    one_se: int


def standard_errors(scores: Floats) -> Floats:
    """Of the mean over the last axis; 0 for a single split."""
    return np.asarray(scores.std(axis=-1) / np.sqrt(max(scores.shape[-1] - 1, 1)))


def choose(alphas: Floats, scores: Floats) -> Choice:
    """`alphas` is candidates x grid, and `scores` has a last axis of splits."""
    means = scores.mean(axis=-1)
    tied = means.max() - _TIE * abs(means.max())
    candidate, best = np.unravel_index(np.where(means >= tied, alphas, -1).argmax(), means.shape)
    near = means[candidate] >= tied - standard_errors(scores[candidate, best])
    return Choice(int(candidate), int(best), int(np.where(near, alphas[candidate], -1).argmax()))


def still_improving(alphas: Floats, scores: Floats) -> bool:
    """Whether the last alpha of a falling grid wins, or nearly, by a margin that matters."""
    candidate, best, _ = choose(alphas, scores)
    grid, means = alphas[candidate], scores[candidate].mean(axis=-1)
    half_decade_up, decade_up = (
        max(int(np.count_nonzero(grid >= factor * grid[-1])) - 1, 0) for factor in (10**0.5, 10)
    )
    # On raw columns the score can level off at the grid's end, and rise again once columns of a
    # smaller scale come in. So a last alpha that is all but tied with the best counts as winning.
    tie = 0.1 * standard_errors(scores[candidate, best])
    wins = best > half_decade_up and means[best] - means[-1] <= tie
    # A hundredth of the score; where that nears 0, as on separable data, 1e-4 of its whole rise.
    margin = max(1e-2 * abs(means[-1]), 1e-4 * (means[-1] - means[0]))
    return bool(wins and means[-1] - means[decade_up] > margin)


def next_decade(alphas: Floats) -> Floats:
    """Each falling grid's continuation, about as finely spaced but no longer than it."""
    step = np.log10(alphas[0, 0] / alphas[0, -1]) / (alphas.shape[1] - 1)
    count = int(np.clip(np.ceil(1 / step), 1, alphas.shape[1]))
    return np.asarray(alphas[:, -1:] * np.logspace(0, -1, count + 1)[1:])
