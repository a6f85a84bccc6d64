"""`enrolments`."""

from datetime import datetime
from typing import NotRequired, TypedDict

from callboard.protocol.roles import Role


class Person(TypedDict):
    """Who someone is, as one course's roster says.

    Each course keeps its own copy, so that its staff can neither read nor change another's.
    """

    id: str  # what their work is stored under, so it never changes
    name: str  # this and the other texts are empty where they are unknown
    email: str
    aliases: list[str]  # their other logins, numbers and addresses
    canvas_id: str  # what Canvas writes into the names of downloaded files
    github: str  # their login there


class Link(TypedDict):
    """A personal sign-in link."""

    hash: str  # of its secret, which is not stored
    expires_at: datetime
    maker: NotRequired[str]  # the `_id` of the instructor who saw it; it works while they are one


class Enrolment(Person):
    """A person in a course."""

    _id: str  # `COURSE/ID`, with the id in lower case
    course: str
    role: Role
    section: str
    group: str  # its members hand in together
    lms_issuer: NotRequired[str]  # with the next, their account in an LMS, once it is linked
    lms_user: NotRequired[str]
    lms_courses: NotRequired[list[str]]  # the ties of the LMS's courses in which it was seen
    added_at: datetime
    dropped_at: datetime | None  # their work is kept
    keys: list[str]  # all that they are known by, in lower case, to look them up
    search: str  # the same and their name, without accents or punctuation
    link: NotRequired[Link]
    sign_on: NotRequired[str | None]  # `ISSUER SUBJECT`: who they are at the campus's sign-on
