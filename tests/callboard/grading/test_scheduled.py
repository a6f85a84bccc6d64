from datetime import UTC, datetime, timedelta

import pytest

from callboard.access.viewers import OPERATOR
from callboard.common.documents import unpack
from callboard.courses import roster_loading, schedules
from callboard.courses.policy_edits import edit
from callboard.formats.autograders.results import gradescope
from callboard.grading import regrades, scheduled, scheduled_work
from callboard.grading.regrade_selection import Selection
from callboard.grading.regrades import RegradeRequest
from callboard.jobs import jobs, phases, runs
from callboard.upkeep import clock_steps
from tests.support.classes import SHELL_AUTOGRADER, write_tree, zipped
from tests.support.grading import STAGE, Board
from tests.support.racing import race

FINAL = {**SHELL_AUTOGRADER, "hidden.txt": "more tests"}
COURSE = "/api/v2/courses/cs1"


def day(number, hour=0, minute=0):
    return datetime(2026, 1, number, hour, minute, tzinfo=UTC)


class Course:
    def __init__(self, hw, store, clock, worker):
        self.hw, self.store, self.clock, self.worker = hw, store, clock, worker
        self.call("PUT", f"{COURSE}/roster", data="ada\nbob\ncy\n")

    def call(self, method, route, json=None, **options):
        self.clock.advance(0.001)
        route = route if route.startswith("/") else f"{self.hw.route}/{route}"
        reply = self.hw.staff.open(route, method=method, json=json, **options)
        assert reply.status_code < 300, reply.text
        return reply.json if reply.data else None

    def policy(self, **changes):
        edit(self.store, "cs1", "hw", changes, now=self.clock())

    def extend(self, student, **grant):
        self.call("POST", "extensions", {"student": student, "reason": "ill", **grant})

    def put_final(self, files=FINAL):
        config = self.call("PUT", "final-autograder", data=zipped(files))["config"]
        return config["autograder"]["final"]["autograder"]["file"]["id"]

    def at(self, moment):
        """The students' jobs that sweeps start then."""
        before = self.store.runs.distinct("_id")
        self.clock.now = moment
        for _ in range(4):
            self.clock.advance(1)
            scheduled.sweep(self.store, now=self.clock())
        new = {"run": {"$nin": before}, "phase": "student"}
        return list(self.store.jobs.find(new, sort=[("run", 1), ("index", 1)]))

    def grade_all(self, score):
        """Gives the ids of the autograders that the worker was handed."""
        used = set()
        while job := self.worker.claim():
            used.add(job["autograder"]["file"]["id"])
            self.worker.report(job, score=score)
        return used


@pytest.fixture
def course(hw, store, clock, good):
    course = Course(hw, store, clock, good)
    course.policy(due="2026-01-10 12:00", closes="2026-01-12 12:00")
    return course


@pytest.fixture
def pipeline(course):
    course.call("PUT", course.hw.route, {"student_pipeline": [STAGE]})
    return course


def whose(found):
    return sorted(student for job in found for student in jobs.student_ids(job))


def variables(found, *names):
    envs = [jobs.stages_of(job)[0]["env"] for job in found]
    return sorted(tuple(env[name] for name in ("STUDENT_ID", *names)) for env in envs)


def test_the_final_autograder_grades_what_counts_at_the_close_and_once(course, hw, good):
    final = course.put_final()
    hw.put_autograder({**SHELL_AUTOGRADER, "mended": ""})
    course.call("POST", "schedules", {})
    hw.graded(good, "ada", score=3)
    last = hw.graded(good, "ada", score=10)

    assert course.at(day(12, 11, 59)) == []
    (job,) = course.at(day(12, 12))

    assert job["regrade"]["first_job"] == last["id"]
    assert course.grade_all(6) == {final}
    assert hw.scores() == {"ada": 6, "bob": None, "cy": None}
    assert course.at(day(12, 13)) == course.at(day(30)) == []
    (shown,) = course.call("GET", "schedules")["items"]
    assert (shown["runs"], shown["next_at"]) == ([job["run"]], None)


def test_cancelled_work_that_is_regraded_after_the_close_meets_the_final_too(course, hw, good):
    course.put_final()
    course.call("POST", "schedules", {})
    hw.upload("ada")
    (job,) = course.store.jobs.find({})
    course.call("POST", f"/api/v2/jobs/{job['_id']}/cancel")
    assert course.at(day(13)) == []

    regrades.start(course.store, RegradeRequest(Selection([job["run"]])), OPERATOR, now=day(13, 1))
    course.grade_all(10)

    assert whose(course.at(day(14))) == ["ada"]


def test_where_the_best_counts_no_submission_keeps_its_earlier_score(course, hw, good):
    course.put_final()
    course.call("POST", "schedules", {})
    hw.graded(good, "ada", score=10)
    hw.graded(good, "ada", score=9)
    assert len(course.at(day(13))) == 1

    course.policy(counts="best")

    assert len(course.at(day(13, 0, 2))) == 1
    course.grade_all(4)
    assert hw.scores()["ada"] == 4


def test_an_extension_is_graded_when_it_ends_even_if_granted_afterwards(course, hw, good):
    course.put_final()
    course.call("POST", "schedules", {})
    for student in ("ada", "bob", "cy"):
        hw.graded(good, student, score=10)
    course.extend("BOB", days=2)

    assert whose(course.at(day(12, 12))) == ["ada", "cy"]
    course.grade_all(5)
    course.extend("cy", days=4)
    hw.graded(good, "cy", score=10)
    assert course.at(day(14, 11, 59)) == []
    assert whose(course.at(day(14, 12))) == ["bob"]
    assert whose(course.at(day(16, 12))) == ["cy"]
    course.grade_all(7)
    assert hw.scores() == {"ada": 5, "bob": 7, "cy": 7}


def test_feedback_files_hold_back_the_final_autograders_results_while_anyones_time_runs(
    course, command, tmp_path, monkeypatch
):
    def feedback_of_ada(*flags):
        command("grade", "hw", "class", "--course", "cs1", *flags)
        return (tmp_path / "grades-feedback/students/ada.txt").read_text()

    write_tree(tmp_path / "hw", SHELL_AUTOGRADER)
    write_tree(tmp_path / "class", {"ada/answer.sh": "echo 10"})
    monkeypatch.setattr("callboard.cli.grade.wait_with_progress", lambda *_: course.grade_all(10))
    assert "Score: 10" in feedback_of_ada()
    course.put_final()
    course.call("POST", "schedules", {})
    course.extend("bob", days=2)
    assert whose(course.at(day(12, 12))) == ["ada"]
    course.grade_all(10)

    assert "withheld" in feedback_of_ada()
    assert "Score: 10" in feedback_of_ada("--published")
    course.at(day(14, 13))
    assert "Score: 10" in feedback_of_ada()


def test_work_that_is_still_queued_at_the_close_or_comes_later_is_not_missed(course, hw, good):
    course.policy(closes=None)
    course.put_final()
    course.call("POST", "schedules", {})
    hw.upload("ada")

    assert course.at(day(10, 12)) == []
    course.grade_all(10)
    assert whose(course.at(day(10, 12, 1))) == ["ada"]
    course.grade_all(5)
    hw.graded(good, "bob", score=10)
    assert whose(course.at(day(10, 12, 3))) == ["bob"]


def test_a_regrade_with_the_current_autograder_does_not_undo_the_final_one(course, hw, good):
    first = course.put_final()
    course.call("POST", "schedules", {})
    hw.graded(good, "ada", score=1)
    hw.graded(good, "ada", score=10)
    (own,) = {job["autograder"]["file"]["id"] for job in course.store.jobs.find()}
    course.at(day(13))
    course.grade_all(5)
    mended = course.put_final({**FINAL, "hidden.txt": "mended"})
    assert course.at(day(14)) == []

    hw.regrade()
    assert course.grade_all(5) == {own, first}
    hw.regrade(autograder="current")
    assert course.grade_all(8) == {own, mended}
    course.call("DELETE", "final-autograder")
    hw.regrade(autograder="current")
    assert course.grade_all(8) == {own}


@pytest.mark.parametrize(("counts", "score"), [("latest", None), ("best", 4)])
def test_work_that_the_final_autograder_fails_is_in_error_until_regraded(
    course, hw, good, counts, score
):
    course.policy(counts=counts)
    final = course.put_final()
    course.call("POST", "schedules", {})
    hw.graded(good, "ada", score=5)
    last = hw.graded(good, "ada", score=10)
    run = course.at(day(13))[0]["run"]
    while job := good.claim():
        fails = job["regrade_of"] == last["id"]
        good.report(job, "grader_error") if fails else good.report(job, score=4)

    line = hw.lines()["ada"]
    assert (line["state"], line["score"]) == ("error", score)
    assert "the final autograder gave" in line["detail"]
    assert all(it["changed"] for it in course.call("GET", f"/api/v2/runs/{run}/changes")["items"])

    hw.regrade(statuses=["grader_error"])
    assert course.grade_all(6) == {final}
    assert (hw.lines()["ada"]["state"], hw.scores()["ada"]) == ("graded", 6)


def test_a_regrade_asked_for_while_the_final_one_waits_does_not_undo_it(course, hw, good):
    final = course.put_final()
    course.call("POST", "schedules", {})
    hw.graded(good, "ada", score=10)
    course.at(day(13))

    hw.regrade(autograder="current")
    while job := good.claim():
        good.report(job, score=4 if job["autograder"]["file"]["id"] == final else 10)

    assert hw.scores()["ada"] == 4


def test_a_later_uploads_sandbox_is_not_given_the_final_autograders_results(course, hw, good):
    course.put_final()
    course.call("POST", "schedules", {})
    hw.graded(good, "ada", score=10)
    course.at(day(13))
    good.report(good.claim(), score=4, output="a secret test failed")
    course.extend("ada", days=5)

    hw.upload("ada")

    (previous,) = course.store.jobs.find_one({"state": "queued"})["submission"]["previous"]
    first = unpack(
        course.store.jobs.find_one({"regrade": None, "state": "finished"})["result"]["grade"]
    )
    assert (previous["score"], previous["packed_results"]) == (10, gradescope.packed(first))


def test_a_student_who_comes_back_as_another_drops_meets_the_final_autograder(course, hw, good):
    course.put_final()
    course.call("POST", "schedules", {})
    hw.graded(good, "cy", score=10)
    course.call("PUT", f"{COURSE}/roster", data="ada\nbob\n")
    assert course.at(day(13)) == []

    course.call("PUT", f"{COURSE}/roster", data="ada\ncy\n")

    assert whose(course.at(day(14))) == ["cy"]


def test_a_groups_work_is_graded_once(course, hw, good):
    course.call("PUT", f"{COURSE}/roster", data="id,group\nada,A\nbob,A\n")
    course.policy(groups=True)
    course.call("POST", "schedules", {})
    hw.graded(good, "ada", score=10)

    (job,) = course.at(day(13))

    assert whose([job]) == ["ada", "bob"]


def test_a_class_too_large_for_one_run_is_graded_in_several(course, hw, good, monkeypatch):
    monkeypatch.setattr(scheduled_work, "_RUN_BYTES", 1)
    course.call("POST", "schedules", {})
    for student in ("ada", "bob", "cy"):
        hw.graded(good, student, score=10)

    started = course.at(day(13))

    assert whose(started) == ["ada", "bob", "cy"]
    assert len({job["run"] for job in started}) == 3


def test_a_pipeline_gets_each_students_own_dates_in_the_courses_zone(pipeline):
    pipeline.call("PATCH", COURSE, {"time_zone": "America/Chicago"})
    pipeline.call("POST", f"{COURSE}/roster/drop", {"ids": ["cy"]})
    pipeline.call("POST", f"{COURSE}/roster", {"id": "grace", "role": "ta"})
    pipeline.policy(grace_seconds=600)
    pipeline.call("POST", "schedules", {})
    pipeline.extend("bob", days=1)

    assert pipeline.at(day(12, 12, 9)) == []
    assert variables(pipeline.at(day(12, 12, 10)), "DUE_DATE", "CLOSE_DATE") == [
        ("ada", "2026-01-10 06:00", "2026-01-12 06:00")
    ]
    pipeline.extend("ada", days=3)
    # Control was down for both.
    assert variables(pipeline.at(day(20)), "DUE_DATE") == [
        ("ada", "2026-01-13 06:00"),
        ("bob", "2026-01-11 06:00"),
    ]
    assert pipeline.at(day(21)) == []


def test_a_student_who_takes_anothers_place_after_the_close_is_graded(pipeline):
    pipeline.call("POST", "schedules", {})
    pipeline.at(day(13))

    pipeline.call("PUT", f"{COURSE}/roster", data="ada\nbob\ndee\n")

    assert variables(pipeline.at(day(14))) == [("dee",)]


def test_it_follows_a_close_that_moves(pipeline):
    pipeline.call("POST", "schedules", {})
    pipeline.at(day(12, 11, 59))
    pipeline.policy(closes="2026-01-20")
    assert pipeline.at(day(12, 12)) == []

    pipeline.policy(closes="2026-01-11")
    assert len(pipeline.at(day(12, 12, 2))) == 3
    pipeline.policy(closes="2026-01-10 13:00", late_penalty="10%")
    assert pipeline.at(day(13)) == []
    pipeline.policy(closes="2026-01-15 12:00")
    assert pipeline.at(day(15, 11)) == []
    assert len(pipeline.at(day(15, 12))) == 3


def test_a_set_time_takes_everyone_and_after_the_close_each_extension_again(pipeline):
    pipeline.call("POST", "schedules", {"at": "2026-01-05 09:00"})
    pipeline.call("POST", "schedules", {"at": "2026-01-13 09:00"})
    pipeline.extend("bob", days=5)

    trial = variables(pipeline.at(day(5, 9)), "DUE_DATE")
    pipeline.call("POST", f"{COURSE}/roster", {"id": "dee"})

    assert trial == [(student, "2026-01-05 09:00") for student in ("ada", "bob", "cy")]
    assert pipeline.at(day(12, 13)) == []
    assert dict(variables(pipeline.at(day(13, 9)), "DUE_DATE")) == {
        **dict.fromkeys(("ada", "cy", "dee"), "2026-01-10 12:00"),
        "bob": "2026-01-13 09:00",
    }
    assert variables(pipeline.at(day(17, 12)), "DUE_DATE") == [("bob", "2026-01-15 12:00")]
    assert pipeline.at(day(25)) == []


def test_a_clock_that_steps_back_neither_repeats_a_run_nor_delays_one(pipeline, store, clock):
    def step_to(moment):
        clock.now = moment
        clock_steps.follow(store, clock)

    pipeline.call("POST", "schedules", {})
    pipeline.extend("bob", closes="2026-01-12 13:00")
    assert len(pipeline.at(day(12, 12))) == 2
    step_to(day(12, 12, 30))
    pipeline.at(day(12, 12, 30))

    step_to(day(12, 11))
    pipeline.policy(closes="2026-01-12 10:00")
    pipeline.extend("bob", withdraw=True)

    assert variables(pipeline.at(day(12, 11))) == [("bob",)]
    assert pipeline.at(day(12, 12)) == pipeline.at(day(12, 14)) == []


def test_a_date_that_leaps_ahead_and_is_corrected_starts_nothing(pipeline, store, clock):
    pipeline.call("POST", "schedules", {})
    clock_steps.follow(store, clock)
    right = clock()

    clock.now = day(30)
    clock_steps.follow(store, clock)
    assert pipeline.at(day(30, 0, 5)) == []
    clock.now = right + timedelta(minutes=5)
    clock_steps.follow(store, clock)

    assert len(pipeline.at(day(12, 12))) == 3


def test_a_clock_that_is_an_hour_fast_for_a_moment_starts_nothing_early(pipeline, store, clock):
    pipeline.call("POST", "schedules", {})
    assert pipeline.at(day(12, 11, 30)) == []
    clock_steps.follow(store, clock)

    clock.advance(3600)
    clock_steps.follow(store, clock)
    assert pipeline.at(clock()) == []
    clock.advance(-3600)
    clock_steps.follow(store, clock)

    assert len(pipeline.at(day(12, 12))) == 3


def test_a_control_that_died_before_queueing_the_jobs_starts_no_second_run(
    pipeline, store, clock, monkeypatch
):
    pipeline.call("POST", "schedules", {})
    with monkeypatch.context() as patch:
        patch.setattr(runs.phases, "fill", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            pipeline.at(day(13))

    assert pipeline.at(day(14)) == []
    phases.sweep(store, now=clock())
    assert len(variables(store.jobs.find())) == 3


def test_an_archived_course_and_a_removed_schedule_start_nothing(pipeline):
    added = pipeline.call("POST", "schedules", {})
    assert pipeline.call("POST", "schedules", {})["id"] == added["id"]
    pipeline.call("POST", f"{COURSE}/archive")
    assert pipeline.at(day(13)) == []

    pipeline.call("POST", f"{COURSE}/unarchive")
    pipeline.call("DELETE", f"schedules/{added['id']}")

    assert pipeline.at(day(14)) == []


def test_a_schedule_that_could_not_run_is_refused_with_the_reason(hw):
    def refusal(**body):
        return hw.staff.post(f"{hw.route}/schedules", json=body).json["error"]["message"]

    assert "no deadline" in refusal()
    assert "has passed" in refusal(at="2025-12-30")
    assert "not a time" in refusal(at="Friday")
    hw.staff.put(hw.route, json={"student_pipeline": [STAGE]})
    assert "roster" in refusal(at="2026-02-01")


def test_the_command(course, command, tmp_path):
    write_tree(tmp_path / "final", FINAL)
    command("course", "edit", "cs1", "--time-zone", "Asia/Tokyo")

    added = command("schedule", "add", "cs1", "hw", "--final", "final").stdout.splitlines()[1]

    assert "the close  2026-01-12 21:00 JST" in added
    assert '"final"' in command("assignment", "show", "cs1", "hw").stdout
    command("schedule", "remove", "cs1", "hw", added.split()[0])
    assert "Nothing" in command("schedule", "list", "cs1", "hw").output


def test_controls_that_look_at_once_start_one_run(real_store, clock):
    Board(real_store, clock).assign()
    roster_loading.load(real_store, "cs1", b"ada\nbob\n", now=clock())
    for number in range(5):
        schedules.add(real_store, "cs1", "hw", f"2026-01-02 0{number}:00", by="t", now=clock())

    race(lambda _: scheduled.sweep(real_store, now=day(3)), 8)

    assert real_store.runs.count_documents({}) == 5
    assert real_store.jobs.count_documents({}) == 10
