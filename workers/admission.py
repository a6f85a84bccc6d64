"""Which claimed jobs may run side by side.

Usually all: few jobs use what their limits allow. But while a job that is run again has its room
reserved, the limits of all that run must fit the worker together.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from callboard.client.jobs import ClaimedJob
from callboard.common import limits
from callboard.protocol import room as rooms
from callboard.protocol.room import Room, Void
from workers.sandbox import account, capacity, cgroups
from workers.sandbox.account import Account
from workers.sandbox.endings import Stopped, Voided

_RECHECK_SECONDS = 0.1
_FOR_JOBS = 15 / 16  # the rest is for the files that jobs are given, and for the worker itself


@dataclass(eq=False)
class _Entry:
    job: ClaimedJob
    account: Account
    came_at: float = field(default_factory=time.monotonic)


class Admission:
    def __init__(self, folder: Path, least_disk_bytes: int = 0) -> None:
        self._folder = folder
        self._least_disk_bytes = least_disk_bytes
        self._changed = threading.Condition()
        self._waiting: list[_Entry] = []  # first come, first served
        self._running: list[_Entry] = []
        self._room: Room | None = None

    def measure(self) -> Room | None:
        """What is free with no job running. While one runs, that is as it was last seen."""
        with self._changed, suppress(OSError):
            if not self._running:
                self._room = _measure(self._folder)
        return self._room

    @contextmanager
    def paused(self) -> Iterator[bool]:
        """No job starts or ends in the block. Gives whether any is running."""
        with self._changed:
            yield bool(self._running)

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def is_open(self) -> bool:
        """Whether to claim one more job."""
        with self._changed:
            if self._waiting or any(_runs_alone(each.job) for each in self._running):
                return False
        with suppress(OSError):  # the self-checks report a folder that is gone
            return not capacity.disk_is_low(self._folder, self._least_disk_bytes)
        return False

    def waited(self) -> dict[str, float]:
        """By lease, the seconds that jobs have waited for room or for a CPU."""
        with self._changed:
            entries = [*self._waiting, *self._running]
        return {it.job["lease"]: it.account.waited for it in entries if it.account.waited >= 1}

    @contextmanager
    def turn(self, job: ClaimedJob, stop: threading.Event) -> Iterator[None]:
        """Waits until the job may run. Raises `Stopped` or `Voided`."""
        rerun = job.get("rerun", {})
        entry = _Entry(job, Account(doubts_kills="killed" not in rerun, has_room="room" in rerun))
        with self._changed:
            self._waiting.append(entry)
            try:
                self._wait(entry, stop)
            finally:
                self._waiting.remove(entry)
                self._changed.notify_all()
            self._running.append(entry)
        try:
            with account.opened(entry.account):
                yield
        finally:
            with self._changed:
                self._running.remove(entry)
                self._changed.notify_all()

    def _wait(self, entry: _Entry, stop: threading.Event) -> None:
        while self._waiting[0] is not entry or not self._fits(entry.job):
            self._changed.wait(_RECHECK_SECONDS)
            entry.account.waited = time.monotonic() - entry.came_at
            if stop.is_set():
                raise Stopped
            if entry.account.waited > limits.ROOM_WAIT_SECONDS:
                raise Voided(Void.NO_TURN, "other jobs held the worker's room for too long")

    def _fits(self, job: ClaimedJob) -> bool:
        jobs = [job, *(each.job for each in self._running)]
        reserving = any("room" in each.get("rerun", {}) for each in jobs)
        room = self.measure() if reserving else None
        if len(jobs) == 1:
            return True
        if any(map(_runs_alone, jobs)):
            return False
        return not room or rooms.holds(room, [rooms.needed(each["stages"]) for each in jobs])


def _runs_alone(job: ClaimedJob) -> bool:
    return job.get("rerun", {}).get("alone", False)


def _measure(folder: Path) -> Room:
    own = cgroups.own_folders()
    return Room(
        memory=int(_FOR_JOBS * capacity.free_memory_bytes({})),
        host_memory=int(_FOR_JOBS * capacity.free_memory_bytes(own)),
        disk=int(_FOR_JOBS * capacity.free_disk_bytes(folder)),
        processes=int(_FOR_JOBS * capacity.free_processes(own)),
    )
