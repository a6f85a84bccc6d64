"""The two places where `zipfile` works without a bound: its list of files, and bzip2 or LZMA."""

import bz2
import copy
import io
import lzma
import os
import struct
import zipfile
import zlib
from typing import IO, Any, cast

from callboard.common import limits

_ENTRY, _END, _ZIP64_END, _ZIP64_LOCATOR = b"PK\1\2", b"PK\5\6", b"PK\6\6", b"PK\6\7"
_END_BYTES, _ZIP64_END_BYTES, _LOCATOR_BYTES = 22, 56, 20
_TAIL_BYTES = _ZIP64_END_BYTES + _LOCATOR_BYTES + _END_BYTES + 0x10000  # with any comment
_PIECE_BYTES = 64 * limits.KIB


def count_entries(file: IO[bytes], enough: int) -> int:
    """Of a zip, or a number above `enough`. Not the count that it states, which may be wrong."""
    start, end = _directory(file)
    count = 0
    for at in range(start, end, _PIECE_BYTES):
        file.seek(at)
        count += file.read(min(_PIECE_BYTES + len(_ENTRY) - 1, end - at)).count(_ENTRY)
        if count > enough:
            break
    return count


def _directory(file: IO[bytes]) -> tuple[int, int]:
    """Where the list of files starts and ends."""
    offset = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    tail = file.read()
    end = tail.rindex(_END, 0, len(tail) - _END_BYTES + len(_END))
    (size,) = struct.unpack_from("<I", tail, end + 12)
    longer = end - _LOCATOR_BYTES - _ZIP64_END_BYTES
    if end >= _LOCATOR_BYTES and tail.startswith(_ZIP64_LOCATOR, end - _LOCATOR_BYTES):
        if longer < 0 or not tail.startswith(_ZIP64_END, longer):
            raise ValueError("its zip64 record is missing")
        end, (size,) = longer, struct.unpack_from("<Q", tail, longer + 40)
    return max(0, offset + end - size), offset + end


def open_member(zipped: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        return zipped.open(info)
    packed = copy.copy(info)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, info.compress_size
    del packed.CRC
    return cast(IO[bytes], _Expanding(zipped.open(packed), info))


class _Expanding(io.RawIOBase):
    """Expands no more than is asked for. A few KiB of bzip2 can hold gigabytes."""

    def __init__(self, packed: IO[bytes], info: zipfile.ZipInfo) -> None:
        self._packed, self._info = packed, info
        self._left, self._crc = info.file_size, 0
        is_bzip2 = info.compress_type == zipfile.ZIP_BZIP2
        self._expander = bz2.BZ2Decompressor() if is_bzip2 else _lzma(packed, info.file_size)

    def readinto(self, buffer: Any) -> int:
        data = self._expanded(min(len(buffer), self._left))
        self._left, self._crc = self._left - len(data), zlib.crc32(data, self._crc)
        if not self._left and self._crc != self._info.CRC:
            raise zipfile.BadZipFile(f"Bad CRC-32 for file {self._info.filename!r}")
        buffer[: len(data)] = data
        return len(data)

    def _expanded(self, most: int) -> bytes:
        data = b""
        while most and not data:
            more = b""
            if self._expander.needs_input and not (more := self._packed.read(_PIECE_BYTES)):
                raise EOFError("a file is cut short")
            data = self._expander.decompress(more, most)
        return data

    def close(self) -> None:
        self._packed.close()
        super().close()


def _lzma(packed: IO[bytes], size: int) -> lzma.LZMADecompressor:
    """By the settings that precede the data. A dictionary need be no larger than the file."""
    bits, dictionary = struct.unpack("<4xBI", packed.read(9))
    settings = {"lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
    only = {"id": lzma.FILTER_LZMA1, "dict_size": min(dictionary, size), **settings}
    return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[only])
