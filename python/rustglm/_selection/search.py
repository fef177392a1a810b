"""The grids of a cross-validation, and how automatic ones grow."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats
from .._spec.coefficients import point_at, unflattened
from .._spec.grid import Places
from .._spec.problem import CrossValidation, FoldsRedrawn, Problem
from .._spec.records import AutoGrid, Candidate, Destination, Grid, Penalty, Point
from .._spec.runtime import Progress
from .choice import choose, columns_stay_out, levelling_off, next_decade, still_improving

#: After this many added decades, a grid grows only while its gains shrink. So the growth ends.
_MOST_EXTENSIONS = 4
#: The decades that a search looks ahead for columns that nearly equal others.
_LOOK_AHEAD = 6


class Search:
    """The grids solved so far, in falling order, with their scores."""

    def __init__(
        self,
        cv: CrossValidation,
        problem: Problem,
        penalties: list[Penalty],
        grids: Sequence[Grid],
        *,
        settle: bool,
    ) -> None:
        self._cv, self._problem, self._penalties = cv, problem, penalties
        self._grids, self._settle = grids, settle
        self._forget()

    def _forget(self) -> None:
        self.alphas = np.empty((len(self._penalties), 0))
        self.scores = np.empty((*self.alphas.shape, self._cv.n_splits))
        #: By call into the core, then by candidate: the path on all rows and that of each fold.
        self.pieces: list[list[list[_core.Path]]] = []

    def _solve(self, grids: Sequence[Grid], starts: Sequence[list[Point]], bar: Progress) -> None:
        paths, scores = self._cv.run(list(map(Candidate, self._penalties, grids, starts)), bar)
        width = 1 + self._cv.n_splits
        piece = [paths[k : k + width] for k in range(0, len(paths), width)]
        self.pieces.append(piece)
        self.alphas = np.hstack([self.alphas, [own[0].alphas for own in piece]])
        self.scores = np.hstack(
            [self.scores, np.reshape(scores, (len(piece), width - 1, -1)).swapaxes(1, 2)]
        )

    def _extend(self, bar: Progress) -> None:
        """Goes on for a decade, from where each path stopped."""
        grids, problem = next_decade(self.alphas), self._problem
        starts = [[point_at(p, len(p.alphas) - 1, problem) for p in own] for own in self.pieces[-1]]
        self._solve(list(grids), starts, bar)

    @property
    def is_automatic(self) -> bool:
        return isinstance(self._grids[0], AutoGrid)

    def is_short(self) -> bool:
        """Whether an automatic grid ends while the score still improves."""
        return self.is_automatic and still_improving(
            self.alphas, self.scores, self._cv.repeats, settle=self._settle
        )

    def _grow(self, bar: Progress) -> None:
        while self.is_short() and (
            len(self.pieces) <= _MOST_EXTENSIONS or levelling_off(self.alphas, self.scores)
        ):
            self._extend(bar)

    def _gains_far_below(self) -> bool:
        """Whether columns that the grid left out would help, by one fit at a far smaller alpha.

        The difference of two nearly equal columns, such as a start and an end, has a scale that
        no column shows.
        """
        problem, (n, d) = self._problem, self._problem.shape
        if not (self._settle and n > d and self.alphas.shape[1] > 1):
            return False
        candidate = choose(self.alphas, self.scores).candidate
        alphas, scores = self.alphas[candidate], self.scores[candidate]
        nonzeros, most = self.nonzeros(candidate), d * problem.outputs.size
        if not columns_stay_out(alphas, scores, self._cv.repeats, nonzeros, most):
            return False
        last = self.on_all_rows(candidate)[-1]
        start, out = (
            point_at(last, len(last.alphas) - 1, problem),
            Destination(np.zeros((1, problem.n_coefficients)), [0]),
        )
        far = problem.solve(
            self._penalties[candidate], alphas[-1:] / 10**_LOOK_AHEAD, start, out, Progress()
        )
        entered = np.count_nonzero(unflattened(problem, out.coefs, 0.0)[0]) > nonzeros[-1]
        return bool(entered and far.objectives[0] < 0.99 * last.objectives[-1])

    def run(self, start: Point | None, bar: Progress) -> None:
        """Solves the grids, and lets automatic ones grow."""
        starts = [] if start is None else [start] * (1 + self._cv.n_splits)
        try:
            self._solve(self._grids, [starts] * len(self._grids), bar)
            self._grow(bar)
            if self._gains_far_below():
                for _ in range(_LOOK_AHEAD):
                    self._extend(bar)
                self._grow(bar)
        except FoldsRedrawn:
            self._forget()
            self.run(start, bar)

    def nonzeros(self, candidate: int) -> NDArray[np.intp]:
        """The count of coefficients that are not 0 at each alpha, on all rows."""
        d = self._problem.shape[1]
        return np.concatenate([piece.nonzeros(d) for piece in self.on_all_rows(candidate)])

    def on_all_rows(self, candidate: int) -> list[_core.Path]:
        return [piece[candidate][0] for piece in self.pieces]

    def coefs(self, candidate: int, places: Places) -> Floats:
        """Those on all rows, with the k-th alpha's in the row `places[k]`."""
        coefs = np.zeros((len(places), self._problem.n_coefficients))
        solutions = ((p, k) for p in self.on_all_rows(candidate) for k in range(len(p.alphas)))
        for place, (path, k) in zip(places, solutions, strict=True):
            path.scatter(k, coefs[place])
        return coefs
