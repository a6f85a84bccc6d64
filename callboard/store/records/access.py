"""`tokens`, `sessions`, `sign_in_counts`, `audit`, `invites` and `machines`."""

from datetime import datetime
from typing import NotRequired, TypedDict

from callboard.protocol.scopes import Scope


class Maker(TypedDict):
    """The instructor on whose word a token was made, directly or with another such token."""

    person: str  # the `_id` of their enrolment
    way_in: str | None  # that of their session


class Token(TypedDict):
    """One grant to a secret. A secret that courses share has one for each."""

    _id: str  # derived from the hash, the scope and the course
    hash: str  # of the secret, which is not stored
    scope: Scope
    course: str | None  # None for a scope that is not a course's
    name: str  # who holds it, for the audit record
    created_at: datetime
    from_file: NotRequired[bool]  # the courses file listed it, and revokes it by leaving it out
    models: NotRequired[list[str]]  # the only ones that a predict token may call
    rate: NotRequired[str]  # the most predictions that it may ask for, such as `600/min`
    person: NotRequired[str]  # the `_id` of the enrolment whose work a student token reaches
    way_in: NotRequired[str]  # that of the session in which they made it, with which it ends
    maker: NotRequired[Maker]  # it works only while they could make it again


class Session(TypedDict):
    """A browser that has signed in."""

    _id: str  # the hash of its cookie
    token_hash: NotRequired[str]  # of the token that it stands for
    people: NotRequired[list[str]]  # or else the `_id`s of its person's enrolments
    way_in: NotRequired[str]  # their link's hash or their `sign_on`; it ends when that changes
    viewing: NotRequired[str]  # the `_id` of the enrolment whose pages it shows to staff
    expires_at: datetime


class SignInCount(TypedDict):
    _id: str  # a hash of the period, and of the browser, address or person
    count: int
    expires_at: datetime


class AuditEntry(TypedDict):
    _id: str  # sorts by time
    at: datetime
    who: str  # the token's name, or the person's id
    token: str | None  # its id; the two tokens that are settings have none
    person: NotRequired[str]  # or else the `_id` of an enrolment of whoever had signed in
    action: str  # such as `job.cancel`
    target: str  # what it was done to


class Invite(TypedDict):
    """What a join code stands for."""

    _id: str  # a hash of its secret, which is not stored
    labels: list[str]  # each `key=value`, for every machine that joins with it
    uses_left: int
    revoked: NotRequired[bool]  # and so it expired then
    created_at: datetime
    expires_at: datetime


class Machine(TypedDict):
    """The credential of a machine that joined with a code."""

    _id: str  # the one worker that it may be
    hash: str  # of the credential
    redis_hash: str  # of its password in Redis
    labels: list[str]  # its invitation's, which go before those that it states
    joined_at: datetime
    removed_at: datetime | None
    revoked_hashes: NotRequired[list[str]]  # of the id's earlier credentials
