"""Downloading, loading and deleting cached data sets."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .._input.checks import count
from .._input.matrices import MOST_COLUMNS
from ._cache import Cache
from ._formats import UnreadableError, read, with_width

__all__ = [
    "BASE_URL",
    "clear_data_home",
    "clear_dataset",
    "fetch_tick_dataset",
    "get_data_home",
    "load_dataset",
]

#: A data set's address is this, followed by its path.
BASE_URL = "https://raw.githubusercontent.com/X-DataInitiative/tick-datasets/master/"

_Path = str | os.PathLike[str]


def _width(n_features: Any) -> int | None:
    return None if n_features is None else count(n_features, "n_features", MOST_COLUMNS)


def _download(cache: Cache, file: Path, verbose: bool) -> Any:
    """The file enters the cache only once it has been read without error."""
    import pooch

    url = BASE_URL + quote(cache.name(file))
    with cache.partial(file) as download:
        pooch.HTTPDownloader(progressbar=bool(verbose), chunk_size=1 << 16)(url, download, None)
        content = read(download, url)
        cache.store(download, file)
    return content


def fetch_tick_dataset(
    dataset_path: _Path,
    data_home: _Path | None = None,
    n_features: int | None = None,
    verbose: bool = True,
) -> Any:
    """Loads a data set, after downloading it if the cache has no readable copy.

    Parameters
    ----------
    dataset_path : str
        Its path in the tick-datasets repository, such as "binary/adult/adult.trn.bz2".
    data_home : str, optional
        The cache; see `get_data_home`.
    n_features : int, optional
        The width of svmlight data; by default, up to the last column used.
    verbose : bool
        Shows the download's progress.

    Returns
    -------
    For ".npz", the only array, or else a list of (name, array); nothing is ever unpickled. Any
    other file is svmlight, and gives (X, y) as a float64 CSR matrix and a vector.

    Raises
    ------
    OSError
        If the download fails. No cached file is changed.
    """
    cache, width = Cache(data_home), _width(n_features)
    file = cache.file(dataset_path)
    try:
        content = read(file, str(file)) if file.exists() else _download(cache, file, verbose)
    except UnreadableError:
        if not file.exists():
            raise
        content = _download(cache, file, verbose)
    return with_width(content, width)


def load_dataset(
    dataset_path: _Path, data_home: _Path | None = None, n_features: int | None = None
) -> Any:
    """As `fetch_tick_dataset`, from the cache alone."""
    file, width = Cache(data_home).file(dataset_path), _width(n_features)
    return with_width(read(file, str(file)), width)


def get_data_home(data_home: _Path | None = None) -> str:
    """The cache folder, which is created if it is absent.

    It is `data_home`, else the variable TICK_DATASETS, else "rustglm" in the user's cache folder.
    """
    root = Cache(data_home).root
    root.mkdir(parents=True, exist_ok=True)
    return str(root)


def clear_dataset(dataset_path: _Path, data_home: _Path | None = None) -> None:
    """Deletes one file from the cache, if it is there."""
    cache = Cache(data_home)
    file = cache.file(dataset_path)
    cache.remove(file)
    cache.forget(file)


def clear_data_home(data_home: _Path | None = None) -> None:
    """Deletes what rustglm has downloaded into the cache. Other and edited files stay."""
    Cache(data_home).clear()
