import mongomock
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard.access.viewers import OPERATOR, Viewer
from callboard.protocol.job_states import Status
from callboard.settings import Settings
from callboard.status import worker_overview
from callboard.store import Store
from tests.support.doubles import FakeClock
from tests.support.grading import FAILED, PASSED, Board
from tests.support.health import BROKE, events, resume, row, sit_out_cooldown, standing, wait, work


def fleet_of(board, names, **offer):
    for name in names:
        board.join(name, key=name, **offer)


def unless_broken(job):
    return BROKE if job["assignment"] == "broken" else PASSED


def waiting(board, assignment):
    return board.store.jobs.count_documents({"assignment": assignment, "state": "queued"})


def prove_an_assignment_broken(board):
    """Workers `a` and `b` fail it, and then do well on another."""
    fleet_of(board, "ab")
    board.submit(9, assignment="broken")
    for each in "ab":
        work(board, each, BROKE)
    board.submit(2, assignment="sound")
    wait(board, 1)
    for each in "ab":
        work(board, each)


def test_a_job_that_failed_on_two_hosts_which_then_do_well_is_to_blame(board):
    fleet_of(board, "abc")
    board.submit()
    poison = work(board, "a", BROKE)
    work(board, "b", BROKE)
    board.submit(4)
    sit_out_cooldown(board, "a", "b")

    work(board, "a")
    assert [row(board, each)["failures"] for each in "ab"] == [1, 1]
    work(board, "b")
    assert [standing(board, each) for each in "ab"] == [("active", 0)] * 2
    assert events(board, "a")[-1] == "cleared"

    assert work(board, "c", BROKE)["_id"] == poison["_id"]
    assert standing(board, "c") == ("active", 0)
    assert board.job(poison["_id"])["result"]["status"] == Status.HOST_ERROR


def test_a_job_that_went_well_on_a_third_host_clears_nobody(board):
    fleet_of(board, "abc")
    board.submit()
    work(board, "a", BROKE)
    work(board, "b", BROKE)
    work(board, "c")
    board.submit(2)
    sit_out_cooldown(board, "a", "b")

    assert [work(board, each) is not None for each in "ab"] == [True, True]

    assert [row(board, each)["failures"] for each in "ab"] == [1, 1]


def test_two_hosts_that_break_together_do_not_clear_each_other(board):
    fleet_of(board, "ab")
    board.submit(2)
    for each in "ab":
        work(board, each)
    board.submit()

    for each in "ab":
        assert work(board, each, BROKE)

    assert [standing(board, each) for each in "ab"] == [("cooling", 1)] * 2


def test_a_fleet_benched_by_one_assignment_is_recalled_for_other_work_and_cleared(board):
    fleet_of(board, "abc")
    board.submit(9, assignment="broken")
    for _ in range(3):
        sit_out_cooldown(board, *"abc")
        for each in "abc":
            work(board, each, unless_broken)
    wait(board, 1)
    assert [standing(board, each) for each in "abc"] == [("cooling", 3)] * 3

    board.submit(2, assignment="sound")
    wait(board, 1)
    assert [work(board, each, unless_broken)["assignment"] for each in "ab"] == ["sound"] * 2

    while work(board, "c", unless_broken) or work(board, "a", unless_broken):
        wait(board, 0.1)
    assert [standing(board, each) for each in "abc"] == [("active", 0)] * 3


def test_an_assignment_that_is_mended_shields_no_host_any_more(board):
    prove_an_assignment_broken(board)
    assert standing(board, "b") == ("active", 0)

    work(board, "a")
    work(board, "b", BROKE)

    assert standing(board, "b") == ("cooling", 1)


def staff_of(course):
    return Viewer(frozenset([course]), staff_of=frozenset([course]))


def test_a_workers_history_names_an_assignment_only_to_its_own_course(board):
    prove_an_assignment_broken(board)

    def told(viewer):
        history = worker_overview.detail(board.store, "a", viewer, now=board.clock())["history"]
        return " ".join(line["why"] for line in history)

    assert "assignment cs1/broken fails" in told(staff_of("cs1")) == told(OPERATOR)
    assert "another course's assignment fails" in told(staff_of("cs2"))
    assert "cs1" not in told(staff_of("cs2"))


def test_nobody_is_recalled_while_a_sound_worker_can_do_the_work(board):
    fleet_of(board, "abc")
    board.submit(2, assignment="broken")
    for each in "ab":
        work(board, each, BROKE)
    board.submit(2, assignment="sound")

    wait(board, 5)

    assert [row(board, each)["status"] for each in "ab"] == ["cooling"] * 2


def test_a_fleet_of_one_gets_through_a_broken_assignment_and_a_sound_one(board):
    fleet_of(board, "a")
    runs = [board.submit(5, assignment=name) for name in ("broken", "sound")]

    for _ in range(30):
        while work(board, "a", unless_broken):
            pass
        wait(board, 1)

    assert [board.run(run)["state"] for run in runs] == ["complete"] * 2
    assert standing(board, "a") == ("active", 0)


def test_a_broken_fleet_of_one_does_not_eat_the_queue(board):
    fleet_of(board, "a")
    for name in ("hw1", "hw2", "hw3"):
        board.submit(10, assignment=name)

    for _ in range(60):
        while work(board, "a", BROKE):
            pass
        wait(board, 5)

    assert row(board, "a")["jobs_handed"] <= 6
    assert board.store.jobs.count_documents({"state": "finished"}) == 0


def test_a_job_that_kills_its_host_takes_no_other_job_with_it_for_good(board):
    fleet_of(board, "abc")
    run = board.submit(4)

    for _ in range(8):
        for each in "abc":
            held = [job for _ in range(4) if (job := board.claim(each))]
            board.clock.advance(0.01)
            if any(job["index"] == 0 for job in held):
                board.join(each, key=each)
            else:
                for job in held:
                    board.finish(job)
        wait(board, 5)

    results = [job["result"]["status"] for job in board.store.jobs.find({"run": run})]
    assert results == ["host_error", "graded", "graded", "graded"]


@settings(max_examples=12)
@given(
    sound=st.integers(1, 3),
    broken=st.integers(0, 2),
    broken_jobs=st.integers(0, 4),
    dice=st.randoms(use_true_random=False),
)
def test_in_any_fleet_sound_work_is_done_and_the_blame_ends_with_the_broken(
    sound, broken, broken_jobs, dice
):
    board = Board(Store(mongomock.MongoClient(tz_aware=True).db, Settings()), FakeClock())
    good, bad = [f"good{n}" for n in range(sound)], [f"bad{n}" for n in range(broken)]
    names = good + bad
    fleet_of(board, names)
    if broken_jobs:
        board.submit(broken_jobs, assignment="broken")
    run = board.submit(10, assignment="sound")

    for _ in range(40):
        for name in dice.sample(names, len(names)):
            work(board, name, BROKE if name in bad else unless_broken)
        if not waiting(board, "sound"):
            break
        wait(board, 3)

    assert [job["result"]["success"] for job in board.store.jobs.find({"run": run})] == [True] * 10
    for name in bad:
        found = row(board, name)
        assert found["jobs_handed"] <= 10
        sound_attempts = {"assignment": "sound", "attempts.worker": name}
        assert found["failures"] or not board.store.jobs.find_one(sound_attempts)
    for name in good:
        counted = [f for f in board.worker(name)["health"]["failures"] if f["counted"]]
        assert all("assignment cs1/broken" in failure["work"] for failure in counted)


def test_a_worker_that_fails_nearly_all_that_others_pass_is_flagged_until_it_does_better(board):
    fleet_of(board, "ab")
    board.submit(30)
    for _ in range(10):
        work(board, "a")
        work(board, "b", FAILED)
    wait(board, 31)

    (compared,) = row(board, "b")["outcomes"]
    assert (compared.worker.passed, compared.others.passed, compared.others.attempts) == (0, 10, 10)
    flags = [board.worker(each)["health"]["flag"] for each in "ab"]
    assert flags == [None, "it passed 0 of its last 10 jobs, where others pass 10"]
    assert standing(board, "b") == ("active", 0)

    for _ in range(5):
        work(board, "b")
    wait(board, 31)
    assert events(board, "b") == ["joined", "flagged", "unflagged"]


def test_an_assignment_that_everyone_fails_flags_nobody(board):
    fleet_of(board, "ab")
    board.submit(10, assignment="easy")
    while work(board, "a"):
        pass
    board.submit(20, assignment="hard")
    while work(board, "a", FAILED) and work(board, "b", FAILED):
        pass

    assert row(board, "b")["flag"] is None


def test_a_trial_is_unlike_the_work_that_the_worker_failed(board):
    fleet_of(board, "a")
    board.submit(2, assignment="first")
    board.submit(1, assignment="second")
    work(board, "a", BROKE)
    resume(board, "a")

    assert board.claim("a")["assignment"] == "second"
