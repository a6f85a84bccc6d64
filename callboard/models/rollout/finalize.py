"""The one way in which a model's document changes: read, edit, reconcile, write if unchanged."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from callboard.common import limits
from callboard.common.errors import NotFound, Overloaded
from callboard.common.messages import Message, ModelStep, Outcome
from callboard.common.text import quoted
from callboard.models import catalog
from callboard.models.records import Model, ReplicaState
from callboard.models.rollout import early_return, replica_blame
from callboard.models.rollout.placement import Host, Hosts
from callboard.models.rollout.reconcile import reconcile
from callboard.protocol.worker_states import Kind
from callboard.store import Store
from callboard.store.records.workers import Worker

log = logging.getLogger(__name__)

_MOST_TRIES = 200
_WORKER_FIELDS = ("incarnation", "status", "labels", "memory_bytes", "gpus", "model_abilities")


def finalize(store: Store, model_id: str, *, now: datetime) -> list[Message]:
    """Do what the record calls for. Anyone may call it, at any time and as often as they like."""
    try:
        return change(store, model_id, lambda _: None, now=now).messages
    except NotFound:
        return []


def change(
    store: Store, model_id: str, edit: Callable[[Model], object], *, now: datetime
) -> Outcome[Model]:
    """Store `edit` with all that follows from it. It runs again if another write came first."""
    nudges: list[Message] = []
    for _ in range(_MOST_TRIES):
        model = catalog.by_id(store, model_id)
        before = Model.from_doc(model.to_doc())  # a copy
        edit(model)
        # Read after the model, so that they are at least as new as its replicas.
        workers = live_workers(store) if model.wanted or model.replicas else []
        hosts = hosts_for(store, model, workers)
        step = reconcile(model, hosts, now)
        if step.obstacle and (returned := early_return.for_unplaced(store, model, hosts, now=now)):
            nudges += returned
            continue  # plan again with them, so that the deploy is never seen to fail
        model.fleet = digest(workers) if model.wanted or model.replicas else None
        if _save(store, model, before):
            blamed = replica_blame.for_failed_starts(store, model, before, now=now)
            return Outcome(model, nudges + _messages(model, before) + blamed)
    raise Overloaded(f"model {quoted(model.name)} is changing too fast; try again")


def live_workers(store: Store) -> list[Worker]:
    query = {"alive": True, "kind": Kind.CALLBOARD}
    fields = [*_WORKER_FIELDS, "health.drain.own_wish"]
    return list(store.workers.find(query, fields, sort=[("_id", 1)]))


def digest(workers: list[Worker]) -> str:
    """Changes whenever the workers do in a way that bears on placement."""
    facts = [[worker.get(name) for name in ("_id", *_WORKER_FIELDS)] for worker in workers]
    facts += [[worker["_id"]] for worker in workers if _was_told_to_stop(worker)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def hosts_for(store: Store, model: Model, workers: list[Worker]) -> Hosts:
    used: Counter[str] = Counter()
    gpus_used: Counter[str] = Counter()
    if model.wanted:
        others = {"fleet": {"$gt": ""}, "_id": {"$ne": model.id}}
        bookings = ["replicas.worker", "replicas.memory_bytes", "replicas.gpus"]
        for other in store.models.find(others, bookings):
            for replica in other.get("replicas", ()):
                used[replica["worker"]] += replica["memory_bytes"]
                gpus_used[replica["worker"]] += replica.get("gpus", 0)
    return {
        worker["_id"]: Host(
            id=worker["_id"],
            incarnation=worker["incarnation"],
            status=worker["status"],
            labels=frozenset(worker["labels"]),
            memory_bytes=worker["memory_bytes"] - used[worker["_id"]],
            abilities=frozenset(worker.get("model_abilities", ())),
            gpus=len(worker.get("gpus", ())),
            gpus_taken=gpus_used[worker["_id"]],
            told_to_stop=_was_told_to_stop(worker),
        )
        for worker in workers
    }


def _was_told_to_stop(worker: Worker) -> bool:
    drain = worker.get("health", {}).get("drain")
    return bool(drain and drain["own_wish"])


def _save(store: Store, model: Model, before: Model) -> bool:
    was = before.to_doc()
    changed = {name: value for name, value in model.to_doc().items() if value != was.get(name)}
    if not changed and not model.events:
        return True
    update = {
        "$set": changed | {"revision": model.revision + 1},
        "$push": {"history": {"$each": model.events, "$slice": -limits.MODEL_HISTORY}},
    }
    unchanged = {"_id": model.id, "revision": model.revision}
    if not store.models.update_one(unchanged, update).matched_count:
        return False
    model.revision += 1
    for event in model.events:
        fields = {"model": model.name, "version": event["version"], "cause": event["cause"]}
        log.info(f"model.{event['event'].lower()}", extra=fields)
    return True


def _messages(model: Model, before: Model) -> list[Message]:
    was = {replica.id: replica.state for replica in before.replicas}
    workers = {
        replica.worker
        for replica in model.replicas
        if replica.state is not ReplicaState.READY and replica.state != was.get(replica.id)
    }
    return [ModelStep(model.id, tuple(sorted(workers)))] if workers else []
