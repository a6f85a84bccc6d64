"""The sweeps over models. Each finalizes only those with something due."""

from datetime import datetime, timedelta

from callboard.common.messages import Message
from callboard.models.rollout.finalize import digest, finalize, live_workers
from callboard.store import Query, Store, files

_BATCH = 200
# Long enough for a plan that was being made when a worker changed to have been stored.
_RECENT = timedelta(seconds=10)


def enforce_deadlines(store: Store, *, now: datetime) -> list[Message]:
    """Deploys, loads, stops and uploads that are out of time, and back-offs that have ended."""
    return _finalize_all(store, {"check_at": {"$lte": now}}, now)


def follow_recent_changes(store: Store, *, now: datetime) -> list[Message]:
    """`follow_fleet` reads every live worker, so a fleet at rest is spared it."""
    changed = store.workers.find_one({"revised_at": {"$gte": now - _RECENT}}, ["_id"])
    return follow_fleet(store, now=now) if changed else []


def follow_fleet(store: Store, *, now: datetime) -> list[Message]:
    """Plan again wherever a worker has joined, died or changed since the last plan."""
    if store.models.find_one({"fleet": {"$gt": ""}}, ["_id"]) is None:
        return []
    planned_for_another = {"fleet": {"$gt": "", "$ne": digest(live_workers(store))}}
    return _finalize_all(store, planned_for_another, now)


def remove_orphan_files(store: Store, *, now: datetime) -> list[Message]:
    """What an add or a delete left behind when its process was killed."""
    files.remove_unreferenced(store, files.MODEL_OWNER, _is_referenced, now=now)
    return []


def _is_referenced(store: Store, file_id: str, _owner: str) -> bool:
    """By any version: the one that uploaded it may be gone."""
    return store.models.find_one({"versions.file.id": file_id}, ["_id"]) is not None


def _finalize_all(store: Store, query: Query, now: datetime) -> list[Message]:
    due = list(store.models.find(query, ["_id"], limit=_BATCH))
    return [message for model in due for message in finalize(store, model["_id"], now=now)]
