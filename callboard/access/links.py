"""Personal sign-in links. One signs its person in to its course, as often as they like."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pymongo import UpdateMany

from callboard.common import limits
from callboard.common.errors import Dropped, Invalid, Unauthorized
from callboard.common.ids import digest
from callboard.store import Store
from callboard.store.records.people import Enrolment, Link

PATH = "/sign-in/link"


class Issued(NamedTuple):
    id: str
    name: str
    email: str
    url: str  # which can't be read again
    expires_at: datetime


def make(
    store: Store,
    people: Sequence[Enrolment],
    site: str,
    *,
    seconds: float = limits.LINK_DEFAULT_SECONDS,
    now: datetime,
) -> list[Issued]:
    """New links, which end their old ones, with the sessions and tokens that came of those.

    The secret is the address's fragment, which a browser puts in no request and no `Referer`.
    """
    if not 0 < seconds <= limits.LINK_SECONDS:
        raise Invalid(f"a link lasts for at most {limits.LINK_SECONDS // 86_400} days")
    expires_at, made, writes = now + timedelta(seconds=seconds), [], []
    for person in people:
        secret = secrets.token_hex(20)  # a mail program may take a last - or _ for punctuation
        link: Link = {"hash": digest(secret), "expires_at": expires_at}
        writes.append(UpdateMany({"_id": person["_id"]}, {"$set": {"link": link}}))
        url = f"{site.rstrip('/')}{PATH}#{secret}"
        made.append(Issued(person["id"], person["name"], person["email"], url, expires_at))
    if writes:
        store.enrolments.bulk_write(writes)
    old = [person["link"]["hash"] for person in people if "link" in person]
    theirs = {"$in": [person["_id"] for person in people]}
    store.tokens.delete_many({"person": theirs, "way_in": {"$in": old}})
    store.tokens.delete_many({"maker.way_in": {"$in": old}})
    return made


def holder(store: Store, link: str, *, now: datetime) -> Enrolment:
    """Whose link it is. Takes the whole address, or its secret."""
    person = store.enrolments.find_one({"link.hash": digest(link.rpartition("#")[2].strip())})
    if person is None:
        raise Unauthorized(
            "this link is incomplete, or has been replaced; use the newest that you were sent, "
            "or ask your instructor for another"
        )
    if person["dropped_at"]:
        raise Dropped("you are no longer on the course's roster")
    if not is_live(person, now):
        raise Unauthorized("this link has expired; ask your instructor for another")
    return person


def is_live(person: Enrolment, now: datetime) -> bool:
    return "link" in person and person["link"]["expires_at"] > now
