"""Deleting a course, an assignment or one person's data, for good.

The order is stored first, and carried out in small steps that can each be repeated. If its caller
dies, a sweep goes on from there. What gives the name, such as the course's own record, goes last.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from time import monotonic

from callboard.access import courses
from callboard.common.documents import pack
from callboard.common.errors import Invalid, NotFound
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.common.text import quoted
from callboard.courses import assignments, roster, students
from callboard.store import Store
from callboard.store.records.deletions import Deletion
from callboard.upkeep import deleting_people, deleting_work

log = logging.getLogger(__name__)

_LEASE = timedelta(minutes=1)
_STEPS_IN_A_PASS = 20


@dataclass(frozen=True)
class Target:
    """A course or, if one is named, an assignment or a person of it."""

    course: str
    assignment: str | None = None
    person: str | None = None

    @property
    def name(self) -> str:
        """What confirms its deletion."""
        return next(it for it in (self.person, self.assignment, self.course) if it is not None)


def contents(store: Store, target: Target, *, now: datetime) -> dict[str, int]:
    """How many records of each kind would go."""
    order = _order(store, target, now)
    count = deleting_people.contents if order["ids"] else deleting_work.contents
    return count(store, order)


def delete(store: Store, target: Target, *, confirm: str, now: datetime) -> None:
    """`confirm` must repeat the target's name. Work that is being graded is stopped."""
    order = _order(store, target, now)
    if confirm != target.name:
        raise Invalid(f"this can't be undone; confirm it with {quoted(target.name)}")
    # An earlier order may be unfinished, and have noted what only it knows of.
    noted = {"jobs": order["jobs"], "files": order["files"]}
    anew = {field: value for field, value in order.items() if field not in ("_id", *noted)}
    store.deletions.update_one(
        {"_id": order["_id"]}, {"$set": anew, "$setOnInsert": noted}, upsert=True
    )
    if not order["ids"]:
        deleting_work.close(store, order)
    began = monotonic()
    for _ in _steps(store, order):
        at_work = {"due_at": now + timedelta(seconds=monotonic() - began) + _LEASE}
        if not store.deletions.update_one(_unfinished(order), {"$set": at_work}).matched_count:
            return  # someone else has finished it, and the name may be in use again


def sweep(store: Store, *, now: datetime) -> list[Message]:
    due = store.deletions.find({"due_at": {"$lte": now}}, limit=_STEPS_IN_A_PASS)
    steps = (step for order in list(due) for step in _steps(store, order))
    list(islice(steps, _STEPS_IN_A_PASS))
    return []


def _steps(store: Store, order: Deletion) -> Iterator[None]:
    if order["ids"]:
        yield from deleting_people.steps(store, order)
        store.deletions.delete_one({"_id": order["_id"]})  # it names them
    elif not order["is_done"]:
        yield from deleting_work.steps(store, order)
        again = {"is_done": True, "due_at": order["asked_at"] + deleting_work.IN_FLIGHT}
        store.deletions.update_one(_unfinished(order), {"$set": again})
        log.info("deletion.done", extra={"course": order["course"], "of": order["assignment"]})
    else:  # once more, for what requests that were under way have written since
        yield from deleting_work.steps(store, order)
        store.deletions.delete_one({"_id": order["_id"], "is_done": True})


def _unfinished(order: Deletion) -> dict[str, object]:
    return {"_id": order["_id"], "is_done": False}


def _order(store: Store, target: Target, now: datetime) -> Deletion:
    course = target.course
    courses.get(store, course)
    if target.assignment is not None and target.person is not None:
        raise Invalid("name either an assignment or a person")
    if target.assignment is not None:
        assignments.get(store, course, target.assignment, even_deleting=True)
    ids, is_enrolled = ([], False) if target.person is None else _ids(store, course, target.person)
    order: Deletion = {
        "_id": digest(pack([course, target.assignment, ids[:1]]))[:24],
        "course": course,
        "assignment": target.assignment,
        "ids": ids,
        "any_case": is_enrolled,
        "asked_at": now,
        "due_at": now + _LEASE,
        "jobs": [],
        "files": [],
        "is_done": False,
    }
    if ids and not is_enrolled and not any(deleting_people.contents(store, order).values()):
        raise NotFound(f"course {quoted(course)} holds nothing of {quoted(target.name)}")
    return order


def _ids(store: Store, course: str, typed: str) -> tuple[list[str], bool]:
    """All that a person's work may be stored under, and whether they are on the roster."""
    if (person := roster.find(store, course, typed)) is None:
        return [typed], False
    owners = students.owners(store, course, person["keys"])
    keys = sorted(key for key, owner in owners.items() if owner["_id"] == person["_id"])
    spellings = store.submissions.distinct("student", {"course": course, "key": {"$in": keys}})
    return list(dict.fromkeys([person["id"], *keys, *spellings])), True
