from collections.abc import Callable, Sequence
from os import PathLike
from typing import Literal, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from ._backends.dask.paths import Request
from ._input.checks import Floats, Indices
from ._input.matrices import Matrix
from ._input.rows import Rows
from ._online.state import Settings
from ._spec.dataset import Dataset
from ._spec.records import (
    Candidate,
    DataSummary,
    Destination,
    FoldModels,
    Grid,
    Penalty,
    Point,
    Validation,
)
from ._spec.runtime import Runtime
from ._terms.effects import Absorbed
from ._tick.model import ModelData
from .losses._base import _CoreLoss
from .prox._base import Stage
from .simulation._draw import Law, Output, Pattern
from .solver._base import Options

__all__ = [
    "Blocks",
    "Journal",
    "Learners",
    "Path",
    "SvmlightReader",
    "Timeline",
    "__version__",
    "answer",
    "apply_prox",
    "available_cores",
    "bordered_gram",
    "check_sparse",
    "cluster_gram",
    "column_densities",
    "column_moments",
    "cox_baseline",
    "cox_information",
    "cox_products",
    "cox_scores",
    "cross_validate",
    "draw",
    "draw_columns",
    "draw_row_lengths",
    "factorise",
    "fit_absorbed",
    "fit_path",
    "fit_remote",
    "fit_sums",
    "gram_products",
    "grid_below",
    "hessian_norm",
    "join_classes",
    "leave_one_out",
    "loss_values",
    "model_gradient",
    "model_loss",
    "predict",
    "project",
    "prox_value",
    "row_squares",
    "row_terms",
    "score",
    "solve",
    "summarise",
    "train",
    "whitened_gram",
    "whitened_squares",
]

__version__: str

@type_check_only
class Moments(TypedDict):
    centres: Floats
    sums: Floats

@type_check_only
class DesignSummary(TypedDict):
    centres: Floats
    pass_cost: float
    gram_entry_cost: float
    precision: float

@type_check_only
class Solved(TypedDict):
    x: Floats
    duals: Floats
    converged: bool
    gap: float

@type_check_only
class JournalEntry(TypedDict):
    iteration: int
    x: Floats
    losses: int
    gradients: int
    numbers: list[tuple[str, float]]

@type_check_only
class SvmlightRows(TypedDict):
    labels: Floats
    values: Floats
    indices: NDArray[np.uint32]
    indptr: Indices
    width: int

@type_check_only
class FitSums(TypedDict):
    sums: list[float]
    precision: float
    gram: tuple[Floats, Floats] | None

@final
class Timeline:
    def __new__(
        cls,
        times: Floats,
        events: NDArray[np.bool_],
        entries: Floats | None,
        strata: NDArray[np.uint32] | None,
        is_efron: bool,
    ) -> Self: ...
    def concordance(self, scores: Floats, weights: Floats) -> tuple[float, float]: ...
    def gradient(self, scores: Floats, weights: Floats) -> tuple[float, Floats]: ...

@final
class Path:
    @property
    def alphas(self) -> list[float]: ...
    @property
    def scores(self) -> Floats: ...
    @property
    def losses(self) -> list[float]: ...
    @property
    def intercepts(self) -> list[float]: ...
    @property
    def gaps(self) -> list[float]: ...
    @property
    def iterations(self) -> list[int]: ...
    @property
    def objectives(self) -> list[float]: ...
    @property
    def scales(self) -> list[float]: ...
    def nonzeros(self, n_columns: int) -> list[int]: ...
    @property
    def stops(self) -> list[str]: ...
    @property
    def recession(self) -> list[tuple[int, float]]: ...
    @property
    def null_loss(self) -> float | None: ...
    def gram(self) -> tuple[Floats, Floats] | None: ...
    def scatter(self, index: int, out: Floats) -> None: ...

def available_cores() -> int: ...
def check_sparse(
    indptr: Indices, indices: NDArray[np.uint32], stored: int, shape: tuple[int, int]
) -> bool: ...
def predict(matrix: Matrix, coefs: Floats, out: Floats, runtime: Runtime) -> None: ...
def fit_sums(
    data: Dataset, at: Point, wanted: tuple[bool, bool], centres: Floats | None, runtime: Runtime
) -> FitSums: ...
def row_terms(data: Dataset, at: Point, runtime: Runtime) -> Floats: ...
def bordered_gram(matrix: Matrix, weights: Floats, centres: Floats, runtime: Runtime) -> Floats: ...
def gram_products(
    matrix: Matrix, weights: Floats, centres: Floats, directions: Floats, runtime: Runtime
) -> Floats: ...
def factorise(
    gram: Floats,
    centres: Floats,
    members: list[int],
    precision: float,
    products: Callable[[Floats], Floats],
) -> tuple[Floats, Floats, bool]: ...
def whitened_squares(matrix: Matrix, basis: Floats, runtime: Runtime) -> Floats: ...
def whitened_gram(
    matrix: Matrix, weights: Floats, basis: Floats, centres: Floats | None, runtime: Runtime
) -> Floats: ...
def cluster_gram(
    matrix: Matrix, scores: Floats, codes: Indices, basis: Floats, runtime: Runtime
) -> Floats: ...
def cox_baseline(
    data: Dataset, at: Point, runtime: Runtime
) -> tuple[NDArray[np.uint32], Floats, Floats]: ...
def cox_information(
    data: Dataset, at: Point, runtime: Runtime
) -> tuple[Floats, Floats, float, float]: ...
def cox_products(data: Dataset, at: Point, directions: Floats, runtime: Runtime) -> Floats: ...
def cox_scores(
    data: Dataset, at: Point, codes: Indices, basis: Floats, runtime: Runtime
) -> Floats: ...

@type_check_only
class _Demeaned(TypedDict):
    columns: Floats
    offsets: Floats
    is_kept: NDArray[np.bool_]
    rank: int

def fit_absorbed(
    data: Dataset,
    factors: Sequence[Absorbed],
    penalty: Penalty,
    alpha: float,
    demeans: bool,
    runtime: Runtime,
) -> tuple[Path, Floats, _Demeaned | None]: ...
def draw(law: Law, key: int, out: Output, runtime: Runtime) -> None: ...
def draw_row_lengths(pattern: Pattern, out: Indices, runtime: Runtime) -> None: ...
def draw_columns(
    pattern: Pattern, indptr: Indices, out: NDArray[np.uint32], runtime: Runtime
) -> None: ...
def fit_path(
    data: Dataset,
    penalty: Penalty,
    grid: Grid,
    start: Point | None,
    out: Destination,
    runtime: Runtime,
) -> Path: ...
def cross_validate(
    data: Dataset,
    candidates: Sequence[Candidate],
    validation: Validation,
    runtime: Runtime,
) -> list[Path]: ...
def leave_one_out(
    data: Dataset,
    penalty: Penalty,
    grid: Grid,
    sample_weights: Floats,
    request: str | tuple[list[int], int],
    runtime: Runtime,
) -> tuple[Path, Floats]: ...
def score(
    data: Dataset, models: FoldModels, test: Indices, metric: str, runtime: Runtime
) -> list[float]: ...
def project(norm: int, radius: float, w: Floats, out: Floats) -> bool: ...

@final
class Blocks:
    def __new__(cls, name: str, parameters: Floats, starts: Indices, lengths: Indices) -> Self: ...
    @property
    def name(self) -> str: ...

def apply_prox(
    stages: Sequence[Stage], w: Floats | None, step: float | Floats, out: Floats
) -> bool: ...
def row_squares(matrix: Matrix) -> Floats: ...
def prox_value(stages: Sequence[Stage], w: Floats) -> float: ...
def loss_values(loss: _CoreLoss, y: float, z: Sequence[float]) -> Floats: ...
def model_loss(model: ModelData, coeffs: Floats, runtime: Runtime) -> float: ...
def model_gradient(model: ModelData, coeffs: Floats, runtime: Runtime) -> tuple[float, Floats]: ...
def hessian_norm(model: ModelData, direction: Floats, point: Floats, runtime: Runtime) -> float: ...
def solve(
    model: ModelData,
    operators: Sequence[Sequence[Stage]],
    options: Options,
    start: Floats,
    journal: Journal,
    runtime: Runtime,
) -> Solved: ...
def column_densities(data: Dataset, runtime: Runtime) -> Floats: ...
def column_moments(data: Dataset, runtime: Runtime) -> Moments: ...
def summarise(data: Dataset, runtime: Runtime) -> DesignSummary: ...
def answer(data: Dataset, request: bytes, runtime: Runtime) -> Floats: ...
def fit_remote(
    summary: DataSummary, request: Request, ask: Callable[[bytes], Floats | None], runtime: Runtime
) -> Path: ...
def grid_below(grid: Grid, start: float) -> list[float]: ...
def join_classes(paths: Sequence[Path], n_columns: int) -> Path: ...

@final
class Journal:
    def __new__(cls) -> Self: ...
    def take(self) -> list[JournalEntry]: ...

@final
class Learners:
    def __new__(cls, settings: Settings, labels: list[float], width: int) -> Self: ...
    def __len__(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def intercepts(self) -> list[float]: ...
    @property
    def progressive_loss(self) -> float: ...
    @property
    def newton_columns(self) -> int: ...
    def coefs(self, out: Floats) -> None: ...
    def decide(self, matrix: Matrix) -> Floats: ...
    @staticmethod
    def accuracies(
        models: Sequence[Learners], rows: Rows, test: Indices, runtime: Runtime
    ) -> list[float]: ...
    def state(self) -> list[dict[str, float | Floats]]: ...
    def restore(self, state: list[dict[str, float | Floats]]) -> None: ...

def train(
    tasks: Sequence[tuple[Sequence[Learners], Indices | None]],
    rows: Rows,
    atomic: bool,
    kind: Literal["first", "later", "trial", "later trial"],
    runtime: Runtime,
) -> None: ...

@final
class SvmlightReader:
    def __new__(
        cls, path: str | PathLike[str], base: int, limit: int, block_bytes: int
    ) -> Self: ...
    def read(self, whole: bool, runtime: Runtime) -> SvmlightRows: ...
