import threading
from types import SimpleNamespace

import pytest

from callboard.client.transport import encode
from callboard.errors import TooLarge
from tests.support.grading import PASSED
from tests.support.waiting import wait_until
from workers import ramp, slots
from workers.outbox import Outbox


def test_an_idle_worker_with_many_slots_claims_a_few_jobs_and_then_more_each_second(
    monkeypatch, tmp_path
):
    seconds, claimed_at, released = [0], [], threading.Event()
    waiting = set()

    def clock():
        waiting.add(threading.get_ident())
        return seconds[0]

    def claim():
        waiting.add(threading.get_ident())
        claimed_at.append(seconds[0])
        return None if released.is_set() else {"id": "j", "lease": str(threading.get_ident())}

    monkeypatch.setattr(slots, "Ramp", lambda: ramp.Ramp(clock))
    api = SimpleNamespace(claim=claim, report=lambda *_: None, worker_id="w")
    runner = SimpleNamespace(run=lambda *_: released.wait(60) and PASSED)
    worker = slots.Slots(20, api, runner, Outbox(tmp_path, api), lambda: None)

    worker.fill()
    wait_until(lambda: len(waiting) == 20, "every slot to ask")
    for second, running in enumerate([4, 8, 16, 20]):
        seconds[0] = second
        wait_until(lambda running=running: len(worker.leases()) >= running, f"{running} jobs")

    assert [claimed_at.count(second) for second in range(4)] == [4, 4, 8, 4]
    released.set()
    wait_until(lambda: worker.idle, "the slots to stop")
