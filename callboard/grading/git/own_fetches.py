"""A student's own requests for a commit, and the tips that were taken for them."""

from datetime import datetime
from itertools import takewhile

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.errors import NotFound
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.grading import own_work
from callboard.grading.git import records, requests
from callboard.store import Query, Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.fetches import Fetch


def ask(
    store: Store,
    viewer: Viewer,
    course: str,
    assignment: str,
    ref: str | None,
    *,
    key: str | None = None,
    complete: bool = False,
    now: datetime,
) -> Outcome[Fetch]:
    """Raises `NotAccepted` outside their dates or quota. The same `key` gives the same request."""
    person, _ = own_work.require_shown(store, viewer, course, assignment, now)
    return requests.ask(
        store, course, assignment, person["id"], ref, key, complete=complete, now=now
    )


def listing(
    store: Store, viewer: Viewer, course: str, assignment: str, cursor: Cursor, *, now: datetime
) -> Page[Fetch]:
    """Newest first."""
    theirs = _theirs(store, viewer, course, assignment, now)
    return page(store.fetches, theirs, cursor, newest_first=True)


def untaken(
    store: Store, viewer: Viewer, course: str, assignment: str, *, now: datetime
) -> list[Fetch]:
    """The newest that are under way, or that came to nothing after the last that was taken."""
    newest = listing(store, viewer, course, assignment, Cursor(limit=limits.GIT_PENDING), now=now)
    since = list(takewhile(lambda fetch: fetch["job"] is None, newest.items))
    return [fetch for fetch in newest.items if fetch["due_at"] or fetch in since]


def get(
    store: Store, viewer: Viewer, course: str, assignment: str, fetch_id: str, *, now: datetime
) -> Fetch:
    """A classmate's is as unknown as one that never was."""
    theirs = _theirs(store, viewer, course, assignment, now)
    if (fetch := store.fetches.find_one({**theirs, "_id": fetch_id})) is None:
        raise NotFound(f"you have no fetch {quoted(fetch_id)}")
    return fetch


def _theirs(store: Store, viewer: Viewer, course: str, assignment: str, now: datetime) -> Query:
    person, _ = own_work.require_readable(store, viewer, course, assignment, now)
    return records.of_students(course, assignment, [person["id"]])
