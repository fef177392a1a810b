"""A ZIP archive of a JSON header and numbered arrays. Sizes are checked before memory is taken."""

import io
import json
import math
import os
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_HEADER = "model.json"
#: The most that a member can grow under each method; deflate codes at most 258 bytes in 2 bits.
#: zipfile expands its other methods without any limit on the output.
_MOST_GROWTH = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
#: Any member may grow this many times, and all of them together by `_SPARE_BYTES` more.
_USUAL_GROWTH, _SPARE_BYTES = 100, 2**24
#: Holds any header of an array that NumPy reads, which is at most 10,000 characters.
_ARRAY_HEADER_BYTES = 2**16


def write_archive(file: IO[bytes], header: dict[str, Any], arrays: list[Any]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_HEADER, json.dumps(header, separators=(",", ":")))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


class Archive:
    """Gives each member once. zipfile verifies a member's checksum as its last byte is read."""

    def __init__(self, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)
        self._zip = zipfile.ZipFile(file)
        self._unread = {member.filename: member for member in self._zip.infolist()}
        self._spare_bytes = _SPARE_BYTES
        if sum(member.compress_size for member in self._unread.values()) > size:
            raise ValueError("its members claim more bytes than it has")

    def _take(self, name: str) -> zipfile.ZipInfo:
        member = self._unread.pop(name, None)
        if member is None:
            raise ValueError(f"{name} is missing, or is used twice")
        if member.compress_type not in _MOST_GROWTH:
            raise ValueError(f"{name} is neither stored nor deflated")
        if member.file_size > _MOST_GROWTH[member.compress_type] * member.compress_size:
            raise ValueError(f"{name} claims more bytes than it has")
        return member

    def _limit_growth(self, member: zipfile.ZipInfo) -> None:
        self._spare_bytes -= max(0, member.file_size - _USUAL_GROWTH * member.compress_size)
        if self._spare_bytes < 0:
            raise ValueError(f"{member.filename} would inflate to {member.file_size} bytes")

    def header(self) -> Any:
        member = self._take(_HEADER)
        self._limit_growth(member)
        with self._zip.open(member) as stream:
            # Without a count, zipfile inflates all that is there before it cuts it to size.
            return json.loads(stream.read(member.file_size))

    def array(self, number: int, width: int | None) -> NDArray[Any]:
        """`width` is the number of columns of the model that holds the array, if it states one."""
        member = self._take(f"{number}.npy")
        with self._zip.open(member) as stream:
            start = io.BytesIO(stream.read(_ARRAY_HEADER_BYTES))
        # Version 3 differs from 2 only in how the names of fields are encoded.
        short = npy.read_magic(start) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(start)
        if start.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} is not the size of its array")
        if not (dtype.kind == "f" and _spans_columns(shape, width)):
            self._limit_growth(member)
        with self._zip.open(member) as stream:
            return npy.read_array(stream, allow_pickle=False)


def _spans_columns(shape: tuple[int, ...], width: int | None) -> bool:
    """Whether these may be coefficients, which can be nearly all zeros and deflate to nothing."""
    if width is None:
        # A path states no width.
        return len(shape) > 1
    # A solver's iterates end with the intercept.
    return shape[-1:] in ((width,), (width + 1,))
