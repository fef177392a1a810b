"""What estimators ask of a backend. Data in memory and data on Dask both meet these protocols."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._input.checks import Floats
from .._terms.encoding import Encoding
from .dataset import Dataset
from .options import CVOptions, FitOptions
from .records import Candidate, Destination, Grid, Outputs, Penalty, Point
from .runtime import Progress, Runtime, progress
from .scales import Scales
from .scores import Scores

#: Makes the estimator that a scorer gets, from its penalty, alpha, solution, X and offsets.
MakeModel = Callable[[Penalty, float, Point, Any, Floats | None], object]
RowWork = Callable[[Dataset, Any, Runtime], list[Any]]


class Partitioning(NamedTuple):
    """What sums over several partitions must agree on."""

    #: To subtract from the columns before they are squared.
    centres: Floats
    #: The relative rounding error of X's entries.
    precision: float


class HeldOut(NamedTuple):
    """One split's test rows. The arrays have a row for each output."""

    rows: NDArray[Any]
    z: Floats
    #: None for leave-one-out.
    coefs: Floats | None


class FoldsRedrawn(Exception):
    """The folds have changed, so the search must start again. This happens at most once."""


class CrossValidation(Protocol):
    """A problem with its folds, which are drawn once so that every alpha sees the same ones."""

    #: 0 for leave-one-out, which fits no folds.
    n_splits: int
    #: As in `CVOptions`.
    gammas: tuple[float, ...] = (1.0,)
    #: Whether its scores have standard errors, and whether each target has scores of its own.
    has_errors: bool = True
    scores_each_target: bool = True

    def run(
        self, candidates: Sequence[Candidate], bar: Progress
    ) -> tuple[list[_core.Path], Scores]:
        """For each candidate and gamma, the path on all rows and each fold's; and the scores."""

    def held_out(
        self, penalty: Penalty, paths: Sequence[_core.Path], places: Sequence[int]
    ) -> Iterable[HeldOut]:
        """Of each split, from one candidate's paths. `places` has each output's alpha.

        Only a backend that takes `keeps_folds` has any.
        """
        return ()


class Problem(Protocol):
    """Checked data with the options of a fit, ready to be solved under any penalty."""

    options: FitOptions
    shape: tuple[int, int]
    #: The labels of X's columns, if it is a frame; with an encoding, the coefficients' names.
    columns: Sequence[Hashable] | None
    #: None if X is a matrix of numbers as it stands.
    encoding: Encoding | None = None
    classes: NDArray[Any] | None
    outputs: Outputs
    total_weight: float
    needs_offset: bool
    #: What a progress bar counts.
    progress_unit: str
    #: None if the rows are in memory.
    partitioning: Partitioning | None = None

    @property
    def n_coefficients(self) -> int:
        return self.outputs.n_coefficients(self.shape[1])

    def scales(self) -> Iterable[Scales]:
        """The scales of the columns. Cheaper ones, whose densities are all 1, may come first."""

    def solve(
        self, penalty: Penalty, grid: Grid, start: Point | None, out: Destination, bar: Progress
    ) -> _core.Path:
        """The path on all rows."""

    def sum_rows(self, work: RowWork, arguments: Any) -> list[Any]:
        """The sums of ``work(rows, arguments, runtime)`` over parts of the rows, entry by entry."""

    def cross_validation(
        self, options: CVOptions, groups: Any, make_model: MakeModel
    ) -> CrossValidation:
        """Draws the folds."""


def solve_path(
    problem: Problem,
    penalty: Penalty,
    grid: Grid,
    places: list[int],
    start: Point | None,
    verbose: int,
) -> tuple[_core.Path, Floats]:
    """The core's report, and the coefficients with the k-th alpha's in the row `places[k]`."""
    out = Destination(np.zeros((grid.size, problem.n_coefficients)), places)
    with progress(verbose, problem.progress_unit) as bar:
        return problem.solve(penalty, grid, start, out, bar), out.coefs
