"""Whose work a record is.

With no roster, a student is an id exactly as it was given. With one, a student also owns what was
stored under that id in another case, or under another of their ids, before the roster was loaded.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self, TypeVar

from pymongo.collection import Collection as Records

from callboard.common.ids import id_after
from callboard.common.text import folded
from callboard.courses import assignments, roster
from callboard.store import Query, Store
from callboard.store.records.gradebook import Decision, StudentsRecord
from callboard.store.records.people import Enrolment

Record = TypeVar("Record", bound=StudentsRecord)


@dataclass(frozen=True)
class Student:
    id: str
    enrolment: Enrolment | None = field(default=None, compare=False)

    @classmethod
    def enrolled(cls, enrolment: Enrolment) -> Self:
        return cls(enrolment["id"], enrolment)


def find(store: Store, course: str, typed: str) -> Student:
    """For a read. Someone who is not on the roster may have work from before there was one."""
    enrolment = roster.find(store, course, typed)
    return Student.enrolled(enrolment) if enrolment else Student(typed)


def find_all(store: Store, course: str, ids: Collection[str]) -> dict[str, Student]:
    """`find` for many, each under the id as given. One that could be several people is nobody's."""
    meant = owners(store, course, set(map(folded, ids)))
    return {
        each: Student.enrolled(meant[folded(each)]) if folded(each) in meant else Student(each)
        for each in ids
    }


def resolve(store: Store, course: str, typed: str, *, active: bool = False) -> Student:
    """For a write. It refuses what `roster.resolve` does."""
    enrolment = roster.resolve(store, course, typed, active=active)
    return Student.enrolled(enrolment) if enrolment else Student(typed)


def owners(store: Store, course: str, keys: Collection[str]) -> dict[str, Enrolment]:
    """Who is meant by each of these ids in lower case, as `roster.find` has it, in one read."""
    known = defaultdict(list)
    for person in store.enrolments.find({"course": course, "keys": {"$in": list(keys)}}):
        for key in person["keys"]:
            known[key].append(person)
    found = {}
    for key in known.keys() & keys:
        own = [each for each in known[key] if folded(each["id"]) == key]
        meant = own or [each for each in known[key] if not each["dropped_at"]] or known[key]
        if len(meant) == 1:
            found[key] = meant[0]
    return found


class Cohort:
    """Some of a course's students, whose records are read together."""

    def __init__(self, store: Store, course: str, students: Sequence[Student]) -> None:
        self._course = course
        enrolled = {each.id: each.enrolment for each in students if each.enrolment}
        # A person's own id always means them. Any other of their keys may be someone else's too.
        meant = {folded(person["id"]): person for person in enrolled.values()}
        if keys := {key for person in enrolled.values() for key in person["keys"]} - meant.keys():
            meant |= owners(store, course, keys)
        self._by_key = {key: it["id"] for key, it in meant.items() if it["id"] in enrolled}
        self._others = {each.id for each in students} - enrolled.keys()

    def keys_of(self, student: str) -> list[str]:
        return [key for key, whose in self._by_key.items() if whose == student] or [folded(student)]

    def read(
        self, records: Records[Record], names: Sequence[str], where: Query | None = None
    ) -> defaultdict[tuple[str, str], list[Record]]:
        """Those of these assignments, by student and assignment, in the order of their `_id`."""
        keys = {*self._by_key, *map(folded, self._others)}
        theirs = {"course": self._course, "key": {"$in": sorted(keys)}, **(where or {})}
        found = defaultdict(list)
        matching = records.find({**theirs, "assignment": {"$in": list(names)}}) if names else ()
        for record in sorted(matching, key=lambda record: record["_id"]):
            if record["key"] in self._by_key:
                found[self._by_key[record["key"]], record["assignment"]].append(record)
            elif record["student"] in self._others:
                found[record["student"], record["assignment"]].append(record)
        return found


def records_of(
    store: Store, records: Records[Record], course: str, assignment: str, student: Student
) -> list[Record]:
    return Cohort(store, course, [student]).read(records, [assignment])[student.id, assignment]


def decisions(
    store: Store, records: Records[Record], course: str, assignment: str, student: str | None
) -> list[Record]:
    """Newest first. With no `student`, everyone's."""
    assignments.get(store, course, assignment)
    if student:
        return records_of(store, records, course, assignment, find(store, course, student))[::-1]
    return list(records.find({"course": course, "assignment": assignment}, sort=[("_id", -1)]))


def decision(
    store: Store,
    records: Records[Record],
    course: str,
    assignment: str,
    student: Student,
    *,
    reason: str,
    by: str,
    now: datetime,
) -> Decision:
    """The start of a new one of `records`, which outranks the student's earlier ones."""
    earlier = records_of(store, records, course, assignment, student)
    return {
        "_id": id_after(earlier[-1]["_id"] if earlier else "", now),
        "course": course,
        "assignment": assignment,
        "student": student.id,
        "key": folded(student.id),
        "reason": reason,
        "by": by,
        "at": now,
    }
