"""The limits that no kernel enforces for us: time, the size of /job, and memory without cgroups."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from callboard.protocol.room import Void
from callboard.protocol.stages import Stage
from workers.sandbox import account
from workers.sandbox.endings import Ending, GraderFault, StageResult, Voided
from workers.sandbox.shortages import DiskGauge, Shortages
from workers.sandbox.stage_clock import SampleCpu, StageClock
from workers.sandbox.usage import Sample
from workers.sandbox.workspace import Workspace

# How soon a stop is noticed. Output and exits wake a runner at once.
TICK_SECONDS = 0.05
# No shortage of the host's makes a stage pass these limits of its own.
_FINAL = (Ending.CANCELLED, Ending.OUT_OF_DISK, Ending.OUT_OF_MEMORY)


class Watch:
    """Judges one stage. A thread does the measuring, so a huge /job delays no stop."""

    def __init__(
        self,
        stage: Stage,
        workspace: Workspace,
        stop: threading.Event,
        given_bytes: float,
        shortages: Shortages | None = None,
    ) -> None:
        self.stop = stop
        self.stage = stage
        self.seconds = 0.0
        self.peak_memory_bytes: int | None = None
        self.shortages = shortages or Shortages()
        self.account = account.current()
        self._disks: list[DiskGauge] = []
        self.add_disk(workspace.path)
        self._workspace = workspace
        # What the job was given to start with is not its doing.
        self._most_disk_bytes = given_bytes + stage.disk_bytes
        self._began_at = time.monotonic()
        self._waited_before = self.account.waited
        self._clock = StageClock(stage.timeout, lambda: None)
        self._passed: Ending | None = None
        self._voided: Voided | None = None
        self._done = threading.Event()

    def add_disk(self, folder: Path) -> None:
        """A folder on a file system that the stage writes to."""
        self._disks.append(DiskGauge(folder, looks_ahead=not self.account.has_room))

    @contextlib.contextmanager
    def running(
        self, sample: Callable[[], Sample], sample_cpu: SampleCpu, every: float = TICK_SECONDS
    ) -> Iterator[None]:
        """Times and measures the stage. The samples tell what only its runner can see."""
        started = time.monotonic()
        self.account.begin_stage()
        self._clock = StageClock(self.stage.timeout, lambda: self.account.charged(sample_cpu()))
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
        """To be asked at every tick. Raises `Voided` once no result of the stage could count."""
        if self.stop.is_set():
            return Ending.CANCELLED
        self._look_at_disks()
        if self._voided:
            raise self._voided
        is_up = self._clock.is_up()
        self.account.waited = self._waited_before + self._clock.waited
        return self._passed or (Ending.TIMED_OUT if is_up else None)

    def judged(self, result: StageResult) -> StageResult:
        """Too much written is the job's fault. Short of that, the host's troubles void the result.

        They do so even after exit 0, which an autograder gives when tests failed for want of room.
        """
        self._look_at_disks()  # while what this job wrote is still there, for its neighbours' sake
        if result.ending in (Ending.CANCELLED, Ending.OUT_OF_DISK):
            return result
        self._workspace.check_still_there()
        room = self._most_disk_bytes - result.hidden_disk_bytes
        if self._workspace.disk_bytes(room) > room:
            return dataclasses.replace(result, ending=Ending.OUT_OF_DISK)
        if result.ending not in _FINAL and (shortage := self.shortages.since(self._began_at)):
            raise shortage
        return result

    def _look_at_disks(self) -> None:
        for disk in self._disks:
            if disk.is_short():
                self.shortages.note(Void.DISK)

    def _keep_measuring(self, sample: Callable[[], Sample], every: float) -> None:
        pause = every
        while not self._passed and not self._done.wait(pause):
            started = time.thread_time()
            # Asked first: a stage that made the shortage by passing its limit is then seen to.
            shortage = self.shortages.since(self._began_at)
            self._measure(sample)
            self._voided = None if self._passed else shortage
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
            room = self._most_disk_bytes - sample.hidden_disk_bytes
            if self._workspace.disk_bytes(room) > room:
                self._passed = Ending.OUT_OF_DISK


def usable_cpus(stage: Stage, available: set[int]) -> str:
    """Those of the stage's CPUs that this host has, or nothing if the stage names none."""
    cpus = stage.cpus & available
    if stage.cpus and not cpus:
        raise GraderFault(f"the worker has none of the CPUs {stage.cpuset_cpus}")
    return ",".join(map(str, sorted(cpus)))
