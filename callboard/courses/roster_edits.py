"""Adding people to a course's roster, changing them, and dropping them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TypedDict, cast

from callboard.common import limits
from callboard.common.errors import Conflict, Invalid, TooLarge
from callboard.common.text import folded, one_line, quoted, search_words
from callboard.courses import course_settings, roster
from callboard.protocol.roles import Role
from callboard.store import Query, Store
from callboard.store.records.people import Enrolment


class Details(TypedDict, total=False):
    """What can be said of someone. What is left out stays as it is."""

    name: str
    email: str
    github: str
    role: Role
    section: str
    group: str
    aliases: list[str]
    canvas_id: str
    lms_issuer: str
    lms_user: str
    lms_courses: list[str]


class Groups:
    """Keeps `Team 1` and `team 1` one group, under the spelling that came first."""

    def __init__(self, names: Iterable[str]) -> None:
        self._spellings = {folded(name): name for name in names}

    def spelling(self, name: str) -> str:
        return self._spellings.setdefault(folded(name), name)


def group_spelling(store: Store, course: str, typed: str) -> str:
    return Groups(store.enrolments.distinct("group", {"course": course})).spelling(typed)


def add(store: Store, course: str, typed_id: str, details: Details, *, now: datetime) -> Enrolment:
    """Add someone, or change what is given of someone who is listed. One who dropped is back."""
    course_settings.require_open(store, course)
    person_id = one_line(typed_id)
    if not 0 < len(person_id) <= limits.NAME_LENGTH:
        raise Invalid(f"an id must have 1 to {limits.NAME_LENGTH} characters")
    before = roster.find(store, course, person_id)
    if before is None:
        check_size(store.enrolments.count_documents({"course": course}) + 1)
    details = _tidied(store, course, details)
    after = changed(before or blank(course, person_id, now), details)
    other = roster.find(store, course, after["email"]) if details.get("email") else None
    if other and other["_id"] != after["_id"]:
        raise Conflict(f"{quoted(after['email'])} is the address of {quoted(other['id'])}")
    store.enrolments.update_one({"_id": after["_id"]}, update(before, after), upsert=True)
    return after


def drop(store: Store, course: str, ids: Sequence[str], *, now: datetime) -> list[Enrolment]:
    """They can hand nothing in, and their work is kept. One unknown id, and nobody is dropped."""
    course_settings.require_open(store, course)
    theirs = {"_id": {"$in": [roster.get(store, course, typed)["_id"] for typed in ids]}}
    store.enrolments.update_many({**theirs, "dropped_at": None}, {"$set": {"dropped_at": now}})
    return list(store.enrolments.find(theirs, sort=[("_id", 1)]))


def blank(course: str, person_id: str, now: datetime) -> Enrolment:
    return {
        "_id": roster.key(course, person_id),
        "course": course,
        "id": person_id,
        "name": "",
        "email": "",
        "aliases": [],
        "canvas_id": "",
        "github": "",
        "role": Role.STUDENT,
        "section": "",
        "group": "",
        "added_at": now,
        "dropped_at": None,
        "keys": [],
        "search": "",
    }


def changed(before: Enrolment, details: Details) -> Enrolment:
    """Enrolled, with these details and with the fields by which they are found."""
    after = cast(Enrolment, {**before, **details, "dropped_at": None})
    is_readdressed = before["email"] and folded(before["email"]) != folded(after["email"])
    if before.get("sign_on") and (is_readdressed or before["dropped_at"]):
        after["sign_on"] = None  # a wrong address may have linked the wrong account
    after["aliases"] = [each for each in after["aliases"] if each != after["id"]]
    known = [after["id"], *after["aliases"], after["email"], after["canvas_id"], after["github"]]
    after["keys"] = sorted(set(map(folded, known)) - {""})
    after["search"] = " ".join(dict.fromkeys(search_words(" ".join([after["name"], *known]))))
    return after


def update(before: Enrolment | None, after: Enrolment) -> Query:
    """Sets only what differs, so that two changes at once keep each other's fields."""
    differing = {name: it for name, it in after.items() if not before or before.get(name) != it}
    return {"$set": {**differing, "dropped_at": None}}


def check_size(people: int) -> None:
    if people > limits.ROSTER_PEOPLE:
        raise TooLarge(f"a roster holds at most {limits.ROSTER_PEOPLE} people, dropped or not")


def _tidied(store: Store, course: str, details: Details) -> Details:
    tidy = cast(
        Details,
        {name: one_line(it) if isinstance(it, str) else it for name, it in details.items()},
    )
    if tidy.get("group"):
        tidy["group"] = group_spelling(store, course, tidy["group"])
    return tidy
