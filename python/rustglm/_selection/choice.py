"""The choice of alpha from a table of scores."""

from typing import Any, NamedTuple

import numpy as np

from .._input.checks import Floats

#: Equal scores may differ by this much, relatively, when their means are summed.
_TIE = 1e-12
#: The score has levelled off once the rest of the grid adds less than this share of `_margin`.
_LEVEL = 5e-3


class Choice(NamedTuple):
    """A candidate, and two places in its grid."""

    candidate: int
    best: int
    one_se: int


def standard_errors(scores: Floats, repeats: float = 1) -> Floats:
    """Of the mean over the last axis, whose splits test each row `repeats` times; 0 for one split.

    Testing a row again adds no data, so only one round of the splits counts as independent.
    """
    return np.asarray(scores.std(axis=-1) / np.sqrt(max(scores.shape[-1] / repeats - 1, 1)))


def choose(alphas: Floats, scores: Floats, repeats: float = 1, *, settle: bool = False) -> Choice:
    """`alphas` is candidates x grid, and `scores` has a last axis of splits.

    With `settle`, a win of a falling grid's last alpha goes to where the score has levelled off.
    """
    means = scores.mean(axis=-1)
    tied = means.max() - _TIE * abs(means.max())
    candidate, best = np.unravel_index(np.where(means >= tied, alphas, -1).argmax(), means.shape)
    own = means[candidate]
    near = own >= tied - standard_errors(scores[candidate, best], repeats)
    one_se = int(np.where(near, alphas[candidate], -1).argmax())
    if settle and best == len(own) - 1:
        best = (own >= own[-1] - _LEVEL * _margin(own)).argmax()
        one_se = min(one_se, int(best))
    return Choice(int(candidate), int(best), one_se)


def _margin(means: Floats) -> float:
    """A gain that matters at the end of a falling grid."""
    # A hundredth of the score; where that nears 0, as on separable data, 1e-4 of its whole rise.
    return float(max(1e-2 * abs(means[-1]), 1e-4 * (means[-1] - means[0])))


def _above_last(grid: Floats, decades: float) -> int:
    """The place of the alpha that is this far above the last of a falling grid, or else 0."""
    return max(int(np.count_nonzero(grid >= 10**decades * grid[-1] * (1 - _TIE))) - 1, 0)


def still_improving(alphas: Floats, scores: Floats, repeats: float, *, settle: bool) -> bool:
    """Whether the last alpha of a falling grid wins, or nearly, by a margin that matters."""
    candidate, best, _ = choose(alphas, scores, repeats, settle=settle)
    grid, means = alphas[candidate], scores[candidate].mean(axis=-1)
    if settle and 0 < best == len(grid) - 1:
        return True
    # The score can level off at the grid's end, and rise again once more columns come in. So a
    # last alpha that is all but tied with the best counts as winning.
    tie = 0.1 * standard_errors(scores[candidate, best], repeats)
    wins = means[best] - means[-1] <= tie
    return bool(wins and means[-1] - means[_above_last(grid, 1)] > _margin(means))


def levelling_off(alphas: Floats, scores: Floats) -> bool:
    """Whether the last decade of a falling grid gained less than two thirds of the one before."""
    candidate = choose(alphas, scores).candidate
    places = [_above_last(alphas[candidate], decades) for decades in (2, 1, 0)]
    before, last = np.diff(scores[candidate, places].mean(axis=-1))
    return bool(0 < last < before * 2 / 3)


def columns_stay_out(
    alphas: Floats, scores: Floats, repeats: float, nonzeros: Any, most: int
) -> bool:
    """Whether a falling grid ends near its best score, with columns that have long stayed out.

    The count of columns that are out by chance falls tenfold in a decade. One that stays out is
    close to a combination of the others. The arguments are those of one candidate.
    """
    means = scores.mean(axis=-1)
    near = means[-1] >= means.max() - standard_errors(scores[means.argmax()], repeats)
    return bool(near and nonzeros[-1] <= nonzeros[_above_last(alphas, 1)] < most)


def next_decade(alphas: Floats) -> Floats:
    """Each falling grid's continuation, about as finely spaced but no longer than it."""
    step = np.log10(alphas[0, 0] / alphas[0, -1]) / (alphas.shape[1] - 1)
    count = int(np.clip(np.ceil(1 / step), 1, alphas.shape[1]))
    return np.asarray(alphas[:, -1:] * np.logspace(0, -1, count + 1)[1:])
