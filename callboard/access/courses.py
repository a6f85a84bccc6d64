"""Courses: the unit that owns assignments, runs and tokens."""

from datetime import datetime

from pymongo.errors import DuplicateKeyError

from callboard.access import tokens
from callboard.access.viewers import Viewer
from callboard.common.errors import Conflict, NotFound
from callboard.common.ids import new_token
from callboard.common.text import checked_name, quoted
from callboard.protocol.scopes import Scope
from callboard.store import Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.courses import Course


def create(store: Store, name: str, *, now: datetime) -> tuple[Course, str]:
    """A new course, and its first admin token, which can't be read again."""
    course, secret = add(store, name, now=now), new_token()
    tokens.grant(store, secret, Scope.ADMIN, name, now=now)
    return course, secret


def add(store: Store, name: str, *, now: datetime) -> Course:
    """A new course, with no token yet."""
    course: Course = {"_id": checked_name("course", name), "created_at": now}
    try:
        store.courses.insert_one(course)
    except DuplicateKeyError:
        raise Conflict(f"course {quoted(name)} already exists") from None
    return course


def get(store: Store, name: str) -> Course:
    course = store.courses.find_one({"_id": name})
    if course is None:
        raise NotFound(f"there is no course {quoted(name)}")
    return course


def listing(store: Store, viewer: Viewer, cursor: Cursor) -> Page[Course]:
    return page(store.courses, viewer.filter("_id"), cursor)
