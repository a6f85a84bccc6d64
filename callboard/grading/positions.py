"""Where jobs stand among their course's waiting jobs. Only the queue's index is read."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from callboard.grading.queue import ORDER, QUEUED
from callboard.grading.states import JobState
from callboard.store import Doc, Store

ORDER_FIELDS = [name for name, _ in ORDER]


def length(store: Store, course: str) -> int:
    """How many of the course's jobs are waiting."""
    return store.jobs.count_documents({**QUEUED, "course": course})


def position(store: Store, job: Doc) -> int | None:
    """How many of its course's waiting jobs go before it; `None` if it is not waiting."""
    if job["state"] != JobState.QUEUED:
        return None
    return store.jobs.count_documents(ahead_of(job, {"course": job["course"]}))


def positions(store: Store, jobs: Iterable[Doc]) -> dict[str, int]:
    """The position of each of these jobs that waits, by id, in one pass for each course."""
    by_course = defaultdict(list)
    for job in jobs:
        if job["state"] == JobState.QUEUED:
            by_course[job["course"]].append(job)
    found: dict[str, int] = {}
    for course, waiting in by_course.items():
        projection = {"_id": False, **dict.fromkeys(ORDER_FIELDS, True)}
        ahead = store.jobs.find(ahead_of(max(waiting, key=_place), {"course": course}), projection)
        places = sorted(map(_place, ahead))
        found |= {job["_id"]: bisect_left(places, _place(job)) for job in waiting}
    return found


def _place(job: Doc) -> tuple[Any, ...]:
    return tuple(job[name] for name in ORDER_FIELDS)


def ahead_of(job: Doc, among: Doc) -> Doc:
    """Matches those of the waiting jobs `among` that go before this one."""
    equal: Doc = {**QUEUED, **among}
    ranges = []
    for name in ORDER_FIELDS:
        ranges.append({**equal, name: {"$lt": job[name]}})
        equal[name] = job[name]
    return {"$or": ranges}
