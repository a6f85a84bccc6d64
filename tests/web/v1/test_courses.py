"""What a course's front end sees."""

import re

import pytest

from callboard.jobs import cancelling
from tests.support.broadway import (
    COMPLETE,
    FAILED,
    QUEUED,
    RUNNING,
    SIMPLE,
    STAGED,
    SUCCEEDED,
    data,
    refusal,
)

FULL_STAGE = {
    "image": "registry.example:5000/cs1/grader@sha256:abc",
    "env": {"A": 1.5, "B": None},
    "entrypoint": ["sh", "-c", ""],
    "networking": False,
    "privileged": True,
    "hostname": "box",
    "timeout": 9999999.5,
    "cpuset_cpus": "0-3,8",
    "memory": "1.5G",
    "logs": True,
}


def test_a_config_is_replaced_whole_and_its_gaps_read_as_null(v1):
    full = {**STAGED, "student_pipeline": [FULL_STAGE], "env": {"G": "1"}}
    assert data(v1.cs1.post("grading_config", "hw", full)) is None
    assert data(v1.cs1.get("grading_config", "hw")) == full

    data(v1.cs1.post("grading_config", "hw", SIMPLE))

    read = data(v1.cs1.get("grading_config", "hw"))
    assert read == dict.fromkeys(full) | SIMPLE
    data(v1.cs1.post("grading_config", "hw", read))


def test_a_config_belongs_to_its_course(v1):
    v1.cs1.start()
    missing = (400, "assignment configuration not found")
    assert refusal(v1.cs2.get("grading_config", "hw")) == missing
    assert refusal(v1.cs2.post("grading_run", "hw", {"students_env": [{}]})) == missing


@pytest.mark.parametrize("phase", ["pre", "post"])
@pytest.mark.parametrize("pipeline", [None, []])
def test_env_for_a_skipped_phase_is_refused_in_broadways_words(v1, phase, pipeline):
    data(v1.cs1.post("grading_config", "hw", {**SIMPLE, f"{phase}_processing_pipeline": pipeline}))
    reply = v1.cs1.post("grading_run", "hw", {"students_env": [], f"{phase}_processing_env": {}})
    assert refusal(reply) == (
        400,
        f"{phase}-processing runtime environment provided, but no{phase}-processing stage was "
        "associated with this assignment",
    )


def test_a_run_has_its_jobs_in_roster_order_and_hex_ids_when_submit_returns(v1):
    run = v1.cs1.start(20)
    jobs = v1.cs1.jobs(run)
    envs = data(v1.cs1.get("grading_run_env", run))["student_env"]

    assert list(jobs.values()) == [QUEUED] * 20
    assert [envs[job]["N"] for job in jobs] == [[n] for n in range(20)]
    assert all(re.fullmatch("[0-9a-f]{24}", each) for each in [run, *jobs])


def test_even_a_run_of_one_student_is_bulk_work(v1, operator):
    assert operator.get(f"/api/v2/runs/{v1.cs1.start(1)}").json["priority"] == "bulk"


def test_a_run_passes_through_its_phases_whatever_its_students_do(v1):
    run, grader = v1.cs1.start(1, STAGED, post_processing_env={"P": "2"}), v1.grader()
    pre = grader.take()
    assert v1.cs1.status(run) == {
        "state": "pre processing job has been scheduled",
        "pre_processing_job_state": {pre: RUNNING},
        "post_processing_job_state": None,
        "student_jobs_state": {},
    }
    data(grader.post(pre))
    assert v1.cs1.status(run)["state"] == "students grading jobs have been scheduled"
    student = grader.work(success=False)["grading_job_id"]
    assert v1.cs1.status(run)["state"] == "post processing job has been scheduled"
    post = grader.work()["grading_job_id"]

    assert v1.cs1.status(run) == {
        "state": COMPLETE,
        "pre_processing_job_state": {pre: SUCCEEDED},
        "post_processing_job_state": {post: SUCCEEDED},
        "student_jobs_state": {student: FAILED},
    }
    assert data(v1.cs1.get("grading_run_env", run))["post_processing_env"][post]["P"] == ["2"]


@pytest.mark.parametrize("outcomes", [[False], [True, True, False]])
def test_a_failed_pre_or_post_job_fails_the_run(v1, outcomes):
    run, grader = v1.cs1.start(1, STAGED), v1.grader()
    for success in outcomes:
        grader.work(success)
    assert v1.cs1.status(run)["state"] == "grading run failed"
    assert grader.poll().status_code == 498


def test_a_cancelled_run_reads_as_failed_and_its_grader_is_not_refused(v1, store, clock):
    run, grader = v1.cs1.start(2), v1.grader()
    job = grader.take()
    cancelling.cancel_run(store, run, "staff", now=clock())

    assert data(grader.post(job)) is None
    assert v1.cs1.status(run)["state"] == "grading run failed"
    assert list(v1.cs1.jobs(run).values()) == [FAILED, FAILED]


def test_env_is_merged_in_broadways_order_and_stages_gain_no_defaults(v1):
    stage = {**FULL_STAGE, "env": {"B": "stage", "C": "stage"}}
    below = dict.fromkeys(["A", "B", "C", "GRADING_RUN_ID"], "config")
    config = {"student_pipeline": [stage, {"image": "b"}], "env": below}
    run = v1.cs1.start([{"C": 7, "GRADING_JOB_ID": "mine"}], config)

    job = v1.grader().work()

    env = {"A": "config", "C": 7, "GRADING_RUN_ID": run, "GRADING_JOB_ID": job["grading_job_id"]}
    assert job["stages"] == [
        {**stage, "env": {**env, "B": "stage"}},
        {"image": "b", "env": {**env, "B": "config"}},
    ]
    listed = {name: [value] for name, value in env.items()} | {"B": ["stage", "config"]}
    assert data(v1.cs1.get("grading_run_env", run)) == {
        "pre_processing_env": None,
        "post_processing_env": None,
        "student_env": {job["grading_job_id"]: listed},
    }


@pytest.mark.parametrize("route", ["grading_run_status", "grading_run_env"])
def test_an_unknown_run_is_refused(v1, route):
    assert refusal(v1.cs1.get(route, "nonsense")) == (
        400,
        "grading run with the given ID not found",
    )


def test_a_log_appears_with_its_result(v1):
    v1.cs1.start(2)
    grader, logs = v1.grader(), {"stdout": "é✓\r\n\x00", "stderr": "err"}
    job = grader.take()
    missing = (400, "grading job with the given IDnot found or has not finished")
    assert refusal(v1.cs1.get("grading_job_log", job)) == missing
    assert refusal(v1.cs1.get("grading_job_log", "nonsense")) == missing

    data(grader.post(job, logs=logs))

    assert v1.cs1.log(job) == logs
    assert v1.cs1.log(grader.work(logs={})["grading_job_id"]) == {"stdout": "", "stderr": ""}


def test_length_and_position_count_one_courses_waiting_jobs(v1):
    v1.cs2.start(2)
    jobs = [*v1.cs1.jobs(v1.cs1.start(2)), *v1.cs1.jobs(v1.cs1.start(1))]

    def position(job):
        return v1.cs1.get("queue", f"{job}/position")

    assert [data(position(job)) for job in jobs] == [{"position": n} for n in range(3)]
    grader = v1.grader()
    assert jobs[0] in (grader.take(), grader.take())

    assert data(v1.cs1.get("queue", "length")) == {"length": 2}
    assert data(position(jobs[2])) == {"position": 1}
    assert refusal(position(jobs[0])) == (400, f"{jobs[0]} has already passed through the queue")
    assert refusal(position("nonsense")) == (400, "grading job with the given ID not found")


def test_hand_outs_rotate_between_courses(v1, clock):
    first = v1.cs1.jobs(v1.cs1.start(4))
    clock.advance(1)
    v1.cs2.start(2)
    grader = v1.grader()
    assert "".join("a" if grader.take() in first else "b" for _ in range(6)) == "ababaa"


def test_the_worker_list_has_one_row_for_each_id_of_any_kind(v1, board):
    grader = v1.grader()
    board.join("native", "ours")
    v1.cs1.start(2)
    grader.work()
    grader.take()
    ours = {"hostname": "ours", "jobs_processed": 0, "busy": False, "alive": True}
    theirs = {"hostname": "host", "jobs_processed": 2, "busy": True, "alive": True}
    assert v1.cs2.workers() == [theirs, ours]

    board.wait(25, beating=["native"])
    assert v1.cs2.workers() == [{**theirs, "busy": False, "alive": False}, ours]

    data(grader.register("moved"))
    assert v1.cs2.workers() == [{**theirs, "busy": False, "hostname": "moved"}, ours]


def test_the_worker_list_knows_only_the_scope_all(v1):
    assert refusal(v1.cs1.get("worker", "my")) == (404, "scope my has not been implemented yet")
