"""When the host last ran short. What one stage sees of that voids its neighbours' results too."""

import errno
import time
from pathlib import Path

from callboard.protocol.room import Void
from workers.sandbox import capacity
from workers.sandbox.endings import Voided

_WHY = {Void.DISK: "the worker's disk was full", Void.MEMORY: "the worker ran out of memory"}
_BY_ERRNO = {errno.ENOSPC: Void.DISK, errno.EDQUOT: Void.DISK, errno.ENOMEM: Void.MEMORY}


class Shortages:
    """Threads may share one."""

    def __init__(self) -> None:
        self._seen_at: dict[Void, float] = {}

    def note(self, short_of: Void) -> None:
        self._seen_at[short_of] = time.monotonic()

    def note_error(self, error: Exception) -> None:
        """For the worker's own writes, which meet a shortage as a job's do."""
        if isinstance(error, OSError) and (short_of := _BY_ERRNO.get(error.errno or 0)):
            self.note(short_of)

    def look_at(self, folder: Path) -> None:
        if capacity.disk_is_low(folder):
            self.note(Void.DISK)

    def since(self, moment: float) -> Voided | None:
        """The fault to raise if there has been one since this `time.monotonic()`."""
        for short_of, why in _WHY.items():
            if short_of in self._seen_at and self._seen_at[short_of] >= moment:
                return Voided(short_of, why)
        return None
