"""The same drain with 100,000 jobs queued and 1,000,000 finished, beside a fresh system."""

from collections.abc import Iterator

from benchmarks import _graders
from benchmarks.harness import Figure, interleaved
from callboard.common.ids import random_id
from callboard.jobs import phases
from callboard.protocol.job_states import JobState, Phase
from callboard.store import Store

_QUEUED = 100_000
_FINISHED = 1_000_000
_RUN = 1000


def measure() -> Iterator[Figure]:
    with _graders.course() as (fresh, _), _graders.course() as (deep, store):
        _graders.submit_and_drain(deep.url, 1)
        _copy_finished_job(store)
        for _ in range(10):
            _graders.submit(deep.url, _QUEUED // 10)
        store.db.client.admin.command("fsync")  # or the trials would pay for all this writing
        rates = interleaved(
            {
                "deep": lambda: _graders.submit_and_drain(deep.url, _RUN),
                "fresh": lambda: _graders.submit_and_drain(fresh.url, _RUN),
            },
            repeats=5,
        )
    yield Figure(
        "drain with 100,000 queued and 1,000,000 finished",
        rates["deep"],
        "jobs/s",
        rates["fresh"],
        "a fresh system",
        at_least=0.85,
    )


def _copy_finished_job(store: Store) -> None:
    (job,) = store.jobs.find({"state": JobState.FINISHED})
    for _ in range(_FINISHED // _RUN):
        run_id = random_id()
        store.jobs.insert_many(
            {**job, "_id": phases.job_id(run_id, Phase.STUDENT, n), "run": run_id, "index": n}
            for n in range(_RUN)
        )
