"""Broadway's known faults, none of which Callboard has.

Those that need real processes are in `test_sockets.py` and `test_streams.py`.
"""

import dataclasses
import json

import pytest

from callboard.common import limits
from tests.support.broadway import (
    COMPLETE,
    FAILED,
    NOT_STARTED,
    QUEUED,
    RUNNING,
    SIMPLE,
    STAGED,
    SUCCEEDED,
    Broadway,
    data,
    refusal,
    result,
)
from tests.support.doubles import RecordingDispatcher
from web.app import create_app
from web.context import Services


def test_one_students_env_never_reaches_the_next(v1):
    v1.cs1.start([{"LATE": "yes", "ONLY": 1}, {}], {**SIMPLE, "env": {"LATE": "no"}})
    grader = v1.grader()
    grader.work()
    env = grader.work()["stages"][0]["env"]
    assert (env["LATE"], "ONLY" in env) == ("no", False)


@pytest.mark.parametrize("token", ["cs2-admin", "shared"])
def test_no_course_reads_anothers_run_or_job_by_its_id(v1, token):
    run = v1.cs1.start(2)
    done, waiting = v1.cs1.jobs(run)
    v1.grader().work()
    other = v1.front_end("cs2", token)
    for route, tail in [
        ("grading_run_status", run),
        ("grading_run_env", run),
        ("grading_job_log", done),
        ("stream", done),
        ("queue", f"{waiting}/position"),
    ]:
        status, message = refusal(other.get(route, tail))
        assert (status, "not found" in message) == (400, True)


def test_only_the_grader_that_holds_a_job_can_post_its_result(v1):
    run, owner, stranger = v1.cs1.start(), v1.grader("owner"), v1.grader("stranger")
    job = owner.take()
    assert refusal(stranger.post(job, success=False)) == (400, NOT_STARTED)
    data(owner.post(job))
    assert v1.cs1.jobs(run) == {job: SUCCEEDED}


def test_a_run_keeps_the_config_that_it_began_with(v1):
    v1.cs1.start(1, STAGED)
    data(v1.cs1.post("grading_config", "hw", {"student_pipeline": [{"image": "new"}]}))
    grader = v1.grader()
    assert [grader.work()["stages"][0]["image"] for _ in range(3)] == ["pre", "student", "post"]


@pytest.mark.usefixtures("v1")
def test_no_token_is_stored_as_it_is(store):
    stored = str([list(store.db[name].find()) for name in store.db.list_collection_names()])
    assert store.tokens.count_documents({}) == 5
    assert "shared" not in stored


def test_the_queue_outlives_the_server(v1, store, clock):
    run = v1.cs1.start(2)
    held = v1.grader().take()

    restarted = Broadway(create_app(Services(store, RecordingDispatcher(), clock)), store, clock())

    grader = restarted.grader(register=False)
    data(grader.post(held))
    grader.work()
    assert restarted.cs1.status(run)["state"] == COMPLETE


def test_a_dead_graders_job_is_retried_and_its_late_result_refused(v1, board):
    run, dead = v1.cs1.start(), v1.grader("dead")
    job = dead.take()
    board.wait(25)
    assert v1.cs1.jobs(run) == {job: QUEUED}

    heir = v1.grader("heir")
    assert heir.take() == job
    assert refusal(dead.post(job, success=False)) == (400, NOT_STARTED)
    data(heir.post(job))
    assert (v1.cs1.jobs(run), v1.cs1.log(job)["stdout"]) == ({job: SUCCEEDED}, "out")


def test_with_one_attempt_a_dead_graders_job_fails_at_once(v1, board, store):
    store.settings = dataclasses.replace(store.settings, max_attempts=1)
    run = v1.cs1.start()
    job = v1.grader().take()
    board.wait(25)
    assert (v1.cs1.status(run)["state"], v1.cs1.jobs(run)) == (COMPLETE, {job: FAILED})


def test_registering_again_and_polling_are_both_signs_of_life(v1, board):
    grader = v1.grader()
    board.wait(25)
    data(grader.register("moved"))
    board.wait(15)
    run = v1.cs1.start()
    job = grader.take()
    board.wait(15)

    assert v1.cs1.jobs(run) == {job: RUNNING}
    assert [(row["hostname"], row["alive"]) for row in v1.cs1.workers()] == [("moved", True)]


def test_every_job_of_a_grader_that_polled_twice_is_freed_when_it_dies(v1, board):
    run, grader = v1.cs1.start(2), v1.grader()
    jobs = [grader.take(), grader.take()]
    board.wait(25)
    assert v1.cs1.jobs(run) == dict.fromkeys(jobs, QUEUED)


def test_a_run_of_no_students_has_its_post_job_and_ends(v1):
    assert v1.cs1.status(v1.cs1.start(0))["state"] == COMPLETE
    run, grader = v1.cs1.start(0, STAGED), v1.grader()
    assert [grader.work()["stages"][0]["image"] for _ in range(2)] == ["pre", "post"]
    assert v1.cs1.status(run)["state"] == COMPLETE


class TestOnARealDatabase:
    """mongomock has no limit on a document's size, and takes any key or string."""

    @pytest.fixture
    def store(self, real_store):
        return real_store

    def test_huge_logs_and_results_cost_no_result(self, v1):
        run, huge = v1.cs1.start(), "x" * 20 * limits.MIB
        logs = {"stdout": f"first{huge}last", "stderr": huge}
        job = v1.grader().work(logs=logs, results=[{"data": huge}])["grading_job_id"]

        kept = v1.cs1.log(job)["stdout"]
        assert (v1.cs1.status(run)["state"], v1.cs1.jobs(run)) == (COMPLETE, {job: SUCCEEDED})
        assert (kept[:5], kept[-4:], "callboard cut" in kept) == ("first", "last", True)
        assert len(kept) <= limits.LOG_BYTES

    def test_no_log_costs_a_result_whatever_is_in_it(self, v1):
        read_as = {
            rb'{"stdout": "a\ud800b\u0000"}': "a?b\0",
            b'{"stdout": "a\xff\xfeb"}': "a\ufffd\ufffdb",
            b'{"stdout": "a", "extra": 1}': "a",
            b'{"stdout": null, "stderr": null}': "",
            b'{"stdout": ["a"]}': '["a"]',
        }
        run, grader = v1.cs1.start(len(read_as)), v1.grader()
        for logs, stdout in read_as.items():
            job = grader.take()
            body = json.dumps(result(job, logs="LOGS")).encode().replace(b'"LOGS"', logs)
            data(grader.client.post("/api/v1/grading_job/g", data=body))
            assert v1.cs1.log(job) == {"stdout": stdout, "stderr": ""}
        assert v1.cs1.status(run)["state"] == COMPLETE

    def test_env_takes_any_key_and_any_value(self, v1):
        env = {"a.b": [1, [2]], "$set": {"x.y": None}, "big": 2**70, "": "\ud800"}
        run = v1.cs1.start([env], {**SIMPLE, "env": env})
        job = v1.grader().work(results=[env])

        listed = data(v1.cs1.get("grading_run_env", run))["student_env"][job["grading_job_id"]]
        assert data(v1.cs1.get("grading_config", "hw"))["env"] == env
        assert {name: job["stages"][0]["env"][name] for name in env} == env
        assert {name: listed[name] for name in env} == {name: [env[name]] for name in env}

    def test_a_poll_and_a_result_read_no_more_behind_a_long_queue(self, v1, store):
        grader = v1.grader()

        def examined():
            store.db.command("profile", 2)
            grader.work()
            store.db.command("profile", 0)
            operations = list(store.db["system.profile"].find())
            store.db["system.profile"].drop()
            assert not any(each["ns"].endswith(".runs") for each in operations)
            assert len([each for each in operations if "profile" not in each["command"]]) == 5
            return sum(op.get("docsExamined", 0) + op.get("keysExamined", 0) for op in operations)

        v1.cs1.start(5)
        grader.work()
        short = examined()
        v1.cs1.start(3000)

        assert 0 < examined() <= short + 5


@pytest.mark.parametrize("pipeline", [None, [None], []])
def test_a_pipeline_that_could_never_run_is_refused_and_the_old_config_stays(v1, pipeline):
    v1.cs1.start()
    assert v1.cs1.post("grading_config", "hw", {"student_pipeline": pipeline}).status_code == 400
    assert data(v1.cs1.get("grading_config", "hw"))["student_pipeline"] == [{"image": "student"}]


def test_a_job_is_taken_from_a_grader_that_beats_but_never_reports(v1, board, store):
    store.settings = dataclasses.replace(store.settings, pull_allowance=20)
    stages = [{"image": "a"}, {"image": "b", "timeout": 10}]
    run, stuck = v1.cs1.start(1, {"student_pipeline": stages}), v1.grader()
    job = stuck.take()
    states = []
    for _ in range(12):
        board.wait(5)
        stuck.heartbeat()
        states.append(v1.cs1.jobs(run)[job])

    assert states == [RUNNING] * 11 + [QUEUED]  # 30 s, 10 s and the allowance


def test_logs_false_never_reaches_a_grader_and_its_output_is_not_kept(v1):
    v1.cs1.start(1, {"student_pipeline": [{"image": "a", "logs": False}]})
    job = v1.grader().work(logs={"stdout": "the hidden tests"})

    assert "logs" not in job["stages"][0]
    assert "kept no output" in v1.cs1.log(job["grading_job_id"])["stdout"]
    assert "hidden" not in str(v1.cs1.log(job["grading_job_id"]))
