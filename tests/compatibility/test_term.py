"""The last release's `up` grades a term, and today's gives the same grades from its folder.

For the size of a real one, set `TERM_STUDENTS=300` and pass `--timeout 0 -k 'not killed'`.
"""

import csv
import io
import os
import random
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from callboard.client.transport import Transport
from callboard.processes.supervisor import python_module
from callboard.store import format_2
from tests.compatibility import old_term
from tests.compatibility.cutting import Upgrade, not_yet_upgraded
from tests.compatibility.release import up
from tests.compatibility.replies import known_then
from tests.support import onnx_models

pytestmark = pytest.mark.slow

STUDENTS = int(os.environ.get("TERM_STUDENTS", 12))
UP = ("up", "--port", 0, "--workers", 0)

# The corrections that the upgrade notes list. Nothing else may differ.
CORRECTED = {
    "inflated": {"max_score": 10},
    "due-later": {"late": False},
    "due-added": {"late": True},
    "due-dropped": {"late": False},
}
NOW_WAITING = {"new": "queued", "absent": "queued", "stopped": "queued", "running": "running"}
NEW_REMARKS = (
    "above the maximum of ",
    "more of their work is being graded",
    "its last regrade gave no score",
    "another submission got no score",
)


@contextmanager
def serving(name, command, folder):
    with up(name, command, folder, old_term.SETTINGS) as env:
        api = Transport(env["CALLBOARD_URL"], env["CALLBOARD_TOKEN"])
        cluster = Transport(env["CALLBOARD_URL"], env["CALLBOARD_CLUSTER_TOKEN"])
        with closing(api), closing(cluster):
            yield SimpleNamespace(env=env, api=api, cluster=cluster)


def by_student(lines):
    found = {line["student"]: line for line in lines}
    assert len(found) == len(lines)
    return found


def grades(api, route, **query):
    return by_student(list(api.pages(f"{route}/grades", {"limit": 7, **query})))


def exported(api, route):
    text = api.open("GET", f"{route}/grades.csv", stream=False).data.decode("utf-8-sig")
    return by_student(list(csv.DictReader(io.StringIO(text))))


def read_grades(api, term):
    roster = old_term.canvas_roster(term.students["cs1"])
    filling = {"body": roster, "headers": {"Content-Type": "text/csv"}, "stream": False}
    return {
        (course, name): {
            "api": grades(api, route),
            "csv": exported(api, route),
            "canvas": api.open("POST", f"{route}/gradebook", **filling).data,
        }
        for (course, name), route in term.routes.items()
    }


def other_routes(term, said):
    """Of everything else that must read the same, with what each grade's student may see."""
    yield from ["/courses", "/tokens", "/models/tiny"]
    for (course, name), route in term.routes.items():
        yield from [f"{route}/overrides", f"/runs?course={course}&assignment={name}"]
        if name not in {*CORRECTED, "cancelled", "unfinished"}:
            for job in {line["job"] for line in said[course, name]["api"].values()}:
                yield from [f"/jobs/{job}/result", f"/jobs/{job}/feedback"]


@pytest.fixture(scope="module")
def then(release, tmp_path_factory):
    """The term, and what the release said of it. Its `up` has stopped."""
    home = tmp_path_factory.mktemp("term")
    with serving("old-up", release.command(*UP), home / "data") as old:
        term = old_term.Term(old.api, old.cluster, STUDENTS)
        term.write(release, old.env)
        with release.client(old.env) as client:
            client.models.add("tiny", onnx_models.embedding(home / "tiny"))
            token = client.tokens.create("admin", course="cs1")["token"]
        said = read_grades(old.api, term)
        replies = {route: old.api.call("GET", route) for route in other_routes(term, said)}
        release.run("backup", home / "backup.zip", env=old.env)
    return SimpleNamespace(term=term, home=home, token=token, grades=said, replies=replies)


@pytest.fixture(scope="module")
def now(then):
    """Today's `up` on that folder, and what it said before any new work."""
    with serving("new-up", python_module("callboard", *UP), then.home / "data") as new:
        new.grades = read_grades(new.api, then.term)
        new.replies = {route: new.api.call("GET", route) for route in then.replies}
        yield new


def without_new_remarks(line):
    kept = (it for it in line["detail"].split("; ") if not it.startswith(NEW_REMARKS))
    return line | {"detail": "; ".join(kept)}


def as_cells(fields):
    return {name: "yes" * it if name == "late" else str(it) for name, it in fields.items()}


@pytest.mark.parametrize("form", ["api", "csv"])
def test_every_grade_is_unchanged_but_for_the_listed_corrections(then, now, form):
    for (course, name), said in then.grades.items():
        before, after = dict(said[form]), dict(now.grades[course, name][form])
        if name == "unfinished":
            for student, status in NOW_WAITING.items():
                assert before.pop(student, {}).get("score") in (None, "")
                assert after.pop(student)["status"] == status
        correction = CORRECTED.get(name, {})
        correction = as_cells(correction) if form == "csv" else correction
        expected = {student: line | correction for student, line in before.items()}

        assert before
        assert (expected != before) == bool(correction), name
        after = {student: without_new_remarks(line) for student, line in after.items()}
        assert known_then(after, expected) == expected, name
        assert after.keys() == expected.keys(), name


def test_the_term_has_grades_of_every_kind(then):
    lines = [line for said in then.grades.values() for line in said["api"].values()]
    statuses = {"graded", "timed_out", "grader_error", "host_error", "cancelled", "missing"}

    assert statuses <= {line["status"] for line in lines}
    assert {"ada", "Ada", "ADA"} <= then.grades["cs1", "hw"]["api"].keys()
    assert any("was removed" in reply.get("stdout", "") for reply in then.replies.values())


def test_a_canvas_gradebook_is_filled_with_the_same_bytes(then, now):
    for named, said in then.grades.items():
        assert now.grades[named]["canvas"] == said["canvas"], named


def test_results_feedback_and_all_else_read_the_same(then, now):
    for route, reply in then.replies.items():
        assert known_then(now.replies[route], reply) == reply, route


def test_a_stored_token_reads_its_course(then, now):
    with closing(Transport(now.api.url, then.token)) as staff:
        assert grades(staff, then.term.routes["cs1", "hw"]) == now.grades["cs1", "hw"]["api"]


def test_a_due_date_that_was_dropped_brings_its_late_marks_back(then, now):
    route = then.term.routes["cs2", "due-dropped"]

    now.api.call("PATCH", f"{route}/policy", {"due": old_term.PAST})

    assert {line["late"] for line in grades(now.api, route).values()} == {True}


def test_unfinished_work_is_graded_and_the_job_that_was_running_counts(then, now):
    workers = then.term.workers
    workers.cluster = now.cluster

    workers.finish(then.term.running_job, "graded", 10)
    workers.finish_all("graded", 10)

    lines = grades(now.api, then.term.routes["cs1", "unfinished"])
    assert {lines[student]["score"] for student in NOW_WAITING} == {10}
    assert "pending" not in {line["state"] for line in lines.values()}


def test_a_download_that_is_graded_again_is_no_new_submission(then, now):
    then.term.api = now.api
    assignment = old_term.Assignment(then.term, "cs1", "downloaded")

    run = old_term.submit_download(assignment)

    jobs = [it for it in now.api.pages(f"/runs/{run}/jobs") if it["submission"]["file"]]
    now.api.call("POST", f"/runs/{run}/cancel")
    assert jobs
    assert all(job.get("regrade_of") for job in jobs)


def test_an_upgrade_that_is_killed_at_any_write_ends_the_same(then, mongodb_server, monkeypatch):
    monkeypatch.setattr(format_2, "_BATCH", 100)
    with not_yet_upgraded(mongodb_server, then.home / "backup.zip") as store:
        upgrade, chance = Upgrade(store), random.Random(1)
        assert upgrade.writes > store.submissions.count_documents({}) > format_2._BATCH

        for cut in range(upgrade.writes):
            assert not upgrade.differences_after(cut), cut
        for _ in range(40):
            twice = chance.choices(range(upgrade.writes), k=2)
            assert not upgrade.differences_after(*twice), twice
