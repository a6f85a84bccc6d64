"""The limits that no kernel enforces for us: time, the size of /job, and memory without cgroups."""

import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterator

from callboard.common import limits
from callboard.protocol.stages import Stage
from workers.sandbox.endings import Ending, GraderFault, HostFault, StageResult
from workers.sandbox.usage import Sample
from workers.sandbox.workspace import Workspace

# How soon a stop is noticed. Output and exits wake a runner at once.
TICK_SECONDS = 0.05
# A longer gap between two ticks means that the host stood still: paused, migrating or swapping.
_LONGEST_TICK_SECONDS = 0.5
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
        self._seconds_left = stage.timeout
        self._ticked_at = time.monotonic()
        self._passed: Ending | None = None
        self._saw_full_disk = False
        self._done = threading.Event()

    @contextlib.contextmanager
    def running(self, sample: Callable[[], Sample], every: float = TICK_SECONDS) -> Iterator[None]:
        """Times and measures the stage. `sample` tells what only its runner can see."""
        started = self._ticked_at = time.monotonic()
        measurer = threading.Thread(target=self._keep_measuring, args=(sample, every), daemon=True)
        measurer.start()
        try:
            yield
        finally:
            self.seconds = time.monotonic() - started
            self._done.set()
            # A walk unlocks folders and locks them again, which would shut out the next walk.
            measurer.join()

    def reason_to_kill(self) -> Ending | None:
        """To be asked at every tick. Time in which the host stood still is not the stage's."""
        if self.stop.is_set():
            return Ending.CANCELLED
        before, self._ticked_at = self._ticked_at, time.monotonic()
        self._seconds_left -= min(self._ticked_at - before, _LONGEST_TICK_SECONDS)
        return self._passed or (Ending.TIMED_OUT if self._seconds_left < 0 else None)

    def considering_the_disk(self, result: StageResult) -> StageResult:
        """Too much written is the job's fault; short of that, a full disk is the host's."""
        if result.ending in (Ending.CANCELLED, Ending.OUT_OF_DISK):
            return result
        if self._workspace.disk_bytes(self._most_disk_bytes) > self._most_disk_bytes:
            return dataclasses.replace(result, ending=Ending.OUT_OF_DISK)
        # Even after exit 0, which an autograder gives when tests failed for want of space.
        if self._disk_is_full() or (self._saw_full_disk and not result.success):
            disk = os.statvfs(self._workspace.path)
            if self._stage.disk_bytes >= disk.f_blocks * disk.f_frsize:
                raise GraderFault(
                    f"filled the worker's disk, which is less than {self._stage.disk}"
                )
            raise HostFault("the worker's disk is full")
        return result

    def _keep_measuring(self, sample: Callable[[], Sample], every: float) -> None:
        pause = every
        while not self._passed and not self._done.wait(pause):
            started = time.thread_time()
            self._measure(sample)
            # Measuring takes about a tenth of a core at most.
            pause = max(every, min(1.0, 10 * (time.thread_time() - started)))

    def _measure(self, take_sample: Callable[[], Sample]) -> None:
        sample = Sample(0)
        with contextlib.suppress(OSError):  # the stage ended under us
            sample = take_sample()
        if sample.memory_bytes:
            self.peak_memory_bytes = max(sample.memory_bytes, self.peak_memory_bytes or 0)
        if sample.out_of_memory:
            self._passed = Ending.OUT_OF_MEMORY
        with contextlib.suppress(OSError):
            self._saw_full_disk |= self._disk_is_full()
            room = self._most_disk_bytes - sample.hidden_disk_bytes
            if self._workspace.disk_bytes(room) > room:
                self._passed = Ending.OUT_OF_DISK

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
