"""What a web process recalls of a grader saves reads, and never changes an answer."""

import pytest

from callboard.protocol.worker_states import Departure
from callboard.upkeep import worker_lifecycle
from tests.support.broadway import NOT_STARTED, QUEUED, RUNNING, SUCCEEDED, Broadway, data, refusal
from web.app import create_app
from web.context import Services


@pytest.fixture
def elsewhere(v1, store, dispatcher, clock):
    """The grader `g`, through a second web process."""
    second = Broadway(create_app(Services(store, dispatcher, clock)), store, clock())
    return second.grader(register=False)


@pytest.mark.parametrize("change", ["drained", "dead"])
def test_a_grader_whose_standing_changed_since_its_last_poll_gets_nothing(v1, board, change):
    run, grader = v1.cs1.start(2), v1.grader()
    grader.work()
    if change == "drained":
        worker_lifecycle.drain(board.store, "g", None, now=board.clock())
    else:
        worker_lifecycle.leave(board.store, board.worker("g"), Departure.EXPIRED, now=board.clock())

    assert grader.poll().status_code == 498

    (_, (job, state)) = v1.cs1.jobs(run).items()
    assert (state, board.job(job)["attempts"]) == (QUEUED, [])
    assert v1.cs1.workers()[0]["jobs_processed"] == 1


def test_a_result_repeated_through_another_process_is_refused_and_leaves_the_log(v1, elsewhere):
    run, grader = v1.cs1.start(), v1.grader()
    job = grader.take()
    data(elsewhere.post(job))

    assert refusal(grader.post(job, False, logs={"stdout": "again"})) == (400, NOT_STARTED)
    assert (v1.cs1.jobs(run), v1.cs1.log(job)["stdout"]) == ({job: SUCCEEDED}, "out")


def test_a_job_handed_out_again_by_another_process_takes_its_result(v1, board, elsewhere):
    run, grader = v1.cs1.start(), v1.grader()
    job = grader.take()
    board.wait(25)
    grader.heartbeat()
    worker_lifecycle.resume(board.store, "g", now=board.clock())
    assert elsewhere.take() == job

    data(grader.post(job))

    assert v1.cs1.jobs(run) == {job: SUCCEEDED}
    assert [each["status"] for each in board.job(job)["attempts"]] == ["host_error", "graded"]


def test_an_id_that_has_passed_to_a_callboard_worker_finishes_and_takes_nothing(v1, board):
    run, grader = v1.cs1.start(2), v1.grader()
    job = grader.take()
    worker_lifecycle.leave(board.store, board.worker("g"), Departure.SIGNED_OFF, now=board.clock())
    board.join("g", abilities=["docker"])
    assert board.claim("g")["_id"] == job

    assert grader.post(job).status_code == 400
    assert refusal(grader.poll()) == (401, "worker not found")
    assert list(v1.cs1.jobs(run).values()) == [RUNNING, QUEUED]


def test_a_busy_grader_takes_privileged_and_plain_jobs_in_the_queues_order(v1, clock):
    jobs = []
    for privileged in (False, True, False, True):
        config = {"student_pipeline": [{"image": "a", "privileged": privileged}]}
        jobs += v1.cs1.jobs(v1.cs1.start(1, config))
    grader = v1.grader()
    assert [grader.work()["grading_job_id"] for _ in jobs] == jobs
    assert v1.cs1.workers()[0]["jobs_processed"] == 4
