"""The cache folder. It may hold the user's own files too, so each download leaves a receipt."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

_RECEIPTS = ".rustglm-downloads"
_PARTIAL = ".download-"
#: Processes may download side by side, so only one that has been silent this long is dead.
_ABANDONED_SECONDS = 3600


def _text(path: Any, name: str) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a string or a path; got {path!r}")
    if not text or "\0" in text:
        raise ValueError(f"{name} is not a valid path; got {path!r}")
    return text


def _stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _remove_abandoned(folders: Iterable[Path]) -> None:
    """Deletes those of these folders that hold the download of a killed process."""
    for folder in list(folders):
        if re.fullmatch(rf"{re.escape(_PARTIAL)}[a-z0-9_]{{8}}", folder.name):
            with suppress(OSError):
                written = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
                if time.time() - written > _ABANDONED_SECONDS:
                    shutil.rmtree(folder)


class Cache:
    def __init__(self, data_home: Any) -> None:
        if data_home is None:
            data_home = os.environ.get("TICK_DATASETS") or None
        if data_home is None:
            import pooch

            data_home = pooch.os_cache("rustglm")
        self.root = Path(_text(data_home, "data_home")).expanduser()

    def _holds(self, file: Path) -> bool:
        """Whether `file` is below the root once links are followed."""
        return Path(os.path.realpath(self.root)) in Path(os.path.realpath(file)).parents

    def file(self, dataset_path: Any) -> Path:
        text = _text(dataset_path, "dataset_path")
        # Windows' rules know both separators and drives, so they refuse what any system would.
        strict, file = PureWindowsPath(text), self.root / text
        if strict.anchor or {"..", _RECEIPTS} & set(strict.parts) or not self._holds(file):
            raise ValueError(f"dataset_path must stay inside the cache {self.root}; got {text!r}")
        if file.is_dir():
            raise ValueError(f"dataset_path must name a file; {file} is a folder")
        if file.exists() and not file.is_file():
            raise ValueError(f"dataset_path must name a regular file; {file} is a pipe or a device")
        return file

    def name(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def _receipt(self, file: Path) -> Path:
        return self.root / _RECEIPTS / self.name(file)

    @contextmanager
    def partial(self, file: Path) -> Iterator[Path]:
        """Where to download `file`: under its own name, in a hidden folder beside it."""
        file.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(file.parent.glob(f"{_PARTIAL}*"))
        with TemporaryDirectory(dir=file.parent, prefix=_PARTIAL) as folder:
            yield Path(folder, file.name)

    def store(self, download: Path, file: Path) -> None:
        """Moves `download` into place in one step, so that no reader sees part of it."""
        receipt = self._receipt(file)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_text(_stamp(download))
        os.replace(download, file)

    def remove(self, file: Path) -> None:
        """Deletes a file, and the folders below the root that this leaves empty."""
        if not (file.is_file() and self._holds(file)):
            return
        file.unlink()
        with suppress(OSError):
            for folder in file.relative_to(self.root).parents[:-1]:
                (self.root / folder).rmdir()

    def forget(self, file: Path) -> None:
        self.remove(self._receipt(file))

    def clear(self) -> None:
        """Deletes the downloads that nobody has changed since."""
        _remove_abandoned(self.root.rglob(f"{_PARTIAL}*"))
        receipts = self.root / _RECEIPTS
        for receipt in [path for path in receipts.rglob("*") if path.is_file()]:
            file = self.root / receipt.relative_to(receipts)
            if file.is_file() and receipt.read_bytes() == _stamp(file).encode():
                self.remove(file)
            self.forget(file)
