"""The last hour, minute by minute: the queue's depth, and how many jobs finished.

There is a document for each minute and course, and one for the whole fleet, whose course is `None`.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TypedDict

from callboard.access.viewers import Viewer
from callboard.common.messages import Message
from callboard.protocol.job_states import JobState, Status
from callboard.status import readings
from callboard.store import Query, Store, count_by

MINUTE = timedelta(minutes=1)
HOUR = 60 * MINUTE
# A cancel or an absent student ends a job too, but tells nothing of the fleet's pace.
_WORKED_ON = [status for status in Status if status not in (Status.CANCELLED, Status.MISSING)]


class Point(TypedDict):
    at: datetime
    queued: int | None  # the most seen in the minute, or None if no reading was taken
    finished: int


def finished_between(statuses: Sequence[Status], start: datetime, end: datetime) -> Query:
    """Matches the jobs that ended so, from `start` until just before `end`."""
    when = {"$gte": start, "$lt": end}
    return {"state": JobState.FINISHED, "result.status": {"$in": statuses}, "finished_at": when}


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Take a reading, and count again each minute that may have changed since the last one."""
    last, reading = readings.kept(store), readings.take(store, now=now)
    for minute in _minutes(now):
        if _may_have_changed(minute, last, now) and (finished := _finished_in(store, minute)):
            _raise_to(store, minute, "finished", finished)
    _raise_to(store, _minutes(now)[-1], "queued", reading.queued)
    readings.keep(store, reading)
    store.minutes.delete_many({"minute": {"$lt": now - HOUR}})
    return []


def last_hour(store: Store, viewer: Viewer, *, now: datetime) -> list[Point]:
    """Oldest first."""
    hour: dict[datetime, Point] = {
        minute: {"at": minute, "queued": None, "finished": 0} for minute in _minutes(now)
    }
    wanted = {"course": {"$in": [None, *sorted(viewer.courses)]}, "minute": {"$in": list(hour)}}
    for doc in store.minutes.find(wanted, {"_id": False}):
        point = hour[doc["minute"]]
        # To a course, the whole fleet's document says only that a reading was taken.
        counts = viewer.is_operator or doc["course"] is not None
        if "queued" in doc:
            point["queued"] = (point["queued"] or 0) + (doc["queued"] if counts else 0)
        point["finished"] += doc.get("finished", 0) if counts else 0
    return list(hour.values())


def catch_up(
    store: Store, viewer: Viewer, hour: list[Point], last: readings.Reading | None, *, now: datetime
) -> None:
    """Add to `hour` the jobs that finished since the sweep which took `last`."""
    for point in hour:
        if _may_have_changed(point["at"], last, now):
            finished = _finished_in(store, point["at"])
            seen = sum(count for course, count in finished.items() if viewer.finds(course))
            point["finished"] = max(point["finished"], seen)


def _may_have_changed(minute: datetime, last: readings.Reading | None, now: datetime) -> bool:
    return minute > (last.at if last else now) - 2 * MINUTE


def _finished_in(store: Store, minute: datetime) -> Counter[str]:
    return count_by(store.jobs, finished_between(_WORKED_ON, minute, minute + MINUTE), "course")


def _minutes(now: datetime) -> list[datetime]:
    this = now.replace(second=0, microsecond=0)
    return [this - ago * MINUTE for ago in reversed(range(HOUR // MINUTE))]


def _raise_to(store: Store, minute: datetime, field: str, by_course: Counter[str]) -> None:
    for course, count in [(None, by_course.total()), *by_course.items()]:
        store.minutes.update_one(
            {"_id": f"{minute:%Y%m%d%H%M}/{course or ''}"},
            {"$max": {field: count}, "$setOnInsert": {"course": course, "minute": minute}},
            upsert=True,
        )
