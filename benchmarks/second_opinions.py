"""What second opinions cost a class on a healthy fleet, where they are all for nothing."""

import os
import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure
from callboard.local.system import throwaway
from callboard.processes.supervisor import python_module

_STUDENTS = int(os.environ.get("BENCHMARK_STUDENTS", 1000))
_WORKERS = ["a", "b", "c", "d"]
_MANIFEST = """files = ["results.sh"]
max_score = 10
[[stages]]
run = "sh results.sh > results.json"
[results]
format = "gradescope"
"""
# A fifth of the class earns nothing, and a fifth everything.
_SCORES = [0, 4, 6, 8, 10]


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="callboard-") as name, throwaway() as system:
        _write_class(Path(name))
        for worker in _WORKERS:
            system.start_worker(worker, "--slots", 2)
        system.wait_for_workers(*_WORKERS)
        client = system.client
        client.courses.create("bench")
        argv = python_module("callboard", "grade", "hw", "class", "--course=bench")
        subprocess.run(argv, cwd=name, env=system.env, check=True, capture_output=True)
        jobs = (job for run in client.runs.list() for job in client.jobs.list(run["id"]))
        attempts = sum(len(job["attempts"]) for job in jobs)
    name = f"{_STUDENTS:,} submissions on {len(_WORKERS)} healthy workers"
    yield Figure(name, attempts, "attempts", _STUDENTS, "one each", at_most=1.02)


def _write_class(folder: Path) -> None:
    for part in ("hw", "class"):
        (folder / part).mkdir()
    (folder / "hw/callboard.toml").write_text(_MANIFEST)
    for number, score in enumerate(random.Random(0).choices(_SCORES, k=_STUDENTS)):
        (folder / f"class/s{number:05}.sh").write_text(f"""echo '{{"score": {score}}}'""")
