"""Broadway's HTTP graders as workers."""

import dataclasses

import pytest

from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from callboard.protocol.stages import QUOTAS
from callboard.upkeep import worker_lifecycle
from tests.support.broadway import (
    FAILED,
    NOT_STARTED,
    QUEUED,
    RUNNING,
    SIMPLE,
    SUCCEEDED,
    data,
    refusal,
)


def crash(words="The container crashed"):
    logs = {"stdout": words, "stderr": "Traceback\nImageNotFound: no such image"}
    return {"success": False, "results": [{"success": False}], "logs": logs}


def test_registering_gives_the_interval_and_refuses_a_live_id(v1, board):
    grader = v1.grader("g", register=False)
    assert grader.register().text.replace(" ", "").count('"heartbeat":10}') == 1
    assert refusal(grader.register()) == (400, "worker id 'g' already exists")
    board.join("native")
    native = v1.grader("native", register=False)
    assert refusal(native.register()) == (400, "worker id 'native' already exists")


def test_a_heartbeat_has_an_empty_body_and_revives_the_dead(v1, board):
    grader = v1.grader()
    board.wait(25)
    v1.cs1.start()
    assert refusal(grader.poll()) == (498, "no jobs available")

    reply = grader.heartbeat()

    assert (reply.status_code, reply.data) == (200, b"")
    assert grader.poll().status_code == 200


def test_a_grader_keeps_the_interval_that_it_was_told(v1, board, store):
    grader = v1.grader()
    store.settings = dataclasses.replace(store.settings, heartbeat_interval=1)
    grader.heartbeat()
    board.wait(10)
    assert board.worker("g")["alive"]


def test_a_grader_holds_any_number_of_jobs_through_heartbeats_that_list_none(v1, board):
    run, grader = v1.cs1.start(3), v1.grader()
    jobs = [grader.take() for _ in range(3)]
    for _ in range(12):
        board.wait(5)
        grader.heartbeat()
    for job in jobs:
        data(grader.post(job))
    assert v1.cs1.jobs(run) == dict.fromkeys(jobs, SUCCEEDED)


def test_a_result_needs_a_running_job_and_counts_once(v1):
    run, grader = v1.cs1.start(), v1.grader()
    (job,) = v1.cs1.jobs(run)
    assert refusal(grader.post("nonsense")) == (400, "job with the given ID not found")
    assert refusal(grader.post(job)) == (400, NOT_STARTED)
    grader.work()
    assert refusal(grader.post(job, success=False)) == (400, NOT_STARTED)
    assert v1.cs1.jobs(run) == {job: SUCCEEDED}


@pytest.mark.parametrize("wrong", [{"success": 1}, {"results": ["a"]}, {"logs": "a"}, {"x": 1}])
def test_a_malformed_result_leaves_the_job_running(v1, wrong):
    run, grader = v1.cs1.start(), v1.grader()
    job = grader.take()
    assert grader.post(job, **wrong).status_code == 400
    assert v1.cs1.jobs(run) == {job: RUNNING}


def test_graders_and_workers_drain_one_queue(v1, board):
    run, grader = v1.cs1.start(2), v1.grader()
    board.join("native", abilities=["docker"])
    board.finish(board.claim("native"))
    grader.work()
    assert list(v1.cs1.jobs(run).values()) == [SUCCEEDED, SUCCEEDED]


@pytest.mark.parametrize(
    "config",
    [
        {"student_pipeline": [{"image": "a"}, {"image": "host", "entrypoint": ["true"]}]},
        {"student_pipeline": [{"image": "a", "processes": 10}]},
        {"student_pipeline": [{"image": "a", "disk": "1g"}]},
        {"student_pipeline": [{"image": "a"}], "labels": {"gpu": "yes"}},
    ],
)
def test_a_job_that_a_grader_cannot_run_as_written_goes_to_a_worker(v1, board, config):
    board.assign("cs1", "ours", **config)
    board.submit(1, "cs1", "ours")
    behind = v1.cs1.jobs(v1.cs1.start())
    grader = v1.grader()

    assert grader.take() in behind
    assert grader.poll().status_code == 498
    board.join("native", abilities=["bubblewrap", "docker", QUOTAS], labels={"gpu": "yes"})
    assert board.claim("native")["assignment"] == "ours"


def test_a_job_with_uploaded_files_is_offered_to_no_grader(v1, board):
    spec = {"kind": "callboard", "format": "exit_code", "max_score": None, "due": None}
    file = {"id": "a", "sha256": "b"}
    board.assign("cs1", "ours", **SIMPLE, autograder={"file": file, "spec": spec})
    handed_in = blank_submission([Student("ada")]) | {"file": file}
    handed_in["received_at"] = board.clock().isoformat()
    board.submit(0, "cs1", "ours", submissions=[handed_in])

    assert data(v1.cs1.get("queue", "length")) == {"length": 1}
    assert v1.grader().poll().status_code == 498


def test_a_drained_grader_gets_498_and_may_still_report(v1, store, clock):
    v1.cs1.start(2)
    grader = v1.grader()
    job = grader.take()
    worker_lifecycle.drain(store, "g", None, now=clock())

    assert grader.poll().status_code == 498
    assert data(grader.post(job)) is None


@pytest.mark.parametrize("words", ["The container crashed", "the container crashed"])
def test_a_crashed_container_is_tried_elsewhere_and_rests_the_grader(v1, board, words):
    run, broken, sound = v1.cs1.start(2), v1.grader("broken"), v1.grader("sound")
    job = broken.work(**crash(words))["grading_job_id"]

    assert v1.cs1.jobs(run)[job] == QUEUED
    assert broken.poll().status_code == 498
    assert sound.work()["grading_job_id"] == job
    first = board.job(job)["attempts"][0]
    assert (first["status"], first["worker"]) == ("host_error", "broken")
    assert first["detail"] == "the container crashed: ImageNotFound: no such image"


def test_a_student_who_prints_the_words_of_a_crash_has_only_failed(v1, board):
    run, grader = v1.cs1.start(), v1.grader()
    ran = [{"data": {"ExitCode": 1}, "killed": False, "success": False}]
    job = grader.work(**crash() | {"results": ran})["grading_job_id"]

    assert v1.cs1.jobs(run) == {job: FAILED}
    assert board.worker("g")["status"] == "active"


@pytest.mark.parametrize(
    ("last", "status", "detail"),
    [
        ({"data": {"ExitCode": 3}}, "graded", "stage 2 exited with status 3"),
        ({"data": {"ExitCode": 137}, "killed": True}, "timed_out", "stage 2 ran out of time"),
        ({"data": {"OOMKilled": True}}, "out_of_memory", "stage 2 ran out of memory"),
        ({"data": "?"}, "graded", "the grader reported a failure"),
    ],
)
def test_a_failure_is_named_by_dockers_state(v1, operator, last, status, detail):
    v1.cs1.start()
    job = v1.grader().work(False, results=[{"success": True}, last])["grading_job_id"]
    result = operator.get(f"/api/v2/jobs/{job}").json["result"]
    assert (result["status"], result["detail"], result["stages"][1]) == (status, detail, last)
