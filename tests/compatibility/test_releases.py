"""What earlier releases promised and stored. `record.py` adds to it."""

import hashlib
import json
from datetime import datetime

import pytest

from callboard.store import files, migrations
from callboard.upkeep import backups
from tests.compatibility import interface
from tests.compatibility.record import HERE, INTERFACE
from tests.compatibility.replies import known_then
from tests.support import semester
from tests.support.api import OPERATOR_TOKEN, client_with
from tests.support.grading import Board
from tests.support.servers import fresh_database
from web.app import create_app
from web.context import Services


def test_every_released_route_command_flag_setting_and_method_is_still_there():
    assert set(INTERFACE.read_text().splitlines()) - interface.lines() == set()


@pytest.fixture(params=range(1, migrations.FORMAT + 1), ids="format {}".format)
def released(request, mongodb_server, clock):
    """A store restored from that format's backup, and what its release said of it."""
    backup = HERE / f"format-{request.param}.zip"
    said = json.loads(backup.with_suffix(".json").read_text())
    clock.now = datetime.fromisoformat(said["now"])
    with fresh_database(mongodb_server, semester.SETTINGS) as store:
        backups.restore(store, backup, now=clock())
        yield store, said["replies"]


def test_stored_data_reads_as_it_did(released, dispatcher, clock):
    store, replies = released
    operator = client_with(create_app(Services(store, dispatcher, clock)), OPERATOR_TOKEN)

    for route, then in replies.items():
        assert known_then(operator.get(route).json, then) == then, route
    stored = [files.get(store, file_id) for file_id in store.files.distinct("_id")]
    assert stored
    for file in stored:
        digest = hashlib.file_digest(files.open_file(store, file["id"]), "sha256")
        assert digest.hexdigest() == file["sha256"]


def test_work_that_was_under_way_is_finished(released, clock):
    store, _ = released
    assert store.runs.count_documents({"state": "running"}) == 1
    board = Board(store, clock)
    board.join("new")

    board.wait(60, beating=["new"])
    while job := board.claim("new"):
        board.finish(job)

    assert store.runs.count_documents({"state": "running"}) == 0
