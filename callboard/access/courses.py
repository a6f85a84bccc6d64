"""Courses: the unit that owns assignments, runs and tokens."""

from datetime import datetime

from pymongo.errors import DuplicateKeyError

from callboard.access import tokens
from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import new_token
from callboard.common.text import checked_name, quoted
from callboard.protocol.scopes import Scope
from callboard.store import Doc, Store
from callboard.store.paging import Cursor, Page, page


def create(store: Store, name: str, *, now: datetime) -> tuple[Doc, str]:
    """A new course, and its first admin token, which can't be read again."""
    course = {"_id": checked_name("course", name), "created_at": now}
    try:
        store.courses.insert_one(course)
    except DuplicateKeyError:
        raise Conflict(f"course {quoted(name)} already exists") from None
    secret = new_token()
    tokens.grant(store, secret, Scope.ADMIN, name, now=now)
    return course, secret


def get(store: Store, name: str) -> Doc:
    course = store.courses.find_one({"_id": name})
    if course is None:
        raise NotFound(f"there is no course {quoted(name)}")
    return course


def listing(store: Store, names: list[str] | None, cursor: Cursor) -> Page:
    return page(store.courses, {} if names is None else {"_id": {"$in": names}}, cursor)
