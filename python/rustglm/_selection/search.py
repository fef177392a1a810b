"""The grids of a cross-validation, and how automatic ones grow."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._backends.dispatch import solve_path
from .._backends.local import Validator
from .._input.checks import Floats
from .._spec.coefficients import start_at, unflattened
from .._spec.grid import Alphas, Places
from .._spec.penalty import Penalty
from .._spec.problem import AnyProblem, Start
from .._spec.runtime import Progress
from .choice import choose, columns_wait, levelling_off, next_decade, still_improving
from .splits import FoldsRedrawn

if TYPE_CHECKING:
    from .._backends.dask.validation import DaskValidator

#: Beyond these decades a grid grows only while its gains shrink geometrically, so it ends.
_MOST_EXTENSIONS = 4
#: The decades that a search looks ahead for columns that nearly equal others.
_LOOK_AHEAD = 6


class Search:
    """The grids solved so far, in falling order, with their scores."""

    def __init__(
        self,
        validator: "Validator | DaskValidator",
        problem: AnyProblem,
        penalties: list[Penalty],
        grids: Sequence[Alphas],
        *,
        settle: bool,
    ) -> None:
        self._validator, self._problem, self._penalties = validator, problem, penalties
        self._grids, self._settle = grids, settle
        self._forget()

    def _forget(self) -> None:
        self.alphas = np.empty((len(self._penalties), 0))
        self.scores = np.empty((*self.alphas.shape, self._validator.n_splits))
        #: By call into the core, then by candidate: the path on all rows and that of each fold.
        self.pieces: list[list[list[_core.Path]]] = []

    def _solve(self, grids: Sequence[Alphas], starts: Sequence[list[Start]], bar: Progress) -> None:
        size = grids[0][0] if isinstance(grids[0], tuple) else len(grids[0])
        piece, scores = self._validator.run(self._penalties, grids, size, starts, bar)
        self.pieces.append(piece)
        self.alphas = np.hstack([self.alphas, [own[0].alphas for own in piece]])
        self.scores = np.hstack([self.scores, np.swapaxes(scores, 1, 2)])

    def _extend(self, bar: Progress) -> None:
        """Goes on for a decade, from where each path stopped."""
        grids, problem = next_decade(self.alphas), self._problem
        starts = [[start_at(p, len(p.alphas) - 1, problem) for p in own] for own in self.pieces[-1]]
        self._solve(list(grids), starts, bar)

    @property
    def is_automatic(self) -> bool:
        return isinstance(self._grids[0], tuple)

    def is_short(self) -> bool:
        return self.is_automatic and still_improving(
            self.alphas, self.scores, self._validator.repeats, settle=self._settle
        )

    def _grow(self, bar: Progress) -> None:
        while self.is_short() and (
            len(self.pieces) <= _MOST_EXTENSIONS or levelling_off(self.alphas, self.scores)
        ):
            self._extend(bar)

    def _gains_far_below(self, n_jobs: int | None) -> bool:
        """Whether columns that the grid left out would help, by one fit at a far smaller alpha.

        The difference of two nearly equal columns, such as a start and an end, has a scale that
        no column shows.
        """
        problem, (n, d) = self._problem, self._problem.shape
        if not (self._settle and n > d and self.alphas.shape[1] > 1):
            return False
        candidate = choose(self.alphas, self.scores).candidate
        alphas, scores = self.alphas[candidate], self.scores[candidate]
        nonzeros, most = self.nonzeros(candidate), d * problem.outputs[0]
        if not columns_wait(alphas, scores, self._validator.repeats, nonzeros, most):
            return False
        last = self.on_all_rows(candidate)[-1]
        far, coefs = solve_path(
            SimpleNamespace(n_jobs=n_jobs, verbose=False),
            problem,
            self._penalties[candidate],
            alphas[-1:] / 10**_LOOK_AHEAD,
            np.arange(1),
            start_at(last, len(last.alphas) - 1, problem),
        )
        entered = np.count_nonzero(unflattened(problem, coefs, 0.0)[0]) > nonzeros[-1]
        return bool(entered and far.objectives[0] < 0.99 * last.objectives[-1])

    def run(self, start: Start | None, n_jobs: int | None, bar: Progress) -> None:
        """Solves the grids, and lets automatic ones grow."""
        starts = [] if start is None else [start] * (1 + self._validator.n_splits)
        try:
            self._solve(self._grids, [starts] * len(self._grids), bar)
            self._grow(bar)
            if self._gains_far_below(n_jobs):
                for _ in range(_LOOK_AHEAD):
                    self._extend(bar)
                self._grow(bar)
        except FoldsRedrawn:
            self._forget()
            self.run(start, n_jobs, bar)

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
