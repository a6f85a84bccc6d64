"""Grades as staff get them from the API: whatever happened, in whatever order, one true value."""

import csv
import io
import random

import pytest

from callboard.access import tokens
from callboard.grading import grades
from callboard.protocol.scopes import Scope
from callboard.upkeep import deletions
from tests.support.api import client_with
from tests.support.classes import SHELL_AUTOGRADER, zipped

COURSE = "/api/v2/courses/cs1"
DAY = 86_400
ROSTER = """netid,name,email,section,group
ada,Ada King,ada@example.edu,A,Red
bo,Bo Wu,bo@example.edu,A,Red
cy,Cyrille Noël,cy@example.edu,B,
"""
CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section,hw (7)
    Points Possible,,,,,10
"King, Ada",101,1,ada,A,
"Wu, Bo",102,2,bo,A,
"Noël, Cy",103,3,cy,A,
"""


def ok(reply):
    assert reply.status_code < 300, reply.text
    return reply.json if reply.data else None


def refusal(reply):
    return reply.json["error"]["message"]


def edit(hw, **changes):
    return ok(hw.staff.patch(f"{hw.route}/policy", json=changes))


def extend(hw, clock, student="ada", **grant):
    clock.advance(1)
    return hw.staff.post(f"{hw.route}/extensions", json={"student": student, **grant})


def enrol(hw, roster=ROSTER):
    ok(hw.staff.put(f"{COURSE}/roster", data=roster.encode()))


def download(hw, clock, files, **body):
    clock.advance(1)
    stored = ok(hw.staff.post(f"{COURSE}/files", data=zipped(files)))["id"]
    return hw.staff.post(f"{hw.route}/classes", json={"download": stored, **body})


def grade_all(worker, **scores):
    while job := worker.claim():
        worker.report(job, score=scores[job["submission"]["students"][0]["id"]])


def exported(hw, route="grades.csv"):
    rows = csv.DictReader(io.StringIO(hw.staff.get(f"{hw.route}/{route}").text))
    return {row["student"]: (row["status"], row["score"]) for row in rows}


def standing(hw, student="ada"):
    return ok(hw.staff.get(f"{hw.route}/standing?student={student}"))


def job(hw, of):
    return ok(hw.staff.get(f"/api/v2/jobs/{of['id']}"))


def test_an_export_has_the_regrade_the_override_and_the_resubmission(hw, good):
    first = {name: hw.graded(good, name, score=1) for name in ("ada", "bo", "cy", "di")}
    hw.regrade(students=["ada"])
    regrade = good.claim()
    good.report(regrade, score=7)
    hw.override(8, "bo")
    again = hw.graded(good, "cy", score=9)

    assert [score for _, score in exported(hw).values()] == ["7", "8", "9", "1"]
    assert [job(hw, each)["superseded"] for each in first.values()] == [
        [{"student": "ada", "by": "grading", "job": regrade["id"], "score": 7}],
        [{"student": "bo", "by": "override", "job": first["bo"]["id"], "score": 8}],
        [{"student": "cy", "by": "submission", "job": again["id"], "score": 9}],
        [],
    ]


def test_a_front_end_learns_no_grade_from_a_superseded_job(app, hw, good, store, clock):
    tokens.grant(store, "portal", Scope.QUERY, "cs1", now=clock())
    first, _ = hw.graded(good, score=1), hw.graded(good, score=2)
    assert client_with(app, "portal").get(f"/api/v2/jobs/{first['id']}").json["superseded"] == []


def test_an_export_during_a_run_names_the_unfinished(hw, good, clock):
    run = ok(download(hw, clock, {f"{name}/answer.sh": name for name in ("ada", "bo", "cy")}))
    good.report(good.claim(), score=6)
    good.claim()

    expected = {"ada": ("graded", "6"), "bo": ("running", ""), "cy": ("queued", "")}
    assert exported(hw) == exported(hw, f"grades.csv?run={run['id']}") == expected
    left_out = hw.staff.post(f"{hw.route}/gradebook?left_out=true", data=CANVAS).text
    assert left_out.splitlines()[1:] == ["bo,running", "cy,queued"]


def test_a_score_that_a_newer_submission_may_replace_says_so(hw, good):
    hw.graded(good, score=4)
    hw.upload()
    line = hw.lines()["ada"]
    assert (line["state"], line["score"]) == ("pending", 4)
    assert line["detail"] == "more of their work is being graded"


def test_a_score_that_stands_because_its_regrade_failed_says_so(hw, good):
    hw.graded(good, score=4)
    hw.regrade()
    good.report(good.claim(), "grader_error")
    line = hw.lines()["ada"]
    assert (line["state"], line["score"]) == ("graded", 4)
    assert line["detail"].startswith("its last regrade gave no score (grader error)")


def test_a_best_score_says_that_another_submission_got_none_until_that_is_regraded(hw, good):
    edit(hw, counts="best")
    hw.graded(good, score=3)
    hw.graded(good, status="grader_error")
    line = hw.lines()["ada"]
    assert line["score"] == 3
    assert line["detail"].startswith("another submission got no score (grader error)")

    hw.regrade(statuses=["grader_error"])
    good.report(good.claim(), score=10)
    line = hw.lines()["ada"]
    assert (line["score"], "another" in line["detail"]) == (10, False)


def held_back(hw, worker):
    test = {"name": "t", "passed": True, "score": 1, "max_score": 1, "output": ""}
    graded = hw.graded(worker, score=1, tests=[test | {"visibility": "after_due_date"}])
    return graded, lambda: not hw.staff.get(f"/api/v2/jobs/{graded['id']}/feedback").json["tests"]


@pytest.mark.parametrize("move", [edit, lambda hw, due: hw.put_autograder(due=due)])
def test_moving_the_due_date_moves_lateness_and_the_tests_held_until_then(hw, good, clock, move):
    hw.put_autograder(due="2026-01-02T00:00Z")
    clock.advance(2 * DAY)
    graded, is_held = held_back(hw, good)

    def lateness():
        result = hw.staff.get(f"/api/v2/jobs/{graded['id']}/result").json
        (of_run,) = hw.staff.get(f"{hw.route}/grades?run={graded['run']}").json["items"]
        (listed,) = hw.staff.get(f"{hw.route}/submissions?student=ada").json["items"]
        jobs = job(hw, graded)["submission"], listed["submission"]
        return {it["late"] for it in (hw.lines()["ada"], result, of_run, *jobs)}

    assert (lateness(), is_held()) == ({True}, False)
    move(hw, due="2026-01-09T00:00Z")
    assert (lateness(), is_held()) == ({False}, True)
    clock.advance(7 * DAY)
    assert (lateness(), is_held()) == ({False}, False)


def test_held_tests_wait_for_the_close_and_everyones_extension_unless_published(hw, good, clock):
    edit(hw, due="2026-01-02 00:00", closes="2026-01-04 00:00")
    _, is_held = held_back(hw, good)
    clock.advance(2 * DAY)
    assert is_held()
    clock.advance(2 * DAY)
    assert not is_held()
    ok(extend(hw, clock, "bo", days=3))
    assert is_held()
    ok(hw.staff.post(f"{hw.route}/publish"))
    assert not is_held()
    ok(hw.staff.post(f"{hw.route}/publish", json={"published": False}))
    assert is_held()
    clock.advance(2 * DAY)
    assert not is_held()


def test_grading_a_straggler_keeps_the_setting_that_the_best_counts(hw, good):
    hw.put_autograder(counts="best")
    hw.graded(good, score=9), hw.graded(good, score=2)

    hw.put_autograder()
    hw.graded(good, "bo", score=5)

    assert hw.scores() == {"ada": 9, "bo": 5}


@pytest.mark.parametrize("expects", ["answer.sh", "main.sh"])
def test_the_same_download_graded_again_does_not_replace_a_resubmission(hw, good, clock, expects):
    files = {"ada/answer.sh": "6", "bo/answer.sh": "3", "cy.zip": "corrupt"}
    ok(download(hw, clock, files))
    grade_all(good, ada=6, bo=3)
    hw.graded(good, score=10), hw.graded(good, "cy", score=9)

    hw.put_autograder({"callboard.toml": f'files = ["{expects}"]\n[[stages]]\nrun = "true"'})
    ok(download(hw, clock, files))
    grade_all(good, ada=6, bo=8)

    assert hw.scores() == {"ada": 10, "bo": 8, "cy": 9}
    assert [len(it["jobs"]) for it in standing(hw)["submissions"]] == [1, 2]


def test_a_changed_file_in_a_later_download_is_a_new_submission(hw, good, clock):
    for score in (6, 4):
        ok(download(hw, clock, {"ada/answer.sh": str(score), "bo/answer.sh": ""}))
        grade_all(good, ada=score, bo=0)
    assert [it["score"] for it in standing(hw)["submissions"]] == [4, 6]


def test_with_a_roster_an_id_in_any_case_is_one_student_even_from_before_it(hw, good):
    hw.graded(good, "Cy", score=1), hw.graded(good, "cy@example.edu", score=2)
    hw.override(3, "Cy")
    assert hw.scores() == {"Cy": 3, "cy@example.edu": 2}

    enrol(hw)
    assert hw.scores() == {"ada": None, "bo": None, "cy": 3}
    assert hw.override(None, "CY").status_code == 201
    hw.graded(good, "cy", score=4), hw.graded(good, "CY", score=5)

    assert hw.scores() == {"ada": None, "bo": None, "cy": 5}
    assert [it["score"] for it in standing(hw, "cY")["submissions"]] == [5, 4, 2, 1]
    assert hw.upload("eve")["error"]["message"] == "'eve' is not on the roster of course 'cs1'"


def test_a_download_with_a_stranger_is_refused_whole_unless_they_are_skipped(hw, store, clock):
    enrol(hw)
    files = {"ADA/answer.sh": "", "eve/answer.sh": ""}

    assert "lacks 'eve', so nothing was graded" in refusal(download(hw, clock, files))
    assert store.runs.count_documents({}) == 0
    ok(download(hw, clock, files, skip_unknown=True))
    assert [it["status"] for it in hw.lines().values()] == ["queued", "missing", "missing"]


def test_a_canvas_download_with_late_work_ends_in_the_right_canvas_file(hw, good, clock):
    enrol(hw, CANVAS)
    edit(hw, due="2026-01-02", late_penalty="25%/day")
    clock.advance(30 * DAY)
    names = ("kingada_101_1", "wubo_LATE_102_2", "noelcy_LATE_103_3")
    ok(download(hw, clock, {f"{name}_answer.sh": "" for name in names}))
    grade_all(good, ada=8, bo=8, cy=8)

    ok(extend(hw, clock, "cy", days=1))

    filled = hw.staff.post(f"{hw.route}/gradebook", data=CANVAS).text
    assert [line.rpartition(",")[2] for line in filled.splitlines()[2:]] == ["8", "6", "8"]


def test_a_time_with_no_zone_in_a_download_is_the_courses(hw, clock):
    ok(hw.staff.patch(COURSE, json={"time_zone": "Asia/Tokyo"}))
    edit(hw, due="2026-03-01")
    names = {"ada": "2026-03-01-23-58-00", "bo": "2026-03-02-00-01-00"}
    ok(download(hw, clock, {f"hw_{who}_attempt_{at}_answer.sh": "" for who, at in names.items()}))
    assert [it["late"] for it in hw.lines().values()] == [False, True]


def test_a_grade_explains_each_step_with_who_and_why(hw, good, clock):
    edit(hw, due="2026-01-01 12:00", late_penalty="10%/day", slip_days=1)
    clock.advance(4 * DAY)
    hw.graded(good, score=3), hw.graded(good, score=8)
    (granted,) = ok(extend(hw, clock, days=1, reason="ill"))["items"]
    adjustment = {"student": "ada", "points": 0.5, "reason": "tidy"}
    ok(hw.staff.post(f"{hw.route}/adjustments", json=adjustment))
    assert hw.scores() == {"ada": 6.9}
    hw.override(9, reason="appeal")

    by = granted["by"]
    assert [(it["text"], it["points"]) for it in hw.lines()["ada"]["steps"]] == [
        ("the latest of 2 submissions scored 8", 8),
        (f"extension: due 2026-01-02 12:00 UTC ({by}: ill)", None),
        ("2 d 12 h 1 min late", None),
        ("1 slip day spent, 0 left", None),
        ("1.6 off for 2 days at 10%/day", -1.6),
        (f"adjusted by +0.5 ({by}: tidy)", 0.5),
        (f"overridden by {by} (was 6.9): appeal", 9),
    ]


def test_uploads_are_taken_from_the_opening_to_each_students_own_close(hw, clock):
    edit(hw, opens="2026-01-02", due="2026-02-02", closes="2026-02-04")
    assert hw.upload()["error"] == {
        "code": "not_accepted",
        "message": "assignment 'hw' takes no work from 'ada' now: it opens at 2026-01-02 00:00 UTC",
    }
    ok(extend(hw, clock, days=2))
    clock.now = clock.now.replace(month=2, day=6, hour=23, minute=58, second=59)

    assert "id" in hw.upload()
    assert "closed at 2026-02-06 23:59" in hw.upload()["error"]["message"]
    assert "closed at 2026-02-04 23:59" in hw.upload("bo")["error"]["message"]


def test_only_staff_can_force_an_upload_past_the_close(app, hw, store, clock):
    tokens.grant(store, "portal", Scope.SUBMIT, "cs1", now=clock())
    edit(hw, closes="2025-12-01")
    route = f"{hw.route}/submissions?student=ada&filename=a.sh&force=true"

    assert client_with(app, "portal").post(route, data=b"1").status_code == 403
    assert hw.staff.post(route, data=b"1").status_code == 201


def test_work_that_a_host_or_the_autograder_failed_uses_no_quota(hw, good, clock):
    edit(hw, max_submissions=2)
    hw.graded(good, status="grader_error"), hw.graded(good, score=0)
    hw.graded(good, status="timed_out")
    assert "all 2 submissions" in hw.upload()["error"]["message"]

    ok(extend(hw, clock, extra_submissions=1))
    assert ["id" in hw.upload() for _ in range(2)] == [True, False]


def test_the_daily_quota_starts_again_at_the_courses_midnight(hw, clock):
    ok(hw.staff.patch(COURSE, json={"time_zone": "America/Chicago"}))
    edit(hw, per_day=1, max_submissions=5)
    assert ["id" in hw.upload() for _ in range(2)] == [True, False]
    clock.advance(6 * 3600 - 10)
    assert "1 submission a day" in hw.upload()["error"]["message"]
    clock.advance(10)
    assert standing(hw)["allowance"] == {"used": 1, "left": 4, "left_today": 1, "refusal": None}


def test_the_last_upload_of_a_quota_sent_again_gets_the_same_reply(hw):
    edit(hw, max_submissions=1)
    route = f"{hw.route}/submissions?student=ada&filename=a.sh&idempotency_key=k"
    assert len({ok(hw.staff.post(route, data=b"1"))["id"] for _ in range(2)}) == 1


def test_a_groups_upload_counts_for_each_member_under_their_own_dates(hw, good, clock):
    enrol(hw)
    hw.graded(good, "bo", score=1)
    assert hw.scores() == {"ada": None, "bo": 1, "cy": None}
    edit(hw, groups=True, due="2025-12-31", late_penalty="1", max_submissions=2)
    ok(extend(hw, clock, "bo", days=1))

    hw.graded(good, score=8), hw.graded(good, "cy", score=5)

    assert hw.scores() == {"ada": 7, "bo": 8, "cy": 4}
    assert "from 'bo' now: all 2" in hw.upload()["error"]["message"]
    granted = ok(extend(hw, clock, None, group="red", extra_submissions=1))["items"]
    assert [(it["student"], bool(it["due"])) for it in granted] == [("ada", False), ("bo", True)]
    assert "id" in hw.upload()


def test_one_members_work_in_a_download_counts_for_their_group(hw, good, clock):
    enrol(hw)
    edit(hw, groups=True)
    for score in (6, 7):
        ok(download(hw, clock, {"bo/answer.sh": "", "cy/answer.sh": ""}))
        grade_all(good, bo=score, cy=1)

    assert hw.scores() == {"ada": 7, "bo": 7, "cy": 1}
    assert [it["students"] for it in standing(hw)["submissions"]] == [["bo", "ada"]]


@pytest.mark.parametrize("counts", ["latest", "best"])
@pytest.mark.parametrize(
    ("change", "scores"),
    [
        (("POST", "roster/drop", {"ids": ["ada"]}), {"bo": 8, "cy": 1, "di": 1}),
        (("DELETE", "roster?person=ada&confirm=ada", None), {"bo": 8, "cy": 1, "di": 1}),
        (("POST", "roster", {"id": "ada", "group": "Blue"}), {"ada": 8, "bo": 8, "cy": 1, "di": 1}),
        (("POST", "roster", {"id": "di", "group": "Red"}), {"ada": 8, "bo": 8, "cy": 1, "di": 1}),
        (
            ("POST", "roster", {"id": "ed", "group": "Red"}),
            {"ada": 8, "bo": 8, "cy": 1, "di": 1, "ed": 6},
        ),
    ],
)
def test_a_download_graded_again_after_the_groups_changed_is_still_a_regrade(
    hw, good, clock, counts, change, scores
):
    enrol(hw, "id,group\nada,Red\nbo,Red\ncy,Blue\ndi,Blue\n")
    edit(hw, groups=True, counts=counts)
    files = {"bo/answer.sh": "red", "cy/answer.sh": "blue"}
    ok(download(hw, clock, files))
    grade_all(good, bo=10, cy=10)
    hw.graded(good, "bo", score=8)

    method, route, body = change
    ok(hw.staff.open(f"{COURSE}/{route}", method=method, json=body))
    ok(download(hw, clock, files))
    grade_all(good, bo=6, ed=6, cy=1)

    assert hw.scores() == scores
    assert len(standing(hw, "bo")["submissions"]) == 2


def test_a_teammates_old_file_does_not_replace_what_a_new_member_handed_in_since(hw, good, clock):
    enrol(hw)
    files = {"bo/answer.sh": "", "cy/answer.sh": ""}
    ok(download(hw, clock, files))
    grade_all(good, bo=6, cy=1)
    hw.graded(good, "ada", score=9)

    edit(hw, groups=True)
    ok(download(hw, clock, files))
    grade_all(good, ada=6, bo=6, cy=1)

    assert [it["score"] for it in standing(hw)["submissions"]] == [9, 6]


def test_the_autograder_is_told_the_students_own_dates(hw, good, clock):
    edit(hw, due="2026-02-02", closes="2026-02-04")
    ok(extend(hw, clock, days=1))
    hw.upload()
    first = good.claim()
    good.report(first, score=1)
    ok(extend(hw, clock, days=2))
    hw.regrade()

    dues = [it["submission"]["dates"]["due"][:10] for it in (first, good.claim())]
    assert dues == ["2026-02-03", "2026-02-04"]


def test_an_edit_changes_only_what_it_names_and_outlasts_the_autograder(hw):
    ok(hw.staff.patch(COURSE, json={"time_zone": "America/Chicago"}))
    edit(hw, due="2026-03-01", late_penalty="2 points per hour", per_day=3)
    hw.put_autograder(SHELL_AUTOGRADER | {"new": ""})
    ok(hw.staff.put(f"{hw.route}/solution?filename=answer.sh", data=b"echo 10"))

    found = edit(hw, per_day=None)

    assert (found["due"], found["per_day"]) == ("2026-03-02T05:59:00+00:00", None)
    assert found["late_penalty"] == "2 points/hour"


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("policy", {"due": "friday"}, "'friday' is not a time"),
        ("policy", {"due": "9999-12-31"}, "is not a time"),
        ("policy", {"opens": "2026-03-08 02:30"}, "the clocks skip it"),
        ("policy", {"closes": "2026-03-01"}, "would be before due"),
        ("policy", {"late_penalty": "10%/week"}, "is not a penalty"),
        ("policy", {"late_penalty": "110%"}, "more than any score"),
        ("policy", {"max_submissions": 0}, "max_submissions: Must be"),
        ("extensions", {"student": "ada"}, "either give days"),
        ("extensions", {"days": 1}, "either a student or a group"),
        ("extensions", {"student": "ada", "due": "2026-03-01"}, "would give less time"),
        ("extensions", {"student": "ada", "withdraw": True}, "no extension to withdraw"),
        ("extensions", {"group": "Red", "days": 1}, "has no group 'Red'"),
        ("adjustments", {"student": "ada", "points": 1, "reason": "x"}, "no student 'ada'"),
    ],
)
def test_a_senseless_change_is_refused_with_its_cause(hw, store, route, body, cause):
    ok(hw.staff.patch(COURSE, json={"time_zone": "America/Chicago"}))
    before = edit(hw, due="2026-04-01")

    send = hw.staff.patch if route == "policy" else hw.staff.post
    assert cause in refusal(send(f"{hw.route}/{route}", json=body))
    assert (edit(hw), store.extensions.count_documents({})) == (before, 0)


def test_an_extension_by_days_keeps_the_time_of_day_and_can_be_withdrawn(hw, clock):
    ok(hw.staff.patch(COURSE, json={"time_zone": "America/New_York"}))
    usual = edit(hw, due="2026-03-07")["ends_at"]

    ok(extend(hw, clock, days=2))
    assert edit(hw)["ends_at"] == "2026-03-10T03:59:00+00:00"
    ok(extend(hw, clock, withdraw=True))
    assert edit(hw)["ends_at"] == usual


def test_an_assignments_grades_tell_who_is_missing_pending_or_in_error(hw, good):
    hw.graded(good, "stranger", score=2)
    enrol(hw, ROSTER + "di,Di,,B,\ned,Ed,,B,\n")
    hw.graded(good, score=1), hw.graded(good, "bo", "grader_error"), hw.graded(good, "ed", score=1)
    hw.upload("cy")
    ok(hw.staff.post(f"{COURSE}/roster/drop", json={"ids": ["ed"]}))

    def who(query):
        return [it["student"] for it in ok(hw.staff.get(f"{hw.route}/grades?{query}"))["items"]]

    tally = {"graded": 2, "pending": 1, "error": 1, "missing": 1}
    assert ok(hw.staff.get(f"{hw.route}/tally")) == tally
    assert [who(f"state={it}") for it in tally] == [["ada", "stranger"], ["cy"], ["bo"], ["di"]]
    assert [who("section=B"), who("search=noel+cyr"), who("search=RANG")] == [
        ["cy", "di"],
        ["cy"],
        ["stranger"],
    ]
    assert (who("dropped=true"), who("limit=2&after=cy")) == (["ed"], ["di", "stranger"])
    assert hw.override(0, "di").status_code == 201
    assert who("state=missing") == []


def test_a_courses_gradebook_shares_slip_days_and_agrees_with_each_assignment(hw, good, clock):
    enrol(hw)
    ok(hw.staff.patch(COURSE, json={"slip_days": 3}))
    clock.advance(2 * DAY)
    for name, due in (("hw", "2026-01-01"), ("essay", "2026-01-01 23:59:30")):
        hw.route = f"{COURSE}/assignments/{name}"
        hw.put_autograder()
        edit(hw, due=due, late_penalty="1/day")
        hw.graded(good, score=10)
    hw.upload("bo")

    first = ok(hw.staff.get(f"{COURSE}/gradebook?limit=2"))
    second = ok(hw.staff.get(f"{COURSE}/gradebook?limit=2&after={first['next']}"))

    assert [it["assignment"] for it in first["assignments"]] == ["hw", "essay"]
    rows = first["items"] + second["items"]
    assert {row["student"]: row["grades"]["essay"] for row in rows} == hw.lines()
    assert hw.staff.get(f"{COURSE}/gradebook.csv").text.splitlines() == [
        "student,name,section,group,hw,essay,total,slip_days_left",
        "ada,Ada King,A,Red,10,9,19,0",
        "bo,Bo Wu,A,Red,missing,pending,0,1",
        "cy,Cyrille Noël,B,,missing,missing,0,3",
    ]


def test_a_late_submission_that_an_on_time_download_replaces_spends_no_slip_day(hw, good, clock):
    edit(hw, due="2025-12-30", late_penalty="1/day", slip_days=1)
    hw.graded(good, score=10), hw.graded(good, "bo", score=10)
    ok(download(hw, clock, {"ada/answer.sh": "", "cy/answer.sh": ""}))
    grade_all(good, ada=10, cy=10)

    hw.route = f"{COURSE}/assignments/essay"
    hw.put_autograder()
    edit(hw, due="2025-12-31", late_penalty="1/day")
    hw.graded(good, score=10), hw.graded(good, "bo", score=10)

    assert hw.scores() == {"ada": 10, "bo": 9}


@pytest.mark.parametrize("counts", ["latest", "best"])
def test_no_order_of_grading_changes_a_grade(app, hw, good, store, clock, counts):
    edit(hw, due="2026-01-02", late_penalty="10%/day", slip_days=1, counts=counts)
    edit(hw, free_submissions=1, extra_penalty="1")
    ada, bo = [9, None, 10, 4], [3, 7, None]
    scores = {}
    for student, score in [*(("ada", it) for it in ada), *(("bo", it) for it in bo)]:
        scores[hw.upload(student)["id"]] = score
        clock.advance(DAY / 2)
    waiting = {name: list(store.db[name].find()) for name in ("jobs", "runs")}

    outcomes = []
    for seed in range(5):
        for name, records in waiting.items():
            store.db[name].delete_many({})
            store.db[name].insert_many(records)
        for rank, job_id in enumerate(random.Random(seed).sample(list(scores), len(scores))):
            store.jobs.update_one({"_id": job_id}, {"$set": {"rank": rank}})
        while claimed := good.claim():
            score = scores[claimed["id"]]
            good.report(claimed, *(["grader_error"] if score is None else []), score=score or 0)
        outcomes.append(grades.current(store, "cs1", "hw"))

    assert outcomes == outcomes[:1] * 5
    assert [it["score"] for it in outcomes[0]] == {"latest": [2, None], "best": [9, 6]}[counts]


@pytest.mark.parametrize(
    ("due", "closes", "extended", "ends_at"),
    [
        ("2026-03-05", "2026-03-06", "2026-03-09", "2026-03-11T03:59:00+00:00"),
        ("2026-03-07", "2026-03-09", "2026-03-10", "2026-03-13T03:59:00+00:00"),
        ("2026-03-05", "2026-03-07", "2026-03-06", "2026-03-09T03:59:00+00:00"),
        ("2026-10-29", "2026-10-31", "2026-10-30", "2026-11-02T04:59:00+00:00"),
    ],
)
def test_a_later_due_date_keeps_the_closes_time_of_day(hw, clock, due, closes, extended, ends_at):
    ok(hw.staff.patch(COURSE, json={"time_zone": "America/New_York"}))
    edit(hw, due=due, closes=closes)

    ok(extend(hw, clock, due=extended))

    assert edit(hw)["ends_at"] == ends_at


def test_a_deletion_counts_no_submission_for_who_handed_nothing_in(hw, store, clock):
    enrol(hw)
    ok(download(hw, clock, {"ada/answer.sh": "echo 1", "bo/answer.sh": "echo 2"}))
    assert store.submissions.count_documents({}) == 3

    targets = [("cs1",), ("cs1", "hw"), ("cs1", None, "ada"), ("cs1", None, "cy")]
    found = [deletions.contents(store, deletions.Target(*it), now=clock()) for it in targets]

    assert [each["submissions"] for each in found] == [2, 2, 1, 0]


@pytest.mark.parametrize("route", [f"{COURSE}/roster", f"{COURSE}/assignments/hw/grades"])
def test_a_section_or_group_is_found_in_any_case(hw, route):
    enrol(hw, ROSTER + "di,Di,,b,Équipe\n")

    def found(**which):
        items = ok(hw.staff.get(route, query_string=which))["items"]
        return [each.get("student") or each["id"] for each in items]

    assert found(section="a") == found(group="RED") == ["ada", "bo"]
    assert found(section="B") == ["cy", "di"]
    assert (found(group="équipe"), found(group="Re")) == (["di"], [])
