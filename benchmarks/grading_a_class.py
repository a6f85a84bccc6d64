"""`callboard grade` on the fleet, beside a bare loop over the same sandbox and cores."""

import os
from collections.abc import Iterator

from benchmarks._classes import CORES, grade, with_autograder, write_download
from benchmarks._python_class import MANIFEST, WORK, bare_loop
from benchmarks.harness import Figure, interleaved, timed
from callboard.local.system import throwaway

_STUDENTS = int(os.environ.get("BENCHMARK_STUDENTS", 1000))


def measure() -> Iterator[Figure]:
    with with_autograder(MANIFEST) as folder, throwaway() as system:
        write_download(folder, _STUDENTS, "main.py", WORK)
        system.start_worker("bench", "--slots", CORES)
        system.wait_for_workers("bench")
        system.client.courses.create("bench")
        trials = {
            "bare": timed(lambda: bare_loop(folder, _STUDENTS)),
            "fleet": timed(lambda: grade(folder, _STUDENTS, "--course=bench", system.env)),
        }
        times = interleaved(trials, repeats=1, warm_up=0)
    fleet, bare = times["fleet"] / 1000, times["bare"] / 1000
    name = f"{_STUDENTS:,} submissions on the fleet"
    yield Figure(name, fleet, "s", bare, "a bare loop", at_most=1.06)
