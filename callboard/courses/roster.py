"""Reading a course's roster: who is meant by an id, who is listed, and who is in a group."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from callboard.access import courses
from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.text import folded, listed, quoted, search_words
from callboard.formats.gradebooks.people import as_roster
from callboard.formats.gradebooks.rosters import Roster
from callboard.protocol.roles import Role
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.people import Enrolment


@dataclass(frozen=True)
class Filter:
    """Which of a course's people are wanted. `None` is any."""

    role: Role | None = None
    section: str | None = None  # this and the next in any case
    group: str | None = None
    dropped: bool | None = False
    search: str = ""  # parts of ids and names, in any order, with or without accents

    def query(self, store: Store, course: str) -> Query:
        query: Query = {"course": course}
        if self.role is not None:
            query["role"] = self.role
        for field, typed in (("section", self.section), ("group", self.group)):
            if typed is not None:
                spellings = store.enrolments.distinct(field, {"course": course})
                query[field] = {"$in": [it for it in spellings if folded(it) == folded(typed)]}
        if self.dropped is not None:
            query["dropped_at"] = {"$ne": None} if self.dropped else None
        if self.search.strip():
            words = search_words(self.search) or [self.search]  # punctuation alone finds nobody
            query["$and"] = [{"search": {"$regex": _literally(word)}} for word in words]
        return query


STUDENTS = Filter(role=Role.STUDENT)  # those who have not dropped


def _literally(text: str) -> str:
    return re.escape(text).replace("\0", r"\x00")


def key(course: str, person_id: str) -> str:
    return f"{course}/{folded(person_id)}"


def exists(store: Store, course: str) -> bool:
    """Whether the course has a roster. Staff alone don't make one."""
    return store.enrolments.find_one({"course": course, "role": Role.STUDENT}, ["_id"]) is not None


def find(store: Store, course: str, typed: str) -> Enrolment | None:
    """Whoever has this id, in any case, or else this login, number or address. Dropped or not."""
    if found := store.enrolments.find_one({"_id": key(course, typed), "course": course}):
        return found
    known = list(store.enrolments.find({"course": course, "keys": folded(typed)}))
    known = [each for each in known if not each["dropped_at"]] or known
    if len(known) > 1:
        raise Invalid(f"{quoted(typed)} could be any of {listed([each['id'] for each in known])}")
    return known[0] if known else None


def get(store: Store, course: str, typed: str) -> Enrolment:
    found = find(store, course, typed)
    if found is None:
        courses.get(store, course)
        raise _unknown(course, typed)
    return found


def enrolled(store: Store, course: str, typed: str) -> Enrolment:
    """As `get`, but someone who has dropped is refused."""
    return resolve(store, course, typed, active=True) or get(store, course, typed)


def resolve(store: Store, course: str, typed: str, *, active: bool = False) -> Enrolment | None:
    """Who is meant, or `None` in a course with no roster, where any id stands as it was typed.

    With a roster an unknown id is refused, and with `active` so is someone who has dropped.
    """
    found = find(store, course, typed)
    if found is None and exists(store, course):
        raise _unknown(course, typed)
    if found and active and found["dropped_at"]:
        raise Conflict(f"{quoted(found['id'])} has dropped course {quoted(course)}")
    return found


def _unknown(course: str, typed: str) -> NotFound:
    return NotFound(f"{quoted(typed)} is not on the roster of course {quoted(course)}")


def by_ids(store: Store, course: str, ids: Iterable[str]) -> dict[str, Enrolment]:
    """In one read, those of these ids that are on the roster, each under the id as given."""
    keys = {each: key(course, each) for each in ids}
    found = {
        each["_id"]: each for each in store.enrolments.find({"_id": {"$in": [*keys.values()]}})
    }
    return {each: found[its_key] for each, its_key in keys.items() if its_key in found}


def listing(store: Store, course: str, cursor: Cursor, which: Filter = STUDENTS) -> Page[Enrolment]:
    """In the order of their ids."""
    courses.get(store, course)
    return page(store.enrolments, which.query(store, course), cursor)


def everyone(store: Store, course: str, which: Filter = STUDENTS) -> Iterator[Enrolment]:
    """The whole of `listing`, read as it is used."""
    return store.enrolments.find(which.query(store, course), sort=[("_id", 1)])


def count(store: Store, course: str, which: Filter = STUDENTS) -> int:
    return store.enrolments.count_documents(which.query(store, course))


def sections(store: Store, course: str) -> list[str]:
    return sorted(filter(None, store.enrolments.distinct("section", STUDENTS.query(store, course))))


def group_members(store: Store, course: str, group: str) -> list[Enrolment]:
    """The students who have not dropped, of a group as the roster spells it."""
    members = STUDENTS.query(store, course) | {"group": group}
    return list(store.enrolments.find(members, sort=[("_id", 1)])) if group else []


def group_of(store: Store, person: Enrolment) -> list[Enrolment]:
    """All who hand in with this person, the person first. Someone in no group is alone."""
    members = group_members(store, person["course"], person["group"])
    others = [each for each in members if each["_id"] != person["_id"]]
    return [person, *others] if len(others) < len(members) else [person]


def for_matching(store: Store, course: str) -> Roster | None:
    """The students, as a download is matched with them. `None` in a course with no roster."""
    return as_roster(everyone(store, course)) if exists(store, course) else None
