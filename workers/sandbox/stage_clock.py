"""A stage's time: what it would have taken with the worker to itself.

Whenever none of its threads wants a CPU, the clock runs. Otherwise the stage is charged the CPU
time that it really got, spread over the CPUs that it could have used.
"""

import time
from collections.abc import Callable

from callboard.common import limits
from callboard.protocol.room import Void
from workers.sandbox.cpu_use import CpuUse
from workers.sandbox.endings import Voided

# None where the stage's processes can't be seen, which leaves the plain clock.
SampleCpu = Callable[[], CpuUse | None]

_SAMPLE_SECONDS = 0.05
# A longer gap between two samples means that the host stood still: paused, migrating or swapping.
_LONGEST_GAP_SECONDS = 0.5


class StageClock:
    def __init__(
        self, timeout: float, sample: SampleCpu, now: Callable[[], float] = time.monotonic
    ) -> None:
        self._timeout = timeout
        self._sample = sample
        self._now = now
        self._started_at = self._sampled_at = now()
        self._pause = _SAMPLE_SECONDS
        self._charged = 0.0
        self._awake = 0.0  # all the time in which the host did not stand still
        self._cpu_seconds = 0.0
        self._last_reading = 0.0

    @property
    def waited(self) -> float:
        """The time that was not charged."""
        return self._sampled_at - self._started_at - self._charged

    def is_up(self) -> bool:
        """To be asked at every tick. Raises `Voided` if the host is too slow to tell."""
        if self._now() - self._sampled_at >= self._pause:
            self._advance()
        if self._charged > self._timeout:
            return True
        if self._awake <= limits.longest_stage_seconds(self._timeout):
            return False
        if self._cpu_seconds > self._timeout:  # one CPU for all of its time would not have done
            return True
        raise Voided(
            Void.CPU,
            f"the worker is too busy or too slow: in {self._awake:.0f} s the stage got only "
            f"{self._charged:.1f} s of its {self._timeout:g} s",
        )

    def _advance(self) -> None:
        began = time.thread_time()
        use = self._sample()
        # Sampling takes about a tenth of a core at most.
        cost = time.thread_time() - began
        self._pause = max(_SAMPLE_SECONDS, min(10 * cost, _LONGEST_GAP_SECONDS / 2))
        before, self._sampled_at = self._sampled_at, self._now()
        gap = self._sampled_at - before
        awake = min(gap, _LONGEST_GAP_SECONDS)
        self._awake += awake
        if use is None or not use.runnable:
            self._charged += awake
        if use:
            # A child that ends during a sample may be missed by it, and come back in the next.
            got = min(max(0.0, use.seconds - self._last_reading), (gap + self._pause) * use.cpus)
            self._last_reading = use.seconds
            self._cpu_seconds += got
            self._charged += got / max(1, min(len(use.runnable), use.cpus))
        self._charged = min(self._charged, self._sampled_at - self._started_at)
