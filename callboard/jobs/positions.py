"""Where jobs stand among their course's waiting jobs. Only the queue's index is read."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from callboard.jobs.queue import ORDER, QUEUED
from callboard.protocol.job_states import JobState
from callboard.store import Query, Store
from callboard.store.records.jobs import Job

ORDER_FIELDS = [name for name, _ in ORDER]
_BATCH = 5000  # decoding one holds up the whole process


def length(store: Store, course: str) -> int:
    """How many of the course's jobs are waiting."""
    return store.jobs.count_documents({**QUEUED, "course": course})


def position(store: Store, job: Job) -> int | None:
    """How many of its course's waiting jobs go before it; `None` if it is not waiting."""
    if job["state"] != JobState.QUEUED:
        return None
    return store.jobs.count_documents(ahead_of(job, {"course": job["course"]}))


def positions(store: Store, jobs: Iterable[Job]) -> dict[str, int]:
    """The position of each of these jobs that waits, by id."""
    lines = defaultdict(list)
    for job in jobs:
        if job["state"] == JobState.QUEUED:
            lines[job["course"], job["priority"]].append(job)
    found: dict[str, int] = {}
    for line in lines.values():
        found |= _in_one_line(store, line)
    return found


def _in_one_line(store: Store, jobs: list[Job]) -> dict[str, int]:
    """The database counts up to the first job; only the stretch from there to the last is read."""
    first, last = min(jobs, key=_place), max(jobs, key=_place)
    stretch = {
        **QUEUED,
        "course": first["course"],
        "priority": first["priority"],
        "rank": {"$gte": first["rank"], "$lte": last["rank"]},
    }
    projection = {"_id": False, **dict.fromkeys(ORDER_FIELDS, True)}
    places = sorted(map(_place, store.jobs.find(stretch, projection, batch_size=_BATCH)))
    start = (position(store, first) or 0) - bisect_left(places, _place(first))
    return {job["_id"]: start + bisect_left(places, _place(job)) for job in jobs}


def _place(job: Job) -> tuple[int, int, datetime]:
    return job["priority"], job["rank"], job["queued_at"]


def ahead_of(job: Job, among: Query) -> Query:
    """Matches those of the waiting jobs `among` that go before this one."""
    equal: Query = {**QUEUED, **among}
    ranges = []
    for name, value in zip(ORDER_FIELDS, _place(job), strict=True):
        ranges.append({**equal, name: {"$lt": value}})
        equal[name] = value
    return {"$or": ranges}
