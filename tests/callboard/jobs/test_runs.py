import pytest

from callboard.common import limits
from callboard.common.documents import unpack
from callboard.common.errors import Conflict, Invalid, NotFound, TooLarge
from callboard.jobs import phases, queue, runs
from callboard.jobs.runs import RunRequest
from tests.support.grading import FAILED, STAGE, Board
from tests.support.racing import race

THREE_PHASES = {"pre_processing_pipeline": [STAGE], "post_processing_pipeline": [STAGE]}


@pytest.fixture(autouse=True)
def _a_worker(board):
    board.join("w1")


def env_of(job):
    return unpack(job["stages"])[0]["env"]


def test_each_phase_starts_only_when_the_one_before_has_finished(board):
    board.assign(**THREE_PHASES)
    run = board.submit(2)

    pre = board.claim("w1")
    assert (pre["phase"], board.claim("w1")) == ("pre", None)
    board.finish(pre)
    first, second = board.claim("w1"), board.claim("w1")
    board.finish(second, FAILED)
    assert (first["phase"], second["phase"], board.claim("w1")) == ("student", "student", None)
    board.finish(first)
    post = board.claim("w1")
    assert (post["phase"], board.run(run)["state"]) == ("post", "running")
    board.finish(post)

    assert board.run(run)["state"] == "complete"


def test_a_failed_pre_job_fails_the_run_and_no_student_is_graded(board):
    board.assign(**THREE_PHASES)
    run = board.submit(2)

    board.finish(board.claim("w1"), FAILED)

    assert (board.run(run)["state"], board.claim("w1")) == ("failed", None)


def test_a_run_with_no_students_goes_on_to_its_end(board):
    assert board.run(board.submit(0))["state"] == "complete"

    board.assign(post_processing_pipeline=[STAGE])
    board.submit(0)
    assert board.claim("w1")["phase"] == "post"


def test_variables_merge_from_the_assignment_up_to_the_student(board):
    stage = {**STAGE, "env": {"B": "stage", "C": "stage"}}
    board.assign(env={"A": "config", "B": "config"}, student_pipeline=[stage])
    run = board.submit([{"C": "student", "GRADING_JOB_ID": "forged", "a.$b": [2**70]}, {}])

    first, second = board.claim("w1"), board.claim("w1")

    shared = {"A": "config", "B": "stage", "GRADING_RUN_ID": run}
    assert env_of(first) == shared | {
        "C": "student",
        "GRADING_JOB_ID": first["_id"],
        "a.$b": [2**70],
    }
    assert env_of(second) == shared | {"C": "stage", "GRADING_JOB_ID": second["_id"]}


def test_a_run_keeps_the_configuration_that_it_started_with(board):
    board.assign(env={"V": "old"}, **THREE_PHASES)
    board.submit()
    board.assign(env={"V": "new"})

    board.finish(board.claim("w1"))

    assert env_of(board.claim("w1"))["V"] == "old"


def test_the_same_key_gives_the_same_run_and_no_more_jobs(board):
    first = board.submit(2, idempotency_key="k")
    board.finish(board.claim("w1"))

    assert board.submit(2, idempotency_key="k") == first
    assert board.store.jobs.count_documents({}) == 2
    assert board.submit(2, course="cs2", idempotency_key="k") != first


def test_a_key_used_for_another_request_is_refused(board):
    first = board.submit(2, idempotency_key="k")

    with pytest.raises(Conflict, match=first):
        board.submit(3, idempotency_key="k")


def test_submissions_racing_with_one_key_make_one_run(real_store, clock):
    Board(real_store, clock).assign()
    request = RunRequest([{}] * 50, idempotency_key="k")

    outcomes = race(lambda _: runs.submit(real_store, "cs1", "hw", request, now=clock()), 8)

    assert len({outcome.value for outcome in outcomes}) == 1
    assert real_store.jobs.count_documents({}) == 50


@pytest.mark.parametrize(
    ("submission", "error", "names"),
    [
        ({"pre_processing_env": {}}, Invalid, "pre_processing_pipeline"),
        ({"students": [{"A": "x" * limits.ROSTER_BYTES}]}, TooLarge, "the roster"),
    ],
)
def test_a_refused_run_leaves_no_record(board, submission, error, names):
    with pytest.raises(error, match=names):
        board.submit(**submission)

    assert board.store.runs.count_documents({}) == board.store.jobs.count_documents({}) == 0


def test_an_unknown_assignment_or_course_is_named(board):
    board.assign()

    with pytest.raises(NotFound, match="no assignment 'nope'"):
        runs.submit(board.store, "cs1", "nope", RunRequest([]), now=board.clock())
    with pytest.raises(NotFound, match="no course 'nope'"):
        runs.submit(board.store, "nope", "hw", RunRequest([]), now=board.clock())


class Crash(Exception):
    pass


def crash(*_, **__):
    raise Crash


def test_the_sweep_queues_a_run_whose_submitter_died_after_storing_it(board, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
        patch.setattr(queue, "enqueue", crash)
        board.submit(3)

    board.wait(10, beating=["w1"])

    assert board.store.jobs.count_documents({"state": "queued"}) == 3


def test_a_phase_is_not_over_while_some_of_its_jobs_were_never_inserted(board):
    run = board.submit(3)
    board.store.jobs.delete_many({"index": {"$gt": 0}})

    board.finish(board.claim("w1"))
    board.wait(10, beating=["w1"])

    assert board.run(run)["state"] == "running"
    assert board.store.jobs.count_documents({"state": "queued"}) == 2


def test_the_sweep_ends_a_run_whose_last_result_was_stored_just_before_a_crash(board, monkeypatch):
    run = board.submit()
    with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
        patch.setattr(phases, "advance", crash)
        board.finish(board.claim("w1"))

    board.wait(10, beating=["w1"])

    assert board.run(run)["state"] == "complete"
