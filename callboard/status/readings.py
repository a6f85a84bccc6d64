"""How much work there is, and how much room for it.

Counting costs in step with the fleet and the queue. So a sweep keeps one reading, and viewers of a
large fleet share it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from callboard.common import limits
from callboard.common.documents import from_document, to_document
from callboard.jobs import demand, queue, waits
from callboard.jobs.demand import Demand
from callboard.jobs.leases import RUNNING
from callboard.jobs.waits import Outlook, Pool
from callboard.protocol.job_states import JobState
from callboard.store import Store, count_by
from callboard.store.records.jobs import Job

_KEPT = {"_id": "reading"}
# Apart, so that a release which knows no pools can still open the reading.
_KEPT_POOLS = {"_id": "pools"}
_FRESH_INTERVALS = 2
_LAST_FIRST = [(name, -order) for name, order in queue.ORDER]


class Tail(Outlook):
    """The outlook of the last waiting job with these needs."""

    needs: str


@dataclass(frozen=True)
class Reading:
    at: datetime
    queued: Counter[str]  # by course
    running: Counter[str]
    workers: int  # those that may be given work
    slots: int  # of those
    tails: list[Tail]
    demand: list[Demand] = field(default_factory=list)
    pools: list[Pool] = field(default_factory=list)  # left empty by `kept`

    @property
    def expected_wait(self) -> float | None:
        """The longest that is known, in seconds."""
        known = [tail["expected_wait"] for tail in self.tails if tail["expected_wait"] is not None]
        return max(known, default=None if self.tails else 0)


def take(store: Store, *, now: datetime) -> Reading:
    pools = waits.count_pools(store)
    workers, slots = sum(pool.workers for pool in pools), sum(pool.slots for pool in pools)
    queued, running = (count_by(store.jobs, jobs, "course") for jobs in (queue.QUEUED, RUNNING))
    tails, wanted = list(_tails(store, pools)), demand.by_pool(store, pools, now=now)
    return Reading(now, queued, running, workers, slots, tails, wanted, pools)


def keep(store: Store, reading: Reading) -> None:
    stored = to_document(reading)
    store.meta.replace_one(
        _KEPT_POOLS, {"at": reading.at, "pools": stored.pop("pools")}, upsert=True
    )
    pairs = {"queued": [*reading.queued.items()], "running": [*reading.running.items()]}
    store.meta.replace_one(_KEPT, stored | pairs, upsert=True)


def kept(store: Store) -> Reading | None:
    if (stored := store.meta.find_one(_KEPT)) is None:
        return None
    queued, running = Counter(dict(stored["queued"])), Counter(dict(stored["running"]))
    tails = from_document(stored["tails"], list[Tail])
    wanted = from_document(stored.get("demand", []), list[Demand])
    return Reading(stored["at"], queued, running, stored["workers"], stored["slots"], tails, wanted)


def kept_at(store: Store) -> datetime | None:
    """When control last swept."""
    stored = store.meta.find_one(_KEPT, ["at"])
    return stored["at"] if stored else None


def current(store: Store, last: Reading | None, *, now: datetime) -> Reading:
    """`last` is the kept one."""
    return last if last and _is_shared(store, last, now) else take(store, now=now)


def outlook(store: Store, job: Job, *, limit: int | None = None, now: datetime) -> Outlook:
    """As `waits.outlook`, for a job in any state. A large fleet is not counted for it."""
    if job["state"] != JobState.QUEUED:
        return {"position": None, "expected_wait": None}
    last, shared = kept(store), None
    if last and _is_shared(store, last, now):
        shared = store.meta.find_one({**_KEPT_POOLS, "at": {"$gte": last.at}})
    pools = from_document(shared["pools"], list[Pool]) if shared else waits.count_pools(store)
    return waits.outlook(store, job, pools, limit)


def _is_shared(store: Store, reading: Reading, now: datetime) -> bool:
    size = reading.workers + reading.queued.total() + reading.running.total()
    is_fresh = now - reading.at <= _FRESH_INTERVALS * store.settings.interval
    return is_fresh and size >= limits.COUNTED_LIVE


def _tails(store: Store, pools: list[Pool]) -> Iterator[Tail]:
    for needs in queue.waiting_needs(store):
        alike = {**queue.QUEUED, "needs": needs}
        if job := store.jobs.find_one(alike, {"stages": False}, sort=_LAST_FIRST):
            yield {"needs": needs, **waits.outlook(store, job, pools)}
