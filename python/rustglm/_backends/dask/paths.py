"""Paths on partitions. The solvers run here, and ask the workers for sums over the rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._input.checks import Floats, floats
from ..._spec.records import AutoGrid, DataSummary, Grid, Penalty, Point
from ..._spec.runtime import Progress, Runtime
from . import workers
from .data import Division, PartitionedData
from .rounds import Ask, run_together


class Request(NamedTuple):
    """One path to fit. `totals` are those of `workers._totals` for its rows, class by class."""

    fold: int | None
    totals: Floats
    penalty: Penalty
    grid: Grid
    start: Point | None = None
    #: If not, the path has only its alphas.
    solves: bool = True


def _run(
    data: PartitionedData, requests: Sequence[Request], division: Division | None, bar: Progress
) -> list[list[_core.Path]]:
    """For each request, the path of each of its fits."""
    d, runtime = data.shape[1], Runtime(1, log=bar.log)

    def job(request: Request, fit: workers.Fit, summary: DataSummary, ask: Ask) -> _core.Path:
        if request.start is not None and fit.against is not None:
            own = request.start.coef.reshape(-1, d + 1)[fit.against]
            request = request._replace(start=Point(own[:d].copy(), float(own[d])))
        return _core.fit_remote(summary, request, lambda sent: ask((fit, sent)), runtime)

    def answer(asked: list[Any]) -> list[Any]:
        bar.add(1)
        # Arrays that came over the network may be unaligned.
        return [floats(own, "the sums") for own in data.total(workers.answer, asked, division)]

    jobs = [
        [partial(job, own, *fit) for fit in data.fits(own.fold, own.totals)] for own in requests
    ]
    paths = iter(run_together([each for own in jobs for each in own], answer))
    return [[next(paths) for _ in own] for own in jobs]


def grid_values(
    data: PartitionedData, penalties: Sequence[Penalty], grids: Sequence[Grid], bar: Progress
) -> Sequence[Grid]:
    """Turns automatic grids into their values on all rows, for folds and classes to share."""
    if not isinstance(grids[0], AutoGrid):
        return grids
    requests = [
        Request(None, data.totals, *pair, solves=False)
        for pair in zip(penalties, grids, strict=True)
    ]
    tops = [max(path.alphas[0] for path in own) for own in _run(data, requests, None, bar)]
    return [np.array(_core.grid_below(*pair)) for pair in zip(grids, tops, strict=True)]


def solve_paths(
    data: PartitionedData, requests: Sequence[Request], division: Division | None, bar: Progress
) -> list[_core.Path]:
    found = _run(data, requests, division, bar)
    return [own[0] if len(own) == 1 else _core.join_classes(own, data.shape[1]) for own in found]
