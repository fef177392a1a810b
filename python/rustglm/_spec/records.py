"""Records that the core reads by their fields' names, in src/bindings."""

from typing import NamedTuple

from .._input.checks import Floats, Indices
from .options import FitOptions


class Outputs(NamedTuple):
    """The linear predictions that each row has."""

    size: int = 1
    #: Whether several share one loss, as in the multinomial. If not, each is a fit of its own.
    joint: bool = False
    #: Whether they are those of several targets, and not of classes.
    are_targets: bool = False

    @property
    def n_fits(self) -> int:
        return 1 if self.joint else self.size

    @property
    def in_a_group(self) -> int:
        """How many of them a group of columns spans."""
        return self.size if self.joint or self.are_targets else 1

    def n_coefficients(self, n_columns: int) -> int:
        """With several outputs, each one's intercept counts as a coefficient."""
        return n_columns if self.size == 1 else self.size * (n_columns + 1)


class Point(NamedTuple):
    """One model, laid out as in `coefficients.flattened`."""

    coef: Floats
    intercept: float


class Blocks(NamedTuple):
    """One norm, on each of some blocks of columns."""

    norm: str
    parameters: Floats
    #: Those of the first block, then those of the second, and so on.
    columns: Indices
    lengths: Indices
    weights: Floats
    joins_classes: bool = False
    #: Whether `standardize` scales these columns.
    standardizes: bool = True


class Penalty(NamedTuple):
    #: Of the elastic net on the columns that are in no block; None leaves them unpenalised.
    l1_ratio: float | None
    factors: Floats | None = None
    bounds: tuple[Floats, Floats] | None = None
    standardize: bool = False
    blocks: tuple[Blocks, ...] = ()
    #: The `l1_ratio` to report.
    mix: float = 0.0

    @property
    def joins_outputs(self) -> bool:
        return any(own.joins_classes and len(own.lengths) for own in self.blocks)


class AutoGrid(NamedTuple):
    """Alphas that fall geometrically from alpha_max to `min_ratio` times it."""

    size: int
    min_ratio: float


#: Given values never rise.
Grid = Floats | AutoGrid


class Destination(NamedTuple):
    """The k-th alpha's coefficients go to the row `places[k]` of `coefs`, which holds zeros."""

    coefs: Floats
    places: list[int]


class Candidate(NamedTuple):
    """One penalty of a cross-validation."""

    penalty: Penalty
    grid: Grid
    #: Empty, or the warm start on all rows and then that of each fold.
    starts: list[Point]


class Split(NamedTuple):
    train: Indices
    test: Indices
    #: Empty for a regression.
    class_weights: list[float]


class Validation(NamedTuple):
    splits: list[Split]
    #: Before class weights, which training has and scoring does not.
    sample_weights: Floats
    #: None leaves the scoring to Python.
    metric: str | None
    #: The relaxed lasso's that are below 1.
    gammas: tuple[float, ...]
    #: Whether the folds' paths keep all their coefficients.
    keeps_folds: bool


class FoldModels(NamedTuple):
    """Models to score on one fold's test rows. `coefs` has a row for each."""

    fold: int
    coefs: Floats
    intercepts: list[float]


class DataSummary(NamedTuple):
    """What the core knows of a fit on partitions before its first request."""

    options: FitOptions
    n_rows: int
    n_partitions: int
    #: In nanoseconds, summed over the partitions.
    pass_cost: float
    gram_entry_cost: float
    #: The relative rounding error of X's entries.
    precision: float
    centres: list[float]
    #: The weighted means of y and of the offset.
    target: float
    offset: float | None
    #: Each class's share of the weight in a multinomial; otherwise empty.
    frequencies: list[float]
