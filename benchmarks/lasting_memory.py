"""Whether memory stays flat while `callboard up --workers 1` runs 50,000 jobs in the sandbox."""

import os
from collections.abc import Iterator

from benchmarks import _up
from benchmarks.harness import Figure

_JOBS = int(os.environ.get("BENCHMARK_JOBS", 50_000))
_RUN = 1000
_CONFIG = {"student_pipeline": [{"image": "host", "entrypoint": ["echo", "graded"]}]}


def measure() -> Iterator[Figure]:
    with _up.running() as (up, client):
        client.courses.create("bench")
        client.assignments.put("bench", "hw", _CONFIG)

        def after(jobs: int) -> float:
            for _ in range(jobs // _RUN):
                run = client.runs.submit("bench", "hw", [{}] * _RUN)
                assert client.runs.wait(run["id"], timeout=1800)["state"] == "complete"
                assert sum(job["result"]["success"] for job in client.jobs.list(run["id"])) == _RUN
            parts = _up.idle_megabytes(up)
            return sum(parts.values()) - parts["mongod"]  # its cache grows, up to a set size

        first, last = after(_RUN), after(_JOBS - _RUN)
    name = f"all but MongoDB after {_JOBS:,} jobs (PSS)"
    yield Figure(name, last, "MB", first, f"after {_RUN:,}", at_most=1.05)
