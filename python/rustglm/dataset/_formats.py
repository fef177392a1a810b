"""Reading a data set's file."""

import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from numpy.lib.npyio import NpzFile


class UnreadableError(ValueError):
    """The file is there, but its content is not a data set."""


def _arrays(file: Path) -> Any:
    with file.open("rb") as stream, NpzFile(stream, allow_pickle=False) as archive:
        items = list(archive.items())
    return items[0][1] if len(items) == 1 else items


def _svmlight(file: Path) -> Any:
    # This reader guesses whether indices start at 0 or at 1, and the published files differ.
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(str(file))
    if not len(y):
        raise ValueError("it has no rows")
    return X, y


def read(file: Path, source: str) -> Any:
    """The content of `file`. Errors call it `source`."""
    try:
        return _arrays(file) if file.suffix == ".npz" else _svmlight(file)
    except (ValueError, OverflowError, EOFError, OSError, BadZipFile, zlib.error) as error:
        # Decompressors report bad data as an OSError with no number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise UnreadableError(f"{source} is not a readable data set: {error}") from None


def with_width(content: Any, n_features: int | None) -> Any:
    """Pads svmlight data with empty columns. Arrays stay as they are."""
    if n_features is not None and isinstance(content, tuple):
        n, d = content[0].shape
        if n_features < d:
            raise ValueError(f"n_features is {n_features}, but the data set has {d} features")
        content[0].resize(n, n_features)
    return content
