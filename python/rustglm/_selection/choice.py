"""The choice of alpha from a table of scores."""

from typing import Any, NamedTuple

import numpy as np

from .._input.checks import Floats
from .._spec.scores import Scores

#: Equal scores may differ by this much, relatively, when their means are summed.
_TIE = 1e-12
#: The score has levelled off once the rest of the grid adds less than this share of `_margin`.
_LEVEL = 5e-3


class Pick(NamedTuple):
    """A candidate, and a place in its grid."""

    candidate: int
    place: int


class Choice(NamedTuple):
    best: Pick
    one_se: Pick


def _largest_alpha(alphas: Floats, allowed: Any) -> Pick:
    """Of several candidates with that alpha, the first."""
    return Pick(*map(int, np.unravel_index(np.where(allowed, alphas, -1).argmax(), alphas.shape)))


def choose(alphas: Floats, scores: Scores, *, settle: bool = False, siblings: int = 1) -> Choice:
    """`alphas` is candidates x grid. The best one's `siblings` compete for the second pick.

    With `settle`, a win of a falling grid's last alpha goes to where the score has levelled off.
    """
    means = scores.means
    tied = means.max() - _TIE * abs(means.max())
    best = _largest_alpha(alphas, means >= tied)
    related = np.arange(len(means))[:, np.newaxis] // siblings == best.candidate // siblings
    one_se = _largest_alpha(alphas, related & (means >= tied - scores.errors[best]))
    own = means[best.candidate]
    if settle and best.place == len(own) - 1:
        best = best._replace(place=int((own >= own[-1] - _LEVEL * _margin(own)).argmax()))
        one_se = best if best.place < one_se.place else one_se
    return Choice(best, one_se)


def _margin(means: Floats) -> float:
    """A gain that matters at the end of a falling grid."""
    # A hundredth of the score; where that nears 0, as on separable data, 1e-4 of its whole rise.
    first = means[np.isfinite(means).argmax()]
    return float(max(1e-2 * abs(means[-1]), 1e-4 * (means[-1] - first)))


def _above_last(grid: Floats, decades: float) -> int:
    """The place of the alpha that is this far above the last of a falling grid, or else 0."""
    return max(int(np.count_nonzero(grid >= 10**decades * grid[-1] * (1 - _TIE))) - 1, 0)


def still_improving(alphas: Floats, scores: Scores, *, settle: bool) -> bool:
    """Whether the last alpha of a falling grid wins, or nearly, by a margin that matters."""
    candidate, best = choose(alphas, scores, settle=settle).best
    grid, means = alphas[candidate], scores.means[candidate]
    if settle and 0 < best == len(grid) - 1:
        return True
    # The score can level off at the grid's end, and rise again once more columns come in. So a
    # last alpha that is all but tied with the best counts as winning.
    tie = 0.1 * scores.errors[candidate, best]
    wins = means[best] - means[-1] <= tie
    return bool(wins and means[-1] - means[_above_last(grid, 1)] > _margin(means))


def levelling_off(alphas: Floats, scores: Scores) -> bool:
    """Whether the last decade of a falling grid gained less than two thirds of the one before."""
    candidate = choose(alphas, scores).best.candidate
    places = [_above_last(alphas[candidate], decades) for decades in (2, 1, 0)]
    with np.errstate(invalid="ignore"):
        before, last = np.diff(scores.means[candidate, places])
    return bool(0 < last < before * 2 / 3)


def columns_stay_out(
    alphas: Floats, means: Floats, errors: Floats, nonzeros: Any, most: int
) -> bool:
    """Whether a falling grid ends near its best score, with columns that have long stayed out.

    The count of columns that are out by chance falls tenfold in a decade. One that stays out is
    close to a combination of the others. The arguments are those of one candidate.
    """
    near = means[-1] >= means.max() - errors[means.argmax()]
    return bool(near and nonzeros[-1] <= nonzeros[_above_last(alphas, 1)] < most)


def next_decade(alphas: Floats) -> Floats:
    """Each falling grid's continuation, about as finely spaced but no longer than it."""
    step = np.log10(alphas[0, 0] / alphas[0, -1]) / (alphas.shape[1] - 1)
    count = int(np.clip(np.ceil(1 / step), 1, alphas.shape[1]))
    return np.asarray(alphas[:, -1:] * np.logspace(0, -1, count + 1)[1:])
