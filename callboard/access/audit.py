"""The record of who did what."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from callboard.access.tokens import Caller
from callboard.common import limits
from callboard.common.documents import pack, unpack
from callboard.common.errors import CallboardError, TimedOut, Unavailable
from callboard.common.ids import time_ordered_id
from callboard.common.text import cut_middle
from callboard.protocol.roles import Role
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.access import AuditEntry

_DELETED = "(deleted)"


@contextmanager
def recording(
    store: Store, by: Caller, action: str, target: str, *, now: datetime
) -> Iterator[None]:
    """Written before the action, so that no crash hides one, and struck out if it is refused."""
    entry: AuditEntry = {
        "_id": time_ordered_id(now),
        "at": now,
        "who": by.name,
        "token": by.token_id,
        "action": action,
        "target": cut_middle(target, limits.TEXT_LENGTH),
    }
    if by.people and not by.token_id:
        in_course = (each for each in by.people if target.partition("/")[0] == each["course"])
        entry["person"] = next(in_course, by.people[0])["_id"]
    store.audit.insert_one(entry)
    try:
        yield
    except (Unavailable, TimedOut):
        raise  # it may have taken effect
    except CallboardError:
        store.audit.delete_one({"_id": entry["_id"]})
        raise


def listing(store: Store, cursor: Cursor, *, target: str | None = None) -> Page[AuditEntry]:
    return page(store.audit, {"target": target} if target else {}, cursor, newest_first=True)


def forget_students(store: Store, assignments: str, students: str) -> None:
    """What was done stays on record, but not to whom.

    These are patterns for the two parts of a target `COURSE/ASSIGNMENT/STUDENT`.
    """
    for entry in list(store.audit.find({"target": {"$regex": f"^{assignments}/{students}$"}})):
        course, assignment, _ = entry["target"].split("/", 2)
        _retarget(store, entry, f"{course}/{assignment}/{_DELETED}")


def forget_acting(store: Store, enrolments: Query) -> None:
    """The same for what the students among these did themselves. Staff stay named."""
    students = store.enrolments.distinct("_id", {**enrolments, "role": Role.STUDENT})
    unnamed = {"$set": {"who": _DELETED}, "$unset": {"person": True}}
    store.audit.update_many({"person": {"$in": students}}, unnamed)


def forget_regraded(
    store: Store, course: str, name: str | None, run_ids: list[str], is_gone: Callable[[str], bool]
) -> None:
    """The same for regrades of these runs or this assignment, whose target is their selection."""
    named = [pack({"course": course})[1:-1], *([pack({"assignment": name})[1:-1]] if name else [])]
    for entry in list(store.audit.find({"target": {"$regex": r'^\{.*"students":'}})):
        target = entry["target"]
        if all(each in target for each in named) or any(each in target for each in run_ids):
            try:
                selection = unpack(target)
            except ValueError:  # it was too long, and was cut
                _retarget(store, entry, re.sub(r'(?s)(?<="students":).*', _DELETED, target))
            else:
                ids = [(each, each.rpartition("=")[2]) for each in selection["students"]]
                kept = [_DELETED if is_gone(its_id) else each for each, its_id in ids]
                _retarget(store, entry, pack({**selection, "students": kept}))


def _retarget(store: Store, entry: AuditEntry, target: str) -> None:
    if target != entry["target"]:
        store.audit.update_one({"_id": entry["_id"]}, {"$set": {"target": target}})
