"""Submitting a run of 10,000 over `/api/v1`, beside inserting its jobs into the same indexes."""

from collections.abc import Callable, Iterator

from benchmarks import _graders
from benchmarks.harness import Figure, interleaved, timed

_JOBS = 10_000


def measure() -> Iterator[Figure]:
    with _graders.course() as (system, store):
        _graders.submit(system.url, _JOBS)
        jobs = list(store.jobs.find(sort=[("_id", 1)]))

        def on_an_empty_queue(action: Callable[[], object]) -> float:
            store.runs.delete_many({})
            store.jobs.delete_many({})
            milliseconds = timed(action)()
            assert store.jobs.count_documents({}) == _JOBS
            return milliseconds

        times = interleaved(
            {
                "ours": lambda: on_an_empty_queue(lambda: _graders.submit(system.url, _JOBS)),
                "bare": lambda: on_an_empty_queue(lambda: store.jobs.insert_many(jobs)),
            },
            repeats=7,
        )
    yield Figure("submit of 10,000", times["ours"], "ms", times["bare"], "insert_many", at_most=2.5)
