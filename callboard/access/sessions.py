"""Signed-in browsers. Each stands for a token or a person, and reaches what that does."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from callboard.access import tokens
from callboard.access.tokens import Caller
from callboard.common import limits
from callboard.common.errors import Forbidden, Unauthorized
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.protocol.scopes import Scope
from callboard.store import Store
from callboard.store.records.people import Enrolment


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def begin(store: Store, token: str, *, now: datetime) -> str:
    """Gives the secret for the browser to keep. Only hashes are stored."""
    _staff(tokens.identify(store, token))
    secret, expires_at = new_secret(), now + timedelta(seconds=limits.SESSION_SECONDS)
    store.sessions.insert_one(
        {"_id": digest(secret), "token_hash": digest(token), "expires_at": expires_at}
    )
    return secret


def begin_as(store: Store, people: Sequence[Enrolment], *, now: datetime) -> str:
    """The same for someone who has shown that they are these people, of one course each."""
    secret, expires_at = new_secret(), now + timedelta(seconds=limits.SESSION_SECONDS)
    ids = [each["_id"] for each in people]
    store.sessions.insert_one({"_id": digest(secret), "people": ids, "expires_at": expires_at})
    return secret


def identify(store: Store, secret: str, *, now: datetime) -> Caller:
    """For the dashboard, which is for staff."""
    return _staff(identify_anyone(store, secret, now=now))


def identify_anyone(store: Store, secret: str, *, now: datetime) -> Caller:
    session = store.sessions.find_one({"_id": digest(secret), "expires_at": {"$gt": now}})
    if session is None:
        raise Unauthorized("sign in first")
    if "people" in session:
        return tokens.of_people(store, session["people"])
    return tokens.identify_by_hash(store, session["token_hash"])


def end(store: Store, secret: str) -> None:
    store.sessions.delete_one({"_id": digest(secret)})


def sweep(store: Store, *, now: datetime) -> list[Message]:
    store.sessions.delete_many({"expires_at": {"$lte": now}})
    return []


def _staff(caller: Caller) -> Caller:
    if caller.viewer(Scope.ADMIN).finds_nothing:
        raise Forbidden("the dashboard needs the operator's token, or a course's admin token")
    return caller
