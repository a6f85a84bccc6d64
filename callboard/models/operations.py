"""A register or a deploy under an id of its own, for clients that poll for how it ended.

It decides nothing: its ending is read from the model and its history, and then kept.
"""

from datetime import datetime, timedelta

from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import time_ordered_id
from callboard.common.messages import Message
from callboard.common.text import quoted
from callboard.models.records import Model, ModelState
from callboard.store import Query, Store
from callboard.store.records.models import (
    Ending,
    ModelEvent,
    Operation,
    OperationKind,
    OperationNotes,
    OperationResult,
)

KEPT_FOR = timedelta(days=7)


_ENDINGS: dict[str, Ending] = {
    ModelState.DEPLOYED: Ending.DONE,
    ModelState.PARTIALLY_DEPLOYED: Ending.PARTLY_DONE,
    ModelState.DEPLOY_FAILED: Ending.FAILED,
    ModelState.UNDEPLOYED: Ending.FAILED,
    "rolled_back": Ending.FAILED,
}


def begin(
    store: Store, kind: OperationKind, model: Model, notes: OperationNotes, *, now: datetime
) -> Operation:
    """`model` is as the register or the deploy stored it."""
    operation: Operation = {
        "_id": time_ordered_id(now),
        "kind": kind,
        "model": model.id,
        "name": model.name,
        "generation": model.generation,
        "notes": notes,
        "created_at": now,
        "ended_at": None,
        "ending": None,
    }
    operation = {**operation, **_result(operation, model, [], now)}
    store.operations.insert_one(operation)
    return operation


def get(store: Store, operation_id: str, *, now: datetime) -> Operation:
    if not (found := matching(store, {"_id": operation_id}, now=now)):
        raise NotFound(f"there is no task {quoted(operation_id)}")
    return found[0]


def matching(store: Store, query: Query, *, now: datetime) -> list[Operation]:
    """Oldest first, and brought up to date."""
    found = store.operations.find(query, sort=[("_id", 1)])
    return [_settled(store, each, now) for each in list(found)]


def under_way(store: Store, *, now: datetime) -> list[Operation]:
    return [each for each in matching(store, {"ending": None}, now=now) if not each["ending"]]


def settle(store: Store, model_id: str, *, now: datetime) -> None:
    """Keep the endings of a model's operations, before its history is deleted with it."""
    matching(store, {"model": model_id, "ending": None}, now=now)


def delete(store: Store, operation_id: str, *, now: datetime) -> None:
    if get(store, operation_id, now=now)["ending"] is None:
        raise Conflict(f"task {quoted(operation_id)} is still running, and can't be deleted")
    store.operations.delete_one({"_id": operation_id})


def sweep(store: Store, *, now: datetime) -> list[Message]:
    store.operations.delete_many({"created_at": {"$lt": now - KEPT_FOR}})
    return []


def _settled(store: Store, operation: Operation, now: datetime) -> Operation:
    if operation["ending"]:
        return operation
    if doc := store.models.find_one({"_id": operation["model"]}):
        result = _result(operation, Model.from_doc(doc), doc["history"], now)
    else:
        result = _ended(Ending.FAILED, "the model was deleted", now)
    if result:
        store.operations.update_one({"_id": operation["_id"], "ending": None}, {"$set": result})
    return {**operation, **result}


def _result(
    operation: Operation, model: Model, history: list[ModelEvent], now: datetime
) -> OperationResult:
    """Empty while it is under way."""
    if operation["kind"] == OperationKind.REGISTER:
        version = model.versions[0]
        ending = Ending.FAILED if version.error else Ending.DONE
        return {} if version.expires_at else _ended(ending, version.error, now)
    # A repeated deploy starts a new generation, whose ending is the first one's too.
    since = [line for line in history if line["generation"] >= operation["generation"]]
    events = [(line["event"], line["cause"], line["at"]) for line in since]
    present = model.state, model.reason, now
    end = next((each for each in (*events, present) if each[0] in _ENDINGS), None)
    if end is None:
        return {}
    event, cause, at = end
    holders = sorted({replica.worker for replica in model.ready_replicas})
    notes: OperationResult = {"notes": {**operation["notes"], "worker_node": holders}}
    if (ending := _ENDINGS[event]) is Ending.DONE:
        return _ended(ending, None, at) | notes
    if event == ModelState.UNDEPLOYED:
        return _ended(ending, "the model was undeployed first", at) | notes
    failures = [[failure.worker, failure.reason] for failure in model.failures]
    return _ended(ending, cause, at) | notes | {"failures": failures}


def _ended(ending: Ending, error: str | None, at: datetime) -> OperationResult:
    return {"ending": ending, "error": error, "ended_at": at}
