from urllib.parse import quote

import pytest
from pymongo import ReadPreference
from pymongo.errors import (
    BulkWriteError,
    CursorNotFound,
    DuplicateKeyError,
    NotPrimaryError,
    OperationFailure,
    WriteConcernError,
    WriteError,
)

from callboard.settings import Settings
from callboard.settings.sweep_schedule import Pace
from callboard.store import Store
from callboard.store.outages import is_outage
from callboard.upkeep.sweeps import SWEEPS
from tasks import control
from tasks.app import make_app
from tasks.names import RECEIVE_MODEL
from tests.support.waiting import wait_until
from web.errors import explain

INTERRUPTED = {"code": 11602, "errmsg": "operation was interrupted"}
OF_A_STEP_DOWN = [
    NotPrimaryError("not primary"),
    WriteConcernError("operation was interrupted", 11602, INTERRUPTED),
    BulkWriteError({"writeErrors": [], "writeConcernErrors": [INTERRUPTED]}),
    WriteError("Not primary while writing to callboard.runs", 189),
    BulkWriteError({"writeErrors": [{"code": 189}], "writeConcernErrors": []}),
    CursorNotFound("cursor id 7 not found", 43),
]


@pytest.mark.parametrize("error", OF_A_STEP_DOWN)
def test_a_step_down_is_an_outage_to_web_and_control(error, store, dispatcher, monkeypatch, caplog):
    def interrupted(store, *, now):
        raise error

    monkeypatch.setitem(SWEEPS, Pace.TICK, [interrupted])

    control._run_sweeps(store, dispatcher, Pace.TICK)

    assert caplog.messages == ["server.unreachable"]
    assert explain(error).status == 503


def test_an_outage_during_a_models_arrival_is_no_crash(store, dispatcher, monkeypatch, caplog):
    def interrupted(*_):
        raise NotPrimaryError("not primary")

    monkeypatch.setattr(control.transfers, "receive", interrupted)
    app = make_app("memory://")
    control.register_tasks(app, store, dispatcher)

    app.tasks[RECEIVE_MODEL]("version")

    assert wait_until(lambda: caplog.messages, "the log") == ["server.unreachable"]


@pytest.mark.parametrize(
    "error",
    [
        DuplicateKeyError("duplicate key", 11000),
        OperationFailure("unknown operator", 2),
        BulkWriteError({"writeErrors": [{"code": 2}], "writeConcernErrors": []}),
    ],
)
def test_a_mistake_of_ours_is_no_outage(error):
    assert not is_outage(error)


def test_reads_go_to_the_primary_whatever_the_url_prefers(tmp_path):
    socket = quote(str(tmp_path / "none.sock"), safe="")
    url = f"mongodb://{socket}/?readPreference=secondaryPreferred&maxStalenessSeconds=120"
    with Store.opened(Settings(mongodb_url=url)) as store:
        assert store.jobs.read_preference == ReadPreference.PRIMARY
