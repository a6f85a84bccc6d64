"""One word for how a worker stands, for people. A status alone says "active" of the dead too."""

from callboard.fleet import workers
from callboard.fleet.health import Health
from callboard.protocol.worker_states import DISK, WHY_GONE, Condition, Departure, WorkerStatus
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.workers import Worker

_ORDERLY = [Departure.SIGNED_OFF, Departure.REMOVED]
_SILENCES = (WHY_GONE[Departure.EXPIRED], WHY_GONE[Departure.DISCONNECTED])
# Each runner that works states its limits. A worker with no slots serves only models.
_NO_RUNNER: Query = {"limits": {}, "health.problems": {"$ne": {}}, "slots": {"$gt": 0}}

MATCHING: dict[Condition, Query] = {
    Condition.ACTIVE: {**workers.AVAILABLE, "$nor": [_NO_RUNNER]},
    Condition.DRAINING: {"alive": True, "status": WorkerStatus.DRAINING},
    Condition.COOLING: {"alive": True, "status": WorkerStatus.COOLING},
    Condition.NO_SANDBOX: {**workers.AVAILABLE, **_NO_RUNNER},
    Condition.DEAD: {"alive": False, "departure.cause": {"$nin": _ORDERLY}},
    Condition.LEFT: {"alive": False, "departure.cause": {"$in": _ORDERLY}},
}


def of(worker: Worker) -> Condition:
    if not worker["alive"]:
        left = worker["departure"]
        return Condition.LEFT if left and left["cause"] in _ORDERLY else Condition.DEAD
    if worker["status"] == WorkerStatus.ACTIVE and why_no_runner(worker):
        return Condition.NO_SANDBOX
    return Condition(worker["status"])


def count(store: Store) -> dict[str, int]:
    """The two commonest are found by subtraction, so that only an index is read for them."""
    rare = (Condition.DRAINING, Condition.COOLING, Condition.NO_SANDBOX, Condition.LEFT)
    found = {each: store.workers.count_documents(MATCHING[each]) for each in rare}
    available = store.workers.count_documents(workers.AVAILABLE)
    found[Condition.ACTIVE] = max(0, available - found[Condition.NO_SANDBOX])
    gone = store.workers.count_documents({"alive": False})
    found[Condition.DEAD] = max(0, gone - found[Condition.LEFT])
    return {each.value: found[each] for each in Condition}


def listing(store: Store, cursor: Cursor, condition: Condition | None) -> Page[Worker]:
    query = MATCHING[condition] if condition else {}
    return page(store.workers, query, cursor, projection=workers.BRIEF)


def why_no_work(worker: Worker) -> str | None:
    reason = Health.of(worker).reason
    if worker["alive"] and reason in _SILENCES:
        return "it is back, after being lost with work in hand"
    return reason or why_no_runner(worker)


def why_no_runner(worker: Worker) -> str | None:
    if worker["limits"] or not worker["slots"]:
        return None
    problems = Health.of(worker).problems
    broken = [f"{check}: {why}" for check, why in problems.items() if check != DISK]
    return "no runner works; " + "; ".join(broken) if broken else None


def is_resumable(worker: Worker) -> bool:
    """Whether resuming it would call off a drain, or have it given work again."""
    health = Health.of(worker)
    if not worker["alive"] or (health.drain and health.drain.own_wish):
        return False
    could_work = DISK not in health.problems and not why_no_runner(worker)
    return health.status is WorkerStatus.DRAINING or bool(health.cooling_until and could_work)
