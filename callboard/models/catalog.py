"""Finding models."""

from collections import defaultdict

from callboard.common.errors import NotFound
from callboard.common.text import quoted
from callboard.models.records import Model
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page
from callboard.store.records.models import ModelEvent

_WITHOUT_HISTORY = {"history": False}


def named(store: Store, name: str) -> Model:
    return _one(store, {"name": name}, name)


def by_id(store: Store, model_id: str) -> Model:
    return _one(store, {"_id": model_id}, model_id)


def matching(store: Store, query: Query, limit: int = 0) -> list[Model]:
    found = store.models.find(query, dict(_WITHOUT_HISTORY), sort=[("name", 1)], limit=limit)
    return [Model.from_doc(doc) for doc in found]


def on_each_worker(store: Store, worker_ids: list[str]) -> list[list[Model]]:
    """The models that have a replica on each. A worker gets copies of its own, to change."""
    theirs = {"replicas.worker": {"$in": worker_ids}}
    placed = defaultdict(list)
    for doc in store.models.find(theirs, dict(_WITHOUT_HISTORY), sort=[("name", 1)]):
        for worker_id in {replica["worker"] for replica in doc["replicas"]}:
            placed[worker_id].append(doc)
    return [list(map(Model.from_doc, placed[worker_id])) for worker_id in worker_ids]


def deployed(store: Store) -> list[Model]:
    """Those that have been deployed, and not undeployed since."""
    return matching(store, {"wanted": {"$ne": None}})


def listing(store: Store, cursor: Cursor) -> Page[Model]:
    """In the order of names."""
    found = matching(store, {"name": {"$gt": cursor.after or ""}}, cursor.limit + 1)
    models = found[: cursor.limit]
    return Page(models, models[-1].name if len(found) > len(models) else None)


def history(store: Store, name: str) -> list[ModelEvent]:
    """Every change with its cause, oldest first."""
    doc = store.models.find_one({"name": name}, ["history"])
    if doc is None:
        raise _missing(name)
    return doc["history"]


def with_histories(store: Store) -> list[tuple[Model, list[ModelEvent]]]:
    return [(Model.from_doc(doc), doc["history"]) for doc in store.models.find().sort("created_at")]


def _one(store: Store, query: Query, asked: str) -> Model:
    doc = store.models.find_one(query, dict(_WITHOUT_HISTORY))
    if doc is None:
        raise _missing(asked)
    return Model.from_doc(doc)


def _missing(asked: str) -> NotFound:
    return NotFound(f"there is no model {quoted(asked)}")
