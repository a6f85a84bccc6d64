"""Which columns of an LMS's gradebook hold which assignments' grades."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from callboard.common.ids import digest
from callboard.lti.claims import Url
from callboard.store import Store
from callboard.store.records.lti import GradeColumn, Tie


class LineItem(Struct, rename="camel"):
    """A column, as the LMS lists it."""

    id: Url
    score_maximum: float | None = None
    resource_id: str | None = None


def resource_id(course: str, assignment: str) -> str:
    """What a deep link asks the LMS to keep with the column, so that we know it in a list."""
    return f"callboard/{course}/{assignment}"


def of_tie(store: Store, tie_id: str) -> list[GradeColumn]:
    return list(store.lti_columns.find({"tie": tie_id}, sort=[("assignment", 1), ("_id", 1)]))


def learn(store: Store, tie: Tie, assignment: str, url: str, *, now: datetime) -> None:
    """From a launch, which knows better than a list: a link can be pointed at other work."""
    known = store.lti_columns.find_one({"_id": _id(tie, url)})
    if not known or known["assignment"] != assignment:
        _put(store, tie, assignment, url, None)
        list_soon(store, tie["_id"], now)


def list_soon(store: Store, tie_id: str, by: datetime) -> None:
    store.lti_ties.update_one({"_id": tie_id}, {"$min": {"columns_due_at": by}})


def follow(store: Store, tie: Tie, known: list[GradeColumn], listed: Iterable[LineItem]) -> None:
    """`known` was read before the LMS was asked, so none that was learnt meanwhile is removed."""
    course, gone = tie["course"], {column["_id"] for column in known}
    names = store.assignments.distinct("name", {"course": course, "deleting": None})
    ours = {resource_id(course, name): name for name in names}
    for item in listed:
        if (its_id := _id(tie, item.id)) in gone:
            gone.remove(its_id)
            store.lti_columns.update_one({"_id": its_id}, {"$set": {"maximum": item.score_maximum}})
        elif name := ours.get(item.resource_id or ""):
            _put(store, tie, name, item.id, item.score_maximum)
    store.lti_scores.delete_many({"tie": tie["_id"], "column": {"$in": sorted(gone)}})
    store.lti_columns.delete_many({"_id": {"$in": sorted(gone)}})


def _put(store: Store, tie: Tie, assignment: str, url: str, maximum: float | None) -> None:
    column: GradeColumn = {
        "_id": _id(tie, url),
        "tie": tie["_id"],
        "course": tie["course"],
        "assignment": assignment,
        "url": url,
        "maximum": maximum,
    }
    store.lti_columns.replace_one({"_id": column["_id"]}, column, upsert=True)


def _id(tie: Tie, url: str) -> str:
    """Without the host, since one Canvas answers to several."""
    return digest(f"{tie['_id']}/{url.split('/', 3)[-1]}")[:24]
