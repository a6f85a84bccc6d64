"""A call that serves many heartbeats gives each what a call of its own would."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from callboard.common import limits
from callboard.fleet import liveness
from callboard.fleet.liveness import Heard
from callboard.jobs import leases
from callboard.models import catalog
from callboard.protocol.worker_states import Departure
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.heartbeat_calls import HeartbeatCalls
from callboard.upkeep.worker_lifecycle import Heartbeat
from tests.support.classes import zipped
from tests.support.deploying import ECHO
from tests.support.profiling import profiled


@pytest.fixture
def store(real_store):
    return real_store


def test_only_the_live_incarnation_of_a_worker_is_heard(board, store, clock):
    joined = {name: board.join(name, key=name) for name in ("a", "b", "left", "restarted")}
    worker_lifecycle.leave(store, joined["left"], Departure.SIGNED_OFF, now=clock())
    board.join("restarted", key="restarted")
    board.join("silent")
    before, now = clock(), clock.advance(5)
    heard = [Heard(name, worker["incarnation"], now) for name, worker in joined.items()]

    found = liveness.touch_all(store, [*heard, Heard("a", "an earlier one", now)])

    assert [worker and worker["_id"] for worker in found] == ["a", "b", None, None, None]
    assert found[0]["expires_at"] == now + 2 * store.settings.interval
    assert store.workers.distinct("_id", {"last_seen": {"$gt": before}}) == ["a", "b"]


def test_each_worker_gets_its_own_copy_of_the_models_that_it_hosts(board, store, operator):
    for worker in "ab":
        board.join(worker, memory_bytes=limits.GIB)
    operator.post("/api/v2/models/m/versions", data=zipped({"model.py": ECHO}))
    operator.post("/api/v2/models/m/deploy")

    on_a, on_none, on_b = catalog.on_each_worker(store, ["a", "other", "b"])
    on_a[0].replicas.clear()

    assert on_none == []
    assert sorted(replica.worker for replica in on_b[0].replicas) == ["a", "b"]


def test_heartbeats_at_once_each_keep_their_own_leases(board, store, clock):
    fleet = [board.join(f"w{number}") for number in range(16)]
    board.submit(len(fleet))
    held = {worker["_id"]: board.claim(worker["_id"])["lease"]["id"] for worker in fleet}
    calls = HeartbeatCalls(store)

    def revoked(worker):
        beat = Heartbeat(worker["incarnation"], list(held.values()))
        reply = worker_lifecycle.heartbeat(store, worker["_id"], beat, calls, now=clock()).value
        return set(reply["revoked"])

    with ThreadPoolExecutor(len(fleet)) as pool:
        answers = list(pool.map(revoked, fleet))

    assert answers == [set(held.values()) - {own} for own in held.values()]


def test_a_shared_call_reads_only_the_workers_and_jobs_that_it_is_about(board, store, clock):
    fleet = [board.join(f"w{number}") for number in range(30)]
    board.submit(len(fleet))
    for worker in fleet:
        board.claim(worker["_id"])

    with profiled(store) as operations:
        liveness.touch_all(
            store, [Heard(it["_id"], it["incarnation"], clock()) for it in fleet[:3]]
        )
        leases.held_by_each(store, [worker["_id"] for worker in fleet[:3]])

    assert [each["docsExamined"] for each in operations] == [3, 3, 3]
