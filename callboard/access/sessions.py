"""Signed-in browsers. Each stands for a token or a person, and reaches what that does."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from callboard.access import sign_in_rates, tokens
from callboard.access.tokens import Caller
from callboard.common import limits
from callboard.common.errors import Forbidden, Unauthorized
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.protocol.scopes import Scope
from callboard.store import Query, Store
from callboard.store.records.access import Session
from callboard.store.records.people import Enrolment


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def begin(store: Store, token: str, *, now: datetime) -> str:
    """Gives the secret for the browser to keep. Only hashes are stored."""
    _with_pages(tokens.identify(store, token))
    secret, session = _new(now)
    session["token_hash"] = digest(token)
    store.sessions.insert_one(session)
    return secret


def begin_as(
    store: Store, people: Sequence[Enrolment], *, way_in: str | None = None, now: datetime
) -> str:
    """The same for someone who has shown that they are these people, of one course each."""
    secret, session = _new(now)
    session["people"] = [each["_id"] for each in people]
    sign_in_rates.count_success(store, session["people"], now=now)
    if way_in:
        session["way_in"] = way_in
    store.sessions.insert_one(session)
    return secret


def identify(store: Store, secret: str, *, now: datetime) -> Caller:
    """For the dashboard, which is for staff."""
    caller = identify_anyone(store, secret, now=now)
    if not caller.is_staff:
        raise Forbidden("the dashboard is for a course's staff")
    return caller


def identify_anyone(store: Store, secret: str, *, now: datetime) -> Caller:
    return _caller(store, _find(store, secret, now))


def identify_viewed(store: Store, secret: str, *, now: datetime) -> Caller:
    """For students' pages: whoever has signed in, or the student whom they chose to view as."""
    session = _find(store, secret, now)
    caller = _caller(store, session)
    if "viewing" in session:
        student = store.enrolments.find_one({"_id": session["viewing"], "dropped_at": None})
        if student and caller.may(Scope.ADMIN, student["course"]):
            return Caller(caller.name, frozenset(), people=(student,), viewed_by=caller.name)
    return caller


def view_as(store: Store, secret: str, student: Enrolment) -> None:
    store.sessions.update_one({"_id": digest(secret)}, {"$set": {"viewing": student["_id"]}})


def stop_viewing(store: Store, secret: str) -> None:
    store.sessions.update_one({"_id": digest(secret)}, {"$unset": {"viewing": True}})


def end(store: Store, secret: str) -> None:
    store.sessions.delete_one({"_id": digest(secret)})


def forget(store: Store, enrolments: Query) -> None:
    """Before these are deleted, so that whoever is given one of their ids inherits nothing."""
    theirs = {"$in": store.enrolments.distinct("_id", enrolments)}
    held_or_made = {"$or": [{"person": theirs}, {"maker.person": theirs}]}
    hashes = store.tokens.distinct("hash", held_or_made)
    store.sessions.delete_many({"token_hash": {"$in": hashes}})
    store.tokens.delete_many(held_or_made)
    store.sessions.update_many({"viewing": theirs}, {"$unset": {"viewing": True}})
    store.sessions.update_many({"people": theirs}, {"$pullAll": {"people": theirs["$in"]}})
    store.sessions.delete_many({"people": {"$size": 0}})


def sweep(store: Store, *, now: datetime) -> list[Message]:
    store.sessions.delete_many({"expires_at": {"$lte": now}})
    store.sign_in_counts.delete_many({"expires_at": {"$lte": now}})
    return []


def _new(now: datetime) -> tuple[str, Session]:
    secret, expires_at = new_secret(), now + timedelta(seconds=limits.SESSION_SECONDS)
    return secret, {"_id": digest(secret), "expires_at": expires_at}


def _find(store: Store, secret: str, now: datetime) -> Session:
    session = store.sessions.find_one({"_id": digest(secret), "expires_at": {"$gt": now}})
    if session is None:
        raise Unauthorized("sign in first")
    return session


def _caller(store: Store, session: Session) -> Caller:
    if "people" in session:
        return tokens.of_people(store, session["people"], session.get("way_in"))
    return _with_pages(tokens.identify_by_hash(store, session["token_hash"]))


def _with_pages(caller: Caller) -> Caller:
    if not (caller.people or caller.is_staff):
        raise Forbidden("signing in needs the operator's token, or an admin or student token")
    return caller
