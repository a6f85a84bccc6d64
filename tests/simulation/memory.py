"""Collections in memory, fast enough for thousands of histories. `mirror` checks them."""

from datetime import datetime
from functools import cache, partial
from types import SimpleNamespace

from pymongo.errors import BulkWriteError, DuplicateKeyError

from callboard.store import DUPLICATE_KEY
from callboard.store.schema import INDEXES
from tests.simulation.language import copied, flattened, matching, projected, updated, values_at

_AS_THEY_ARE = {str, int, float, bool, bytes, type(None)}


def _as_stored(value):
    """A copy in which enums are text, and times whole milliseconds."""
    if (kind := type(value)) is dict:
        return {k: v if type(v) in _AS_THEY_ARE else _as_stored(v) for k, v in value.items()}
    if kind is list:
        return [v if type(v) in _AS_THEY_ARE else _as_stored(v) for v in value]
    if kind is datetime:
        finer = value.microsecond % 1000
        return value.replace(microsecond=value.microsecond - finer) if finer else value
    return value.value


@cache
def _unique_keys(collection):
    indexes = (index.document for index in INDEXES.get(collection, []))
    return [list(index["key"]) for index in indexes if index.get("unique")]


def _rivals(doc, paths):
    """Matches what shares a key with it. An index on a path that it lacks is a sparse one."""
    return {path: {"$in": flattened(values_at(doc, path))} for path in paths}


class Cursor(list):
    def close(self):
        pass


def _sort_key(name, doc):
    """Null comes first."""
    return (value := doc.get(name)) is not None, value


class Collection:
    """A stored document is never changed, only replaced, so a watcher may keep what it is shown.

    `watcher.reading()` and `watcher.writing()` come before each operation, `watcher.wrote()` after
    a write, and `watcher.changed(name, before, after)` for each document that it touched.
    """

    def __init__(self, name, watcher):
        self.name = name
        self.docs = {}  # in the order of ids, which breaks every tie
        self._watcher = watcher
        self._inserted = 0
        self._unique = _unique_keys(name)

    def find(self, query, projection=None, sort=None, limit=0, batch_size=0):
        self._watcher.reading()
        found = self._select(query, sort)[: limit or None]
        return Cursor([projected(doc, projection) for doc in found] if found else ())

    def find_one(self, query, projection=None, sort=None):
        self._watcher.reading()
        found = self._select(query, sort)
        return projected(found[0], projection) if found else None

    def count_documents(self, query, limit=0):
        self._watcher.reading()
        return len(self._select(query)[: limit or None])

    def distinct(self, path, query=None):
        self._watcher.reading()
        found = self._select(query or {})
        return sorted({value for doc in found for value in flattened(values_at(doc, path))})

    def insert_one(self, doc):
        self._watcher.writing()
        self._insert(doc)
        self._watcher.wrote()

    def insert_many(self, docs, ordered=True):
        """Atomic only for each document, so a fault may come between two."""
        errors = []
        for doc in docs:
            try:
                Collection.insert_one(self, doc)
            except DuplicateKeyError:
                errors.append({"code": DUPLICATE_KEY})
        if errors:
            raise BulkWriteError({"writeErrors": errors})

    def replace_one(self, query, doc, upsert):
        assert upsert
        self._watcher.writing()
        if found := self._select(query):
            self._put(found[0], _as_stored({"_id": found[0]["_id"], **doc}))
        else:
            self._insert({"_id": query["_id"], **doc})
        self._watcher.wrote()

    def bulk_write(self, writes):
        """Of updates that each name an id."""
        for write in writes:
            self.update_one(write._filter, write._doc, upsert=write._upsert)

    def update_one(self, query, update, upsert=False):
        before, _ = self._update_first(query, update, None, upsert)
        return SimpleNamespace(matched_count=int(before is not None))

    def find_one_and_update(
        self, query, update, projection=None, sort=None, upsert=False, return_document=False
    ):
        doc = self._update_first(query, update, sort, upsert)[return_document]
        return doc and projected(doc, projection)

    def update_many(self, query, update):
        self._watcher.writing()
        changes = [(doc, updated(doc, _as_stored(update))) for doc in self._select(query)]
        for before, after in changes:
            self._put(before, after)
        self._watcher.wrote()
        return SimpleNamespace(modified_count=sum(before != after for before, after in changes))

    def delete_one(self, query):
        return SimpleNamespace(deleted_count=len(self._delete(query, 1)))

    def delete_many(self, query):
        return SimpleNamespace(deleted_count=len(self._delete(query, None)))

    def find_one_and_delete(self, query):
        return next(map(copied, self._delete(query, 1)), None)

    def _select(self, query, sort=None):
        if not self.docs:
            return []
        if type(key := query.get("_id")) is str:
            return matching([self.docs[key]], query) if key in self.docs else []
        found = matching(list(self.docs.values()), query)
        for name, direction in reversed(sort or ()):
            found.sort(key=partial(_sort_key, name), reverse=direction < 0)
        return found

    def _update_first(self, query, update, sort, upsert):
        self._watcher.writing()
        before = after = None
        if found := self._select(query, sort):
            before, after = found[0], updated(found[0], _as_stored(update))
            self._put(before, after)
        elif upsert:
            after = self._insert(updated(query, update, inserting=True))
        self._watcher.wrote()
        return before, after

    def _insert(self, doc):
        self._inserted += 1
        doc = _as_stored({"_id": self._inserted, **doc})
        taken = [_rivals(doc, paths) for paths in self._unique]
        if doc["_id"] in self.docs or any(map(self._select, taken)):
            raise DuplicateKeyError(f"duplicate key in {self.name}")
        self._put(None, doc)
        return doc

    def _put(self, before, after):
        is_out_of_order = not before and self.docs and after["_id"] < next(reversed(self.docs))
        self.docs[after["_id"]] = after
        if is_out_of_order:
            self.docs = dict(sorted(self.docs.items()))
        self._watcher.changed(self.name, before, after)

    def _delete(self, query, limit):
        self._watcher.writing()
        found = self._select(query)[:limit]
        for doc in found:
            del self.docs[doc["_id"]]
            self._watcher.changed(self.name, doc, None)
        self._watcher.wrote()
        return found


class Database(dict):
    def __init__(self, watcher):
        self._watcher = watcher

    def __missing__(self, name):
        self[name] = Collection(name, self._watcher)
        return self[name]
