"""Data drawn from linear, logistic and Poisson models."""

import time
import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._backends.predict import linear_predictions
from .._input.checks import (
    Floats,
    check_seed,
    count,
    finite_values,
    fixed_seed,
    float_type,
    number,
    one_of,
    refuse_where,
    vector,
)
from .._input.matrices import MOST_ROWS, as_matrix
from .._storage import Schema
from .._tick.described import Described, timestamp
from ..simulation import features_normal_cov_toeplitz, features_normal_cov_uniform
from ..simulation._draw import Law, Output, draw
from ..simulation._features import correlation
from ..simulation._scaling import SCALINGS, scaled

_FEATURES_TYPES = ("cov_toeplitz", "cov_uniform", "given")


def _option(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """As in tick, an unknown string stands for the default, which is the first choice."""
    try:
        return one_of(value, name, choices)
    except ValueError as error:
        if not isinstance(value, str):
            raise
        warnings.warn(f"{error}, so {choices[0]!r} is used", stacklevel=4)
        return choices[0]


def _checked_features(features: Any) -> Any:
    """A finite float array or canonical CSR, which may share memory with `features`."""
    try:
        matrix = as_matrix(features)
    except (TypeError, ValueError) as error:
        raise ValueError(f"features is not a valid matrix X: {error}") from None
    if not np.isfinite(matrix.values).all():
        raise ValueError("features must not contain NaN or infinity")
    X = matrix.as_array()
    keeps_type = matrix.structure is None or isinstance(features, sparse.sparray)
    return X if keeps_type else sparse.csr_matrix(X)


class _Simulator(Described, ABC):
    _schema = Schema(("_given", "_features", "labels", "time_start", "time_elapsed", "time_end"))
    _shown = ("n_features", "time_start", "time_elapsed", "time_end")

    def __init__(
        self,
        weights: Any,
        intercept: float | None = None,
        features: Any = None,
        n_samples: int = 200,
        features_type: str = "cov_toeplitz",
        cov_corr: float = 0.5,
        features_scaling: str = "none",
        seed: int | None = None,
        verbose: bool = True,
        dtype: Any = "float64",
    ) -> None:
        self.weights, self.intercept, self.n_samples = weights, intercept, n_samples
        self.features_type, self.cov_corr = features_type, cov_corr
        self.features_scaling, self.seed = features_scaling, seed
        self.verbose, self.dtype = verbose, dtype
        self.features = features
        self.labels: Output | None = None
        self.time_start: str | None = None
        self.time_elapsed: float | None = None
        self.time_end: str | None = None
        self._check()

    def _construct(self, attributes: dict[str, Any]) -> None:
        given = attributes["features_type"] == "given"
        super()._construct(attributes | {"features": attributes["_given"] if given else None})

    @property
    def features(self) -> Any:
        """The last simulation's features; before one, those given. Assign to give others."""
        return self._features

    @features.setter
    def features(self, features: Any) -> None:
        # The unscaled matrix is kept, so that each simulation starts from the same one.
        self._given = self._features = None if features is None else _checked_features(features)
        if features is not None:
            self.features_type = "given"

    @property
    def n_features(self) -> int:
        """The length of `weights`."""
        return len(self.weights)

    def _check(self) -> None:
        """Runs again at each simulation, because any attribute may have been assigned to."""
        self.weights = finite_values(self.weights, "weights")
        if self.intercept is not None:
            self.intercept = float(vector(self.intercept, "intercept", 1)[0])
        self.n_samples = count(self.n_samples, "n_samples", MOST_ROWS)
        self.features_type = _option(self.features_type, "features_type", _FEATURES_TYPES)
        self.features_scaling = _option(self.features_scaling, "features_scaling", SCALINGS)
        self.cov_corr, self.dtype = correlation(self.cov_corr), float_type(self.dtype)
        check_seed(self.seed)
        if self.features_type != "given":
            return
        if self._given is None:
            raise ValueError("features_type is 'given', but features is None")
        if self._given.shape != (self.n_samples, self.n_features):
            raise ValueError(
                f"features has shape {self._given.shape}, but n_samples is {self.n_samples} and "
                f"weights has {self.n_features} entries"
            )
        self.dtype = self._given.dtype.name

    def _unscaled_features(self, seed: int) -> Any:
        shape = self.n_samples, self.n_features
        if self.features_type == "cov_toeplitz":
            return features_normal_cov_toeplitz(*shape, self.cov_corr, self.dtype, seed)
        if self.features_type == "cov_uniform":
            return features_normal_cov_uniform(*shape, self.dtype, seed)
        return self._given

    @abstractmethod
    def _law(self, z: Floats) -> Law:
        """The labels' distribution, given the linear predictions."""

    def simulate(self) -> tuple[Any, Output]:
        """Draws (features, labels), and keeps them under those names.

        With a seed, each call gives the same data.
        """
        self._check()
        start, clock, seed = timestamp(), time.perf_counter(), fixed_seed(self.seed)
        features = scaled(self._unscaled_features(seed), self.features_scaling)
        matrix, intercept = as_matrix(features), self.intercept or 0.0
        try:
            with np.errstate(over="raise"):
                z = linear_predictions(matrix, self.weights, intercept, n_jobs=None)
        except (ValueError, FloatingPointError) as error:
            raise ValueError(f"features @ weights + intercept is not finite: {error}") from None
        labels = draw(self._law(z[0]), (self.n_samples,), self.dtype, seed)
        if not np.isfinite(labels).all():
            raise ValueError(f"labels overflow {self.dtype}: lower weights, intercept or std")
        self._features, self.labels = features, labels
        self.time_start, self.time_end = start, timestamp()
        self.time_elapsed = time.perf_counter() - clock
        if self.verbose:
            print(f"{self.name} drew {self.n_samples} samples in {self.time_elapsed:.2g} s")
        return features, labels


class SimuLinReg(_Simulator):
    """Labels z + std * noise, with z = features @ weights + intercept and standard normal noise.

    Parameters
    ----------
    weights : array of shape (n_features,)
    intercept : float, optional
    features : array or sparse matrix of shape (n_samples, n_features), optional
        Used in place of random features, and never written to. It decides `dtype`.
    n_samples : int
    std : float
    features_type : {"cov_toeplitz", "cov_uniform", "given"}
        See `features_normal_cov_toeplitz` and `features_normal_cov_uniform` in
        `rustglm.simulation`. Passing `features` makes it "given".
    cov_corr : float
        The correlation of neighbouring columns, for "cov_toeplitz".
    features_scaling : {"none", "standard", "min-max", "norm"}
        Before labels are drawn, each column gets mean 0 and deviation 1, the range [0, 1], or
        Euclidean norm 1. Sparse features allow "none" and "norm".
    seed : int, optional
        If None or negative, each simulation draws a seed from NumPy's global state.
    verbose : bool
        Prints a line for each simulation.
    dtype : {"float64", "float32"}
    """

    def __init__(
        self,
        weights: Any,
        intercept: float | None = None,
        features: Any = None,
        n_samples: int = 200,
        std: float = 1.0,
        features_type: str = "cov_toeplitz",
        cov_corr: float = 0.5,
        features_scaling: str = "none",
        seed: int | None = None,
        verbose: bool = True,
        dtype: Any = "float64",
    ) -> None:
        self.std = std
        rest = features_type, cov_corr, features_scaling, seed, verbose, dtype
        super().__init__(weights, intercept, features, n_samples, *rest)

    def _check(self) -> None:
        super()._check()
        self.std = number(self.std, "std")

    def _law(self, z: Floats) -> Law:
        return Law("normal", self.std, predictions=z)


class SimuLogReg(_Simulator):
    """Labels 1 with probability sigmoid(features @ weights + intercept), else -1.

    The parameters are those of `SimuLinReg`, less `std`.
    """

    @staticmethod
    def sigmoid(t: Any) -> Any:
        """1 / (1 + exp(-t)), without overflow."""
        return expit(t)

    def _law(self, z: Floats) -> Law:
        return Law("signs", predictions=z)


class SimuPoisReg(_Simulator):
    """Poisson labels whose rate depends on z = features @ weights + intercept.

    The parameters are those of `SimuLinReg`, with `link` in place of `std`.

    Parameters
    ----------
    link : {"exponential", "identity"}
        The rate is exp(z); or z, which must then be positive.
    """

    def __init__(
        self,
        weights: Any,
        intercept: float | None = None,
        features: Any = None,
        n_samples: int = 200,
        link: str = "exponential",
        features_type: str = "cov_toeplitz",
        cov_corr: float = 0.5,
        features_scaling: str = "none",
        seed: int | None = None,
        verbose: bool = True,
        dtype: Any = "float64",
    ) -> None:
        self.link = link
        rest = features_type, cov_corr, features_scaling, seed, verbose, dtype
        super().__init__(weights, intercept, features, n_samples, *rest)

    def _check(self) -> None:
        super()._check()
        self.link = _option(self.link, "link", ("exponential", "identity"))

    def _law(self, z: Floats) -> Law:
        if self.link == "identity":
            rule = "(features @ weights + intercept) must be positive under link='identity'"
            refuse_where(z <= 0, z, "rate", rule)
            return Law("counts", predictions=z)
        # The core refuses a rate that is too large, infinity included.
        with np.errstate(over="ignore"):
            return Law("counts", predictions=np.exp(z))
