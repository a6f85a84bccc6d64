"""`callboard grade` on the fleet, beside a bare loop over the same sandbox and cores."""

import os
from collections.abc import Iterator

from benchmarks._classes import on_the_fleet_and_bare, with_autograder, write_download
from benchmarks._python_class import MANIFEST, WORK, bare_loop
from benchmarks.harness import Figure

_STUDENTS = int(os.environ.get("BENCHMARK_STUDENTS", 1000))


def measure() -> Iterator[Figure]:
    with with_autograder(MANIFEST) as folder:
        write_download(folder, _STUDENTS, "main.py", WORK)
        fleet, bare = on_the_fleet_and_bare(folder, _STUDENTS, lambda: bare_loop(folder, _STUDENTS))
    name = f"{_STUDENTS:,} submissions on the fleet"
    yield Figure(name, fleet, "s", bare, "a bare loop", at_most=1.06)
