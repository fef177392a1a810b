"""Seeded counts, as an array and as a frame."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
Y = rng.poisson(np.exp(0.5 + 0.4 * X[:, 0])).astype(float)
WEIGHTS, LABELS = rng.integers(1, 4, 300), np.arange(300) % 20
FRAME = pd.DataFrame({"x": X[:, 0], "area": rng.choice(list("ABCD"), 300), "old": X[:, 1] > 0})
