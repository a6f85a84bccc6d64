from functools import partial

import pytest

from callboard.access import tokens
from callboard.common.errors import Conflict, LeaseLost
from callboard.common.messages import Nudge
from callboard.jobs import attempts, cancelling, phases, queue
from callboard.protocol.scopes import Scope
from tests.support.api import client_with
from tests.support.grading import STAGE, Board
from tests.support.racing import race


def statuses(store, run_id):
    jobs = store.jobs.find({"run": run_id}, sort=[("_id", 1)])
    return [job["result"]["status"] if job["result"] else job["state"] for job in jobs]


def test_a_cancelled_run_keeps_its_results_and_ends_its_other_jobs(board, store, operator):
    board.join("a")
    run_id = board.submit(3)
    board.finish(board.claim("a"))
    board.claim("a")

    run = operator.post(f"/api/v2/runs/{run_id}/cancel").json

    assert (run["state"], run["jobs"]["finished"]) == ("cancelled", 3)
    assert statuses(store, run_id) == ["graded", "cancelled", "cancelled"]
    assert board.claim("a") is None


def test_the_worker_of_a_cancelled_job_is_nudged_and_told_to_drop_it(board, operator, dispatcher):
    board.join("a")
    board.submit(2)
    doomed, spared = board.claim("a"), board.claim("a")

    job = operator.post(f"/api/v2/jobs/{doomed['_id']}/cancel").json

    assert job["result"]["detail"] == "cancelled by operator"
    assert Nudge("a") in dispatcher.sent
    held = [doomed["lease"]["id"], spared["lease"]["id"]]
    assert board.heartbeat("a", held)["revoked"] == held[:1]


def test_a_result_that_comes_after_the_cancel_is_refused(board, store, clock):
    board.join("a")
    run_id = board.submit()
    claimed = board.claim("a")
    cancelling.cancel_job(store, claimed, "staff", now=clock())

    with pytest.raises(LeaseLost):
        board.finish(claimed)
    assert statuses(store, run_id) == ["cancelled"]


def test_a_log_sent_alone_is_kept_only_for_an_attempt_that_has_ended(board, operator, cluster):
    board.join("a")
    board.submit()
    claimed = board.claim("a")
    route = f"/api/v2/jobs/{claimed['_id']}"

    def send(stdout, lease=claimed["lease"]["id"]):
        return cluster.post(f"{route}/log", json={"lease": lease, "stdout": stdout}).status_code

    assert send("too soon") == 404
    operator.post(f"{route}/cancel")
    assert (send("not its own", "other"), send("so far")) == (404, 204)
    assert operator.get(f"{route}/log").json["stdout"] == "so far"
    assert operator.get(f"{route}/log?attempt=1").json["stdout"] == "so far"


def test_a_cancel_that_comes_after_the_result_is_refused(board, store, clock):
    board.join("a")
    run_id = board.submit()
    claimed = board.claim("a")
    board.finish(claimed)

    with pytest.raises(Conflict, match="already finished as graded"):
        cancelling.cancel_job(store, claimed, "staff", now=clock())
    with pytest.raises(Conflict, match="already ended as complete"):
        cancelling.cancel_run(store, run_id, "staff", now=clock())
    assert statuses(store, run_id) == ["graded"]


def test_a_job_that_is_requeued_under_the_cancel_is_still_cancelled(
    board, store, clock, monkeypatch
):
    board.join("a")
    run_id = board.submit()
    board.claim("a")
    cut_off = attempts.cut_off

    def lose_the_race(store, job, report, now):
        attempts.take_back(store, job, "the worker left", excused=True, now=now)
        return cut_off(store, job, report, now)

    monkeypatch.setattr(attempts, "cut_off", lose_the_race)
    cancelling.cancel_run(store, run_id, "staff", now=clock())

    assert statuses(store, run_id) == ["cancelled"]


def test_cancelling_twice_is_harmless(board, operator):
    run_id = board.submit()
    job_id = phases.job_id(run_id, "student", 0)
    for route in [f"runs/{run_id}", f"runs/{run_id}", f"jobs/{job_id}"]:
        assert operator.post(f"/api/v2/{route}/cancel").status_code == 200


def test_a_run_goes_on_to_its_next_phase_when_its_last_job_is_cancelled(board, operator):
    board.assign(post_processing_pipeline=[STAGE])
    run_id = board.submit()
    operator.post(f"/api/v2/jobs/{phases.job_id(run_id, 'student', 0)}/cancel")
    assert board.run(run_id)["phase"] == "post"


def test_a_cancelled_run_starts_no_later_phase(board, store, clock):
    board.assign(post_processing_pipeline=[STAGE])
    run_id = board.submit()
    cancelling.cancel_run(store, run_id, "staff", now=clock())
    board.wait(30)
    assert statuses(store, run_id) == ["cancelled"]


def test_jobs_that_are_queued_after_the_cancel_never_run(board, store, clock, monkeypatch):
    with monkeypatch.context() as slow_submitter:
        slow_submitter.setattr(queue, "enqueue", lambda *_, **__: [])
        run_id = board.submit(2)
    as_submitted = store.runs.find_one({"_id": run_id})

    cancelling.cancel_run(store, run_id, "staff", now=clock())
    phases.fill(store, as_submitted, now=clock())

    assert statuses(store, run_id) == ["cancelled"] * 2


def test_a_sweep_finishes_a_cancel_that_a_crash_cut_short(board, store, clock, monkeypatch):
    run_id = board.submit(2)
    with monkeypatch.context() as crash:
        crash.setattr(cancelling, "_empty", lambda *_: [])
        cancelling.cancel_run(store, run_id, "staff", now=clock())

    board.sweep()

    assert statuses(store, run_id) == ["cancelled"] * 2
    assert not store.runs.find_one({"cancelling": True})


@pytest.mark.parametrize(
    ("scope", "course", "refusal"),
    [(Scope.QUERY, "cs1", 403), (Scope.SUBMIT, "cs1", 403), (Scope.ADMIN, "cs2", 404)],
)
def test_only_the_courses_own_staff_may_cancel(board, store, clock, app, scope, course, refusal):
    run_id = board.submit()
    tokens.grant(store, "secret", scope, course, now=clock())
    for route in [f"runs/{run_id}", f"jobs/{phases.job_id(run_id, 'student', 0)}"]:
        assert client_with(app, "secret").post(f"/api/v2/{route}/cancel").status_code == refusal
    assert statuses(store, run_id) == ["queued"]


def test_a_result_and_a_cancel_that_race_leave_the_outcome_of_the_one_that_was_accepted(
    real_store, clock
):
    board = Board(real_store, clock)
    board.join("a")
    board.submit(15)
    while claimed := board.claim("a"):
        racers = [
            partial(board.finish, claimed),
            partial(cancelling.cancel_job, real_store, claimed, "staff", now=clock()),
        ]
        answers = race(lambda n, racers=racers: racers[n](), 2)

        accepted = [not isinstance(answer, Conflict) for answer in answers]
        job = board.job(claimed["_id"])
        status = job["result"]["status"]
        assert accepted == [status == "graded", status == "cancelled"]
        assert [attempt["status"] for attempt in job["attempts"]] == [status]
