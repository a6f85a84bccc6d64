"""`callboard grade` on a large class, beside a bare loop over the same sandbox and cores."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks._classes import CORES, grade, with_autograder, write_download
from benchmarks.harness import Figure, interleaved, timed
from callboard.local.system import throwaway
from callboard.processes import programs
from callboard.protocol.stages import Stage
from workers.sandbox import Sandbox

_STUDENTS = int(os.environ.get("BENCHMARK_STUDENTS", 1000))
_COMMAND = ["python3", "main.py"]
# Half a second of processor time, however busy the machine is.
_WORK = """import time
while time.process_time() < 0.5: sum(range(10_000))
open("results.json", "w").write('{"score": 1}')
"""
_NO_WORK = """open("results.json", "w").write('{"score": 1}')"""


def measure() -> Iterator[Figure]:
    with with_autograder(f'files = ["main.py"]\n[[stages]]\nrun = {_COMMAND}') as folder:
        yield _memory(folder)
        yield from _speed(folder)


def _speed(folder: Path) -> Iterator[Figure]:
    write_download(folder, _STUDENTS, "main.py", _WORK)
    with throwaway() as system:
        system.start_worker("bench", "--slots", CORES)
        system.wait_for_workers("bench")
        system.client.courses.create("bench")
        trials = {
            "--local": timed(lambda: grade(folder, _STUDENTS, "--local")),
            "bare": timed(lambda: _bare_loop(folder)),
            "--course": timed(lambda: grade(folder, _STUDENTS, "--course=bench", system.env)),
        }
        times = interleaved(trials, repeats=1, warm_up=0)
    bare = times.pop("bare") / 1000
    for where, milliseconds in times.items():
        name = f"{_STUDENTS:,} submissions with {where}"
        yield Figure(name, milliseconds / 1000, "s", bare, "a bare loop", at_most=1.06)


def _memory(folder: Path) -> Figure:
    peaks = []
    for students in (20, 200):
        write_download(folder, students, "main.py", _NO_WORK, ballast_bytes=2_000_000)
        peaks.append(grade(folder, students, "--local"))
    name = "peak memory for a download of 400 MB"
    return Figure(name, peaks[1], "MB", peaks[0], "that for 40 MB", at_most=1.25)


def _bare_loop(folder: Path) -> None:
    """No download, roster, results or records: only a folder and the sandbox for each job."""
    sandbox = Sandbox(folder / "bare", owner="bare", bwrap=programs.find("bwrap"))
    stage = Stage.from_config({"image": "host", "entrypoint": _COMMAND})

    def one(_: int) -> bool:
        with sandbox.workspace() as workspace:
            (workspace.path / "main.py").write_text(_WORK)
            return sandbox.run([stage], workspace, stop=threading.Event()).success

    with ThreadPoolExecutor(CORES) as cores:
        assert all(cores.map(one, range(_STUDENTS)))
