"""How much CPU a stage's processes have had, and how many of its threads want one now."""

import contextlib
import math
import os
from collections import deque
from pathlib import Path
from typing import NamedTuple

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_NICE_STEP = 1.25  # each step of niceness divides a thread's weight by this
_NICEST = 19
_STEADY_SAMPLES = 4


class CpuUse(NamedTuple):
    seconds: float  # in all, ended children included
    runnable: list[int]  # the threads that are on a CPU or wait for one
    cpus: int  # how many it could use if it had the worker to itself


def sample(first_pid: int, cpus: int) -> CpuUse:
    """Of a pid namespace's first process and all below it. Orphans go to it, so none is missed."""
    ticks, runnable, pending = 0, [], [first_pid]
    while pending:
        process = Path(f"/proc/{pending.pop()}")
        with contextlib.suppress(OSError):  # it has just ended
            fields = _stat(process)
            ticks += sum(map(int, fields[11:15]))
            threads = list((process / "task").iterdir())
            for thread in threads:
                with contextlib.suppress(OSError):
                    if (fields if len(threads) == 1 else _stat(thread))[0] == b"R":
                        runnable.append(int(thread.name))
                    pending += map(int, (thread / "children").read_bytes().split())
    return CpuUse(ticks / _TICKS_A_SECOND, runnable, cpus)


def _stat(folder: Path) -> list[bytes]:
    """The fields after the program's name, which may hold anything."""
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()


class Renicer:
    """Stands in for a cgroup: the more threads a stage keeps busy, the less each one weighs."""

    def __init__(self) -> None:
        self._busy = deque([0], maxlen=_STEADY_SAMPLES)

    def even_out(self, use: CpuUse) -> None:
        # Only root could undo it, so a short burst is let through.
        self._busy.append(len(use.runnable))
        if (busy := min(self._busy)) < 2:
            return
        nice = min(_NICEST, os.nice(0) + round(math.log(busy, _NICE_STEP)))
        for thread in use.runnable:
            with contextlib.suppress(OSError):
                if os.getpriority(os.PRIO_PROCESS, thread) < nice:
                    os.setpriority(os.PRIO_PROCESS, thread, nice)
