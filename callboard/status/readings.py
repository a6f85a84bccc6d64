"""How much work there is, and how much room for it.

Counting costs in step with the fleet and the queue. So a sweep keeps one reading, and viewers of a
large fleet share it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from callboard import limits
from callboard.fleet import workers
from callboard.grading import queue, waits
from callboard.grading.leases import RUNNING
from callboard.grading.states import JobState
from callboard.store import Doc, Store, count_by

_KEPT = {"_id": "reading"}
_FRESH_INTERVALS = 2
_LAST_FIRST = [(name, -order) for name, order in queue.ORDER]


@dataclass(frozen=True)
class Reading:
    at: datetime
    queued: Counter[str]  # by course
    running: Counter[str]
    workers: int  # those that may be given work
    slots: int  # of those
    tails: list[Doc]  # for each of the waiting jobs' `needs`, the outlook of the last such job

    @classmethod
    def from_doc(cls, doc: Doc) -> Self:
        counts: Doc = {name: Counter(dict(doc[name])) for name in ("queued", "running")}
        return cls(**doc | counts)

    def to_doc(self) -> Doc:
        """Pairs, since a course's name may hold a dot."""
        return vars(self) | {name: [*vars(self)[name].items()] for name in ("queued", "running")}

    @property
    def expected_wait(self) -> float | None:
        """The longest that is known, in seconds."""
        known = [tail["expected_wait"] for tail in self.tails if tail["expected_wait"] is not None]
        return max(known, default=None if self.tails else 0)


def take(store: Store, *, now: datetime) -> Reading:
    offered = list(store.workers.find(workers.AVAILABLE, ["slots", "health.listed_slots"]))
    slots = sum(workers.usable_slots(worker) or 0 for worker in offered)
    queued, running = (count_by(store.jobs, jobs, "course") for jobs in (queue.QUEUED, RUNNING))
    return Reading(now, queued, running, len(offered), slots, list(_tails(store)))


def keep(store: Store, reading: Reading) -> None:
    store.meta.replace_one(_KEPT, reading.to_doc(), upsert=True)


def kept(store: Store) -> Reading | None:
    doc = store.meta.find_one(_KEPT, {"_id": False})
    return Reading.from_doc(doc) if doc else None


def current(store: Store, last: Reading | None, *, now: datetime) -> Reading:
    """`last` is the kept one."""
    return last if last and _is_shared(store, last, now) else take(store, now=now)


def outlook(store: Store, job: Doc, *, now: datetime) -> Doc:
    """As `waits.outlook`. In a large fleet, the wait is the job's share of the last one's.

    There, a job that is too far back to count has `is_far`, and the last one's wait.
    """
    last = kept(store) if job["state"] == JobState.QUEUED else None
    for tail in last.tails if last and _is_shared(store, last, now) else ():
        if tail["needs"] == job["needs"]:
            pools, wait = workers.pools_for(store, job["needs"]), tail["expected_wait"]
            ahead = waits.position(store, job, pools, limits.COUNTED_LIVE)
            if ahead == limits.COUNTED_LIVE:
                return {"position": ahead, "expected_wait": wait, "is_far": True}
            share = (ahead + 1) / (tail["position"] + 1)
            return {"position": ahead, "expected_wait": wait and share * wait}
    return waits.outlook(store, job)


def _is_shared(store: Store, reading: Reading, now: datetime) -> bool:
    size = reading.workers + reading.queued.total() + reading.running.total()
    is_fresh = now - reading.at <= _FRESH_INTERVALS * store.settings.interval
    return is_fresh and size >= limits.COUNTED_LIVE


def _tails(store: Store) -> Iterator[Doc]:
    for needs in queue.waiting_needs(store):
        alike = {**queue.QUEUED, "needs": needs}
        if job := store.jobs.find_one(alike, {"stages": False}, sort=_LAST_FIRST):
            yield {"needs": needs, **waits.outlook(store, job)}
