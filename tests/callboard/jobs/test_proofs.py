from dataclasses import replace
from datetime import timedelta

import pytest

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.clock import Step
from callboard.common.errors import NotFound
from callboard.courses import course_files
from callboard.grading import regrades, results, solutions
from callboard.grading.regrade_selection import Selection
from callboard.grading.regrades import RegradeRequest
from callboard.jobs import jobs
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status, Version
from callboard.status import bars
from callboard.store import files
from callboard.upkeep import timers
from tests.support.lab import SEGFAULT, Lab, healthy, without_compiler, without_package
from tests.support.racing import race

STAFF = Viewer(frozenset(["cs1"]), frozenset(["cs1"]))


@pytest.fixture
def lab(store, clock):
    lab = Lab(store, clock)
    lab.put_solution()
    return lab


def test_each_worker_grades_the_solution_once_for_each_version_before_its_first_job(lab):
    lab.staff(a=healthy, b=healthy)
    ids = lab.hand_in(0, 0, 3, 0)
    proof = lab.claim("a")
    assert proof["submission"]["students"][0]["id"] == "solution"
    assert lab.claim("a") is None
    assert lab.heartbeat("a", [proof["lease"]["id"]])["revoked"] == []
    with pytest.raises(NotFound):
        jobs.get(lab.store, proof["_id"], STAFF)
    lab.report(proof)
    lab.settle()
    assert (lab.scores(), lab.proofs) == ([0, 0, 3, 0], ["a", "b"])
    assert {len(lab.tried_on(each)) for each in ids} == {1}

    lab.put_autograder()
    lab.hand_in(1)
    lab.grade("a")
    assert lab.proofs == ["a", "b"]
    lab.put_autograder(timeout=5)
    lab.hand_in(1)
    lab.grade("a")
    assert (lab.proofs, lab.store.jobs.count_documents({})) == (["a", "b", "a"], 6)


def test_a_worker_that_falls_short_gets_other_work_only_and_says_why(lab):
    lab.staff(a=without_compiler, b=without_package, c=healthy)
    ids = lab.hand_in(10, 7)
    lab.grade("a", "b")
    lab.sweep()
    lab.settle()
    assert (lab.scores(), list(map(lab.tried_on, ids))) == ([10, 7], [["c"], ["c"]])
    (bar,) = bars.on_worker(lab.store, lab.worker("a"), STAFF)
    assert "cc: not found" in bar["output"]
    assert "Worker b gets no jobs of cs1/hw: the solution earns only 3 of 10." in lab.attention()
    assert bars.on_worker(lab.store, lab.worker("a"), Viewer(frozenset(["cs1"]))) == []
    lab.submit(assignment="pipeline")
    assert lab.claim("a")["assignment"] == "pipeline"


def test_if_all_fall_short_the_assignment_is_at_fault_until_one_passes(lab):
    lab.staff(a=without_package, b=without_package)
    (job_id,) = lab.hand_in(10)
    lab.settle()
    result = lab.job(job_id)["result"]
    assert (result["status"], result["detail"]) == ("grader_error", solutions.AT_FAULT)
    told = "Assignment cs1/hw can't be graded: on every worker, the solution earns only 3 of 10."
    assert [text for text in lab.attention() if "orker" in text] == [told]
    assert [lab.worker(name)["health"]["failures"] for name in "ab"] == [[], []]

    lab.hosts["b"] = healthy
    lab.settle(10)
    assert lab.scores() == [10]


def test_work_that_no_worker_could_grade_is_graded_when_a_sound_one_joins(lab):
    lab.staff(a=without_package)
    lab.hand_in(10)
    lab.settle()
    assert lab.scores() == [None]

    lab.staff(b=healthy)
    lab.settle()
    assert (lab.scores(), lab.proofs) == ([10], ["a", "b"])


def test_such_work_is_graded_too_if_the_host_is_mended_after_its_bar_ran_out(lab):
    lab.staff(a=without_package)
    lab.hand_in(10)
    lab.settle()
    lab.clock.advance(limits.BAR_HOURS * 3600)
    lab.heartbeat("a", [])
    lab.hosts["a"] = healthy
    lab.settle()
    assert lab.scores() == [10]


def test_a_solution_that_breaks_every_host_ends_its_jobs_and_cools_nobody(lab):
    lab.staff(a=lambda _: Report(Status.HOST_ERROR, detail="no such device"))
    (job_id,) = lab.hand_in(10)
    for seconds in (0, 10):
        lab.settle(seconds)
        assert lab.job(job_id)["result"] is None
    lab.settle(20)
    assert lab.job(job_id)["result"]["detail"] == solutions.AT_FAULT
    assert lab.worker("a")["status"] == "active"


def test_a_proof_that_is_lost_is_made_again(lab):
    lab.staff(a=healthy)
    lab.hand_in(10)
    lab.claim("a")
    lab.wait(40)
    lab.staff(a=healthy)
    lab.settle(30)
    assert lab.scores() == [10]


def test_a_retest_does_not_wait_for_the_time_before_the_clock_stepped_back(lab):
    lab.staff(a=without_compiler)
    lab.hand_in(10)
    lab.grade()
    timers.move(lab.store, Step(timedelta(hours=-1), lab.clock.advance(-3600)))
    lab.grade()
    assert lab.proofs == ["a", "a"]


def test_a_crash_is_the_students_zero_and_is_explained_without_the_log(lab):
    lab.staff(a=healthy)
    malformed = replace(SEGFAULT, detail="no score in results.json: it is not JSON")
    crashed, _ = lab.hand_in(SEGFAULT, malformed)
    lab.settle()
    assert lab.scores() == [0, None]
    told = results.feedback_of(lab.store, crashed, STAFF, published=False, now=lab.clock())
    assert "a segmentation fault" in told["output"]
    assert "test_secret" not in str(told)


def test_without_a_solution_a_crash_has_no_score_and_is_explained_too(lab):
    solutions.put(lab.store, "cs1", "hw", None, now=lab.clock())
    lab.staff(a=healthy)
    (crashed,) = lab.hand_in(SEGFAULT)
    lab.settle()
    told = results.feedback_of(lab.store, crashed, STAFF, published=False, now=lab.clock())
    assert (told["status"], told["score"], lab.proofs) == ("grader_error", None, [])
    assert "a segmentation fault" in told["output"]


def test_a_replaced_solution_is_kept_for_the_jobs_that_have_it(lab):
    (job_id,) = lab.hand_in(10)
    solutions.put(lab.store, "cs1", "hw", None, now=lab.clock())
    course_files.remove_unused(lab.store, now=lab.clock.advance(2 * 86_400))
    assert files.get(lab.store, lab.job(job_id)["autograder"]["solution"]["id"])


def test_of_slots_that_claim_at_once_one_gets_the_proof_and_none_a_job(real_store, clock):
    lab = Lab(real_store, clock)
    lab.put_solution()
    lab.staff(a=healthy)
    ids = lab.hand_in(*[10] * 8)
    (proof,) = filter(None, race(lambda _: lab.claim("a"), 8))
    assert (proof["run"], list(map(lab.tried_on, ids))) == ("", [[]] * 8)


def test_once_staff_mend_an_assignment_its_work_is_graded_and_nothing_blames_it(lab):
    lab.earned["solution"] = 4
    lab.staff(a=healthy, b=healthy)
    lab.hand_in(10, 7)
    lab.settle()
    assert any("can't be graded" in text for text in lab.attention())

    solutions.put(lab.store, "cs1", "hw", None, now=lab.clock())
    assert not any("can't be graded" in text for text in lab.attention())
    assert bars.soundness(lab.store, "cs1", "hw")["bars"] == []
    lab.settle()
    assert lab.scores() == [None, None]  # staff may be about to grade the class themselves
    lab.settle(60)
    assert (lab.scores(), lab.store.runs.count_documents({})) == ([10, 7], 2)


def test_a_score_is_not_regraded_with_an_autograder_that_staff_did_not_ask_for(lab):
    lab.staff(a=healthy)
    lab.hand_in(7)
    lab.settle()
    lab.earned["solution"] = 4
    lab.put_autograder(timeout=5)
    request = RegradeRequest(Selection(course="cs1", assignment="hw"), Version.CURRENT)
    regrades.start(lab.store, request, STAFF, now=lab.clock.advance(1))
    lab.settle()

    lab.put_autograder(timeout=6)
    lab.settle(60)
    assert (lab.scores(), lab.store.runs.count_documents({})) == ([7], 2)


def test_a_bar_on_a_replaced_version_is_shown_while_a_job_waits_for_that_version(lab):
    lab.staff(a=without_compiler, b=healthy)
    lab.hand_in(10)
    lab.grade("a")
    lab.put_autograder(timeout=5)
    assert len(bars.in_fleet(lab.store, STAFF)) == 1
    lab.grade("b")
    assert bars.in_fleet(lab.store, STAFF) == []
