"""Student tokens: each reaches one person's own work in one course, and nothing else."""

from datetime import datetime

from callboard.access.tokens import Caller
from callboard.common import limits
from callboard.common.errors import Conflict, Forbidden, Invalid, NotFound
from callboard.common.ids import digest, new_token, time_ordered_id
from callboard.common.text import one_line, quoted
from callboard.protocol.scopes import Scope
from callboard.store import Query, Store
from callboard.store.records.access import Maker, Token
from callboard.store.records.people import Enrolment


def create(
    store: Store, by: Caller, course: str, name: str | None = None, *, now: datetime
) -> tuple[Token, str]:
    """Someone's token for themselves, and its secret, which can't be read again."""
    _require_in_person(by)
    for person in by.people:
        if person["course"] == course:
            return issue(store, person, name, way_in=by.way_in, now=now)
    raise Forbidden(f"this is for someone on the roster of course {quoted(course)}")


def listing(store: Store, by: Caller) -> list[Token]:
    """All that reach the caller's work, oldest first, those that staff made included."""
    return list(store.tokens.find(_theirs(by), {"hash": False}, sort=[("_id", 1)]))


def revoke(store: Store, by: Caller, token_id: str) -> None:
    _require_in_person(by)
    if not store.tokens.delete_one({"_id": token_id, **_theirs(by)}).deleted_count:
        raise NotFound(f"you have no token {quoted(token_id)}")


def issue(
    store: Store,
    person: Enrolment,
    name: str | None,
    *,
    way_in: str | None = None,
    maker: Maker | None = None,
    now: datetime,
) -> tuple[Token, str]:
    """For whoever has checked that they may."""
    name, secret = one_line(name or ""), new_token()
    if len(name) > limits.NAME_LENGTH:
        raise Invalid(f"a token's name has at most {limits.NAME_LENGTH} characters")
    token: Token = {
        "_id": time_ordered_id(now),
        "hash": digest(secret),
        "scope": Scope.STUDENT,
        "course": person["course"],
        "name": name or person["id"],
        "created_at": now,
        "person": person["_id"],
    }
    if way_in:
        token["way_in"] = way_in
    if maker:
        token["maker"] = maker
    store.tokens.insert_one(token)  # before counting, so that two at once can't both be the last
    if store.tokens.count_documents({"person": person["_id"]}) > limits.OWN_TOKENS:
        store.tokens.delete_one({"_id": token["_id"]})
        raise Conflict(f"one person has at most {limits.OWN_TOKENS} tokens; revoke one first")
    return token, secret


def _theirs(by: Caller) -> Query:
    return {"person": {"$in": [each["_id"] for each in by.people]}}


def _require_in_person(by: Caller) -> None:
    if by.viewed_by:
        raise Forbidden("you are viewing as a student, and can change nothing of theirs")
    if by.token_id:  # or a stolen one would outlive being revoked
        raise Forbidden("a token can't make or revoke tokens; sign in with your link or account")
