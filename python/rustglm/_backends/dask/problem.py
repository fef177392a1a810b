"""A problem whose rows are in Dask partitions."""

from typing import Any

import numpy as np

from ... import _core
from ..._input.rows import Inputs
from ..._spec.options import CVOptions, FitOptions
from ..._spec.problem import CrossValidation, MakeModel, Partitioning, Problem, RowWork
from ..._spec.records import AutoGrid, Destination, Grid, Penalty, Point
from ..._spec.runtime import Progress
from ..._spec.scales import Scales
from ..._terms.learning import TermOptions
from . import workers
from .data import PartitionedData
from .paths import Request, grid_values, solve_paths
from .terms import read_partitions
from .validation import DaskCrossValidation

#: A start from the partitions' own fits is worth its round once a pass takes this many nanoseconds.
_LONG_PASS = 2e7


class DaskProblem(PartitionedData, Problem):
    progress_unit = "round"

    def __init__(self, options: FitOptions, inputs: Inputs, terms: TermOptions) -> None:
        given = options.given_loss
        if not options.loss._is_smooth:
            raise ValueError(f"loss={given!r} has a kink, and Dask input needs a smooth loss")
        partitions, encoding = read_partitions(inputs, terms)
        if encoding is not None:
            options = options._replace(fit_intercept=encoding.intercept)
        if options.loss._constrains_domain and not options.fit_intercept:
            raise ValueError(f"on Dask, loss={given!r} needs fit_intercept=True")
        if options.loss._estimates_theta:
            raise ValueError(
                f"on Dask, loss={given!r} cannot estimate theta; pass NegativeBinomial(theta), "
                "with the theta_ of a fit on a sample"
            )
        super().__init__(options, inputs, partitions, encoding)
        self.partitioning = Partitioning(np.array(self._centres), self._precision)

    def scales(self) -> list[Scales]:
        return [self._scales]

    def _averaged_start(self, penalty: Penalty, alpha: float) -> Point | None:
        """The mean of the partitions' own fits."""
        fit = self.fits(None, self.totals)[0][0]._replace(against=None)
        total, weight = self.total(workers.local_fit, (fit, penalty, alpha), None)
        return Point(total[:-1] / weight, float(total[-1] / weight)) if weight else None

    def solve(
        self, penalty: Penalty, grid: Grid, start: Point | None, out: Destination, bar: Progress
    ) -> _core.Path:
        if self.outputs.n_fits > 1:
            (grid,) = grid_values(self, [penalty], [grid], bar)
        slow = self._pass_cost >= _LONG_PASS and not self.options.loss._is_quadratic
        if slow and start is None and not isinstance(grid, AutoGrid) and grid.size == 1:
            start = self._averaged_start(penalty, float(grid[0]))
        (path,) = solve_paths(self, [Request(None, self.totals, penalty, grid, start)], None, bar)
        for index, place in enumerate(out.places):
            path.scatter(index, out.coefs[place])
        return path

    def sum_rows(self, work: RowWork, arguments: Any) -> list[Any]:
        fit = self.fits(None, self.totals)[0][0]
        return self.total(workers.sum_rows, (fit, work, arguments), None)

    def cross_validation(
        self, options: CVOptions, groups: Any, make_model: MakeModel
    ) -> CrossValidation:
        return DaskCrossValidation(self, options, groups)
