"""Who on the roster an LMS's account is: one rule for launches and for loading its roster.

The first time, it is whoever has an id that the LMS vouches for. From then on only the LMS's own
id of the account counts, and no other account can be that person.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import product, starmap
from typing import Self

from callboard.access import sessions
from callboard.common import limits
from callboard.common.errors import Forbidden
from callboard.common.text import folded, is_same_account, listed, quoted
from callboard.courses import course_settings, roster, roster_edits
from callboard.courses.roster_edits import Details
from callboard.lti.claims import Member
from callboard.protocol.roles import Role
from callboard.store import Query, Store
from callboard.store.records.people import Enrolment

UNLINKED: Query = {"lms_user": None}
UNLINKING: Query = {"$unset": {"lms_issuer": True, "lms_user": True, "lms_courses": True}}
_RANKS = (Role.STUDENT, Role.TA, Role.INSTRUCTOR)


class Directory:
    """Some of a roster, by account and by id."""

    def __init__(self, people: Iterable[Enrolment]) -> None:
        self._by_account: dict[tuple[str, str], Enrolment] = {}
        self._by_id: defaultdict[str, dict[str, Enrolment]] = defaultdict(dict)
        for person in people:
            self.add(person)

    @classmethod
    def around(cls, store: Store, course: str, member: Member) -> Self:
        """All whom this one member could be."""
        ways: list[Query] = [{"lms_user": member.user}, {"keys": {"$in": _folded(member)}}]
        return cls(store.enrolments.find({"$or": [{"course": course, **way} for way in ways]}))

    def add(self, person: Enrolment) -> None:
        if "lms_user" in person:
            self._by_account[person["lms_issuer"], person["lms_user"]] = person
        for known in _ids(person):
            self._by_id[folded(known)][person["_id"]] = person

    def who_is(self, issuer: str, member: Member) -> Enrolment | None:
        """`None` for someone new. Whoever may not enter is refused."""
        if member.role is None:
            raise Forbidden("the LMS has this account as neither a student nor staff of the course")
        person = self._by_account.get((issuer, member.user)) or self._first_match(member)
        if person and person["dropped_at"]:
            raise Forbidden(
                f"{quoted(person['id'])} was dropped from the course; its staff can add them again"
            )
        if person and _RANKS.index(person["role"]) > _RANKS.index(member.role):
            raise Forbidden(f"{quoted(person['id'])} has a lower role in the LMS than here")
        return person

    def namesakes(self, member: Member) -> dict[str, Enrolment]:
        """All who have any of the member's ids."""
        return {key: it for each in _folded(member) for key, it in self._by_id[each].items()}

    def _first_match(self, member: Member) -> Enrolment | None:
        if not member.ids:
            raise Forbidden(
                "the LMS shares no login or address of this account; its privacy settings for "
                "Callboard must allow that"
            )
        found = self.namesakes(member)
        if len(found) > 1:
            could_be = listed([each["id"] for each in found.values()])
            raise Forbidden(f"this account could be any of {could_be} on the roster")
        person = next(iter(found.values()), None)
        if person and not any(starmap(is_same_account, product(member.ids, _ids(person)))):
            raise Forbidden(
                f"this account only resembles {quoted(person['id'])}; "
                "the course's staff can put its exact address on the roster"
            )
        if person and "lms_user" in person:
            raise Forbidden(
                f"{quoted(person['id'])} is linked to another account of the LMS; "
                "the course's staff can undo that"
            )
        return person

    def details(self, person: Enrolment, issuer: str, member: Member, tie_id: str) -> Details:
        """What the LMS adds to them. It changes no role, and gives them nobody else's id."""
        free = [it for it in member.ids if not self._by_id[folded(it)].keys() - {person["_id"]}]
        known = {folded(person["id"]), *person["keys"]}
        new = [it for it in free if it != member.email and folded(it) not in known]
        return {
            "name": person["name"] or member.name,
            "email": person["email"] or (member.email if member.email in free else ""),
            "aliases": [*person["aliases"], *new][: limits.PERSON_ALIASES],
            "lms_issuer": issuer,
            "lms_user": member.user,
            "lms_courses": sorted({*person.get("lms_courses", ()), tie_id}),
        }


def newcomer(course: str, member: Member, now: datetime) -> Enrolment:
    return {**roster_edits.blank(course, member.ids[0], now), "role": member.role or Role.STUDENT}


def unlink(store: Store, course: str, typed: str) -> None:
    """Whoever came in as them is signed out. The next launch or load that fits links them anew."""
    course_settings.require_open(store, course)
    person = {"_id": roster.get(store, course, typed)["_id"]}
    store.enrolments.update_one(person, UNLINKING)
    sessions.forget(store, person)


def _ids(person: Enrolment) -> list[str]:
    """Not all their keys: a login at GitHub says nothing of one in the LMS."""
    return list(filter(None, (person["id"], person["email"], *person["aliases"])))


def _folded(member: Member) -> list[str]:
    return list(map(folded, member.ids))
