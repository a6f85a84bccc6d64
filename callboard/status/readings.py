"""How much work there is, and how much room for it.

Counting costs in step with the fleet and the queue. So a sweep keeps one reading, and viewers of a
large fleet share it.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from callboard import limits
from callboard.fleet import workers
from callboard.grading import queue, waits
from callboard.grading.leases import RUNNING
from callboard.store import Doc, Store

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
    expected_wait: float | None  # seconds, for a job at the end of the queue

    @classmethod
    def from_doc(cls, doc: Doc) -> Self:
        counts: Doc = {name: Counter(dict(doc[name])) for name in ("queued", "running")}
        return cls(**doc | counts)

    def to_doc(self) -> Doc:
        """Pairs, since a course's name may hold a dot."""
        return vars(self) | {name: [*vars(self)[name].items()] for name in ("queued", "running")}

    @property
    def is_large(self) -> bool:
        return self.workers + self.queued.total() + self.running.total() >= limits.COUNTED_LIVE


def take(store: Store, *, now: datetime) -> Reading:
    offered = list(store.workers.find(workers.AVAILABLE, ["slots", "health.listed_slots"]))
    slots = sum(workers.usable_slots(worker) or 0 for worker in offered)
    queued, running = by_course(store, queue.QUEUED), by_course(store, RUNNING)
    return Reading(now, queued, running, len(offered), slots, _expected_wait(store))


def keep(store: Store, reading: Reading) -> None:
    store.meta.replace_one(_KEPT, reading.to_doc(), upsert=True)


def kept(store: Store) -> Reading | None:
    doc = store.meta.find_one(_KEPT, {"_id": False})
    return Reading.from_doc(doc) if doc else None


def current(store: Store, last: Reading | None, *, now: datetime) -> Reading:
    """`last` is the kept one."""
    if last and last.is_large and now - last.at <= _FRESH_INTERVALS * store.settings.interval:
        return last
    return take(store, now=now)


def by_course(store: Store, jobs: Doc) -> Counter[str]:
    groups = store.jobs.aggregate(
        [{"$match": jobs}, {"$group": {"_id": "$course", "jobs": {"$sum": 1}}}]
    )
    return Counter({group["_id"]: group["jobs"] for group in groups})


def _expected_wait(store: Store) -> float | None:
    """The longest among the kinds of job that wait, and that some worker can run."""
    waiting = queue.waiting_needs(store)
    if not waiting:
        return 0
    lasts = [
        store.jobs.find_one({**queue.QUEUED, "needs": needs}, {"stages": False}, sort=_LAST_FIRST)
        for needs in waiting
    ]
    expected = [waits.outlook(store, job)["expected_wait"] for job in lasts if job]
    return max((seconds for seconds in expected if seconds is not None), default=None)
