"""Reading workers' records. There is one document for each id, dead or alive."""

from callboard.common.errors import NotFound, StaleIncarnation
from callboard.common.text import quoted
from callboard.fleet.health import Health
from callboard.protocol import abilities
from callboard.protocol.worker_states import WHY_GONE, Departure, WorkerStatus
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.workers import Worker

# Matches the workers that may be given work.
AVAILABLE = {"alive": True, "status": WorkerStatus.ACTIVE}
# Matches those that fail nearly all that others pass.
FLAGGED = {"health.flag": {"$gt": ""}}
# Every claim and heartbeat reads a worker, and none needs its history.
BRIEF = {"history": False}


def get(store: Store, worker_id: str, *, with_history: bool = False) -> Worker:
    worker = store.workers.find_one({"_id": worker_id}, None if with_history else BRIEF)
    if worker is None:
        raise NotFound(f"there is no worker {quoted(worker_id)}")
    return worker


def current(store: Store, worker_id: str, incarnation: str) -> Worker:
    """The worker, if this incarnation of it is the live one."""
    worker = store.workers.find_one(live(worker_id, incarnation), BRIEF)
    if worker is None:
        raise stale(worker_id)
    return worker


def live(worker_id: str, incarnation: str) -> Query:
    """Matches a worker only while this incarnation lasts."""
    return {"_id": worker_id, "incarnation": incarnation, "alive": True}


def stale(worker_id: str) -> StaleIncarnation:
    return StaleIncarnation(f"this registration of worker {quoted(worker_id)} has ended")


def how_ended(worker: Worker, incarnation: str) -> tuple[str, bool]:
    """Why an incarnation that is over ended, and whether that is excused."""
    left = worker["departure"]
    if left and left["incarnation"] == incarnation:
        return WHY_GONE[left["cause"]], left["excused"]
    # A later one has ended since. This one may have left in good order, so nobody is blamed.
    return WHY_GONE[Departure.RESTARTED], True


def is_available(worker: Worker) -> bool:
    return worker["alive"] and worker["status"] == WorkerStatus.ACTIVE


def usable_slots(worker: Worker) -> int | None:
    """Its own slots, or fewer if the discovery script says so. `None` if it states no limit."""
    listed, own = Health.of(worker).listed_slots, worker["slots"]
    return own if own is None or listed is None else min(own, listed)


def pools_for(store: Store, needs: str) -> list[str]:
    """The pools with an available worker that offers all of `needs`."""
    pools = store.workers.distinct("pool", AVAILABLE)
    return [pool for pool in pools if abilities.cover(pool, needs)]


def everyone(store: Store, *fields: str) -> list[Worker]:
    """These fields of every worker, dead or alive."""
    return list(store.workers.find({}, fields))


def listing(store: Store, cursor: Cursor, *, alive: bool | None = None) -> Page[Worker]:
    return page(store.workers, {} if alive is None else {"alive": alive}, cursor, projection=BRIEF)
