"""How many threads a call gets, and how it reports its progress."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._input.checks import is_integer

#: Below this many entries of X times alphas, waking threads costs more than they save.
_LEAST_PARALLEL_WORK = 100_000


class Runtime(NamedTuple):
    threads: int
    #: Called with the fits or rows that the call has done so far.
    progress: Callable[[int], None] | None = None
    #: Called with each line that describes a choice of the core's planner.
    log: Callable[[str], None] | None = None


ONE_THREAD = Runtime(1)


def thread_count(n_jobs: Any, work: int) -> int:
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}")
    if work < _LEAST_PARALLEL_WORK:
        return 1
    cores = _core.available_cores()
    if n_jobs is None:
        # joblib sets this in its workers. OpenMP allows a list, whose first entry counts here.
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores
    return min(int(n_jobs), 4 * cores) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


class Progress:
    """One bar over one or more calls into the core; nothing unless `verbose`."""

    def __init__(self, bar: Any = None, log: Callable[[str], None] | None = None) -> None:
        self._bar, self.log = bar, log

    def runtime(self, threads: int, fits: int) -> Runtime:
        """For a call that does this many fits. It lengthens the bar by them."""
        bar = self._bar
        if bar is None:
            return Runtime(threads)
        before = bar.total
        bar.total += fits
        bar.refresh()

        def show(done: int) -> None:
            bar.update(before + min(done, fits) - bar.n)

        return Runtime(threads, show, self.log)

    def add(self, done: int) -> None:
        """Counts work whose total is unknown."""
        if self._bar is not None:
            self._bar.update(done)


@contextmanager
def progress(verbose: int, unit: str) -> Iterator[Progress]:
    """1 shows a bar. 2 also prints the planner's choices above it."""
    if not (isinstance(verbose, bool | np.bool_) or (is_integer(verbose) and verbose >= 0)):
        raise ValueError(f"verbose must be True or False, or 0, 1 or 2; got {verbose!r}")
    if not verbose:
        yield Progress()
        return
    from tqdm import tqdm

    with tqdm(total=0, desc="rustglm", unit=unit, miniters=0) as bar:
        yield Progress(bar, bar.write if verbose >= 2 else None)
