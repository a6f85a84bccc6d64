from callboard.fleet import liveness
from callboard.protocol.worker_states import Departure
from callboard.upkeep import worker_lifecycle


def test_a_worker_expires_after_two_silent_intervals_and_not_before(board):
    board.join("w1")

    board.wait(19.9)
    assert board.worker("w1")["alive"]
    board.wait(0.1)
    assert not board.worker("w1")["alive"]


def test_heartbeats_keep_a_worker_alive(board):
    board.join("quiet")
    board.join("beating")

    board.wait(100, beating=["beating"])

    assert [board.worker(name)["alive"] for name in ("quiet", "beating")] == [False, True]


def test_nobody_expires_while_the_api_is_down(board):
    board.join("w1")
    board.wait(30, beating=["w1"])
    board.wait(15)

    board.wait(300, api_up=False)

    assert board.worker("w1")["alive"]


def test_the_grace_starts_again_when_the_api_returns(board):
    board.join("w1")
    board.wait(300, api_up=False)
    liveness.stamp(board.store, now=board.clock())

    board.wait(15)
    assert board.worker("w1")["alive"]
    board.wait(5)
    assert not board.worker("w1")["alive"]


def test_a_worker_with_a_slower_pace_of_its_own_is_given_two_of_its_intervals(board):
    board.join("w1", least_interval=60)

    board.wait(115)
    assert board.worker("w1")["alive"]
    board.wait(5)
    assert not board.worker("w1")["alive"]


def test_a_heartbeat_that_crosses_the_sweep_wins(board):
    board.join("w1")
    board.clock.advance(10)
    as_the_sweep_read_it = board.worker("w1")
    board.heartbeat("w1")

    worker_lifecycle.leave(board.store, as_the_sweep_read_it, Departure.EXPIRED, now=board.clock())

    assert board.worker("w1")["alive"]
