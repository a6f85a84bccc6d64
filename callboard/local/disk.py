"""Saying that the disk is full, which MongoDB and the roles only show by failing."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from callboard.common import limits
from callboard.common.errors import TimedOut, Unavailable

log = logging.getLogger(__name__)

_LEAST_BYTES = 200 * limits.MIB  # MongoDB takes its journal in files of 100 MB, and one in advance
_LEAST_INODES = 100


class Disk:
    """The one that holds `folder`, or will."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._was_full = False

    @contextlib.contextmanager
    def explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, TimedOut, Unavailable) as error:
            if full := self._fullness():
                raise Unavailable(f"{full}; make room, or use another --dir ({error})") from None
            raise

    def warn_if_filled(self) -> None:
        full = self._fullness()
        if full and not self._was_full:
            log.warning("disk.full", extra={"why": f"{full}, so MongoDB may stop"})
        self._was_full = bool(full)

    def _fullness(self) -> str | None:
        existing = next(each for each in (self._folder, *self._folder.parents) if each.exists())
        disk = os.statvfs(existing)
        if (free := disk.f_bavail * disk.f_frsize) < _LEAST_BYTES:
            return f"the disk of {self._folder} is full, with {free // limits.MIB} MiB free"
        if disk.f_files and disk.f_favail < _LEAST_INODES:
            return f"the disk of {self._folder} is full: it is out of inodes"
        return None
