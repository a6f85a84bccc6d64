"""Who has gone silent. Silence counts only while the API was listening.

Each web process stamps the record twice an interval. `stamped_at` says that someone listened
until then, and `since` when that stretch of listening began.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from pymongo import ReturnDocument

from callboard.common.clock import SMALLEST_STEP, Step
from callboard.fleet import workers
from callboard.store import Query, Store
from callboard.store.records.status import Meta
from callboard.store.records.workers import Worker

SILENT_INTERVALS = 2
_LISTENING = {"_id": "listening"}
_BATCH = 500
_TICK = timedelta(milliseconds=1)  # of a stored time


class Heard(NamedTuple):
    worker_id: str
    incarnation: str
    at: datetime


def patience(interval: float) -> timedelta:
    return timedelta(seconds=SILENT_INTERVALS * interval)


def touch(store: Store, heard: Heard, interval: float) -> Worker | None:
    """Note a heartbeat, and give the worker's record. `None` if that incarnation has ended."""
    return store.workers.find_one_and_update(
        workers.live(heard.worker_id, heard.incarnation),
        _seen(heard.at, interval),
        projection=workers.BRIEF,
        return_document=ReturnDocument.AFTER,
    )


def touch_all(store: Store, heard: list[Heard]) -> list[Worker | None]:
    """`touch` for each, at our own interval, in at most two calls."""
    interval = store.settings.heartbeat_interval
    if len(heard) == 1:
        return [touch(store, heard[0], interval)]
    ids, incarnations, times = map(list, zip(*heard, strict=True))
    # An incarnation is random, and told to one worker, so the lists need not be matched in pairs.
    live = {"_id": {"$in": ids}, "incarnation": {"$in": incarnations}, "alive": True}
    store.workers.update_many(live, _seen(max(times), interval))
    found = {(it["_id"], it["incarnation"]): it for it in store.workers.find(live, workers.BRIEF)}
    return [found.get((each.worker_id, each.incarnation)) for each in heard]


def _seen(at: datetime, interval: float) -> Query:
    # `$max`, since a heartbeat that was slow to be stored must not undo a later one.
    latest = {"last_seen": at, "expires_at": at + patience(interval)}
    return {"$max": latest, "$set": {"interval": interval}}


def stamp(store: Store, *, now: datetime) -> None:
    """Say that the API is listening. The first stamp after a gap restarts everyone's grace."""
    unbroken = {**_LISTENING, "stamped_at": {"$gte": now - store.settings.interval}}
    if not store.meta.update_one(unbroken, {"$max": {"stamped_at": now}}).matched_count:
        restart = {"$max": {"stamped_at": now, "since": now}}
        store.meta.update_one(_LISTENING, restart, upsert=True)


def pull_back(store: Store, step: Step) -> None:
    """After a step back of the clock, drop the old times, which `$max` would keep."""
    now, ahead = step.now, {"$gt": step.now + SMALLEST_STEP}
    # A step can land near the last stamp, and so hide an outage. Later passes are for stragglers.
    outdated = _LISTENING if step.gap else {**_LISTENING, "stamped_at": ahead}
    if store.meta.delete_one(outdated).deleted_count:
        # Everyone's grace restarts, and nobody may seem to have been heard since then.
        ahead = {"$gte": now}
    for interval in store.workers.distinct("interval", {"last_seen": ahead}):
        seen = {"last_seen": now - _TICK, "expires_at": now + patience(interval)}
        store.workers.update_many({"last_seen": ahead, "interval": interval}, {"$set": seen})


def _listening(store: Store, now: datetime) -> Meta | None:
    return store.meta.find_one(
        {**_LISTENING, "stamped_at": {"$gte": now - store.settings.interval}}
    )


def is_listening(store: Store, *, now: datetime) -> bool:
    return _listening(store, now) is not None


def has_been_listening(store: Store, *, now: datetime) -> bool:
    """Whether every live worker has had its chance to speak since the last outage."""
    stretch = _listening(store, now)
    grace = patience(store.settings.heartbeat_interval)
    return stretch is not None and stretch["stamped_at"] - stretch["since"] >= grace


def overdue(store: Store, *, now: datetime) -> list[Worker]:
    """Live workers that were silent for two intervals in which the API listened."""
    stretch = _listening(store, now)
    if stretch is None:
        return []
    # Against the stamp, not `now`: the API may have gone down a moment after it.
    listened = (stretch["stamped_at"] - stretch["since"]).total_seconds()
    silent = {
        "alive": True,
        "expires_at": {"$lte": min(stretch["stamped_at"], now)},
        "interval": {"$lte": listened / SILENT_INTERVALS},
    }
    return list(store.workers.find(silent, workers.BRIEF, limit=_BATCH))


def lost_in_outage(store: Store, worker: Worker, *, now: datetime) -> bool:
    """Whether the worker was last heard before an outage of ours, which may be what ended it."""
    stretch = _listening(store, now)
    return stretch is None or worker["last_seen"] < stretch["since"]


def was_out_since(store: Store, moment: datetime, *, now: datetime) -> bool:
    """Whether the API is known to have been down at some time after `moment`."""
    stretch = store.meta.find_one(_LISTENING)
    return stretch is not None and (
        stretch["since"] > moment or stretch["stamped_at"] < now - store.settings.interval
    )
