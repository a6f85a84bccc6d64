"""`callboard grade --local`: its time beside a bare loop, and its memory as the download grows."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks._classes import grade, with_autograder, write_download
from benchmarks._python_class import MANIFEST, WORK, bare_loop
from benchmarks.harness import Figure, interleaved, timed

_STUDENTS = int(os.environ.get("BENCHMARK_STUDENTS", 1000)) // 10
_NO_WORK = """open("results.json", "w").write('{"score": 1}')"""


def measure() -> Iterator[Figure]:
    with with_autograder(MANIFEST) as folder:
        yield _speed(folder)
        yield _memory(folder)


def _speed(folder: Path) -> Figure:
    write_download(folder, _STUDENTS, "main.py", WORK)
    trials = {
        "bare": timed(lambda: bare_loop(folder, _STUDENTS)),
        "local": timed(lambda: grade(folder, _STUDENTS, "--local")),
    }
    times = interleaved(trials, repeats=1, warm_up=0)
    local, bare = times["local"] / 1000, times["bare"] / 1000
    return Figure(f"{_STUDENTS:,} submissions", local, "s", bare, "a bare loop", at_most=1.15)


def _memory(folder: Path) -> Figure:
    peaks = []
    for students in (20, 200):
        write_download(folder, students, "main.py", _NO_WORK, ballast_bytes=2_000_000)
        peaks.append(grade(folder, students, "--local"))
    name = "peak memory for a download of 400 MB"
    return Figure(name, peaks[1], "MB", peaks[0], "that for 40 MB", at_most=1.25)
