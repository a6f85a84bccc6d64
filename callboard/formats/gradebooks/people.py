"""A course's stored roster, in the shape by which a download is matched."""

from collections.abc import Iterable
from typing import TypedDict

from callboard.formats.gradebooks.rosters import Lms, Member, Roster, Student
from callboard.formats.gradebooks.tables import Row, Table


class Listed(TypedDict):
    id: str
    name: str
    email: str
    aliases: list[str]
    canvas_id: str
    github: str
    section: str
    group: str


def as_roster(people: Iterable[Listed]) -> Roster:
    members = list(map(_member, people))
    lms = Lms.CANVAS if all(member.lms_id for member in members) else None
    return Roster(lms, Table([], []), members, [])


def _member(person: Listed) -> Member:
    student = Student(person["id"], person["name"], person["email"])
    aliases = filter(None, [student.id, *person["aliases"], student.email, person["canvas_id"]])
    return Member(
        student,
        tuple(aliases),
        person["canvas_id"],
        person["group"],
        Row(0, []),
        person["section"],
        person["github"],
    )
