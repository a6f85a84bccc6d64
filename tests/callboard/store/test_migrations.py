import pytest

from callboard.common.errors import Conflict
from callboard.store import migrations, schema
from tests.support.racing import race
from tests.support.servers import fresh_database


@pytest.fixture
def next_release(monkeypatch):
    """Gives a release two formats ahead the upgrades that the test passes."""

    def install(upgrade):
        now = migrations.FORMAT
        monkeypatch.setattr(
            migrations, "UPGRADES", {n: lambda _, n=n: upgrade(n) for n in (now, now + 1)}
        )
        monkeypatch.setattr(migrations, "FORMAT", now + 2)
        return [now, now + 1]

    return install


def test_a_newer_format_is_refused_untouched(mongodb_server, settings):
    with fresh_database(mongodb_server, settings) as store:
        store.meta.insert_one(newer := {"_id": "format", "version": migrations.FORMAT + 1})

        with pytest.raises(Conflict, match="upgrade Callboard"):
            schema.prepare(store)

        assert store.db.list_collection_names() == ["meta"]
        assert list(store.meta.find()) == [newer]


def test_processes_that_start_together_run_each_upgrade_once_and_in_order(real_store, next_release):
    ran = []
    expected = next_release(ran.append)

    def start(_):
        migrations.bring_up_to_date(real_store)
        return list(ran)

    assert race(start, 6) == [expected] * 6


def test_an_upgrade_that_failed_is_run_again_at_the_next_start(store, next_release):
    ran = []

    def fail_at_first(version):
        ran.append(version)
        if len(ran) == 1:
            raise ConnectionError

    first, second = next_release(fail_at_first)
    with pytest.raises(ConnectionError):
        schema.prepare(store)
    schema.prepare(store)

    assert ran == [first, first, second]
