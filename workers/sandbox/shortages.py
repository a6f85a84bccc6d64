"""When the host last ran short. What one stage sees of that voids its neighbours' results too."""

import contextlib
import dataclasses
import errno
import time
from pathlib import Path

from callboard.common import limits
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.room import Void
from workers.sandbox import capacity
from workers.sandbox.endings import Voided

_WHY = {
    Void.DISK: "the worker's disk was full",
    Void.MEMORY: "the worker ran out of memory",
    Void.PROCESSES: "the worker could start no more processes",
}
_BY_ERRNO = {errno.ENOSPC: Void.DISK, errno.EDQUOT: Void.DISK, errno.ENOMEM: Void.MEMORY}
_MOST_BYTES_BETWEEN_LOOKS = 256 * limits.MIB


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

    def since(self, moment: float) -> Voided | None:
        """The fault to raise if there has been one since this `time.monotonic()`."""
        for short_of, why in _WHY.items():
            if short_of in self._seen_at and self._seen_at[short_of] >= moment:
                return Voided(short_of, why)
        return None

    def explaining(self, report: Report, began_at: float) -> Report:
        """Fetching, unpacking and starting a sandbox fail in many ways when room is short."""
        failed = report.status in (Status.HOST_ERROR, Status.GRADER_ERROR) and not report.void
        if not failed or not (shortage := self.since(began_at)):
            return report
        detail = f"{shortage}: {report.detail}"
        return dataclasses.replace(
            report, status=Status.HOST_ERROR, detail=detail, void=shortage.cause
        )


class DiskGauge:
    """Tells whether a folder's file system is full, or may be before the next look.

    A program that meets a full disk often removes its files at once, so no look need see it full.
    """

    def __init__(self, folder: Path, *, looks_ahead: bool) -> None:
        self._folder = folder
        self._looks_ahead = looks_ahead
        self._free_bytes = 0
        self.is_short()

    def is_short(self) -> bool:
        with contextlib.suppress(OSError):  # removed, or not ours to see
            before, self._free_bytes = self._free_bytes, capacity.free_disk_bytes(self._folder)
            at_risk = min(2 * (before - self._free_bytes), _MOST_BYTES_BETWEEN_LOOKS)
            is_running_out = self._looks_ahead and self._free_bytes < at_risk
            return is_running_out or capacity.disk_is_low(self._folder)
        return False
