import pytest

from callboard.common.errors import DuplicateWorker, Invalid, StaleIncarnation, Unavailable
from callboard.fleet import registration
from callboard.fleet.registration import Offer
from callboard.protocol.worker_states import Departure
from callboard.upkeep import worker_lifecycle
from callboard.upkeep.worker_lifecycle import Heartbeat
from tests.support.racing import race


def test_an_unknown_id_becomes_the_documents_own_id(board):
    board.join("w1", "lab-1")

    (worker,) = board.store.workers.find()
    assert (worker["_id"], worker["hostname"], worker["alive"]) == ("w1", "lab-1", True)


def test_a_live_id_is_refused_and_left_as_it_was(board):
    before = board.join("w1", "lab-1")

    with pytest.raises(DuplicateWorker, match="'w1' is already alive"):
        board.join("w1", "lab-2")

    assert board.worker("w1") == before


def test_an_id_not_heard_since_an_outage_is_waited_for_until_it_speaks_or_expires(board):
    for worker_id in ("gone", "back"):
        board.join(worker_id, key="old")
    board.wait(3600, api_up=False)
    board.wait(5, beating=["back"])

    with pytest.raises(DuplicateWorker):
        board.join("back", key="new")
    with pytest.raises(Unavailable, match="free once it has missed two heartbeats"):
        board.join("gone", key="new")
    board.wait(20)
    assert board.join("gone", key="new")["alive"]


def test_a_dead_id_comes_alive_in_the_same_document_with_its_new_hostname(board):
    board.join("w1", "lab-1")
    board.submit()
    board.finish(board.claim("w1"))
    board.wait(30)
    assert not board.worker("w1")["alive"]

    board.join("w1", "lab-2")
    board.wait(15)

    (worker,) = board.store.workers.find()
    assert (worker["hostname"], worker["alive"], worker["jobs_handed"]) == ("lab-2", True, 1)


def test_calls_from_an_older_incarnation_are_refused(board):
    old = board.join("w1")
    board.wait(30)
    board.join("w1")

    with pytest.raises(StaleIncarnation):
        worker_lifecycle.heartbeat(
            board.store, "w1", Heartbeat(old["incarnation"]), now=board.clock()
        )
    assert worker_lifecycle.leave(board.store, old, Departure.SIGNED_OFF, now=board.clock()) == []
    assert board.worker("w1")["alive"]


@pytest.mark.parametrize("worker_id", ["", "a b", "../up", ".hidden", "a\n", "x" * 201])
def test_an_id_unfit_for_a_path_or_a_queue_is_refused(board, worker_id):
    with pytest.raises(Invalid, match="worker id"):
        board.join(worker_id)


@pytest.mark.parametrize("known", [False, True], ids=["new id", "dead id"])
def test_registrations_at_once_have_one_winner(real_store, clock, known):
    for worker_id in map(str, range(10)):
        if known:
            first = registration.register(real_store, worker_id, Offer("old"), now=clock())
            registration.end(real_store, first, Departure.SIGNED_OFF, now=clock())

        def register(n, worker_id=worker_id):
            return registration.register(real_store, worker_id, Offer(f"host-{n}"), now=clock())

        outcomes = race(register, 8)

        (winner,) = [each for each in outcomes if not isinstance(each, DuplicateWorker)]
        assert real_store.workers.find_one({"_id": worker_id})["hostname"] == winner["hostname"]
