"""The baseline hazard of a Cox model, and the cumulative hazards that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._backends.cox import CoxProblem
from .._input.checks import Counts, Floats
from .._input.survival import read_strata
from .._spec.records import Point
from .._storage import INTERNAL, Stored


@dataclass(frozen=True, eq=False, repr=False)
class BaselineHazard(Stored):
    __module__ = INTERNAL

    #: The strata's labels; None if the model has no strata.
    strata: list[Any] | None
    #: Where each stratum's event times start, and where the last one's end.
    starts: Counts
    times: Floats
    #: The logarithm of the cumulative hazard at those times, for a risk score of 0.
    log_hazards: Floats

    def _places(self, strata: Any, n_rows: int) -> Counts:
        if self.strata is None:
            if strata is not None:
                raise ValueError("strata has no effect, as the model was fitted without strata")
            return np.zeros(n_rows, np.intp)
        if strata is None:
            raise ValueError("This model has a baseline for each stratum, so it needs strata= here")
        (codes, labels), known = (
            read_strata(strata, n_rows),
            {s: k for k, s in enumerate(self.strata)},
        )
        places = np.array([known.get(label, -1) for label in labels], np.intp)[codes]
        if (unknown := places < 0).any():
            row = unknown.argmax()
            raise ValueError(
                f"row {row} has the stratum {labels[codes[row]]!r}, which the fit did not see"
            )
        return np.asarray(places)

    def cumulative(self, scores: Floats, times: Floats, strata: Any) -> Floats:
        """A row for each risk score. It is 0 before the first event, and flat after the last."""
        used, places = np.unique(self._places(strata, len(scores)), return_inverse=True)
        logs = np.empty((len(used), len(times)))
        for out, start, end in zip(logs, self.starts[used], self.starts[used + 1], strict=True):
            steps = np.append(-np.inf, self.log_hazards[start:end])
            out[:] = steps[np.searchsorted(self.times[start:end], times, side="right")]
        hazards = logs[places]
        hazards += scores[:, np.newaxis]
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(np.exp(hazards, out=hazards))


def baseline_hazard(problem: CoxProblem, coef: Floats) -> BaselineHazard | None:
    if (weights := problem.baseline_weights) is None:
        return None

    def work(data: Any, point: Point, runtime: Any) -> list[Any]:
        return list(_core.cox_baseline(data._replace(weights=weights), point, runtime))

    codes, times, logs = problem.sum_rows(work, Point(np.array(coef), 0.0))
    labels = problem.strata.labels if problem.strata else None
    return BaselineHazard(
        labels, np.searchsorted(codes, range(len(labels or [0]) + 1)), times, logs
    )
