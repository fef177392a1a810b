"""Saved models: a ZIP archive of JSON and NumPy arrays, with no pickle. See docs/file-format.md."""

import os
from typing import IO, Any

from .archive import Archive, write_archive
from .classes import INTERNAL, publish
from .files import refuse_special_file, remove_partial_files, replacing
from .migrations import NewerVersionError
from .nodes import decode, encode
from .schema import Schema, Stored

__all__ = ["INTERNAL", "Saveable", "Schema", "Stored", "load", "publish", "remove_partial_files"]

FORMAT, VERSION = "rustglm-model", 2


class Saveable(Stored):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes this object to a file that `rustglm.load` reads.

        An existing file is replaced only once the new one is on disk and has been read back.
        """
        with replacing(path) as file:
            _write(file, self)
            try:
                _read(file)
            except (MemoryError, OSError):
                raise
            except Exception as error:
                raise TypeError(f"the model is not saved, as it would not load: {error}") from error


def _write(file: IO[bytes], model: Stored) -> None:
    arrays: list[Any] = []
    header = {"format": FORMAT, "version": VERSION, "model": encode(model, arrays, "the model")}
    write_archive(file, header, arrays)


def _read(file: IO[bytes]) -> Any:
    archive = Archive(file)
    header = archive.header()
    if header["format"] != FORMAT:
        raise ValueError("it has another format")
    if header["version"] > VERSION:
        raise NewerVersionError(f"it has format version {header['version']}")
    return decode(header["model"], archive, None)


def load(path: str | os.PathLike[str]) -> Any:
    """Reads what `save` wrote. Nothing in the file is run as code."""
    refuse_special_file(path)
    with open(path, "rb") as file:
        try:
            return _read(file)
        except (MemoryError, ImportError):
            raise
        except NewerVersionError as error:
            raise ValueError(f"{path} cannot be loaded: {error}") from None
        except Exception as error:
            raise ValueError(f"{path} is not a rustglm model, or is damaged: {error!r}") from error
