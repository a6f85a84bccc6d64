"""One job of a course, behind 10,000 of another, beside the same job in an empty queue."""

import time
from collections.abc import Iterator

from benchmarks.harness import Figure, interleaved, timed
from callboard.client import Client
from callboard.local.system import throwaway

_JOB_SECONDS = 0.25
_CONFIG = {"student_pipeline": [{"image": "host", "entrypoint": ["sleep", str(_JOB_SECONDS)]}]}
_BACKLOG = 10_000
_REPEATS = 7


def measure() -> Iterator[Figure]:
    with throwaway() as empty, throwaway() as busy:
        for system in (empty, busy):
            system.start_worker("bench", "--slots", 2)
            system.wait_for_workers("bench")
            for course in ("large", "small"):
                system.client.courses.create(course)
                system.client.assignments.put(course, "hw", _CONFIG)
        backlog = busy.client.runs.submit("large", "hw", [{}] * _BACKLOG)["id"]
        trials = {"empty": lambda: _one_job(empty.client), "busy": lambda: _one_job(busy.client)}
        medians = interleaved(trials, repeats=_REPEATS)
        jobs = busy.client.runs.get(backlog)["jobs"]
        assert min(jobs["finished"], jobs["queued"]) > 0, f"the backlog was no rival: {jobs}"
    later = medians["busy"] - medians["empty"]
    name = f"how much later a job ends behind {_BACKLOG:,} of another course"
    yield Figure(name, later, "ms", medians["empty"], "one job's length", at_most=1)


def _one_job(client: Client) -> float:
    runs = []

    def submit_and_wait() -> None:
        # As bulk work, or it would skip the queue and take no turn at all.
        runs.append(client.runs.submit("small", "hw", [{}], priority="bulk")["id"])
        for _ in range(3000):
            time.sleep(0.01)
            if client.runs.get(runs[0])["state"] == "complete":
                return
        raise AssertionError("the job never had its turn")

    milliseconds = timed(submit_and_wait)()
    assert [job["result"]["success"] for job in client.jobs.list(runs[0])] == [True]
    return milliseconds
