"""Every public call beside a peer's, both at their defaults, on data that nothing was tuned to.

Each runs small, large, and at ten times the rows and the columns of that. A cell holds our
milliseconds and the peer's time over ours. The last column is our peak memory over that of X.
Defaults are not equal accuracy: most peers stop earlier, and certify nothing.
"""

import ctypes
import os
import re
import sys
import time
import timeit
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from sweep_calls import CALLS
from threadpoolctl import ThreadpoolController

SHAPES = [(300, 10), (5_000, 50), (50_000, 50), (5_000, 500)]
KINDS = ["float64", "float32", "sparse"]
#: Seconds at the second shape, beyond which a peer does not go on to the larger ones.
PATIENCE = 0.4
POOLS = ThreadpoolController()


class Data:
    """Columns of unequal scale with a shared factor; sparse ones are 20 times as many."""

    def __init__(self, n, d, kind):
        rng = np.random.default_rng(27)
        if kind == "sparse":
            d, stored = 20 * d, 20 * n
            places = np.arange(stored) // 20, (d * rng.random(stored) ** 2).astype(int)
            X = sparse.csr_matrix((rng.exponential(0.3, stored), places), (n, d))
        else:
            X = rng.laplace(size=(n, d)) + 0.5 * rng.standard_normal((n, 1))
            X = (X * rng.uniform(0.3, 1, d)).astype(kind)
        z = X @ (rng.standard_normal(d) * (np.arange(d) // 5 % 4 == 0))
        z = (z - z.mean()) / z.std()
        self.X, self.n, self.d, self.kind = X, n, d, kind
        self.y = (z + rng.standard_t(5, n) / 2).astype(X.dtype)
        self.signs = np.where(self.y > 0, 1, -1).astype(X.dtype)
        self.classes = np.digitize(self.y, [-1, 0, 1])
        self.counts = rng.poisson(np.exp(z.clip(-4, 4) / 2)).astype(X.dtype)
        self.amounts = np.exp(self.y / 3)
        self.w = (rng.standard_normal(d + 1) / d).astype(X.dtype)
        self.size = X.data.nbytes * 1.5 if kind == "sparse" else X.nbytes

    @cached_property
    def alpha(self):
        """A twentieth of the lasso's alpha_max."""
        return float(np.abs(self.X.T @ (self.y - self.y.mean())).max() / self.n / 20)


def seconds(make, data):
    """NaN if there is no such call, or it refuses this kind of data."""
    if make is None:
        return np.nan
    try:
        call = make(data)
        once = timeit.timeit(call, number=1)
    except (TypeError, ValueError, NotImplementedError) as error:
        print(f"  {data.n} x {data.d} {data.kind} is refused: {error!r:.80}", file=sys.stderr)
        return np.nan
    # The first call on the smallest data may have compiled.
    repeats = min(20, int(0.05 / once) + (data.n == SHAPES[0][0]))
    return min([once, *timeit.repeat(call, number=1, repeat=repeats)])


def peer_seconds(make, data):
    """The better of one thread and all, since the pools of NumPy and SciPy can fight for cores."""
    with POOLS.limit(limits=1):
        alone = seconds(make, data)
    if not alone < PATIENCE:
        return alone
    together = seconds(make, data)
    # Their threads spin for a while after a call, which would slow the next one.
    time.sleep(0.05)
    return min(alone, together)


def peak_bytes(call):
    """The rise of the resident set, on Linux."""
    status = Path("/proc/self/status")
    read = lambda name: 1024 * int(re.search(rf"{name}:\s+(\d+)", status.read_text())[1])  # noqa: E731
    if not status.exists():
        return np.nan
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    call()
    return read("VmHWM") - before


def row(name, ours, theirs, sets):
    cells, memory, patient, own = [], 0, True, np.nan
    for index, data in enumerate(sets):
        if index > 1 and np.isfinite(own):
            memory = max(memory, peak_bytes(ours(data)) / data.size)
        own = seconds(ours, data)
        peer = peer_seconds(theirs, data) if patient and np.isfinite(own) else np.nan
        patient &= index > 1 or not peer > PATIENCE
        cells.append(f"{1e3 * own:.3g}" + f" ({peer / own:.1f}x)" * bool(np.isfinite(peer)))
    if np.isfinite(own):
        print(f"| {name}, {sets[0].kind} | {' | '.join(cells)} | {memory:.1f} |", flush=True)


def main():
    warnings.simplefilter("ignore")
    titles = " | ".join(f"{n:,} x {d}" for n, d in SHAPES)
    print(f"\n| sweep | {titles} | memory |\n|---|{'--:|' * (len(SHAPES) + 1)}")
    sets = {kind: [Data(n, d, kind) for n, d in SHAPES] for kind in KINDS}
    for name, (ours, theirs) in CALLS.items():
        for kind in KINDS:
            if re.search(os.environ.get("SWEEP_ONLY", ""), f"{name}, {kind}"):
                row(name, ours, theirs, sets[kind])
