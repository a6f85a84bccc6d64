"""Personal sign-in links. One signs its person in to its course, as often as they like."""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pymongo import UpdateMany

from callboard.common import limits
from callboard.common.errors import Dropped, Invalid, Unauthorized
from callboard.common.ids import digest
from callboard.protocol.roles import Role
from callboard.store import Query, Store
from callboard.store.records.access import Maker
from callboard.store.records.people import Enrolment, Link

PATH = "/sign-in/link"
INSTRUCTORS = {"role": Role.INSTRUCTOR, "dropped_at": None}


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
    maker: Maker | None = None,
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
        if maker and maker["person"] != person["_id"]:
            link["maker"] = maker["person"]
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
    if has_lost_maker(store, person):
        raise Unauthorized(
            "this link has ended, since whoever made it is no longer an instructor of the course; "
            "ask your instructor for another"
        )
    if person["link"]["expires_at"] <= now:
        raise Unauthorized("this link has expired; ask your instructor for another")
    return person


def lacking(store: Store, people: Sequence[Enrolment], now: datetime) -> list[Enrolment]:
    """Those who have no link that works."""
    gone = _makers_gone(store, [each["link"] for each in people if "link" in each])

    def works(link: Link) -> bool:
        return link["expires_at"] > now and link.get("maker") not in gone

    return [each for each in people if "link" not in each or not works(each["link"])]


def has_lost_maker(store: Store, person: Enrolment) -> bool:
    """Then the link ends, or its maker could go on signing in as the person."""
    return bool(_makers_gone(store, [person["link"]]))


def end_those_made_by(store: Store, course: str, enrolments: Query) -> None:
    """Before these are deleted, or the links would work again for an heir to one of their ids."""
    made = {"course": course, "link.maker": {"$in": store.enrolments.distinct("_id", enrolments)}}
    store.enrolments.update_many(made, {"$unset": {"link": True}})


def _makers_gone(store: Store, links: Sequence[Link]) -> set[str]:
    if not (makers := {link["maker"] for link in links if "maker" in link}):
        return set()
    still = {"_id": {"$in": list(makers)}, **INSTRUCTORS}
    return makers - set(store.enrolments.distinct("_id", still))
