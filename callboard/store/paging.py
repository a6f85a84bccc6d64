"""Pages of a listing, by `_id`, so that the last page costs as little as the first."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from pymongo.collection import Collection

from callboard.common.errors import Invalid
from callboard.store import Query, Record

T = TypeVar("T")


@dataclass(frozen=True)
class Cursor:
    """Which page is wanted: `after` is the `next` of the page before."""

    after: str | None = None
    limit: int = 100


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next: str | None


def page(
    collection: Collection[Record],
    query: Query,
    cursor: Cursor,
    *,
    projection: Query | None = None,
    newest_first: bool = False,
) -> Page[Record]:
    if cursor.after is not None:
        query = {"$and": [query, {"_id": {"$lt" if newest_first else "$gt": cursor.after}}]}
    order = [("_id", -1 if newest_first else 1)]
    found = list(collection.find(query, projection, sort=order, limit=cursor.limit + 1))
    items = found[: cursor.limit]
    return Page(items, items[-1]["_id"] if len(found) > len(items) else None)


def page_of_list(items: list[Record], key: str, cursor: Cursor) -> Page[Record]:
    """A page of a listing that is worked out whole. `after` is an item's `key`."""
    keys = [item[key] for item in items]
    if cursor.after is not None and cursor.after not in keys:
        raise Invalid("after must be the `next` of the page before")
    start = 0 if cursor.after is None else keys.index(cursor.after) + 1
    end = start + cursor.limit
    return Page(items[start:end], keys[end - 1] if end < len(items) else None)
