import subprocess
import zipfile

import pytest

from callboard.common.errors import Conflict, Invalid
from callboard.processes.supervisor import python_module
from callboard.store import files, migrations, schema
from callboard.upkeep import backups
from tests.support.grading import Board
from tests.support.servers import fresh_database


@pytest.fixture
def board(real_store, clock):
    """A run with one job finished, one running and one waiting, and a stored file."""
    board = Board(real_store, clock)
    board.join("w1")
    board.submit([{"a.$b": "\ud800"}, {}, {}])
    board.finish(board.claim("w1"))
    board.claim("w1")
    data = bytes(range(256)) * 10_000
    files.put(real_store, files.course_owner("cs1"), [data], max_bytes=len(data), now=clock())
    return board


@pytest.fixture
def backup(board, tmp_path):
    backups.back_up(board.store, tmp_path / "backup.zip", now=board.clock())
    return tmp_path / "backup.zip"


@pytest.fixture
def empty(mongodb_server, settings):
    with fresh_database(mongodb_server, settings) as store:
        yield store


def contents(store):
    return {
        name: (list(store.db[name].find(sort=[("_id", 1)])), store.db[name].index_information())
        for name in store.db.list_collection_names()
    }


def test_a_round_trip_through_the_commands_and_a_folder_keeps_everything(board, empty, tmp_path):
    for command in (
        ["backup", "first.zip", "--mongodb-url", board.store.settings.mongodb_url],
        ["restore", "first.zip", "--dir", "up"],
        ["backup", "second.zip", "--dir", "up"],
        ["restore", "second.zip", "--mongodb-url", empty.settings.mongodb_url],
    ):
        subprocess.run(python_module("callboard", *command), cwd=tmp_path, check=True)

    assert contents(empty) == contents(board.store)
    assert (tmp_path / "first.zip").stat().st_mode & 0o077 == 0


def test_work_that_was_under_way_is_finished_after_a_restore(backup, empty, clock):
    backups.restore(empty, backup, now=clock.advance(3600))

    restored = Board(empty, clock)
    restored.join("w2")
    restored.wait(30, beating=["w2"])
    while job := restored.claim("w2"):
        restored.finish(job)

    assert empty.runs.find_one()["state"] == "complete"


def test_a_database_in_use_is_not_overwritten(board, backup):
    before = contents(board.store)

    with pytest.raises(Conflict, match="restore into an empty one"):
        backups.restore(board.store, backup, now=board.clock())

    assert contents(board.store) == before


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: data[:99] + b"\0" * 50 + data[149:]]
)
def test_a_damaged_backup_is_refused_before_anything_is_written(backup, empty, clock, damage):
    backup.write_bytes(damage(backup.read_bytes()))

    with pytest.raises(Invalid, match=r"backup\.zip"):
        backups.restore(empty, backup, now=clock())

    assert contents(empty) == {}


@pytest.mark.parametrize("manifest", ["[]", '{"format": 1, "records": {"jobs": 1}}'])
def test_a_zip_that_is_no_whole_backup_is_refused_likewise(empty, clock, tmp_path, manifest):
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("manifest.json", manifest)

    with pytest.raises(Invalid, match=r"other\.zip"):
        backups.restore(empty, tmp_path / "other.zip", now=clock())

    assert contents(empty) == {}


def test_a_backup_of_a_newer_release_is_refused(backup, empty, clock, monkeypatch):
    monkeypatch.setattr(migrations, "FORMAT", 0)

    with pytest.raises(Conflict, match="upgrade Callboard"):
        backups.restore(empty, backup, now=clock())


def test_no_role_starts_on_half_a_restore_and_it_can_be_run_again(
    board, backup, empty, clock, monkeypatch
):
    def crash(_):
        raise ConnectionError

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):  # noqa: PT012
        patch.setattr(backups, "_drop_jobs_without_runs", crash)
        backups.restore(empty, backup, now=clock())
    with pytest.raises(Conflict, match="half restored"):
        schema.prepare(empty)

    backups.restore(empty, backup, now=clock())

    assert contents(empty) == contents(board.store)
