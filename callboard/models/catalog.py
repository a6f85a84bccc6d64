"""Finding models."""

from callboard.common.errors import NotFound
from callboard.common.text import quoted
from callboard.models.records import Model
from callboard.store import Doc, Store
from callboard.store.paging import Cursor

_WITHOUT_HISTORY = {"history": False}


def named(store: Store, name: str) -> Model:
    return _one(store, {"name": name}, name)


def by_id(store: Store, model_id: str) -> Model:
    return _one(store, {"_id": model_id}, model_id)


def matching(store: Store, query: Doc, limit: int = 0) -> list[Model]:
    found = store.models.find(query, dict(_WITHOUT_HISTORY), sort=[("name", 1)], limit=limit)
    return [Model.from_doc(doc) for doc in found]


def wanted(store: Store) -> list[Model]:
    """Those that have been deployed, and not undeployed since."""
    return matching(store, {"wanted": {"$ne": None}})


def listing(store: Store, cursor: Cursor) -> tuple[list[Model], str | None]:
    """A page in the order of names, and the `after` of the next."""
    found = matching(store, {"name": {"$gt": cursor.after or ""}}, cursor.limit + 1)
    models = found[: cursor.limit]
    return models, models[-1].name if len(found) > len(models) else None


def history(store: Store, name: str) -> list[Doc]:
    """Every change with its cause, oldest first."""
    doc = store.models.find_one({"name": name}, ["history"])
    if doc is None:
        raise _missing(name)
    events: list[Doc] = doc["history"]
    return events


def with_histories(store: Store) -> list[tuple[Model, list[Doc]]]:
    return [(Model.from_doc(doc), doc["history"]) for doc in store.models.find().sort("created_at")]


def _one(store: Store, query: Doc, asked: str) -> Model:
    doc = store.models.find_one(query, dict(_WITHOUT_HISTORY))
    if doc is None:
        raise _missing(asked)
    return Model.from_doc(doc)


def _missing(asked: str) -> NotFound:
    return NotFound(f"there is no model {quoted(asked)}")
