import dataclasses
import threading
from contextlib import nullcontext

import pytest

from callboard.common.errors import CallboardError
from callboard.protocol.job_states import Status
from callboard.settings.sweep_schedule import Pace
from callboard.store import files
from callboard.upkeep.sweeps import SWEEPS
from tests.support.classes import SHELL_AUTOGRADER, Worker, zipped
from workers.cache import FileCache
from workers.jobs import JobRunner
from workers.sandbox.sandbox import Sandbox

DAY = 86_400
HOMEWORK = "/api/v2/courses/cs1/assignments/hw"


@pytest.fixture
def worker(operator, cluster):
    operator.post("/api/v2/courses", json={"name": "cs1"})
    operator.put(f"{HOMEWORK}/autograder", data=zipped(SHELL_AUTOGRADER))
    return Worker(cluster)


@pytest.fixture
def graded(operator, cluster, worker):
    """A job as its worker was handed it."""
    operator.post(f"{HOMEWORK}/submissions?student=ada&filename=answer.sh", data=b"echo 7")
    job = worker.claim()
    report = {"lease": job["lease"], "status": "graded", "stdout": "fine", "grade": {"score": 7}}
    assert cluster.post(f"/api/v2/jobs/{job['id']}/report", json=report).status_code == 204
    return job


@pytest.fixture
def pass_days(store, clock):
    def pass_days(days, **settings):
        store.settings = dataclasses.replace(store.settings, **settings)
        clock.advance(days * DAY)
        for sweep in SWEEPS[Pace.MINUTE]:
            sweep(store, now=clock())

    return pass_days


def log_of(operator, job):
    return operator.get(f"/api/v2/jobs/{job['id']}/log").json


def download(operator, job, part="submission"):
    return operator.get(f"/api/v2/files/{job[part]['file']['id']}")


def test_nothing_is_removed_by_default(operator, graded, pass_days):
    pass_days(10_000)
    assert log_of(operator, graded) == {"stdout": "fine", "stderr": ""}
    assert download(operator, graded).status_code == 200


def test_an_old_log_reads_as_removed_in_every_protocol(operator, graded, pass_days, store):
    pass_days(29, log_retention_days=30)
    assert log_of(operator, graded)["stdout"] == "fine"

    pass_days(1)
    assert store.logs.count_documents({}) == 0
    assert log_of(operator, graded)["removed"] is True
    views = ("log", "log/stream", "result", "evidence")
    for path in (
        *(f"/api/v2/jobs/{graded['id']}/{view}" for view in views),
        f"/api/v1/grading_job_log/cs1/{graded['id']}",
    ):
        assert "removed by retention" in operator.get(path).text, path
    assert download(operator, graded).status_code == 200


def test_a_job_that_printed_nothing_still_reads_as_empty(operator, worker, pass_days):
    operator.post(f"{HOMEWORK}/submissions?student=ada&filename=answer.sh", data=b"echo 7")
    worker.report(job := worker.claim(), score=7)
    pass_days(31, log_retention_days=30)
    assert log_of(operator, job) == {"stdout": "", "stderr": ""}


def test_an_old_submission_reads_as_removed_and_its_autograder_stays(
    operator, graded, pass_days, store
):
    pass_days(29, file_retention_days=30)
    assert download(operator, graded).status_code == 200

    pass_days(1)
    pass_days(5)
    reply = download(operator, graded)
    assert (reply.status_code, reply.json["error"]["code"]) == (410, "removed")
    assert "removed by retention on 2026-01-31" in reply.json["error"]["message"]
    assert not store.file_chunks.find_one({"files_id": graded["submission"]["file"]["id"]})
    assert operator.get(f"/api/v2/jobs/{graded['id']}/evidence").json["files_removed"]
    assert download(operator, graded, "autograder").status_code == 200


def test_retention_changes_no_job_and_no_grade(operator, graded, pass_days, store):
    jobs, grades = list(store.jobs.find()), operator.get(f"{HOMEWORK}/grades").json
    pass_days(2, log_retention_days=1, file_retention_days=1)
    assert list(store.jobs.find()) == jobs
    assert operator.get(f"{HOMEWORK}/grades").json == grades


def test_a_submission_stays_while_a_regrade_waits_and_counts_from_its_end(
    operator, graded, worker, pass_days
):
    operator.post("/api/v2/regrades", json={"course": "cs1", "assignment": "hw"})
    pass_days(40, file_retention_days=30)
    worker.report(worker.claim(), score=8)
    pass_days(29)
    assert download(operator, graded).status_code == 200
    pass_days(1)
    assert download(operator, graded).status_code == 410


def test_a_models_file_stays(store, clock, pass_days, operator):
    model = zipped({"model.py": "class Model:\n    def predict(self, payload): ..."})
    operator.post("/api/v2/models/echo/versions", data=model)
    pass_days(2, file_retention_days=1)
    (file,) = store.files.find()
    assert files.open_file(store, file["_id"]).read() == model


def test_regrading_a_removed_submission_is_no_hosts_fault_and_keeps_the_score(
    operator, cluster, graded, worker, pass_days, tmp_path
):
    class Transport:
        def open(self, method, path):
            reply = cluster.get(f"/api/v2{path}")
            if reply.status_code != 200:
                raise CallboardError.by_code[reply.json["error"]["code"]](
                    reply.json["error"]["message"]
                )
            reply.stream = lambda _: [reply.data]
            return reply

    pass_days(31, file_retention_days=30)
    operator.post("/api/v2/regrades", json={"course": "cs1", "assignment": "hw"})
    job = worker.claim()
    sandbox = Sandbox(tmp_path / "work", owner="w")
    cache = FileCache(tmp_path / "cache", Transport())
    report = JobRunner(sandbox, None, cache, lambda _: nullcontext()).run(job, threading.Event())
    assert report.status is Status.GRADER_ERROR
    assert "removed by retention" in report.detail

    worker.report(job, report.status)
    assert [line["score"] for line in operator.get(f"{HOMEWORK}/grades").json["items"]] == [7]
