"""Repeats every operation of a history on a real MongoDB, and requires the same answer."""

from contextlib import suppress

from pymongo.errors import DuplicateKeyError

from tests.simulation import memory


def _ordered(options):
    """MongoDB may break ties as it likes; here it is told to break them as memory does."""
    sort = dict(options.get("sort") or ())
    return options | {"sort": list((sort | {"_id": sort.get("_id", 1)}).items())}


_ASK = {
    "find": lambda real, *args, **options: list(real.find(*args, **_ordered(options))),
    "find_one": lambda real, *args, **options: real.find_one(*args, **_ordered(options)),
    "distinct": lambda real, *args: sorted(real.distinct(*args)),
    "find_one_and_update": lambda real, *args, **options: real.find_one_and_update(
        *args, **_ordered(options)
    ),
}
_COUNTS = ("matched_count", "modified_count", "deleted_count")


class Mirrored:
    """Faults strike before an operation or after both copies have had it, never between them."""

    def __init__(self, name, watcher, real):
        self._watcher, self._real = watcher, real
        self._memory = memory.Collection(name, _ChangesOnly(watcher))
        self.compared = 0

    @property
    def docs(self):
        return self._memory.docs

    def insert_many(self, docs, ordered):
        for doc in docs:
            with suppress(DuplicateKeyError):
                self.insert_one(doc)

    bulk_write = memory.Collection.bulk_write

    def __getattr__(self, method):
        is_read = method in ("find", "find_one", "distinct", "count_documents")

        def call(*args, **options):
            self._watcher.reading() if is_read else self._watcher.writing()
            ours = _answer(getattr(self._memory, method), args, options)
            theirs = _answer(self._ask_mongodb, (method, *args), options)
            assert _same(ours, theirs), f"{self._real.name}.{method}{args}: {ours} != {theirs}"
            self.compared += 1
            if isinstance(ours, DuplicateKeyError):
                raise ours
            if not is_read:
                self._watcher.wrote()
            return ours

        return call

    def _ask_mongodb(self, method, *args, **options):
        if method == "insert_one":
            # MongoDB would make up an id, and it must be the one that memory made up.
            self._real.insert_one({"_id": max(self.docs, default=None), **args[0]})
            return None
        if method in _ASK:
            return _ASK[method](self._real, *args, **options)
        answer = getattr(self._real, method)(*args, **options)
        return None if method == "replace_one" else answer


def _answer(function, args, options):
    try:
        return function(*args, **options)
    except DuplicateKeyError as error:
        return error


def _same(ours, theirs):
    if isinstance(ours, DuplicateKeyError):
        return isinstance(theirs, DuplicateKeyError)
    if counts := [name for name in _COUNTS if hasattr(ours, name)]:
        return all(getattr(ours, name) == getattr(theirs, name) for name in counts)
    return ours == theirs


class _ChangesOnly:
    def __init__(self, watcher):
        self.changed = lambda *change: watcher.changed(*change)
        self.reading = self.writing = self.wrote = lambda: None


class Database(dict):
    def __init__(self, real_db, watcher):
        self._real_db, self._watcher = real_db, watcher

    def __missing__(self, name):
        self[name] = Mirrored(name, self._watcher, self._real_db[name])
        return self[name]
