"""The overview. A course's staff see its jobs, and the whole fleet's workers."""

from collections import Counter
from datetime import datetime
from typing import TypedDict

from callboard.access.viewers import Viewer
from callboard.fleet import conditions
from callboard.jobs.demand import Demand
from callboard.status import attention, minutes, outages, readings
from callboard.store import Store


class Overview(TypedDict):
    at: datetime  # when the jobs were counted
    workers: dict[str, int]  # by condition
    slots: int  # of the active workers
    pools: list[Demand]
    queued: int
    running: int
    finished_last_hour: int
    expected_wait: float | None  # seconds until the last job in the queue starts
    minutes: list[minutes.Point]
    attention: list[attention.Concern]


def overview(
    store: Store, viewer: Viewer, *, redis_answers: bool = True, now: datetime
) -> Overview:
    down = outages.find(store, redis_answers=redis_answers, now=now)
    last = readings.kept(store)
    reading = readings.current(store, last, now=now)
    queued = _total(reading.queued, viewer)
    hour = minutes.last_hour(store, viewer, now=now)
    if reading is not last:  # a job that has left the queue must show as finished
        minutes.catch_up(store, viewer, hour, last, now=now)
    hour[-1]["queued"] = max(queued, hour[-1]["queued"] or 0)
    return {
        "at": reading.at,
        "workers": conditions.count(store),
        "slots": reading.slots,
        "pools": reading.demand,
        "queued": queued,
        "running": _total(reading.running, viewer),
        "finished_last_hour": sum(minute["finished"] for minute in hour),
        "expected_wait": reading.expected_wait,
        "minutes": hour,
        "attention": attention.concerns(store, viewer, reading, down, now=now),
    }


def _total(by_course: Counter[str], viewer: Viewer) -> int:
    return sum(count for course, count in by_course.items() if viewer.finds(course))
