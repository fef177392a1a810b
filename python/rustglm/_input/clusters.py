"""The `clusters` argument of a fit: one or two columns of labels."""

from typing import Any

import numpy as np

from .checks import Indices, is_masked, refuse_dask
from .frames import check_aligned, column_keys
from .targets import as_labels


def _columns(clusters: Any) -> list[Any]:
    if (keys := column_keys(clusters)) is not None:
        return [clusters[key] for key in keys]
    if isinstance(clusters, tuple | list) and len(clusters) in (1, 2) and np.ndim(clusters[0]):
        return list(clusters)
    labels = as_labels(clusters)
    return list(labels.T) if labels.ndim == 2 else [labels]


def _codes(column: Any, n_rows: int) -> Indices:
    import pandas

    labels = column if isinstance(column, pandas.Series) else as_labels(column)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"clusters must have a label for each of the {n_rows} rows; got shape {labels.shape}"
        )
    codes = pandas.factorize(labels)[0]
    if (missing := codes < 0).any():
        raise ValueError(f"clusters has no label in row {missing.argmax()}")
    return np.asarray(codes, np.intp).view(np.uintp)


def cluster_codes(clusters: Any, X: Any, n_rows: int) -> list[Indices]:
    """For each column, the number of each row's cluster."""
    refuse_dask(clusters, "clusters")
    if is_masked(clusters):
        raise ValueError("clusters has masked entries; give every row a label")
    columns = _columns(clusters)
    if len(columns) not in (1, 2):
        raise ValueError(f"clusters must have one or two columns; got {len(columns)}")
    for each in clusters, *columns:
        check_aligned(X, clusters=each)
    return [_codes(column, n_rows) for column in columns]


def crossed(first: Indices, second: Indices) -> Indices:
    """The codes of the pairs that occur."""
    pairs = first * (second.max() + np.uintp(1)) + second
    return np.unique(pairs, return_inverse=True)[1].astype(np.uintp)
