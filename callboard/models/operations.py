"""A register or a deploy under an id of its own, for clients that poll for how it ended.

It decides nothing: its ending is read from the model and its history, and then kept.
"""

from datetime import datetime, timedelta
from enum import StrEnum

from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import time_ordered_id
from callboard.common.messages import Message
from callboard.common.text import quoted
from callboard.models.records import Model, ModelState
from callboard.store import Doc, Store

KEPT_FOR = timedelta(days=7)


class Kind(StrEnum):
    REGISTER = "register"
    DEPLOY = "deploy"


class Ending(StrEnum):
    DONE = "done"
    PARTLY_DONE = "partly_done"
    FAILED = "failed"


_ENDINGS: dict[str, Ending] = {
    ModelState.DEPLOYED: Ending.DONE,
    ModelState.PARTIALLY_DEPLOYED: Ending.PARTLY_DONE,
    ModelState.DEPLOY_FAILED: Ending.FAILED,
    ModelState.UNDEPLOYED: Ending.FAILED,
    "rolled_back": Ending.FAILED,
}


def begin(store: Store, kind: Kind, model: Model, notes: Doc, *, now: datetime) -> Doc:
    """`model` is as the register or the deploy stored it. `notes` are the protocol's own."""
    operation = {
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
    operation |= _ending(operation, model, [], now)
    store.operations.insert_one(operation)
    return operation


def get(store: Store, operation_id: str, *, now: datetime) -> Doc:
    if not (found := matching(store, {"_id": operation_id}, now=now)):
        raise NotFound(f"there is no task {quoted(operation_id)}")
    return found[0]


def matching(store: Store, query: Doc, *, now: datetime) -> list[Doc]:
    """Oldest first, and brought up to date."""
    found = store.operations.find(query, sort=[("_id", 1)])
    return [_settled(store, each, now) for each in list(found)]


def under_way(store: Store, *, now: datetime) -> list[Doc]:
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


def _settled(store: Store, operation: Doc, now: datetime) -> Doc:
    if operation["ending"]:
        return operation
    if doc := store.models.find_one({"_id": operation["model"]}):
        ending = _ending(operation, Model.from_doc(doc), doc["history"], now)
    else:
        ending = _ended(Ending.FAILED, "the model was deleted", now)
    if ending:
        store.operations.update_one({"_id": operation["_id"], "ending": None}, {"$set": ending})
    return operation | ending


def _ending(operation: Doc, model: Model, history: list[Doc], now: datetime) -> Doc:
    """Empty while it is under way."""
    if operation["kind"] == Kind.REGISTER:
        version = model.versions[0]
        ending = Ending.FAILED if version.error else Ending.DONE
        return {} if version.expires_at else _ended(ending, version.error, now)
    # A repeated deploy starts a new generation, whose ending is the first one's too.
    since = [line for line in history if line["generation"] >= operation["generation"]]
    present = {"event": model.state, "cause": model.reason, "at": now}
    line = next((line for line in [*since, present] if line["event"] in _ENDINGS), None)
    if line is None:
        return {}
    ending = _ENDINGS[line["event"]]
    if ending is Ending.DONE:
        return _ended(ending, None, line["at"])
    if line["event"] == ModelState.UNDEPLOYED:
        return _ended(ending, "the model was undeployed first", line["at"])
    failures = [[failure.worker, failure.reason] for failure in model.failures]
    return _ended(ending, line["cause"], line["at"]) | {"failures": failures}


def _ended(ending: Ending, error: str | None, at: datetime) -> Doc:
    return {"ending": ending, "error": error, "ended_at": at}
