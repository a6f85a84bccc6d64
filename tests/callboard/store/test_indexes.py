from callboard.upkeep.sweeps import SWEEPS
from tests.support.grading import Board


def test_no_sweep_reads_a_whole_collection(real_store, clock):
    board = Board(real_store, clock)
    board.join("w1")
    board.submit(2)
    board.claim("w1")
    clock.advance(10)
    real_store.db.command("profile", 2)

    for sweeps in SWEEPS.values():
        for sweep in sweeps:
            sweep(real_store, now=clock())

    real_store.db.command("profile", 0)
    plans = list(real_store.db["system.profile"].find({"planSummary": {"$exists": True}}))
    assert plans
    assert [plan["command"] for plan in plans if "COLLSCAN" in plan["planSummary"]] == []
