"""Replacing a file in one step, so that a crash leaves the old one or the new one."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO
from uuid import uuid4

#: A partial file's name is 42 bytes longer than its stem, and eCryptfs allows only 143 in all.
_LONGEST_STEM = 100


def refuse_special_file(path: str | os.PathLike[str]) -> None:
    """Opening a pipe or a device may block for ever, and a rename would destroy it."""
    if os.path.isdir(path):
        raise IsADirectoryError(f"path must name a file; {os.fspath(path)!r} is a folder")
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(
            f"path must name a regular file; {os.fspath(path)!r} is a pipe, a socket or a device"
        )


def _stem(target: Path) -> str:
    name = os.fsencode(target.name)
    return target.name if len(name) <= _LONGEST_STEM else sha256(name).hexdigest()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A hidden partial file beside `path`, which takes its place unless the block raises."""
    refuse_special_file(path)
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"the folder of {os.fspath(path)!r} does not exist")
    partial = target.with_name(f".{_stem(target)}.{uuid4().hex}.partial")
    try:
        with partial.open("x+b") as file:
            # Before the first byte, so that a private model is never readable by others.
            with suppress(FileNotFoundError):
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(path: str | os.PathLike[str]) -> None:
    """Deletes what killed writers of `path` left behind. No other writer may be at work on it."""
    target = Path(path).resolve()
    # Release 0.1 used the whole name as the stem, however long.
    stems = "|".join(map(re.escape, (_stem(target), target.name)))
    pattern = re.compile(rf"\.(?:{stems})\.[0-9a-f]{{32}}\.partial")
    for file in target.parent.iterdir():
        if pattern.fullmatch(file.name):
            # Another user's file in a shared folder is no reason to stop.
            with suppress(OSError):
                file.unlink()
