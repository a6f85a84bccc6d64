import pytest

from callboard.common import limits
from callboard.common.errors import LeaseLost
from callboard.fleet import registration
from callboard.jobs import attempts, jobs
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.protocol.worker_states import Departure
from callboard.upkeep import worker_lifecycle
from tests.support.grading import FAILED, STAGE


@pytest.fixture
def claimed(board):
    """A job running on w1, with w2 standing by."""
    board.join("w1")
    board.join("w2")
    board.submit()
    return board.claim("w1")


def printed(text):
    return Report(Status.GRADED, success=True, stdout=text)


def test_a_dead_workers_job_goes_to_another_and_both_attempts_are_recorded(board, claimed):
    board.wait(20, beating=["w2"])
    board.finish(board.claim("w2"))

    job = board.job(claimed["_id"])
    assert [(each["worker"], each["status"]) for each in job["attempts"]] == [
        ("w1", "host_error"),
        ("w2", "graded"),
    ]
    assert job["result"]["worker"] == "w2"


def test_a_worker_presumed_dead_cannot_overwrite_its_successors_result_or_log(board, claimed):
    board.wait(20, beating=["w2"])
    fresh = board.claim("w2")

    with pytest.raises(LeaseLost):
        board.finish(claimed, printed("stale"))
    board.finish(fresh, printed("fresh"))
    with pytest.raises(LeaseLost):
        board.finish(claimed, printed("stale"))

    assert jobs.log_of(board.store, board.job(claimed["_id"]))["stdout"] == "fresh"


def test_a_report_that_crosses_the_loss_of_its_lease_changes_nothing(board, claimed):
    board.wait(20, beating=["w2"])
    board.claim("w2")

    with pytest.raises(LeaseLost):  # `claimed` is the job as the slow request read it
        attempts.finish(board.store, claimed, claimed["lease"]["id"], FAILED, now=board.clock())

    assert board.job(claimed["_id"])["lease"]["worker"] == "w2"


def test_a_repeated_report_is_accepted_and_changes_nothing(board, claimed):
    board.finish(claimed)
    before = board.job(claimed["_id"])

    board.finish(claimed, FAILED)

    assert board.job(claimed["_id"]) == before


def test_a_job_out_of_attempts_ends_as_a_host_error(board):
    run = board.submit()
    for name in ("w1", "w2", "w3"):
        board.join(name)
        job = board.claim(name)
        board.wait(20)

    result = board.job(job["_id"])["result"]
    assert (result["status"], result["success"]) == ("host_error", False)
    assert board.run(run)["state"] == "complete"


def test_a_hosts_fault_is_retried_on_another_worker_where_there_is_one(board, claimed):
    board.finish(claimed, Report(Status.HOST_ERROR))

    assert board.claim("w1") is None
    assert board.claim("w2")["_id"] == claimed["_id"]


@pytest.mark.parametrize("status", [Status.TIMED_OUT, Status.OUT_OF_MEMORY, Status.GRADER_ERROR])
def test_a_students_or_an_assignments_fault_is_not_retried(board, claimed, status):
    board.finish(claimed, Report(status))

    assert board.job(claimed["_id"])["result"]["status"] == status


def test_handing_back_and_our_own_outages_cost_no_attempt(board):
    board.submit()
    for _ in range(3):
        worker = board.join("w1")
        board.claim("w1")
        worker_lifecycle.leave(board.store, worker, Departure.SIGNED_OFF, now=board.clock())
        board.join("w1")
        job = board.claim("w1")
        board.wait(60, api_up=False)
        board.wait(30)

    job = board.job(job["_id"])
    assert (job["state"], len(job["attempts"])) == ("queued", 6)


def test_a_lease_is_requeued_only_when_two_heartbeats_in_a_row_omit_it(board, claimed):
    for leases in ([], [claimed["lease"]["id"]], []):
        board.clock.advance(10)
        board.heartbeat("w1", leases)
        assert board.job(claimed["_id"])["state"] == "running"

    board.heartbeat("w1", [])

    assert board.job(claimed["_id"])["state"] == "queued"


def test_a_reply_revokes_only_what_its_heartbeat_listed(board, claimed):
    reply = board.heartbeat("w1", [claimed["lease"]["id"], "lost-long-ago"])

    assert reply["revoked"] == ["lost-long-ago"]


def test_the_sweep_frees_a_lease_whose_incarnation_ended_unnoticed(board, claimed):
    registration.end(board.store, board.worker("w1"), Departure.EXPIRED, now=board.clock())

    board.sweep()

    assert board.job(claimed["_id"])["state"] == "queued"


def test_an_attempt_on_a_live_worker_has_a_deadline_of_its_own(board):
    board.join("w1")
    board.assign(student_pipeline=[{**STAGE, "timeout": 100}, STAGE])
    board.submit()
    job_id = board.claim("w1")["_id"]

    board.wait(board.store.settings.pull_allowance + 125, beating=["w1"])
    assert board.job(job_id)["state"] == "running"
    board.wait(5, beating=["w1"])
    assert board.job(job_id)["attempts"][0]["detail"] == "the worker sent no result within 730 s"


def test_an_overdue_attempt_is_excused_if_its_worker_was_last_heard_before_an_outage(board):
    board.join("slow", least_interval=60)  # so that it has not expired by then
    board.submit()
    job_id = board.claim("slow")["_id"]

    board.wait(board.store.settings.pull_allowance + 30, api_up=False)
    board.wait(30)

    (attempt,) = board.job(job_id)["attempts"]
    assert (attempt["detail"], attempt["excused"]) == (
        "the worker sent no result within 630 s",
        True,
    )
    assert (board.worker("slow")["alive"], board.worker("slow")["status"]) == (True, "active")


def test_no_log_or_stage_result_is_too_odd_or_too_large_for_its_result(board, claimed):
    report = Report(
        Status.GRADED,
        success=True,
        stages=[{"data": "x" * limits.STAGE_RESULTS_BYTES}],
        stdout="first\0\ud800" + "é" * limits.LOG_BYTES + "last",
    )

    board.finish(claimed, report)

    job = board.job(claimed["_id"])
    stdout = jobs.log_of(board.store, job)["stdout"]
    assert job["result"]["success"]
    assert (stdout[:7], stdout[-4:]) == ("first\0?", "last")
    assert "callboard cut" in stdout
    assert len(stdout.encode()) <= limits.LOG_BYTES
