"""The limits that no kernel enforces for us: time, the size of /job, and memory without cgroups."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from callboard import limits
from callboard.grading.stages import Stage
from workers.sandbox import usage
from workers.sandbox.outcome import Ending, GraderFault, HostFault
from workers.sandbox.workspace import Workspace

# How soon a stop is noticed. Output and exits wake a runner at once.
TICK_SECONDS = 0.05
_FULL_BELOW_BYTES = 1 * limits.MIB


class Watch:
    """Judges one stage. A thread does the measuring, so a huge /job delays no stop."""

    def __init__(
        self, stage: Stage, workspace: Workspace, stop: threading.Event, given_bytes: float
    ) -> None:
        self.stop = stop
        self.seconds = 0.0
        self.peak_memory_bytes: int | None = None
        self._stage = stage
        self._workspace = workspace
        # What the job was given to start with is not its doing.
        self._most_disk_bytes = given_bytes + stage.disk_bytes
        self._deadline = math.inf
        self._passed: Ending | None = None
        self._saw_full_disk = False
        self._done = threading.Event()

    @contextlib.contextmanager
    def running(self, root: Path | None = None, *, memory: bool = False) -> Iterator[None]:
        """Times and measures the stage. `root` is its own `/`, where this host can see that."""
        started = time.monotonic()
        self._deadline = started + self._stage.timeout
        threading.Thread(target=self._keep_measuring, args=(root, memory), daemon=True).start()
        try:
            yield
        finally:
            self.seconds = time.monotonic() - started
            self._done.set()

    def reason_to_kill(self) -> Ending | None:
        if self.stop.is_set():
            return Ending.CANCELLED
        return self._passed or (Ending.TIMED_OUT if time.monotonic() > self._deadline else None)

    def final_ending(self, ending: Ending, exit_code: int) -> Ending:
        """The ending once the disk is considered. A failure on a full disk is not the job's."""
        if ending in (Ending.CANCELLED, Ending.OUT_OF_DISK):
            return ending
        if self._workspace.disk_bytes(self._most_disk_bytes) > self._most_disk_bytes:
            return Ending.OUT_OF_DISK
        # An autograder exits 0 after tests that failed for want of space, so that is no excuse.
        if self._disk_is_full() or (self._saw_full_disk and exit_code != 0):
            disk = os.statvfs(self._workspace.path)
            if self._stage.disk_bytes >= disk.f_blocks * disk.f_frsize:
                raise GraderFault(
                    f"filled the worker's disk, which is less than {self._stage.disk}"
                )
            raise HostFault("the worker's disk is full")
        return ending

    def _keep_measuring(self, root: Path | None, memory: bool) -> None:
        pause = TICK_SECONDS
        while not self._passed and not self._done.wait(pause):
            started = time.thread_time()
            with contextlib.suppress(OSError):  # the stage ended under us
                if root and memory:
                    self._measure_memory(root)
                self._measure_disk(root)
            # Measuring takes about a tenth of a core at most.
            pause = min(1.0, max(TICK_SECONDS, 10 * (time.thread_time() - started)))

    def _measure_memory(self, root: Path) -> None:
        used = usage.memory_bytes(root, exact_above=self._stage.memory_bytes)
        self.peak_memory_bytes = max(used, self.peak_memory_bytes or 0)
        if used > self._stage.memory_bytes:
            self._passed = Ending.OUT_OF_MEMORY

    def _measure_disk(self, root: Path | None) -> None:
        full = self._disk_is_full()
        used = self._workspace.disk_bytes(self._most_disk_bytes)
        if root:
            used += usage.deleted_bytes(root, self._workspace.path.stat().st_dev)
        if used > self._most_disk_bytes:
            self._passed = Ending.OUT_OF_DISK
        self._saw_full_disk |= full

    def _disk_is_full(self) -> bool:
        disk = os.statvfs(self._workspace.path)
        out_of_inodes = disk.f_files > 0 and disk.f_favail == 0
        return out_of_inodes or disk.f_bavail * disk.f_frsize < _FULL_BELOW_BYTES


def usable_cpus(stage: Stage, available: set[int]) -> str:
    """Those of the stage's CPUs that this host has, or nothing if the stage names none."""
    cpus = stage.cpus & available
    if stage.cpus and not cpus:
        raise GraderFault(f"the worker has none of the CPUs {stage.cpuset_cpus}")
    return ",".join(map(str, sorted(cpus)))
