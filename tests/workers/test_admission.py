import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from callboard.common import limits
from callboard.common.limits import GIB
from callboard.protocol.room import Room, Void
from tests.support.waiting import wait_until
from workers import admission
from workers.sandbox import account
from workers.sandbox.endings import Stopped, Voided

RESERVED = {"room": Room(memory=0, host_memory=0, disk=0, processes=0)}


@pytest.fixture
def door(tmp_path, monkeypatch):
    room = Room(memory=64 * GIB, host_memory=5 * GIB, disk=64 * GIB, processes=9999)
    monkeypatch.setattr(admission, "_measure", lambda _: room)
    door = admission.Admission(tmp_path)
    assert door.measure() == room
    return door


def turn(door, stop=None, **rerun):
    """For a job with the default 2 GiB of memory."""
    job = {"lease": "l", "stages": [{"image": "host"}], "rerun": rerun}
    return door.turn(job, stop or threading.Event())


def run(door, **rerun):
    with turn(door, **rerun):
        pass


def test_more_jobs_run_than_their_limits_add_up_to(door):
    with turn(door), turn(door), turn(door), turn(door):
        assert door.is_open()


@pytest.mark.parametrize(("rerun", "may_stay"), [(RESERVED, 1), ({"alone": True}, 0)])
def test_a_rerun_waits_for_its_room_and_nothing_is_claimed_meanwhile(door, rerun, may_stay):
    with ThreadPoolExecutor() as slots, ExitStack() as staying:
        for _ in range(may_stay):
            staying.enter_context(turn(door))
        with turn(door):
            waiting = slots.submit(run, door, **rerun)
            wait_until(lambda: not door.is_open(), "it to wait")
            assert not waiting.done()

        waiting.result(30)
        assert door.is_open()


def test_no_job_takes_room_that_is_reserved_and_none_waits_for_ever(door, monkeypatch):
    (stopped := threading.Event()).set()
    with turn(door, **RESERVED), turn(door):
        with pytest.raises(Stopped):
            run(door, stop=stopped)
        monkeypatch.setattr(limits, "ROOM_WAIT_SECONDS", 0)
        with pytest.raises(Voided) as raised:
            run(door)

    assert raised.value.cause is Void.NO_TURN


def test_a_jobs_waiting_is_told_by_its_lease(door):
    with turn(door):
        assert door.waited() == {}
        account.current().waited = 7
        assert door.waited() == {"l": 7}
