"""The overview. A course's staff see its jobs, and the whole fleet's workers."""

from collections import Counter
from datetime import datetime

from callboard.fleet import workers
from callboard.status import attention, minutes, readings
from callboard.store import Doc, Store


def overview(store: Store, courses: list[str] | None, *, now: datetime) -> Doc:
    last = readings.kept(store)
    reading = readings.current(store, last, now=now)
    queued = _total(reading.queued, courses)
    hour = minutes.last_hour(store, courses, now=now)
    hour[-1]["queued"] = max(queued, hour[-1]["queued"] or 0)
    return {
        "at": reading.at,
        "workers": workers.count_by_status(store),
        "slots": reading.slots,
        "queued": queued,
        "running": _total(reading.running, courses),
        "finished_last_hour": sum(minute["finished"] for minute in hour),
        "expected_wait": reading.expected_wait,
        "minutes": hour,
        "attention": attention.concerns(
            store, courses, reading, last.at if last else None, now=now
        ),
    }


def _total(by_course: Counter[str], courses: list[str] | None) -> int:
    return sum(by_course[course] for course in (by_course if courses is None else courses))
