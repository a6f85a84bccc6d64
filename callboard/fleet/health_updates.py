"""The one way in which a worker's health changes: read, edit, catch up, write if unchanged.

`status` and `check_at` are derived here, and stored beside the health so that queries can use them.
"""

import logging
from collections.abc import Callable
from datetime import datetime

from callboard.common import limits
from callboard.common.errors import Overloaded
from callboard.common.messages import Message, Nudge, Outcome
from callboard.common.text import quoted
from callboard.fleet import workers
from callboard.fleet.health import Health
from callboard.protocol.worker_states import Kind
from callboard.store import Query, Store
from callboard.store.records.workers import HistoryLine, Worker

log = logging.getLogger(__name__)

_MOST_TRIES = 200


def change(
    store: Store,
    worker: Worker,
    edit: Callable[[Health], object] = lambda _: None,
    *,
    now: datetime,
) -> Outcome[Worker]:
    """Gives the worker as it then is. If nothing changes, it costs no database operation."""
    bounds = store.settings.cooldown_range
    for _ in range(_MOST_TRIES):
        health = Health.of(worker)
        health.catch_up(worker, bounds, now)
        edit(health)
        health.catch_up(worker, bounds, now)
        new = worker.copy()
        new["health"], new["status"] = health.stored(), health.status
        new["check_at"] = health.next_check(bounds)
        if new == worker:
            return Outcome(worker, [])
        if _save(store, new, health.events, now):
            new["revision"], new["revised_at"] = worker["revision"] + 1, now
            return Outcome(new, nudge(new) if _orders(new) != _orders(worker) else [])
        worker = workers.get(store, worker["_id"])
    raise Overloaded(f"worker {quoted(worker['_id'])} is changing too fast; try again")


def nudge(worker: Worker) -> list[Message]:
    return [Nudge(worker["_id"])] if worker["alive"] and worker["kind"] == Kind.CALLBOARD else []


def revised(events: list[HistoryLine], now: datetime) -> Query:
    """The part of an update that adds to the history, and makes a racing `change` read again."""
    return {
        "$inc": {"revision": 1},
        "$max": {"revised_at": now},
        "$push": {"history": {"$each": events, "$slice": -limits.WORKER_HISTORY}},
    }


def _save(store: Store, worker: Worker, events: list[HistoryLine], now: datetime) -> bool:
    unchanged = {"_id": worker["_id"], "revision": worker["revision"]}
    new = {name: worker[name] for name in ("health", "status", "check_at")}
    if not store.workers.update_one(unchanged, {"$set": new, **revised(events, now)}).matched_count:
        return False
    for event in events:
        log.info(f"worker.{event['event']}", extra={"worker": worker["_id"], "why": event["why"]})
    return True


def _orders(worker: Worker) -> list[object]:
    """What the worker would want to hear of before its next heartbeat."""
    health = Health.of(worker)
    return [worker["status"], health.probation, health.drain, health.listed_slots]
