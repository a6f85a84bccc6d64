"""A class's download, and `callboard grade` on it."""

import csv
import os
import re
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import timed
from callboard.local.system import throwaway
from callboard.processes.supervisor import python_module

CORES = len(os.sched_getaffinity(0))


@contextmanager
def with_autograder(manifest: str) -> Iterator[Path]:
    """A folder to work in. The autograder must give each student 1 point."""
    with tempfile.TemporaryDirectory(prefix="callboard-") as name:
        folder = Path(name)
        (folder / "hw").mkdir()
        (folder / "hw/callboard.toml").write_text(f'{manifest}\n[results]\nformat = "gradescope"')
        yield folder


def write_download(
    folder: Path, students: int, name: str, program: str, ballast_bytes: int = 0
) -> None:
    with zipfile.ZipFile(folder / "class.zip", "w") as download:
        for number in range(students):
            prefix = f"student_{1000 + number}_{500_000 + number}"
            download.writestr(f"{prefix}_{name}", f"# {number}\n{program}")
            if ballast_bytes:
                download.writestr(f"{prefix}_data.bin", os.urandom(ballast_bytes))


def grade(folder: Path, students: int, where: str, env: Mapping[str, str] | None = None) -> float:
    """Gives the command's peak memory, in MB."""
    argv = python_module("callboard", "grade", "hw", "class.zip", where)
    with (folder / "said.txt").open("w") as said:
        command = subprocess.Popen(argv, cwd=folder, env=env, stdout=said, stderr=said)
        peak = _peak_megabytes(command)
    assert command.returncode == 0, (folder / "said.txt").read_text()
    with (folder / "grades.csv").open() as grades:
        assert [row["score"] for row in csv.DictReader(grades)] == ["1"] * students
    return peak


def on_the_fleet_and_bare(
    folder: Path, students: int, bare_loop: Callable[[], object], **worker_env: str
) -> tuple[float, float]:
    """The seconds that the class takes on a worker with a slot for each core, and in the loop."""
    with throwaway() as system:
        system.start_worker("bench", "--slots", CORES, env=worker_env)
        system.wait_for_workers("bench")
        system.client.courses.create("bench")
        bare = timed(bare_loop)()
        fleet = timed(lambda: grade(folder, students, "--course=bench", system.env))()
    return fleet / 1000, bare / 1000


def _peak_megabytes(command: subprocess.Popen[bytes]) -> float:
    """Waits for it. Its `ru_maxrss` would start at the size of this process, which forked it."""
    peak = 0.0
    while command.poll() is None:
        status = Path(f"/proc/{command.pid}/status").read_text()
        if found := re.search(r"VmHWM:\s*(\d+) kB", status):
            peak = int(found[1]) / 1000
        time.sleep(0.05)
    return peak
