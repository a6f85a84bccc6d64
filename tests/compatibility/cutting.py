"""Kills an upgrade at a chosen write, and tells whether running it again makes up for that."""

from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import count

import pytest
from pymongo.collection import Collection

from callboard.common.clock import utcnow
from callboard.store import migrations, schema
from callboard.upkeep import backups
from tests.support import semester
from tests.support.servers import fresh_database

_SINGLE_WRITES = ("insert_one", "update_one", "replace_one")


class Killed(BaseException):
    pass


@contextmanager
def not_yet_upgraded(mongodb_server, backup):
    """A store with a backup's data, in the backup's own format."""
    with fresh_database(mongodb_server, semester.SETTINGS) as store:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(schema, "prepare", lambda _: None)
            backups.restore(store, backup, now=utcnow())
        yield store


class Upgrade:
    """Of a store in format 1. It is run whole once, to learn what it writes."""

    def __init__(self, store):
        self._store = store
        before = self._hashes()
        stored = {name: list(store.db[name].find()) for name in before}
        self.writes = self._run(None)
        self._whole = self._hashes()
        changed = [name for name, it in self._whole.items() if it != before.get(name)]
        self._originals = {name: stored.get(name, []) for name in changed}

    def differences_after(self, cut, *later_cuts):
        """The collections that end up wrong, if a start is killed after each number of writes."""
        for name, documents in self._originals.items():
            self._store.db[name].delete_many({})
            if documents:
                self._store.db[name].insert_many(documents)
        with pytest.raises(Killed):
            self._run(cut)
        for writes in later_cuts:
            with suppress(Killed):  # a later start may have fewer left to make
                self._run(writes)
        self._run(None)
        return {name for name, _ in self._hashes().items() ^ self._whole.items()}

    def _hashes(self):
        return self._store.db.command("dbHash")["collections"]

    def _run(self, allowed):
        """Each document of a batch is a write. Once killed, it can't write to tidy up either."""
        numbers = count()
        insert_many = Collection.insert_many

        def is_alive():
            return next(numbers) < (float("inf") if allowed is None else allowed)

        def guarded(write):
            def single(*arguments, **options):
                if not is_alive():
                    raise Killed
                return write(*arguments, **options)

            return single

        def batch(collection, documents, **options):
            written = [each for each in documents if is_alive()]
            try:
                return written and insert_many(collection, written, **options)
            finally:
                if len(written) < len(documents):
                    raise Killed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(migrations, "_PRESUMED_DEAD_AFTER", timedelta(0))
            patch.setattr(migrations, "_RENEW_SECONDS", 3600)
            patch.setattr(Collection, "insert_many", batch)
            for name in _SINGLE_WRITES:
                patch.setattr(Collection, name, guarded(getattr(Collection, name)))
            migrations.bring_up_to_date(self._store)
        return next(numbers)
