"""Incarnations begin and end here, by one rule for every kind of worker."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import cast

from pymongo import ReturnDocument
from pymongo.errors import DuplicateKeyError

from callboard.common.errors import DuplicateWorker, Unavailable
from callboard.common.ids import digest, random_id
from callboard.common.text import checked_name, quoted
from callboard.fleet import health_updates, liveness, workers
from callboard.fleet.health import Health, history_line
from callboard.protocol import model_abilities
from callboard.protocol.abilities import from_labels, join
from callboard.protocol.worker_messages import Gpu
from callboard.protocol.worker_states import WHY_GONE, Departure, Event, Kind, WorkerStatus
from callboard.store import Query, Store
from callboard.store.records.workers import Incarnation, LastDeparture, Worker

log = logging.getLogger(__name__)

_AT_ONCE = datetime(1970, 1, 1, tzinfo=UTC)  # is due even if the clock has just stepped back


@dataclass(frozen=True)
class Offer:
    """What a worker says of itself when it registers."""

    hostname: str
    kind: Kind = Kind.CALLBOARD
    abilities: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    slots: int | None = None  # Broadway's graders state no limit
    memory_bytes: int = 0  # for replicas
    gpus: list[Gpu] = field(default_factory=list)
    limits: dict[str, dict[str, str]] = field(default_factory=dict)  # how each runner holds them
    problems: dict[str, str] = field(default_factory=dict)  # by self-check
    key: str | None = None  # kept in the worker's folder, to prove that a restart is the same one
    least_interval: float = 0  # for a worker whose pace of heartbeats we can't set


def register(store: Store, worker_id: str, offer: Offer, *, now: datetime) -> Worker:
    """An unknown id is created, a dead one comes alive again, and a live one is refused."""
    checked_name("worker id", worker_id)
    same = _with_key(store, worker_id, offer)
    while True:
        if same:
            end(store, same, Departure.RESTARTED, now=now)
        if worker := _begin(store, worker_id, offer, now):
            break
        # A try that the worker gave up on may have got in first.
        if not (same := _with_key(store, worker_id, offer)):
            raise _refusal(store, worker_id, offer, now)
    log.info("worker.joined", extra={"worker": worker_id, "hostname": offer.hostname})
    return revise_offer(store, worker, offer.abilities, offer.limits, offer.problems, now=now)


def _refusal(
    store: Store, worker_id: str, offer: Offer, now: datetime
) -> DuplicateWorker | Unavailable:
    """After an outage or a restore, the record may say "alive" of a worker that is long gone.

    Our own workers, which have a key, try again until it has been heard or has expired.
    """
    holder = workers.get(store, worker_id)
    if offer.key and liveness.was_out_since(store, holder["last_seen"], now=now):
        return Unavailable(
            f"worker {quoted(worker_id)} was alive before Callboard was down; "
            "its id is free once it has missed two heartbeats"
        )
    return DuplicateWorker(f"worker {quoted(worker_id)} is already alive")


def _with_key(store: Store, worker_id: str, offer: Offer) -> Worker | None:
    if not offer.key:
        return None
    return store.workers.find_one({"_id": worker_id, "key_hash": digest(offer.key)}, workers.BRIEF)


def _begin(store: Store, worker_id: str, offer: Offer, now: datetime) -> Worker | None:
    """A new incarnation, or `None` if one is alive."""
    joined = health_updates.revised(
        [history_line(Event.JOINED, f"from {offer.hostname}", now)], now
    )
    try:
        # A live id fails the filter, so the upsert collides with it: a race has one winner.
        return store.workers.find_one_and_update(
            {"_id": worker_id, "alive": False},
            {"$set": _incarnation(store, offer, now), "$setOnInsert": _first_time(), **joined},
            projection=workers.BRIEF,
            upsert=True,
            return_document=ReturnDocument.AFTER,
        )
    except DuplicateKeyError:
        return None


def departed(store: Store, worker_id: str, offer: Offer, *, last_seen: datetime) -> Worker:
    """The record of a worker that lived elsewhere, and is dead until it registers here."""
    dead = {"_id": worker_id, "alive": False, "revision": 0, "history": []}
    return cast(Worker, {**_first_time(), **_incarnation(store, offer, last_seen), **dead})


def _incarnation(store: Store, offer: Offer, now: datetime) -> Incarnation:
    labels = from_labels(offer.labels)
    interval = max(store.settings.heartbeat_interval, offer.least_interval)
    return {
        "incarnation": random_id(),
        "alive": True,
        "registered_at": now,
        "hostname": offer.hostname,
        "kind": offer.kind,
        "pool": _pool(offer.abilities, labels),
        "model_abilities": sorted(model_abilities.among(offer.abilities)),
        "labels": labels,
        "slots": offer.slots,
        "memory_bytes": offer.memory_bytes,
        "gpus": offer.gpus,
        "limits": offer.limits,
        "key_hash": digest(offer.key) if offer.key else None,
        "interval": interval,
        "last_seen": now,
        "expires_at": now + liveness.patience(interval),
    }


def _pool(abilities: list[str], labels: list[str]) -> str:
    return join({*abilities, *labels} - model_abilities.among(abilities))


def _first_time() -> Query:
    return {
        "status": WorkerStatus.ACTIVE,
        "health": Health().stored(),
        "check_at": None,
        "jobs_handed": 0,
        "departure": None,
    }


def revise_offer(
    store: Store,
    worker: Worker,
    abilities: list[str],
    limits: dict[str, dict[str, str]],
    problems: dict[str, str],
    *,
    now: datetime,
) -> Worker:
    """Follow the worker's self-checks: a runner that breaks or mends moves it to another pool."""
    pool = _pool(abilities, worker["labels"])
    if (worker["pool"], worker["limits"]) != (pool, limits):
        still = workers.live(worker["_id"], worker["incarnation"])
        store.workers.update_one(still, {"$set": {"pool": pool, "limits": limits}})
        worker = {**worker, "pool": pool, "limits": limits}
    edit = partial(Health.set_problems, problems=problems, now=now)
    return health_updates.change(store, worker, edit, now=now).value


def end(store: Store, worker: Worker, cause: Departure, *, now: datetime) -> bool:
    """End the incarnation that `worker` was read in. False if it had ended or spoken since."""
    still = workers.live(worker["_id"], worker["incarnation"])
    if cause is Departure.EXPIRED:
        still["expires_at"] = worker["expires_at"]
    why, excused = WHY_GONE[cause], True
    is_orderly = cause in (Departure.SIGNED_OFF, Departure.REMOVED)
    if not is_orderly and worker["status"] != WorkerStatus.DRAINING:
        excused = liveness.lost_in_outage(store, worker, now=now)
        why += ", while Callboard itself was down" if excused else ""
    departure: LastDeparture = {
        "incarnation": worker["incarnation"],
        "cause": cause,
        "excused": excused,
        "at": now,
    }
    # `check_at`, so that a sweep brings its health up to date if we get no further than this.
    gone = {"alive": False, "departure": departure, "check_at": _AT_ONCE}
    update = {"$set": gone, **health_updates.revised([history_line(cause, why, now)], now)}
    if not store.workers.update_one(still, update).matched_count:
        return False
    log.info("worker.left", extra={"worker": worker["_id"], "cause": cause})
    health_updates.change(store, workers.get(store, worker["_id"]), now=now)
    return True


def note_removal(store: Store, worker_id: str, *, now: datetime) -> None:
    """For a worker that was gone already when it was removed."""
    removed = Departure.REMOVED
    store.workers.update_one(
        {"_id": worker_id, "alive": False, "departure.cause": {"$exists": True, "$ne": removed}},
        {
            "$set": {"departure.cause": removed},
            **health_updates.revised([history_line(removed, WHY_GONE[removed], now)], now),
        },
    )
