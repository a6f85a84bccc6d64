"""How much work there is, and how much room for it.

Counting costs in step with the fleet and the queue. So a sweep keeps one reading, and viewers of a
large fleet share it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from callboard.common import limits
from callboard.jobs import queue, waits
from callboard.jobs.leases import RUNNING
from callboard.jobs.waits import Pool
from callboard.protocol.job_states import JobState
from callboard.store import Doc, Store, count_by

_KEPT = {"_id": "reading"}
# Apart, so that a release which knows no pools can still open the reading.
_KEPT_POOLS = {"_id": "pools"}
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
    pools: list[Pool] = field(default_factory=list)  # left empty by `kept`

    @classmethod
    def from_doc(cls, doc: Doc) -> Self:
        counts: Doc = {name: Counter(dict(doc[name])) for name in ("queued", "running")}
        return cls(**doc | counts)

    def to_doc(self) -> Doc:
        """Pairs, since a course's name may hold a dot."""
        counts = {name: [*vars(self)[name].items()] for name in ("queued", "running")}
        return {name: value for name, value in vars(self).items() if name != "pools"} | counts

    @property
    def expected_wait(self) -> float | None:
        """The longest that is known, in seconds."""
        known = [tail["expected_wait"] for tail in self.tails if tail["expected_wait"] is not None]
        return max(known, default=None if self.tails else 0)


def take(store: Store, *, now: datetime) -> Reading:
    pools = waits.count_pools(store)
    workers, slots = sum(pool.workers for pool in pools), sum(pool.slots for pool in pools)
    queued, running = (count_by(store.jobs, jobs, "course") for jobs in (queue.QUEUED, RUNNING))
    return Reading(now, queued, running, workers, slots, list(_tails(store, pools)), pools)


def keep(store: Store, reading: Reading) -> None:
    pools = {"at": reading.at, "pools": list(map(vars, reading.pools))}
    store.meta.replace_one(_KEPT_POOLS, pools, upsert=True)
    store.meta.replace_one(_KEPT, reading.to_doc(), upsert=True)


def kept(store: Store) -> Reading | None:
    doc = store.meta.find_one(_KEPT, {"_id": False})
    return Reading.from_doc(doc) if doc else None


def current(store: Store, last: Reading | None, *, now: datetime) -> Reading:
    """`last` is the kept one."""
    return last if last and _is_shared(store, last, now) else take(store, now=now)


def outlook(store: Store, job: Doc, *, limit: int | None = None, now: datetime) -> Doc:
    """As `waits.outlook`, for a job in any state. A large fleet is not counted for it."""
    if job["state"] != JobState.QUEUED:
        return {"position": None, "expected_wait": None}
    last, shared = kept(store), None
    if last and _is_shared(store, last, now):
        shared = store.meta.find_one({**_KEPT_POOLS, "at": {"$gte": last.at}})
    pools = [Pool(**pool) for pool in shared["pools"]] if shared else waits.count_pools(store)
    return waits.outlook(store, job, pools, limit)


def _is_shared(store: Store, reading: Reading, now: datetime) -> bool:
    size = reading.workers + reading.queued.total() + reading.running.total()
    is_fresh = now - reading.at <= _FRESH_INTERVALS * store.settings.interval
    return is_fresh and size >= limits.COUNTED_LIVE


def _tails(store: Store, pools: list[Pool]) -> Iterator[Doc]:
    for needs in queue.waiting_needs(store):
        alike = {**queue.QUEUED, "needs": needs}
        if job := store.jobs.find_one(alike, {"stages": False}, sort=_LAST_FIRST):
            yield {"needs": needs, **waits.outlook(store, job, pools)}
