import pytest

from callboard.common import limits
from callboard.models import catalog
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.worker_lifecycle import Heartbeat
from tests.support.classes import zipped
from tests.support.deploying import ECHO
from tests.support.health import BROKE, drain, resume, standing, work

MODEL = "/api/v2/models/m"


@pytest.fixture(autouse=True)
def _deploying(board, operator):
    for worker in "abc":
        board.join(worker, memory_bytes=limits.GIB, key=worker)
    operator.post(f"{MODEL}/versions", data=zipped({"model.py": ECHO}))
    operator.post(f"{MODEL}/deploy")


def replicas_on(board, worker):
    (model,) = catalog.matching(board.store, {})
    return [replica for replica in model.live_replicas if replica.worker == worker]


def report(board, worker, state, **more):
    held = [{"id": replica.id, "state": state, **more} for replica in replicas_on(board, worker)]
    assert held
    beat = Heartbeat(board.worker(worker)["incarnation"], replicas=held)
    worker_lifecycle.heartbeat(board.store, worker, beat, now=board.clock())


@pytest.mark.parametrize("fault", ["version", "host"])
def test_a_version_that_starts_nowhere_cools_nobody(board, fault):
    for worker in "ab":
        report(board, worker, "failed", fault=fault)

    assert [standing(board, worker) for worker in "abc"] == [("active", 0)] * 3


@pytest.mark.parametrize(("fault", "count"), [("version", 1), ("host", 2)])
def test_a_worker_that_can_not_start_what_others_serve_is_cooled(board, fault, count):
    report(board, "a", "ready")
    report(board, "b", "failed", fault=fault)
    assert standing(board, "b") == ("cooling", 1)
    board.wait(3)
    assert not replicas_on(board, "b")

    resume(board, "b")
    report(board, "b", "failed", fault=fault)
    assert standing(board, "b")[1] == count


def test_a_version_that_fails_on_most_workers_does_not_cool_them_all(board):
    report(board, "a", "ready")
    for worker in "bc":
        report(board, worker, "failed", fault="version")

    assert standing(board, "c") == ("active", 0)


def test_a_replica_that_crashes_while_serving_is_the_models_fault(board):
    for worker in "ab":
        report(board, worker, "ready")

    report(board, "b", "failed", fault="version")

    assert standing(board, "b") == ("active", 0)


def test_dying_with_a_job_and_a_loading_replica_counts_once(board):
    report(board, "a", "ready")
    board.submit()
    board.claim("b")

    board.join("b", memory_bytes=limits.GIB, key="b")

    assert len(board.worker("b")["health"]["failures"]) == 1


def test_dying_while_it_loads_counts_and_dying_while_it_serves_does_not(board):
    for worker in "ab":
        report(board, worker, "ready")

    for worker in "cb":
        board.join(worker, memory_bytes=limits.GIB, key=worker)

    assert [standing(board, worker) for worker in "bc"] == [("active", 0), ("cooling", 1)]


def test_a_cooling_worker_keeps_its_replica_and_a_draining_one_gives_it_up(board):
    for worker in "abc":
        report(board, worker, "ready")
    board.submit()

    work(board, "a", BROKE)
    drain(board, "b")
    board.sweep()

    assert [len(replicas_on(board, worker)) for worker in "abc"] == [1, 0, 1]
