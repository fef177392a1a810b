"""The grids of a cross-validation, and how automatic ones grow."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._spec.coefficients import point_at
from .._spec.problem import CrossValidation, FoldsRedrawn, Problem, solve_path
from .._spec.records import AutoGrid, Candidate, Grid, Penalty, Point
from .._spec.runtime import Progress
from .._spec.scores import Scores
from .choice import (
    Choice,
    Pick,
    choose,
    columns_stay_out,
    levelling_off,
    next_decade,
    still_improving,
)
from .limit import grid_values, limited_path, nonzeros_of, within

#: After this many added decades, a grid grows only while its gains shrink. So the growth ends.
_MOST_EXTENSIONS = 4
#: The decades that a search looks ahead for columns that nearly equal others.
_LOOK_AHEAD = 6


class Rules(NamedTuple):
    #: As in `choose`.
    settle: bool = False
    per_target: bool = False
    max_features: int | None = None


class Search:
    """The grids solved so far, in falling order, with their scores.

    A candidate is a penalty with one of the cross-validation's gammas.
    """

    scores: Scores

    def __init__(
        self,
        cv: CrossValidation,
        problem: Problem,
        penalties: list[Penalty],
        grids: Sequence[Grid],
        rules: Rules,
    ) -> None:
        self._cv, self._problem, self._penalties = cv, problem, penalties
        self._grids, self._rules = grids, rules
        self.penalties = [penalty for penalty in penalties for _ in cv.gammas]
        self.gammas = np.tile(cv.gammas, len(penalties))
        self._forget()

    def _forget(self) -> None:
        self.alphas = np.empty((len(self.penalties), 0))
        #: False where a path has passed `max_features`.
        self.is_within = np.empty(self.alphas.shape, bool)
        #: By call into the core, then by candidate: the path on all rows and that of each fold.
        self.pieces: list[list[list[_core.Path]]] = []

    def _shortened(self, candidates: list[Candidate], most: int) -> list[Candidate]:
        """Up to the alpha at which the last of their paths on all rows passes the limit."""
        problem, grids, length = self._problem, [], 0
        for penalty, grid, starts in candidates:
            grids.append(grid_values(problem, penalty, grid))
            start = starts[0] if starts else None
            _, coefs = limited_path(problem, penalty, grids[-1], most, start)
            length = max(length, int(np.r_[nonzeros_of(coefs, problem) > most, True].argmax()) + 1)
        return [
            own._replace(grid=grid[:length]) for own, grid in zip(candidates, grids, strict=True)
        ]

    def _solve(self, grids: Sequence[Grid], starts: Sequence[list[Point]], bar: Progress) -> None:
        candidates = list(map(Candidate, self._penalties, grids, starts))
        if (most := self._rules.max_features) is not None:
            candidates = self._shortened(candidates, most)
        paths, scores = self._cv.run(candidates, bar)
        width = 1 + self._cv.n_splits
        piece = [paths[k : k + width] for k in range(0, len(paths), width)]
        for k in np.flatnonzero(self.gammas < 1):
            # A blend with a refit that has no minimiser is no model.
            scores.means[k, np.equal(piece[k][0].stops, "no_minimiser")] = -np.inf
        self.scores = self.scores.joined(scores) if self.pieces else scores
        self.pieces.append(piece)
        self.alphas = np.hstack([self.alphas, [own[0].alphas for own in piece]])
        self.is_within = np.ones(self.alphas.shape, bool)
        if most is not None:
            counts = [self.nonzeros(self._unrelaxed(k)) for k in range(len(self.penalties))]
            self.is_within = within(counts, most)
            self.scores.means[~self.is_within] = self.scores.target_means[~self.is_within] = -np.inf
        if self.scores.means.max() == -np.inf:
            raise ValueError(
                "cv='loo' cannot be trusted at any of these alphas, as some rows have a leverage "
                "near 1; use larger alphas, or folds, such as cv=5"
            )

    def _unrelaxed(self, candidate: int) -> int:
        return candidate - candidate % len(self._cv.gammas)

    def _extend(self, bar: Progress) -> None:
        """Goes on for a decade, from where each path stopped."""
        step, problem = len(self._cv.gammas), self._problem
        ends = self.pieces[-1][::step]
        starts = [[point_at(p, len(p.alphas) - 1, problem) for p in own] for own in ends]
        self._solve(list(next_decade(self.alphas[::step])), starts, bar)

    @property
    def is_automatic(self) -> bool:
        return isinstance(self._grids[0], AutoGrid)

    def _tables(self) -> Iterator[Scores]:
        """Those of each choice that is to be made."""
        if not self._rules.per_target:
            return iter([self.scores])
        return map(self.scores.of_target, range(self._problem.outputs.size))

    def choices(self) -> list[Choice]:
        """One, or one for each target. The targets share their candidate."""
        settle, siblings = bool(self._rules.settle and self.is_within.all()), len(self._cv.gammas)
        if not self._rules.per_target:
            return [choose(self.alphas, self.scores, settle=settle, siblings=siblings)]
        shared = int(self.scores.target_means.max(axis=1).mean(axis=-1).argmax())
        others = np.where(np.arange(len(self.alphas)) == shared, 0, -np.inf)[:, np.newaxis]
        tables = (own._replace(means=own.means + others) for own in self._tables())
        return [choose(self.alphas, own, settle=settle) for own in tables]

    def _improving(self) -> list[Scores]:
        can_grow = self.is_automatic and self.is_within.all()
        tables = self._tables() if can_grow else ()
        return [
            own for own in tables if still_improving(self.alphas, own, settle=self._rules.settle)
        ]

    def is_short(self) -> bool:
        """Whether an automatic grid ends while the score still improves."""
        return bool(self._improving())

    def is_last_trusted(self, pick: Pick) -> bool:
        """Whether leave-one-out has solved the next alpha, and has no score for it."""
        after = pick.candidate, slice(pick.place + 1, pick.place + 2)
        fails = self.is_within[after] & np.isneginf(self.scores.means[after])
        return not self._cv.n_splits and bool(fails.any())

    def _grow(self, bar: Progress) -> None:
        while (tables := self._improving()) and (
            len(self.pieces) <= _MOST_EXTENSIONS
            or any(levelling_off(self.alphas, own) for own in tables)
        ):
            self._extend(bar)

    def _gains_far_below(self) -> bool:
        """Whether columns that the grid left out would help, by one fit at a far smaller alpha.

        The difference of two nearly equal columns, such as a start and an end, has a scale that
        no column shows.
        """
        problem, (n, d) = self._problem, self._problem.shape
        if not (self._rules.settle and n > d and self.alphas.shape[1] > 1 and self.is_within.all()):
            return False
        candidate = self._unrelaxed(choose(self.alphas, self.scores).best.candidate)
        alphas, nonzeros = self.alphas[candidate], self.nonzeros(candidate)
        means, errors = self.scores.means[candidate], self.scores.errors[candidate]
        if not columns_stay_out(alphas, means, errors, nonzeros, d * problem.outputs.size):
            return False
        last = self.on_all_rows(candidate)[-1]
        start, alpha = point_at(last, len(last.alphas) - 1, problem), alphas[-1:] / 10**_LOOK_AHEAD
        far, coefs = solve_path(problem, self.penalties[candidate], alpha, [0], start, verbose=0)
        entered = nonzeros_of(coefs, problem)[0] > nonzeros[-1]
        return bool(entered and far.objectives[0] < 0.99 * last.objectives[-1])

    def run(self, start: Point | None, bar: Progress) -> None:
        """Solves the grids, and lets automatic ones grow."""
        starts = [] if start is None else [start] * (1 + self._cv.n_splits)
        try:
            self._solve(self._grids, [starts] * len(self._grids), bar)
            self._grow(bar)
            if self._gains_far_below():
                for _ in range(_LOOK_AHEAD):
                    if self.is_within.all():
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

    def penalised_paths(self) -> list[_core.Path]:
        """All but the blends."""
        step = len(self._cv.gammas)
        return [path for piece in self.pieces for own in piece[::step] for path in own]
