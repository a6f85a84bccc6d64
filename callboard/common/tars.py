"""Listing a tar without trusting its headers, as `tarfile` does."""

import tarfile
from collections.abc import Iterator
from typing import IO, Any, Self, cast

from callboard.common import limits


class _Rationed:
    """A decompressed tar. `tarfile` reads a long name whole, whatever length its header states."""

    def __init__(self, file: IO[bytes]) -> None:
        self._read, self.seek, self.tell = file.read, file.seek, file.tell
        self.seekable, self.close = file.seekable, file.close
        self.ration: int | None = limits.TAR_HEADER_BYTES  # None once all headers are read
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if self.ration is None:
            return self._read(size)
        if not 0 <= size <= self.ration:
            raise ValueError("its headers are too long")
        self.ration -= size
        self.last_read = self._read(size)
        return self.last_read


class Tar(tarfile.TarFile):
    @classmethod
    def taropen(cls, name: Any, mode: Any = "r", fileobj: Any = None, **options: Any) -> Self:
        """`open` ends here, whichever compression it finds."""
        return super().taropen(name, mode, cast(IO[bytes], _Rationed(fileobj)), **options)

    def checked_members(self) -> Iterator[tarfile.TarInfo]:
        """Raises `ValueError`. A file can be read only after the last has been listed."""
        file = cast(_Rationed, self.fileobj)
        for member in self:
            self._check_size(member)
            member.pax_headers, self.pax_headers = {}, {}  # or each member would keep a copy
            ration = (file.ration or 0) + limits.TAR_USUAL_HEADER_BYTES
            file.ration = min(ration, limits.TAR_HEADER_BYTES)
            yield member
        if file.last_read.strip(b"\0"):  # `tarfile` takes it for the end, and drops what follows
            raise ValueError("a file's header is damaged, or is cut short")
        file.ration = None

    def _check_size(self, member: tarfile.TarInfo) -> None:
        """The size is what counts against a limit, so it must cover the way to the next header."""
        stored = self.offset - member.offset_data
        pieces = cast(list[tuple[int, int]], member.sparse or [])
        is_negative = min(stored, member.size, *map(min, pieces)) < 0
        if is_negative or stored >= member.size + tarfile.BLOCKSIZE:
            raise ValueError("a file's size is wrong")


def open_tar(file: IO[bytes]) -> Tar | None:
    """`None` if it is no tar."""
    file.seek(0)
    try:
        return Tar.open(fileobj=file)
    except tarfile.TarError:
        return None
