"""`callboard grade` on a large class, beside a bare loop over the same sandbox and cores."""

import csv
import os
import re
import subprocess
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import Figure, interleaved, timed
from callboard.local.system import throwaway
from callboard.processes import programs
from callboard.processes.supervisor import python_module
from callboard.protocol.stages import Stage
from workers.sandbox import Sandbox

_STUDENTS = int(os.environ.get("BENCHMARK_STUDENTS", 1000))
_CORES = len(os.sched_getaffinity(0))
_COMMAND = ["python3", "main.py"]
_MANIFEST = f'files = ["main.py"]\n[[stages]]\nrun = {_COMMAND}\n[results]\nformat = "gradescope"'
# Half a second of processor time, however busy the machine is.
_WORK = """import time
while time.process_time() < 0.5: sum(range(10_000))
open("results.json", "w").write('{"score": 1}')
"""
_NO_WORK = """open("results.json", "w").write('{"score": 1}')"""


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="callboard-") as name:
        folder = Path(name)
        (folder / "hw").mkdir()
        (folder / "hw/callboard.toml").write_text(_MANIFEST)
        yield _memory(folder)
        yield from _speed(folder)


def _speed(folder: Path) -> Iterator[Figure]:
    _write_download(folder, _STUDENTS, _WORK)
    with throwaway() as system:
        system.start_worker("bench", "--slots", _CORES)
        system.wait_for_workers("bench")
        system.client.courses.create("bench")
        trials = {
            "--local": timed(lambda: _grade(folder, _STUDENTS, "--local")),
            "bare": timed(lambda: _bare_loop(folder)),
            "--course": timed(lambda: _grade(folder, _STUDENTS, "--course=bench", system.env)),
        }
        times = interleaved(trials, repeats=1, warm_up=0)
    bare = times.pop("bare") / 1000
    for where, milliseconds in times.items():
        name = f"{_STUDENTS:,} submissions with {where}"
        yield Figure(name, milliseconds / 1000, "s", bare, "a bare loop", at_most=1.15)


def _memory(folder: Path) -> Figure:
    peaks = []
    for students in (20, 200):
        _write_download(folder, students, _NO_WORK, ballast_bytes=2_000_000)
        peaks.append(_grade(folder, students, "--local"))
    name = "peak memory for a download of 400 MB"
    return Figure(name, peaks[1], "MB", peaks[0], "that for 40 MB", at_most=1.25)


def _write_download(folder: Path, students: int, program: str, ballast_bytes: int = 0) -> None:
    with zipfile.ZipFile(folder / "class.zip", "w") as download:
        for number in range(students):
            prefix = f"student_{1000 + number}_{500_000 + number}"
            download.writestr(f"{prefix}_main.py", f"# {number}\n{program}")
            if ballast_bytes:
                download.writestr(f"{prefix}_data.bin", os.urandom(ballast_bytes))


def _grade(folder: Path, students: int, where: str, env: Mapping[str, str] | None = None) -> float:
    """Gives the command's peak memory, in MB."""
    argv = python_module("callboard", "grade", "hw", "class.zip", where)
    with (folder / "said.txt").open("w") as said:
        command = subprocess.Popen(argv, cwd=folder, env=env, stdout=said, stderr=said)
        peak = _peak_megabytes(command)
    assert command.returncode == 0, (folder / "said.txt").read_text()
    with (folder / "grades.csv").open() as grades:
        assert [row["score"] for row in csv.DictReader(grades)] == ["1"] * students
    return peak


def _peak_megabytes(command: subprocess.Popen[bytes]) -> float:
    """Waits for it. Its `ru_maxrss` would start at the size of this process, which forked it."""
    peak = 0.0
    while command.poll() is None:
        status = Path(f"/proc/{command.pid}/status").read_text()
        if found := re.search(r"VmHWM:\s*(\d+) kB", status):
            peak = int(found[1]) / 1000
        time.sleep(0.05)
    return peak


def _bare_loop(folder: Path) -> None:
    """No download, roster, results or records: only a folder and the sandbox for each job."""
    sandbox = Sandbox(folder / "bare", owner="bare", bwrap=programs.find("bwrap"))
    stage = Stage.from_config({"image": "host", "entrypoint": _COMMAND})

    def one(_: int) -> bool:
        with sandbox.workspace() as workspace:
            (workspace.path / "main.py").write_text(_WORK)
            return sandbox.run([stage], workspace, stop=threading.Event()).success

    with ThreadPoolExecutor(_CORES) as cores:
        assert all(cores.map(one, range(_STUDENTS)))
