"""The record of who did what."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from callboard.access.tokens import Caller
from callboard.common import limits
from callboard.common.errors import CallboardError, TimedOut, Unavailable
from callboard.common.ids import time_ordered_id
from callboard.common.text import cut_middle
from callboard.store import Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.access import AuditEntry


@contextmanager
def recording(
    store: Store, by: Caller, action: str, target: str, *, now: datetime
) -> Iterator[None]:
    """Written before the action, so that no crash hides one, and struck out if it is refused."""
    entry: AuditEntry = {
        "_id": time_ordered_id(now),
        "at": now,
        "who": by.name,
        "token": by.token_id,
        "action": action,
        "target": cut_middle(target, limits.TEXT_LENGTH),
    }
    store.audit.insert_one(entry)
    try:
        yield
    except (Unavailable, TimedOut):
        raise  # it may have taken effect
    except CallboardError:
        store.audit.delete_one({"_id": entry["_id"]})
        raise


def listing(store: Store, cursor: Cursor, *, target: str | None = None) -> Page[AuditEntry]:
    return page(store.audit, {"target": target} if target else {}, cursor, newest_first=True)
