from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

from ._checks import Floats, Indices
from ._matrix import Matrix
from ._penalty import Alphas, Penalty
from ._problem import Problem, Start
from ._runtime import Runtime

__all__ = ["Path", "available_cores", "check_sparse", "cross_validate", "fit_path", "predict"]

@final
class Path:
    @property
    def alphas(self) -> list[float]: ...
    @property
    def scores(self) -> list[float]: ...
    @property
    def intercepts(self) -> list[float]: ...
    @property
    def gaps(self) -> list[float]: ...
    @property
    def iterations(self) -> list[int]: ...
    @property
    def nonzeros(self) -> list[int]: ...
    @property
    def stops(self) -> list[str]: ...
    def scatter(self, index: int, out: Floats) -> None: ...

def available_cores() -> int: ...
def check_sparse(
    indptr: Indices, indices: NDArray[np.uint32], stored: int, shape: tuple[int, int]
) -> bool: ...
def predict(matrix: Matrix, coefs: Floats, out: Floats, runtime: Runtime) -> None: ...
def fit_path(
    problem: Problem,
    penalty: Penalty,
    alphas: Alphas,
    start: Start | None,
    out: tuple[Floats, list[int]],
    runtime: Runtime,
) -> Path: ...
def cross_validate(
    problem: Problem,
    candidates: Sequence[tuple[Penalty, Alphas, Sequence[Start]]],
    splits: Sequence[tuple[Indices, Indices, tuple[float, float]]],
    sample_weights: Floats,
    metric: str | None,
    runtime: Runtime,
) -> list[Path]: ...
