"""What health costs the database, counted by its profiler."""

from callboard.access.viewers import OPERATOR
from callboard.fleet import discovery, liveness
from callboard.settings.sweep_schedule import Pace
from callboard.status import worker_overview
from callboard.store.paging import Cursor
from callboard.upkeep.sweeps import SWEEPS
from tests.support.grading import Board
from tests.support.health import BROKE, resume, wait, work
from tests.support.profiling import profiled


def test_a_job_that_goes_well_touches_its_worker_once_to_read_and_once_to_write(real_store, clock):
    board = Board(real_store, clock)
    board.join("w1")
    board.submit(3)
    work(board, "w1", BROKE)
    resume(board, "w1")
    work(board, "w1")

    with profiled(real_store) as operations:
        work(board, "w1")

    assert [each["op"] for each in operations if each["ns"].endswith(".workers")] == [
        "query",
        "update",
    ]


def test_a_tick_reads_only_the_workers_with_something_due(real_store, clock):
    board = Board(real_store, clock)
    for number in range(40):
        board.join(f"w{number}", f"lab-{number}")
    real_store.models.insert_one({"name": "deployed", "fleet": "a digest"})
    real_store.workers.update_many({}, {"$set": {"expires_at": clock.advance(60)}})
    clock.advance(-10)
    liveness.stamp(real_store, now=clock())

    with profiled(real_store) as operations:
        for sweep in SWEEPS[Pace.TICK]:
            sweep(real_store, now=clock())

    assert {each["docsExamined"] for each in operations if each["ns"].endswith(".workers")} == {0}


def test_blame_trials_flags_discovery_and_listings_all_use_an_index(real_store, clock):
    board = Board(real_store, clock)
    for worker in "ab":
        board.join(worker)
    board.submit(3, assignment="broken")

    with profiled(real_store) as operations:
        for worker in "ab":
            work(board, worker, BROKE)
        board.submit(2, assignment="sound")
        wait(board, 1)
        for worker in "ab":
            assert work(board, worker)
        discovery.follow(real_store, {"host": 2}, now=clock())
        worker_overview.listing(real_store, OPERATOR, Cursor(), now=clock())
        assert worker_overview.detail(real_store, "a", OPERATOR, now=clock())["failures"] == 0

    assert [each["command"] for each in operations if "COLLSCAN" in each["planSummary"]] == []
    latest = [each for each in operations if "finished_at" in each["command"].get("sort", {})]
    assert latest
    assert [
        each["command"]
        for each in latest
        if each.get("hasSortStage") and "_id" not in each["command"]["filter"]
    ] == []
