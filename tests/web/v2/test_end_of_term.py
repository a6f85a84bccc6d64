import copy
import csv
import io
import zipfile
from contextlib import suppress
from itertools import islice

import pytest

from callboard.courses import course_files
from callboard.jobs import phases
from callboard.store import files
from callboard.store.schema import INDEXES
from callboard.upkeep import deleting_work, deletions, webhook_events
from callboard.upkeep.deletions import Target
from tests.support.classes import SHELL_AUTOGRADER, Worker, unzipped, zipped
from tests.support.grading import STAGE

COURSE = "/api/v2/courses/cs1"
ROSTER = """\
netid,name,email,group
zelda,Zelda Hyrule,zh@x.edu,A
bob,Bob,,A
cy,Cy,,
"""
OF_ZELDA = ("zelda", "hyrule", "zh@x.edu")
TARGETS = [Target("cs1"), Target("cs1", "hw"), Target("cs1", person="zelda")]


class Term:
    """A little of everything. What `zelda` did is in every kind of record that can hold it."""

    def __init__(self, hw, operator, cluster, worker, store, clock):
        self.hw, self.store, self.clock, self._cluster = hw, store, clock, cluster
        self._operator, self._worker = operator, worker
        hook = {"_id": "hook", "course": "cs1", "url": "u", "secret": "s", "created_at": clock()}
        store.webhooks.insert_one({**hook, "events": ["job.finished", "run.finished"]})
        self.upload("hw", "ZELDA", "before the roster")
        self.call("PUT", "roster", data=ROSTER)
        for name in ("team", "other"):
            self.call("PUT", f"assignments/{name}/autograder", data=zipped(SHELL_AUTOGRADER))
        final = zipped({**SHELL_AUTOGRADER, "hidden": ""})
        self.call("PUT", "assignments/hw/final-autograder", data=final)
        self.call("PATCH", "assignments/hw/policy", {"due": "2026-02-01"})
        self.call("PATCH", "assignments/team/policy", {"groups": True})
        self.call("POST", "assignments/hw/schedules", {})
        self.upload("team", "bob", "ours")
        self.upload("other", "cy", "other")
        download = zipped({f"{it}/answer.sh": f"# {it}" for it in ("zelda", "bob", "cy")})
        stored = self.call("POST", "files", data=download).json["id"]
        self.call("POST", "assignments/hw/classes", {"download": stored})
        self.grade_all()
        hw.regrade(students=["zelda", "bob"])
        self.grade_all()
        decision = {"student": "zelda", "reason": "Zelda asked"}
        self.call("POST", "assignments/hw/overrides", {**decision, "score": 2})
        self.call("POST", "assignments/hw/extensions", {**decision, "days": 2})
        self.call("PUT", "assignments/pipe", {"student_pipeline": [STAGE]})
        envs = [{"STUDENT_ID": "Zelda"}, {"STUDENT_ID": "bob"}]
        self.pipeline_run = self.call("POST", "assignments/pipe/runs", {"students_env": envs}).json
        self.call("POST", "assignments/hw/submissions?student=zelda&filename=a.sh", data="# zelda")
        webhook_events.sweep(store, now=clock())

    def call(self, method, route, json=None, **options):
        self.clock.advance(1)
        reply = self._operator.open(f"{COURSE}/{route}", method=method, json=json, **options)
        assert reply.status_code < 300, reply.text
        return reply

    def upload(self, assignment, student, text):
        query = {"student": student, "filename": "answer.sh"}
        self.call("POST", f"assignments/{assignment}/submissions", query_string=query, data=text)
        self.grade_all()

    def grade_all(self):
        while job := self._worker.claim():
            printed = job.get("submission", {}).get("students", [{}])
            report = {"lease": job["lease"], "status": "graded", "grade": {"score": 7}}
            report["stdout"] = str(printed) if len(printed) == 1 else "a group's"
            self._cluster.post(f"/api/v2/jobs/{job['id']}/report", json=report)

    def scores(self, assignment):
        lines = self.call("GET", f"assignments/{assignment}/grades").json["items"]
        return {line["student"]: line["score"] for line in lines}

    def settle(self):
        for _ in range(20):
            self.clock.advance(deleting_work.IN_FLIGHT.total_seconds())
            for sweep in (phases.sweep, deletions.sweep, course_files.remove_unused):
                sweep(self.store, now=self.clock())
            if not self.store.deletions.find_one():
                return
        pytest.fail("a deletion never ends")

    def records(self):
        db = self.store.db
        found = {name: list(db[name].find()) for name in db.list_collection_names()}
        return {name: copy.deepcopy(each) for name, each in found.items() if each}

    def restore(self, records):
        for name in self.store.db.list_collection_names():
            self.store.db[name].delete_many({})
        for name, each in records.items():
            self.store.db[name].insert_many(copy.deepcopy(each))

    def holding(self, *words):
        """The collections in which any of these occurs, with stored zips read too."""
        texts = {name: str(each) for name, each in self.records().items()}
        stored = [files.open_file(self.store, it) for it in self.store.files.distinct("_id")]
        texts["fs.chunks"] = str(list(map(unzipped, stored)))
        return {name for name, text in texts.items() if any(it in text.lower() for it in words)}


@pytest.fixture
def term(hw, operator, cluster, good, store, clock):
    return Term(hw, operator, cluster, good, store, clock)


def test_a_person_leaves_no_trace_and_the_others_lose_nothing(term, store):
    assert term.holding(*OF_ZELDA) >= {
        *("enrolments", "submissions", "runs", "jobs", "logs", "fs.chunks"),
        *("overrides", "extensions", "deliveries", "audit"),
    }
    before = {name: term.scores(name) for name in ("hw", "team", "other")}

    term.call("DELETE", "roster?person=ZH@x.edu&confirm=ZH@x.edu")

    assert term.holding(*OF_ZELDA) == {"fs.chunks"}  # the class's download, for ten minutes
    term.settle()
    assert term.holding(*OF_ZELDA) == set()
    for name, scores in before.items():
        del scores["zelda"]
        assert term.scores(name) == scores
    term.hw.regrade()
    term.hw.regrade(assignment="team")
    term.grade_all()
    assert store.runs.distinct("state") == ["complete"]
    assert store.runs.find_one({"_id": term.pipeline_run["id"]})["sizes"]["student"] == 1
    assert all(files.get(store, it) for it in store.jobs.distinct("submission.file.id"))


def test_a_teammate_keeps_one_late_submission_when_a_half_queued_run_is_mended(hw, store, clock):
    hw.staff.put(f"{COURSE}/roster", data=ROSTER)
    hw.staff.patch(f"{hw.route}/policy", json={"groups": True, "due": "2025-12-01"})
    job = hw.upload("zelda")
    store.jobs.delete_many({})  # as if the server had died between the records and the job

    hw.staff.delete(f"{COURSE}/roster?person=zelda&confirm=zelda")
    phases.advance(store, job["run"], now=clock())

    assert [it["student"] for it in store.submissions.find()] == ["bob"]
    assert hw.staff.get(f"/api/v2/jobs/{job['id']}").json["submission"]["late"]


def test_with_no_roster_only_that_very_id_goes(hw, good):
    for student in ("cy", "CY", "cyd"):
        hw.graded(good, student, score=1)

    assert hw.staff.delete(f"{COURSE}/roster?person=cy&confirm=cy").status_code == 204

    assert list(hw.scores()) == ["CY", "cyd"]
    assert hw.staff.delete(f"{COURSE}/roster?person=cy&confirm=cy").status_code == 404


def test_a_second_submission_that_was_set_apart_goes_with_its_student(hw, store):
    def upload(data):
        return hw.staff.post(f"{COURSE}/files", data=data).json["id"]

    download = zipped({f"{it}/answer.sh": "echo 1" for it in ("zelda", "zh@x.edu", "cy")})
    stored = {"download": upload(download), "roster": upload(ROSTER)}
    hw.staff.post(f"{hw.route}/classes", json=stored)
    assert "zelda (zh@x.edu)" in hw.scores()

    hw.staff.delete(f"{COURSE}/roster?person=zelda&confirm=zelda")

    assert list(hw.scores()) == ["bob", "cy"]
    assert "zelda" not in str([*store.jobs.find(), *store.runs.find()])


def test_an_assignment_leaves_nothing_and_its_name_starts_afresh(term, store):
    others = term.scores("team"), term.scores("other")

    term.call("DELETE", "assignments/hw?confirm=hw")

    assert term.holding("'hw'", '"hw"', "/hw") == {"audit", "deletions"}
    assert "zelda" not in str(list(store.audit.find()))
    assert {log["job"] for log in store.logs.find()} == set(
        store.jobs.distinct("_id", {"result.log": {"$gt": ""}})
    )
    term.hw.put_autograder()
    term.upload("hw", "cy", "anew")
    term.settle()
    assert store.files.count_documents({}) == 6  # three autograders, each with one submission
    assert term.scores("hw") == {"bob": None, "cy": 7, "zelda": None}
    assert (term.scores("team"), term.scores("other")) == others
    assert store.deletions.count_documents({}) == 0


def test_a_course_leaves_only_the_audit_record_and_no_other_is_touched(term, operator, store):
    operator.post("/api/v2/courses", json={"name": "cs10"})
    operator.put("/api/v2/courses/cs10/roster", data=ROSTER)
    operator.put("/api/v2/courses/cs10/assignments/hw/autograder", data=zipped(SHELL_AUTOGRADER))

    assert operator.delete(f"{COURSE}?confirm=cs1").status_code == 204
    # An upload that was let in earlier.
    files.put(store, files.course_owner("cs1"), [zipped({})], max_bytes=99, now=term.clock())
    term.settle()

    left = {name: len(each) for name, each in term.records().items()}
    assert {name: n for name, n in left.items() if name not in ("audit", "meta", "workers")} == {
        **dict.fromkeys(("courses", "tokens", "assignments", "fs.files", "fs.chunks"), 1),
        "enrolments": 3,
    }
    assert term.holding(*OF_ZELDA) == {"enrolments"}
    assert term.hw.staff.get("/api/v2/courses").status_code == 401


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_a_deletion_cut_short_is_finished_by_sweeps(term, store, monkeypatch, target):
    start, began = term.records(), term.clock()
    writes_left = [-1]

    def counting(write):
        def counted(*args, **kwargs):
            writes_left[0] -= 1
            if writes_left[0] == 0:
                raise Killed
            return write(*args, **kwargs)

        return counted

    kind = type(store.jobs)
    for name in ("update_one", "update_many", "delete_many"):
        monkeypatch.setattr(kind, name, counting(getattr(kind, name)))

    def outcome(writes):
        term.restore(start)
        term.clock.now, writes_left[0] = began, writes
        with suppress(Killed):
            deletions.delete(store, target, confirm=target.name, now=began)
        made = writes - writes_left[0]
        term.settle()
        return made, {name: [it["_id"] for it in each] for name, each in term.records().items()}

    total, whole = outcome(-1)
    for writes in range(3, total + 1, 3):  # the first two store the order
        assert outcome(writes)[1] == whole, writes


def test_what_is_being_deleted_takes_no_work_and_cannot_be_reopened(term, operator, monkeypatch):
    steps = deleting_work.steps
    monkeypatch.setattr(deleting_work, "steps", lambda *args: islice(steps(*args), 1))
    upload = f"{COURSE}/assignments/%s/submissions?student=cy&filename=answer.sh"

    term.call("DELETE", "assignments/hw?confirm=hw")
    assert "being deleted" in operator.post(upload % "hw", data="1").text
    operator.delete(f"{COURSE}?confirm=cs1")

    assert operator.post(upload % "other", data="1").status_code == 409
    assert "being deleted" in operator.post(f"{COURSE}/unarchive").text
    assert operator.post("/api/v2/courses", json={"name": "cs1"}).status_code == 409


def test_a_proof_made_from_a_persons_work_goes_with_it(hw, cluster, store, clock):
    broken, sound = Worker(cluster, "broken"), Worker(cluster, "sound")
    hw.graded(broken, "zelda", score=0)
    sound.report(sound.claim(), score=10)
    clock.advance(3600)
    assert broken.claim()["submission"]["students"][0]["id"] == "zelda"

    hw.staff.delete(f"{COURSE}/roster?person=zelda&confirm=zelda")

    assert store.jobs.count_documents({}) == 0
    assert store.workers.find_one({"_id": "broken"})["standing"]["bars"] == []


def test_every_collection_of_a_courses_records_is_deleted_with_it():
    of_courses = {
        name
        for name, indexes in INDEXES.items()
        if any("course" in index.document["key"] for index in indexes)
    }
    in_their_own_way = {"runs", "jobs", "webhooks", "tokens"}

    listed = {*deleting_work.OF_A_COURSE, *deleting_work.OF_AN_ASSIGNMENT, *in_their_own_way}
    listed |= set(deleting_work.FOR_AN_LMS)
    assert of_courses == listed


def test_the_commands_delete_only_once_the_name_is_typed(term, command, operator):
    before = term.records()
    for words in ("course delete cs1", "assignment delete cs1 hw", "roster delete cs1 zelda"):
        command(*words.split(), typed="y\n", status=1)
        asked = command(*words.split(), status=1).output
    assert operator.delete(f"{COURSE}?confirm=cs2").status_code == 400

    assert "zelda for good, with 1 enrolment, 7 jobs, 4 submissions, 1 extension" in asked
    assert term.records() == before
    command("roster", "delete", "cs1", "zelda", typed="zelda\n")
    command("assignment", "delete", "cs1", "hw", typed="hw\n")
    assert command("course", "delete", "cs1", "--yes").stderr == "Deleted cs1\n"
    assert term.store.courses.count_documents({}) == 0


def test_the_download_has_every_submission_with_an_index(term, command, store):
    term.call("POST", "roster/drop", {"ids": ["bob"]})
    term.call("POST", "roster", {"id": "../=x"})
    term.upload("other", "../=x", "odd")
    gone = store.submissions.find_one({"assignment": "other", "student": "cy"})["file"]["id"]
    files.remove_content(store, gone, now=term.clock())

    command("course", "download", "cs1", "all.zip")
    command("course", "download", "cs1", "hw.zip", "--assignment", "hw", "--counted")
    command("course", "download", "cs1", "none.zip", "--assignment", "none", status=1)

    everything = unzipped("all.zip")
    rows = list(csv.DictReader(io.StringIO(everything.pop("submissions.csv").decode("utf-8-sig"))))
    assert {row["file"] for row in rows} - {""} == set(everything)
    found = [
        (row["assignment"], row["student"], row["counts"], *unzipped(io.BytesIO(zip_)).values())
        for row in rows
        if (zip_ := everything.get(row["file"]))
    ]
    assert found == [
        ("hw", "bob", "yes", b"# bob"),
        ("hw", "cy", "yes", b"# cy"),
        ("hw", "zelda", "", b"before the roster"),
        ("hw", "zelda", "", b"# zelda"),
        ("hw", "zelda", "yes", b"# zelda"),
        ("other", "../=x", "yes", b"odd"),
        ("team", "bob", "yes", b"ours"),
        ("team", "zelda", "yes", b"ours"),
    ]
    assert not any(".." in path for path in everything)
    assert [row["student"] for row in rows if "retention" in row["problem"]] == ["cy"]
    with zipfile.ZipFile("hw.zip") as counted:
        assert counted.namelist() == ["hw/bob.zip", "hw/cy.zip", "hw/zelda.zip", "submissions.csv"]
