"""Broadway's documents, as it stores them, copied and then read through both APIs."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

import mongomock
import pytest
from bson import ObjectId
from click.testing import CliRunner

from callboard.cli import main
from callboard.common import limits
from callboard.common.ids import random_id
from callboard.compat.broadway.importing.broadway import copy
from callboard.compat.broadway.importing.source import PHASES, Source
from tests.support.api import CLUSTER_TOKEN, client_with
from tests.support.broadway import (
    COMPLETE,
    FAILED,
    NOT_STARTED,
    QUEUED,
    SIMPLE,
    STAGED,
    SUCCEEDED,
    FrontEnd,
    Grader,
    data,
    refusal,
)

THEN = datetime(2021, 3, 1, 18, tzinfo=UTC)
CHICAGO = timedelta(hours=-6)
LOCAL = THEN + CHICAGO
STUDENTS = "students grading jobs have been scheduled"
TYPES = {phase.value: name for name, phase in PHASES.items()}


class Old:
    """Writes what a Broadway server in Chicago would have."""

    def __init__(self, source):
        self.source = source
        self._numbers = count()
        source.courses.insert_one({"_id": "cs9", "tokens": ["old"], "query_tokens": ["peek"]})
        self.config(SIMPLE)
        node = {"worker_hostname": "rack", "running_job_id": None, "last_seen": LOCAL}
        source.workers.insert_one(
            {"_id": "w", **node, "jobs_processed": 7, "alive": True, "use_ws": False}
        )

    def new_id(self):
        return ObjectId(f"{int(THEN.timestamp()):08x}{next(self._numbers):016x}")

    def config(self, config, key="cs9/hw"):
        unset = dict.fromkeys(["env", "pre_processing_pipeline", "post_processing_pipeline"])
        self.source.configs.replace_one({"_id": key}, unset | config, upsert=True)

    def run(self, state=COMPLETE, students=1, **overrides):
        run = {
            "_id": self.new_id(),
            "state": state,
            "assignment_id": "cs9/hw",
            "started_at": LOCAL,
            "finished_at": LOCAL + timedelta(minutes=5) if state == COMPLETE else None,
            "pre_processing_env": None,
            "post_processing_env": None,
            "students_env": [{"N": n} for n in range(students)],
            "students_jobs_left": 0,
            "success": None,
        }
        return str(self.source.runs.insert_one(run | overrides).inserted_id)

    def job(self, run_id, state="finished", phase="student", log="out", **overrides):
        job = {
            "_id": self.new_id(),
            "type": TYPES[phase],
            "grading_run_id": run_id,
            "worker_id": None if state == "queued" else "w",
            "queued_at": LOCAL,
            "started_at": None if state == "queued" else LOCAL + timedelta(minutes=1),
            "finished_at": LOCAL + timedelta(minutes=2) if state == "finished" else None,
            "results": [{"success": True}] if state == "finished" else None,
            "success": True if state == "finished" else None,
            "stages": [{"image": phase, "env": {"N": 0, "GRADING_RUN_ID": run_id}}],
            "students": None,
        }
        job_id = str(self.source.jobs.insert_one(job | overrides).inserted_id)
        if state == "finished" and log:
            self.source.logs.insert_one({"grading_job_id": job_id, "stdout": log, "stderr": None})
        return job_id


@pytest.fixture
def old():
    return Old(Source(mongomock.MongoClient(tz_aware=True)))


@pytest.fixture
def move(store, old, clock):
    return lambda **choices: copy(store, old.source, now=clock(), **choices)


@pytest.fixture
def staff(app):
    return FrontEnd(client_with(app, "old"), "cs9")


@pytest.fixture
def grader(app, board):
    return Grader(client_with(app, CLUSTER_TOKEN), "w")


def contents(client):
    return {
        (database, name): documents
        for database in set(client.list_database_names()) - {"admin", "config", "local"}
        for name in client[database].list_collection_names()
        if (documents := list(client[database][name].find()))
    }


def reasons(notes):
    return {note.id: note.why for note in notes}


def test_history_reads_through_v1_with_its_ids_and_tokens(old, move, staff, app):
    old.config(STAGED)
    run = old.run(students=2)
    pre, good = old.job(run, phase="pre"), old.job(run, log="é✓")
    bad, post = old.job(run, success=False), old.job(run, phase="post")

    tally = move()

    assert tally.copied == {
        "course": 1,
        "configuration": 1,
        "run": 1,
        "job": 4,
        "log": 4,
        "worker": 1,
    }
    assert (tally.repaired, tally.skipped) == ([], [])
    assert FrontEnd(client_with(app, "peek"), "cs9").status(run) == {
        "state": COMPLETE,
        "pre_processing_job_state": {pre: SUCCEEDED},
        "post_processing_job_state": {post: SUCCEEDED},
        "student_jobs_state": {good: SUCCEEDED, bad: FAILED},
    }
    assert staff.log(good) == {"stdout": "é✓", "stderr": ""}
    assert data(staff.get("grading_run_env", run))["student_env"][good]["N"] == [0]
    assert data(staff.get("grading_config", "hw")) == {**STAGED, "env": None}
    row = {"hostname": "rack", "jobs_processed": 7, "busy": False, "alive": False}
    assert staff.workers() == [row]


def test_history_reads_through_v2_with_its_dates_in_utc(old, move, operator):
    run = old.run(students=2)
    old.job(run)
    killed = old.job(run, success=False, results=[{"killed": True, "data": {}, "success": False}])
    move()

    shown = operator.get(f"/api/v2/runs/{run}").json
    assert (shown["state"], shown["created_at"]) == ("complete", THEN.isoformat())
    assert shown["jobs"] == {"queued": 0, "running": 0, "finished": 2, "total": 2}
    job = operator.get(f"/api/v2/jobs/{killed}").json
    assert (job["index"], job["result"]["status"], job["result"]["worker"]) == (1, "timed_out", "w")
    assert job["attempts"][0]["finished_at"] == (THEN + timedelta(minutes=2)).isoformat()
    assert len(operator.get(f"/api/v2/runs/{run}/jobs?worker=w").json["items"]) == 2
    assert operator.get("/api/v2/workers/w").json["last_seen"] == THEN.isoformat()


@pytest.fixture
def regrade(operator, grader):
    """Regrades to the end, and gives each job's image and variables, but for its ids."""

    def regrade(run, **choices):
        reply = operator.post("/api/v2/regrades", json={"runs": [run], **choices})
        assert reply.status_code == 201, reply.text
        grader.heartbeat()
        seen = []
        while operator.get(f"/api/v2/runs/{reply.json['id']}").json["state"] != "complete":
            job = grader.work()
            (stage,) = job["stages"]
            ids = [stage["env"].pop(f"GRADING_{each}_ID") for each in ("RUN", "JOB")]
            assert ids == [reply.json["id"], job["grading_job_id"]]
            seen.append((stage["image"], stage["env"]))
        return seen

    return regrade


def test_an_imported_job_is_regraded_for_its_own_student(old, move, regrade):
    run = old.run(students=3)
    old.job(run, stages="unreadable"), old.job(run)
    old.job(run, success=False, results=[{"killed": True}])
    move()

    assert regrade(run, statuses=["timed_out"]) == [("student", {"N": 2})]
    assert regrade(run, students=["N=1"]) == [("student", {"N": 1})]


def test_a_regrade_runs_the_pre_and_post_jobs_again_and_changes_no_imported_job(
    old, move, regrade, staff
):
    old.config(STAGED)
    run = old.run(pre_processing_env={"N": 0}, post_processing_env={"N": 0, "P": 1})
    old.job(run, phase="pre"), old.job(run, success=False), old.job(run, phase="post")
    move()
    before = staff.status(run)

    assert regrade(run) == [("pre", {"N": 0}), ("student", {"N": 0}), ("post", {"N": 0, "P": 1})]
    assert staff.status(run) == before


def test_a_regrade_has_the_stages_that_the_run_had_unless_it_asks_for_the_latest(
    old, move, regrade
):
    run = old.run()
    old.job(run)
    old.config({**STAGED, "student_pipeline": [{"image": "new"}], "env": {"NEW": 1}})
    move()

    assert regrade(run) == [("student", {"N": 0})]
    assert [image for image, _ in regrade(run, autograder="current")] == ["pre", "new", "post"]


@pytest.mark.parametrize(("key", "default"), [("cs9/hw", {"MODE": "usual"}), ("gone/hw", {})])
def test_a_regrade_gives_nobody_the_variables_that_broadway_leaked(
    old, move, regrade, key, default
):
    old.config({**SIMPLE, "env": {"MODE": "usual"}})
    run = old.run(assignment_id=key, students_env=[{"MODE": "extra time"}, {"N": 1}])
    old.job(run, stages=[])
    old.job(run, stages=[{"image": "student", "env": {"MODE": "extra time", "N": 1}}])
    move()

    assert regrade(run) == [("student", {"MODE": "extra time"}), ("student", {**default, "N": 1})]


def test_a_run_with_no_stages_and_no_configuration_is_not_regraded(old, move, operator):
    run = old.run(assignment_id="gone/hw")
    old.job(run, stages=[])
    move()

    reply = operator.post("/api/v2/regrades", json={"runs": [run]})

    assert (reply.status_code, "imported with no stages" in reply.text) == (409, True)


def test_a_job_lost_with_its_grader_is_a_hosts_error(old, move, board, staff):
    died = [{"result": "worker died while executing job"}]
    job = old.job(old.run(), success=False, results=died, log=None)

    assert reasons(move().repaired) == {job: "has no log; it reads as empty"}
    assert board.job(job)["result"]["status"] == "host_error"
    assert staff.log(job) == {"stdout": "", "stderr": ""}


def test_a_dry_run_reports_the_same_and_writes_nothing(old, move, store):
    run = old.run(STUDENTS, students=2, assignment_id="gone/hw")
    old.job(run), old.job(run, "queued")
    before, theirs = contents(store.db.client), contents(old.source.client)

    rehearsed = move(dry_run=True, requeue=True)

    assert contents(store.db.client) == before
    assert move(requeue=True) == rehearsed
    assert contents(old.source.client) == theirs


@pytest.mark.parametrize("requeue", [False, True])
def test_a_second_import_changes_nothing(old, move, store, clock, requeue):
    run = old.run(STUDENTS, students=2)
    old.job(run), old.job(run, "running")
    first = move(requeue=requeue)
    store.tokens.delete_one({"scope": "query"})
    before = contents(store.db.client)
    clock.advance(60)

    second = move(requeue=requeue)

    assert contents(store.db.client) == before
    assert (+second.copied, second.present, second.skipped) == ({}, first.copied, [])


def test_an_import_that_was_cut_short_is_finished_by_the_next(old, move, store, staff):
    run = old.run(students=2)
    jobs = [old.job(run), old.job(run)]
    move()
    store.runs.delete_many({})
    store.jobs.delete_one({"_id": jobs[1]})

    move()

    assert staff.jobs(run) == dict.fromkeys(jobs, SUCCEEDED)


def test_stranded_jobs_are_closed_and_never_handed_out(old, move, staff, grader, board):
    stuck, complete = old.run(STUDENTS, students=2), old.run()
    jobs = [old.job(stuck, "queued"), old.job(stuck, "running"), old.job(complete, "queued")]

    repaired = reasons(move().repaired)

    assert [repaired[job] for job in jobs] == ["left unfinished; closed as cancelled"] * 3
    assert repaired[stuck] == "never ended; closed as cancelled"
    assert [staff.status(run)["state"] for run in (stuck, complete)] == [
        "grading run failed",
        COMPLETE,
    ]
    board.wait(30)
    grader.heartbeat()
    assert grader.poll().status_code == 498
    assert refusal(grader.post(jobs[1])) == (400, NOT_STARTED)


@pytest.mark.parametrize("closed_first", [False, True])
def test_requeued_jobs_finish_their_run(old, move, staff, grader, closed_first):
    old.config(STAGED)
    run = old.run(STUDENTS, students=3, post_processing_env={"P": "1"})
    old.job(run, phase="pre")
    done, *stranded = old.job(run), old.job(run, "running"), old.job(run, "queued")
    if closed_first:
        move()

    move(requeue=True)

    assert staff.jobs(run) == {done: SUCCEEDED} | dict.fromkeys(stranded, QUEUED)
    grader.heartbeat()
    assert [grader.work()["grading_job_id"] for _ in stranded] == stranded
    (post,) = grader.work()["stages"]
    assert (post["image"], post["env"]["P"]) == ("post", "1")
    assert staff.status(run)["state"] == COMPLETE
    assert len(staff.jobs(run)) == 3


def test_a_complete_run_reopened_for_one_job_has_no_second_post_job(old, move, staff, grader):
    old.config(STAGED)
    run = old.run()
    old.job(run, phase="pre"), old.job(run, "queued"), old.job(run, phase="post")
    move(requeue=True)

    grader.heartbeat()
    grader.work()

    assert grader.poll().status_code == 498
    assert staff.status(run)["state"] == COMPLETE


def test_a_run_that_never_began_is_begun_on_request(old, move, staff, board):
    run = old.run("ready to be started", students=2)
    move(requeue=True)
    board.wait(11)

    assert list(staff.jobs(run).values()) == [QUEUED, QUEUED]


def test_a_run_that_broadway_has_finished_since_a_rehearsal_is_taken_again(old, move, staff):
    run = old.run(STUDENTS)
    job = old.job(run, "running")
    move()
    old.source.runs.update_one({}, {"$set": {"state": COMPLETE}})
    old.source.jobs.update_one({}, {"$set": {"finished_at": LOCAL, "success": True}})

    move()

    assert (staff.status(run)["state"], staff.jobs(run)) == (COMPLETE, {job: SUCCEEDED})


@pytest.mark.parametrize("students", [0, 1])
def test_a_run_whose_end_broadway_missed_is_complete(old, move, staff, students):
    run = old.run(STUDENTS, students)
    for _ in range(students):
        old.job(run)

    assert reasons(move().repaired) == {run: "never ended; closed as complete"}
    assert staff.status(run)["state"] == COMPLETE


def test_a_job_without_stages_is_closed_even_on_request(old, move, staff, board):
    run = old.run(STUDENTS)
    job = old.job(run, "queued", stages=[])
    move(requeue=True)
    board.wait(11)

    assert (staff.status(run)["state"], staff.jobs(run)) == (COMPLETE, {job: FAILED})


def test_a_run_outlives_its_course_and_configuration(old, move, operator):
    run = old.run(assignment_id="gone/hw")
    job = old.job(run)

    assert set(reasons(move().repaired)) == {run, "gone"}
    assert FrontEnd(operator, "gone").jobs(run) == {job: SUCCEEDED}


def test_bad_documents_are_named_and_the_rest_is_taken(old, move, staff, monkeypatch):
    monkeypatch.setattr(limits, "LOG_BYTES", 200)
    old.config({"student_pipeline": [None]}, "cs9/broken")
    nameless, run = old.run(assignment_id=None), old.run(students=2)
    orphan, odd = old.job("0" * 24, log=None), old.job(run, type="?", log=None)
    long = old.job(run, log="x" * 1000)

    tally = move()

    assert set(reasons(tally.skipped)) == {"cs9/broken", nameless, orphan, odd}
    assert "student_pipeline.0" in reasons(tally.skipped)["cs9/broken"]
    assert "cut in the middle" in " ".join(reasons(tally.repaired).values())
    assert "callboard cut" in staff.log(long)["stdout"]


def test_what_is_here_already_stays(old, move, board, grader, staff):
    board.assign("cs9", "hw")
    data(grader.register("new"))

    move()

    assert data(staff.get("grading_config", "hw"))["student_pipeline"][0]["image"] == "host"
    assert [(row["hostname"], row["alive"]) for row in staff.workers()] == [("new", True)]


def test_the_command_imports_from_a_real_server(real_store, mongodb_server):
    client, name = real_store.db.client, f"old_{random_id()}"
    old = Old(Source(client, name, name))
    run = old.run(STUDENTS, students=2)
    old.job(run), old.job(run, "queued")
    command = ["import", "broadway", mongodb_server.url, "--database", name]
    command += ["--logs-database", name, "--mongodb-url", real_store.settings.mongodb_url]

    rehearsal = CliRunner().invoke(main, [*command, "--dry-run"])
    assert "1 job: left unfinished; closed as cancelled" in rehearsal.output
    assert real_store.jobs.count_documents({}) == 0

    report = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    assert {"kind": "job", "copied": 2, "present": 0, "skipped": 0} in report["counts"]
    assert real_store.jobs.count_documents({"run": run}) == 2

    client.drop_database(name)
    refused = CliRunner().invoke(main, command)
    assert (refused.exit_code, refused.output.count("\n")) == (1, 1)
    assert "holds nothing of Broadway's" in refused.output
