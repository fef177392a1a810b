"""One-hot encoding of binned and categorical columns."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import check_is_fitted

from .._input.checks import Floats, count, flag, one_of
from .._input.frames import validate_columns
from .._storage import Schema
from .._tick.described import Described
from ._blocks import Bins, Categories, as_numbers
from ._columns import Column, as_table, column_keys, columns, holds_codes

#: Edges take 8 bytes each, for every column.
_MOST_CUTS = 2**24


def _looks_continuous(column: Column, key: Hashable) -> bool:
    try:
        values = as_numbers(column, key)
    except ValueError:
        return False
    most_categories = min(15, len(values) / 2)
    # The first rows usually settle it, without a sort of the whole column.
    return any(len(np.unique(part)) > most_categories for part in (values[:256], values))


def _named_continuous(key: Hashable) -> bool:
    if not str(key).endswith((":continuous", ":discrete")):
        raise ValueError(
            "with detect_column_type='column_names', each name in X must end in ':continuous' "
            f"or ':discrete'; got {key!r}"
        )
    return str(key).endswith(":continuous")


class FeaturesBinarizer(Described, TransformerMixin, BaseEstimator):
    """Turns each column into a block of 0/1 columns: one for each bin, or each distinct value.

    A column's key is its name in a data frame, else "0", "1" and so on. A category that `fit`
    did not meet, or a value outside given edges, gets a block of zeros. Missing values are refused.

    Parameters
    ----------
    method : {"quantile", "linspace", "given"}
        Cuts continuous columns at evenly spaced quantiles, at evenly spaced values, or at
        `bins_boundaries`. Bins are closed on the right, and computed outer edges are infinite.
    n_cuts : int
        A column gets `n_cuts` + 1 bins, or fewer where cuts coincide.
    detect_column_type : {"auto", "column_names"}
        With "auto", a column of numbers is continuous if it has more than min(15, n / 2)
        distinct values. Categorical columns are discrete, and so are codes in text, such as
        "00012". With "column_names", each name ends in ":continuous" or ":discrete".
    remove_first : bool
        Drops the first column of each block.
    bins_boundaries : dict, optional
        For "given": the increasing edges of each continuous column, by key.

    Attributes
    ----------
    blocks_start, blocks_length
        Where each column's block lies in the output.
    boundaries, feature_type, mapper
        By key: the edges, the type of column, and the number of each category.
    """

    _schema = Schema(("_blocks", "_dropped", "n_features_in_", "feature_names_in_"))

    def __init__(
        self,
        method: str = "quantile",
        n_cuts: int = 10,
        detect_column_type: str = "auto",
        remove_first: bool = False,
        bins_boundaries: Mapping[Any, Any] | None = None,
    ) -> None:
        self.method, self.n_cuts, self.detect_column_type = method, n_cuts, detect_column_type
        self.remove_first, self.bins_boundaries = remove_first, bins_boundaries

    # tick has one name for the argument and for the fitted edges. `get_params` gives the argument,
    # so that a clone learns nothing from this fit.
    @property
    def bins_boundaries(self) -> Any:
        """The edges that were given; if none were, those that `fit` found."""
        given = self.__dict__["bins_boundaries"]
        return self.boundaries if given is None and self.__sklearn_is_fitted__() else given

    @bins_boundaries.setter
    def bins_boundaries(self, edges: Any) -> None:
        self.__dict__["bins_boundaries"] = edges

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {**super().get_params(deep), "bins_boundaries": self.__dict__["bins_boundaries"]}

    def _description(self) -> dict[str, Any]:
        given = self.__dict__["bins_boundaries"]
        if isinstance(given, Mapping):
            given = {str(key): edges for key, edges in given.items()}
        return super()._description() | {"bins_boundaries": given}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_blocks")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def reset(self) -> None:
        """Forgets the fit."""
        for name in "_blocks", "_dropped", "n_features_in_", "feature_names_in_":
            self.__dict__.pop(name, None)

    def _is_continuous(self, table: Any, column: Column, key: Hashable) -> bool:
        if self.detect_column_type == "column_names":
            return _named_continuous(key)
        has_edges = self.method == "given" and key in self.bins_boundaries
        return _looks_continuous(column, key) and (has_edges or not holds_codes(table, key, column))

    def _block(self, table: Any, column: Column, key: Hashable) -> Bins | Categories:
        if not self._is_continuous(table, column, key):
            return Categories(column)
        values = as_numbers(column, key)
        if self.method != "given":
            return Bins.fitted(values, key, self.method, int(self.n_cuts))
        if key not in self.bins_boundaries:
            raise ValueError(f"bins_boundaries has no edges for the continuous column {key!r}")
        return Bins(self.bins_boundaries[key], key)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds each column's bins or categories. `y` is ignored."""
        self.reset()
        one_of(self.method, "method", ["quantile", "linspace", "given"])
        one_of(self.detect_column_type, "detect_column_type", ["auto", "column_names"])
        count(self.n_cuts, "n_cuts", _MOST_CUTS)
        if self.method == "given" and not isinstance(self.bins_boundaries, Mapping):
            raise ValueError("with method='given', bins_boundaries must be a dict of edges")
        self._dropped = int(flag(self.remove_first, "remove_first"))
        table = as_table(X)
        validate_columns(self, table, reset=True)
        keyed = zip(column_keys(table), columns(table), strict=True)
        self._blocks = {key: self._block(table, column, key) for key, column in keyed}
        return self

    def transform(self, X: Any) -> Any:
        """The blocks side by side, as a float64 CSR matrix."""
        blocks, table = self._fitted_blocks(), as_table(X)
        validate_columns(self, table, reset=False)
        n, width = table.shape[0], sum(self.blocks_length)
        index_type = np.int32 if max(width, n * len(blocks)) < 2**31 else np.int64
        by_column: NDArray[np.signedinteger[Any]] = np.empty((len(blocks), n), index_type)
        parts = by_column, blocks.values(), columns(table), self.blocks_start
        for out, block, column, start in zip(*parts, strict=True):
            codes = block.codes(column) - self._dropped
            out[:] = np.where(codes < 0, -1, codes + start)
        indptr = np.r_[0, np.cumsum((by_column >= 0).sum(axis=0))].astype(index_type)
        indices = by_column.T.ravel()
        if indptr[-1] < indices.size:
            indices = indices[indices >= 0]
        return sparse.csr_matrix((np.ones(len(indices)), indices, indptr), shape=(n, width))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """A name for each output column, such as "age=(30.0, 40.0]" or "colour=red"."""
        blocks = self._fitted_blocks()
        keys = list(blocks if input_features is None else input_features)
        if len(keys) != len(blocks) or keys != list(getattr(self, "feature_names_in_", keys)):
            raise ValueError(f"input_features must name the columns that were fitted; got {keys}")
        named = zip(keys, blocks.values(), strict=True)
        names = [f"{key}={name}" for key, block in named for name in block.names()[self._dropped :]]
        return np.array(names, object)

    def _fitted_blocks(self) -> dict[Hashable, Bins | Categories]:
        check_is_fitted(self)
        return self._blocks

    @property
    def blocks_length(self) -> list[int]:
        """The number of output columns of each input column."""
        return [len(block) - self._dropped for block in self._fitted_blocks().values()]

    @property
    def blocks_start(self) -> NDArray[np.intp]:
        """The first output column of each input column."""
        return np.cumsum([0, *self.blocks_length[:-1]], dtype=np.intp)

    @property
    def boundaries(self) -> dict[Hashable, Floats]:
        """The edges of each continuous column."""
        blocks = self._fitted_blocks().items()
        return {key: block.edges for key, block in blocks if isinstance(block, Bins)}

    @property
    def feature_type(self) -> dict[Hashable, str]:
        """Whether each column is "continuous" or "discrete". Empty before `fit`."""
        return {key: block.kind for key, block in getattr(self, "_blocks", {}).items()}

    @property
    def mapper(self) -> dict[Hashable, dict[Any, int]]:
        """The number of each category of each discrete column. Empty before `fit`."""
        blocks = getattr(self, "_blocks", {}).items()
        return {key: block.mapping for key, block in blocks if isinstance(block, Categories)}

    @property
    def one_hot_encoder(self) -> Any:
        """An encoder that turns the numbers of bins and categories into the same output."""
        if not self.__sklearn_is_fitted__():
            return OneHotEncoder()
        codes = [np.arange(len(block)) for block in self._blocks.values()]
        encoder = OneHotEncoder(categories=codes, drop="first" if self._dropped else None)
        return encoder.fit(np.zeros((1, len(codes)), np.intp))
