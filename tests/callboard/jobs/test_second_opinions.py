import io

import pytest

from callboard.access.viewers import OPERATOR, Viewer
from callboard.blame import standings
from callboard.common import limits
from callboard.courses import course_files, course_settings, roster_loading
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import blank_submission
from callboard.grading import grades, regrades, reviews, student_work, submitting
from callboard.grading.regrade_selection import Selection
from callboard.grading.regrades import RegradeRequest
from callboard.jobs import cancelling, jobs, queue
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status, Version
from callboard.upkeep import worker_lifecycle
from tests.support.grading import FAILED
from tests.support.lab import SEGFAULT, Lab, healthy, without_compiler, without_package
from tests.support.profiling import profiled
from tests.support.racing import race

NEEDS_SETUP = {"run_autograder": "#!/bin/sh\n", "setup.sh": "adduser student\n"}


@pytest.fixture
def lab(store, clock):
    return Lab(store, clock)


def barred(lab):
    return [name for name in lab.hosts if standings.of(lab.worker(name))["bars"]]


@pytest.mark.parametrize("broken", [without_compiler, without_package, lambda _: SEGFAULT])
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_broken_worker_is_found_out_and_everyone_gets_what_they_earned(lab, broken, order):
    lab.staff(**{name: {"a": broken, "b": healthy}[name] for name in order})
    lab.hand_in(7, 10, 0, 8, 10, 5)
    lab.settle()

    assert lab.scores() == [7, 10, 0, 8, 10, 5]
    assert barred(lab) == ["a"]
    assert [lab.worker(name)["health"]["failures"] for name in "ab"] == [[], []]


def test_one_result_counts_and_staff_alone_see_both_scores(lab):
    lab.staff(a=without_compiler, b=healthy)
    (job_id,) = lab.hand_in(10)
    lab.grade("a")
    assert lab.job(job_id)["result"] is None
    front_end = Viewer(frozenset(["cs1"]))
    assert "doubt" not in jobs.get(lab.store, job_id, front_end)
    lab.grade("b")

    job = lab.job(job_id)
    assert [(each["worker"], each["score"]) for each in job["attempts"]] == [("a", 0), ("b", 10)]
    assert (job["result"]["worker"], job["result"]["score"]) == ("b", 10)
    assert {each["score"] for each in jobs.get(lab.store, job_id, front_end)["attempts"]} == {None}
    told = f"Worker a gets no jobs of cs1/hw: it gave 0 where b gave 10, in job {job_id}."
    assert lab.attention() == [told]
    assert lab.attention(Viewer(frozenset(["cs2"]), frozenset(["cs2"]))) == []


def test_a_lower_second_opinion_does_not_replace_the_first(lab):
    lab.staff(a=healthy, b=without_package)
    (job_id,) = lab.hand_in(7)
    lab.grade()
    assert (lab.tried_on(job_id), lab.scores(), barred(lab)) == (["a", "b"], [7], ["b"])


def test_what_a_barred_worker_gave_earlier_is_regraded(lab):
    lab.staff(a=without_package, b=healthy)
    lab.hand_in(9, 8, 7)
    lab.grade("a")
    assert lab.scores() == [None, 3, 3]
    lab.settle()
    assert lab.scores() == [9, 8, 7]
    assert lab.store.runs.count_documents({"regrade": True}) == 1


def test_the_bar_lasts_until_the_worker_passes_again(lab):
    lab.staff(a=without_compiler, b=healthy)
    lab.hand_in(10)
    lab.settle()
    lab.settle(10)
    assert (lab.proofs, barred(lab)) == (["a"], ["a"])
    (waiting,) = lab.hand_in(6)
    assert lab.claim("a") is None

    lab.hosts["a"] = healthy
    lab.wait(10, beating="ab")
    assert lab.heartbeat("a")["work_waiting"]
    lab.grade("a")
    assert (barred(lab), lab.tried_on(waiting), lab.scores()) == ([], ["a"], [10, 6])


def test_a_job_says_so_when_only_a_barred_worker_is_left(lab):
    lab.staff(a=without_compiler, b=healthy)
    lab.hand_in(10)
    lab.settle()
    lab.wait(40, beating="a")
    (job_id,) = lab.hand_in(10)
    assert "fallen short" in queue.waiting_for(lab.store, lab.job(job_id))


def test_two_workers_broken_alike_do_not_outvote_a_third(lab):
    lab.staff(a=without_compiler, b=without_compiler, c=healthy)
    (job_id,) = lab.hand_in(10)
    lab.settle()
    assert (lab.tried_on(job_id), lab.scores(), barred(lab)) == (["a", "b", "c"], [10], ["a", "b"])


def test_beating_a_zero_does_not_prove_partial_credit_right(lab):
    lab.staff(a=without_compiler, b=without_package, c=healthy)
    lab.hand_in(8)
    lab.settle()
    assert (lab.scores(), barred(lab)) == ([8], ["a", "b"])


def test_a_proven_worker_is_asked_before_an_unproven_one(lab):
    lab.staff(c=healthy)
    lab.hand_in(10)
    lab.grade()
    lab.staff(a=without_compiler, b=without_compiler)
    (job_id,) = lab.hand_in(4)
    lab.grade("a", "b")
    lab.grade("c")
    assert lab.tried_on(job_id) == ["a", "c"]


def test_zeros_that_nobody_could_check_are_regraded_once_a_sound_worker_comes(lab):
    lab.staff(a=without_compiler)
    lab.hand_in(10, 0)
    lab.settle()
    assert lab.scores() == [0, 0]
    lab.staff(b=healthy)
    lab.hand_in(10)
    lab.grade("b")
    lab.settle()
    assert (lab.scores(), barred(lab)) == ([10, 0, 10], ["a"])


def test_a_review_does_not_undo_a_regrade_with_a_newer_autograder(lab):
    lab.staff(a=without_compiler)
    lab.hand_in(10)
    lab.grade()
    lab.staff(b=healthy)
    lab.hand_in(10)
    lab.grade("b")
    lab.put_autograder(timeout=5)
    request = RegradeRequest(Selection(course="cs1", assignment="hw"), Version.CURRENT)
    regrades.start(lab.store, request, OPERATOR, now=lab.clock())
    lab.sweep()
    lab.grade("b")
    lab.settle()
    assert lab.store.runs.count_documents({"regrade": True}) == 1
    assert lab.store.jobs.count_documents({"unconfirmed": {"$exists": True}}) == 0


def test_a_fleet_of_one_grades_each_job_once(lab):
    lab.staff(a=healthy)
    lab.join("serves-models", abilities=["bubblewrap", "files"], slots=0)
    ids = lab.hand_in(0, 0, 4, 0)
    lab.settle()
    assert (lab.scores(), list(map(lab.tried_on, ids))) == ([0, 0, 4, 0], [["a"]] * 4)
    assert lab.store.runs.count_documents({}) == 1


def test_honest_zeros_bar_nobody_and_a_healthy_class_costs_few_attempts_however_large(lab):
    lab.staff(a=healthy, b=healthy, c=healthy, d=healthy)
    earned = [0, 0, 0, *[7, 0, 9, 4] * 10]
    ids = lab.hand_in(*earned)
    lab.settle()
    assert (lab.scores(), barred(lab), lab.store.runs.count_documents({})) == (earned, [], 1)
    assert sum(len(lab.tried_on(each)) - 1 for each in ids) <= 20  # 2% of a class of 1,000
    assert {len(lab.tried_on(each)) for each in ids[20:]} == {1}


@pytest.mark.parametrize("mishap", ["dies", "is drained", "fails"])
def test_no_job_waits_for_an_opinion_that_cannot_come(lab, mishap):
    lab.staff(a=healthy, b=lambda _: Report(Status.HOST_ERROR))
    (job_id,) = lab.hand_in(0)
    lab.grade("a")
    if mishap == "is drained":
        worker_lifecycle.drain(lab.store, "b", 0, now=lab.clock())
    elif mishap == "fails":
        lab.grade("b")
    lab.wait(40 if mishap == "dies" else 1, beating="a")
    job = lab.job(job_id)
    assert (job["result"]["score"], job["result"]["worker"], "doubt" in job) == (0, "a", False)
    assert lab.run(job["run"])["state"] == "complete"


def test_a_job_in_doubt_can_be_cancelled(lab):
    lab.staff(a=healthy, b=healthy)
    (job_id,) = lab.hand_in(0)
    lab.grade("a")
    cancelling.cancel_job(lab.store, lab.job(job_id), "staff", now=lab.clock())
    assert lab.job(job_id)["result"]["status"] == "cancelled"
    assert "doubt" not in lab.job(job_id)


@pytest.mark.parametrize("report", [FAILED, SEGFAULT])
def test_a_pipeline_gets_no_second_run(lab, report):
    lab.staff(a=healthy, b=healthy)
    run_id = lab.submit(assignment="pipeline")
    lab.finish(lab.claim("a"), report)
    assert lab.run(run_id)["state"] == "complete"


def test_zeros_are_held_while_a_skipped_setup_may_be_why(lab):
    lab.put_autograder(NEEDS_SETUP)
    lab.staff(a=healthy)
    lab.hand_in(0)
    lab.settle()
    (line,) = grades.current(lab.store, "cs1", "hw")
    assert (line["status"], line["score"]) == ("grader_error", None)
    assert "name a Docker image" in line["detail"]

    lab.hand_in(5, 0)
    lab.settle()
    assert lab.scores() == [0, 5, 0]


def test_a_proven_workers_job_costs_the_database_what_a_pipelines_does(real_store, clock):
    lab = Lab(real_store, clock)
    lab.staff(a=healthy, b=healthy)
    lab.hand_in(10, 0, 0)
    lab.report(lab.claim("a"))
    with profiled(real_store) as autograded:
        lab.report(lab.claim("a"))
    lab.grade("a")
    real_store.db["system.profile"].drop()
    lab.submit(2, assignment="pipeline")
    with profiled(real_store) as plain:
        lab.finish(lab.claim("a"))
    assert [(it["op"], it["ns"]) for it in autograded] == [(it["op"], it["ns"]) for it in plain]


def test_slots_that_race_each_other_and_the_sweeps_leave_the_earned_scores(real_store, clock):
    lab = Lab(real_store, clock)
    lab.staff(a=without_compiler, b=without_compiler, c=healthy)
    earned = [10, 0, 10, 10] * 6
    lab.hand_in(*earned)
    race(lambda n: lab.sweep() if n > 8 else lab.grade("abc"[n % 3]), 11)
    lab.hand_in(10)
    lab.grade("c")
    race(lambda _: lab.sweep(), 4)
    lab.settle()
    assert lab.scores() == [*earned, 10]


def test_zeros_from_before_a_worker_was_mended_are_regraded(lab):
    lab.staff(a=without_compiler)
    lab.hand_in(10, 0, 6)
    lab.settle()
    lab.settle(seconds=limits.CONFIRM_SECONDS + 10)
    assert lab.scores() == [0, 0, 0]

    lab.hosts["a"] = healthy
    lab.hand_in(8)
    lab.settle()

    assert lab.scores() == [10, 0, 6, 8]


def test_held_zeros_are_graded_again_once_staff_have_mended_the_autograder(lab):
    lab.put_autograder(NEEDS_SETUP)
    lab.staff(a=without_compiler)
    lab.hand_in(10, 0)
    lab.settle()
    assert lab.scores() == [None, None]

    lab.put_autograder()
    lab.hosts["a"] = healthy
    lab.settle(60)
    assert lab.scores() == [10, 0]


def zeros_to_review(lab, students):
    lab.staff(a=without_compiler)
    lab.hand_in(*[10] * students)
    lab.grade()
    lab.wait(limits.CONFIRM_SECONDS + 1, beating="a")
    lab.hosts["a"] = healthy
    lab.hand_in(10)
    lab.grade()


def test_a_review_too_large_for_one_run_is_made_in_several(lab, monkeypatch):
    zeros_to_review(lab, 6)
    first = lab.store.runs.find_one({"sizes.student": 6})
    monkeypatch.setattr(limits, "RUN_SUBMISSIONS_BYTES", len(first["roster"]) // 2)
    lab.settle()
    lab.settle()
    assert lab.scores() == [10] * 7


def test_a_review_that_is_refused_does_not_end_the_sweep_and_is_made_later(lab):
    zeros_to_review(lab, 1)
    lab.store.assignments.update_many({}, {"$set": {"deleting": True}})
    assert reviews.sweep(lab.store, now=lab.clock()) == []

    lab.store.assignments.update_many({}, {"$unset": {"deleting": True}})
    lab.settle()
    assert lab.scores() == [10, 10]


def test_a_zero_that_is_regraded_uses_one_submission_and_a_held_one_none(lab):
    def used():
        standing = student_work.standing(lab.store, "cs1", "hw", "ada", now=lab.clock())
        return standing["allowance"].used

    lab.put_autograder(NEEDS_SETUP)
    lab.staff(a=without_compiler)
    lab.earned["ada"] = 10
    uploads = {"answer.sh": io.BytesIO(b"echo 10")}
    submitting.submit_one(lab.store, "cs1", "hw", Student("ada"), uploads, None, now=lab.clock())
    lab.settle()
    assert (lab.scores(), used()) == ([None], 0)

    lab.staff(b=healthy)
    lab.hand_in(10)
    lab.settle()
    assert (lab.scores(), used()) == ([10, 10], 1)


def test_a_review_does_not_undo_a_regrade_made_under_the_id_that_a_roster_gave(lab):
    def grade_download():
        work = blank_submission([Student("ADA")]) | {"file": file, "source": "ADA.zip"}
        submitting.submit_class(lab.store, "cs1", "hw", [work], None, now=lab.clock.advance(1))
        lab.grade()

    file = course_files.put(lab.store, "cs1", [b"zip"], 3, now=lab.clock())
    lab.staff(a=healthy)
    lab.earned |= {"ADA": 0, "ada": 9}
    grade_download()
    lab.wait(limits.CONFIRM_SECONDS + 1, beating="a")
    lab.hand_in(10)
    lab.grade()
    roster_loading.load(lab.store, "cs1", b"ada\n", keep=False, now=lab.clock())
    lab.put_autograder(timeout=5)
    grade_download()

    lab.clock.advance(1)
    lab.settle()
    assert lab.scores()[0] == 9


def test_an_archived_course_is_not_regraded_until_it_is_opened_again(lab):
    lab.staff(a=without_compiler)
    lab.hand_in(10)
    lab.settle()
    lab.staff(b=healthy)
    lab.hand_in(10)
    lab.grade("b")
    course_settings.archive(lab.store, "cs1", now=lab.clock())
    lab.settle()
    assert lab.scores() == [0, 10]
    assert not reviews.is_due(lab.store, "cs1", "hw")

    course_settings.unarchive(lab.store, "cs1")
    lab.settle()
    assert lab.scores() == [10, 10]
