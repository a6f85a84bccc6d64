import pytest

from callboard.jobs import phases
from callboard.protocol.job_states import Priority


@pytest.fixture
def outlook(operator):
    def outlook(run_id, index=0):
        job = operator.get(f"/api/v2/jobs/{phases.job_id(run_id, 'student', index)}").json
        return job["position"], job["expected_wait"]

    return outlook


def test_positions_are_the_order_of_claims_across_courses_and_priorities(board, outlook):
    board.join("a")
    runs = {board.submit(3): 3, board.submit(2, course="cs2"): 2}
    runs[board.submit(priority=Priority.STUDENT)] = 1
    told = {(run, index): outlook(run, index)[0] for run in runs for index in range(runs[run])}
    claims = [board.claim("a") for _ in told]
    assert [told[job["run"], job["index"]] for job in claims] == list(range(6))


def test_jobs_that_its_workers_cannot_run_are_not_ahead_of_it(board, outlook):
    board.join("a")
    board.assign(assignment="cuda", labels={"gpu": "yes"})
    stranded = board.submit(5, assignment="cuda")
    assert outlook(board.submit()) == (0, 0)
    assert outlook(stranded, 4) == (4, None)


def test_the_wait_follows_from_recent_jobs_and_the_slots(board, clock, outlook):
    board.join("a", slots=2)
    run_id = board.submit(12)
    first, _ = board.claim("a"), board.claim("a")
    assert outlook(run_id, 11) == (9, None)

    clock.advance(6)
    board.finish(first)
    board.claim("a")

    assert outlook(run_id, 3) == (0, 3)
    assert outlook(run_id, 11) == (8, 27)
    assert outlook(run_id, 1) == (None, None)


def test_the_wait_is_known_behind_many_runs_of_one_student(board, clock, outlook):
    board.join("a", slots=1)
    board.submit()
    first = board.claim("a")
    clock.advance(6)
    board.finish(first)

    last = [board.submit() for _ in range(30)][-1]
    board.claim("a")

    assert outlook(last) == (28, 29 * 6)
