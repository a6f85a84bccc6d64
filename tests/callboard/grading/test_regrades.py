import pytest

from callboard.access import tokens
from callboard.common.documents import unpack
from callboard.jobs import phases
from callboard.protocol.scopes import Scope
from tests.support.api import client_with
from tests.support.classes import SHELL_AUTOGRADER
from tests.support.grading import FAILED, STAGE


def changes(hw, run):
    found = hw.staff.get(f"/api/v2/runs/{run['id']}/changes").json["items"]
    return [
        (it["students"], it["before"]["score"], (it["after"] or {}).get("score"), it["changed"])
        for it in found
    ]


def selected(hw, **selection):
    return [it["students"][0] for it in hw.regrade("regrades/preview", **selection)["items"]]


def test_what_a_worker_touched_is_regraded_elsewhere_and_the_changes_are_shown(hw, good, bad):
    hw.graded(bad, "ada", score=0)
    hw.graded(good, "bob", score=7)
    hw.graded(bad, "cy", score=3)

    run = hw.regrade(workers=["bad"], course=None, assignment=None)
    assert bad.claim() is None
    good.report(good.claim(), score=9)
    assert changes(hw, run) == [(["ada"], 0, 9, True), (["cy"], 3, None, False)]
    good.report(good.claim(), score=3)

    assert changes(hw, run) == [(["ada"], 0, 9, True), (["cy"], 3, 3, False)]
    assert hw.scores() == {"ada": 9, "bob": 7, "cy": 3}
    assert hw.regrade(workers=["bad"])["error"]["code"] == "conflict"


def test_a_regrade_with_only_the_suspect_left_waits_and_says_why(hw, bad):
    hw.graded(bad, score=0)
    run = hw.regrade(workers=["bad"])
    job = hw.staff.get(f"/api/v2/jobs/{phases.job_id(run['id'], 'student', 0)}").json
    assert job["waiting_for"] == "it is a regrade that needs a worker other than bad"
    assert job["expected_wait"] is None


def test_a_regrade_that_its_one_other_worker_fails_goes_back_to_that_worker(hw, store, good, bad):
    hw.graded(bad, score=0)
    run = hw.regrade(workers=["bad"])
    good.report(good.claim(), "host_error")
    job = store.jobs.find_one({"run": run["id"]})
    assert (job["state"], job["barred"], job.get("avoid")) == ("queued", ["bad"], None)


def test_a_selection_matches_every_kind_of_filter_and_any_value_of_each(hw, good, bad):
    first = hw.graded(bad, "ada", "timed_out", score=0)
    hw.graded(bad, "bob", score=1)
    hw.graded(good, "cy", "grader_error")
    hw.upload("still-waiting")

    assert selected(hw) == ["ada", "bob", "cy"]
    assert selected(hw, runs=[first["run"]]) == ["ada"]
    assert selected(hw, students=["bob", "cy"]) == ["bob", "cy"]
    assert selected(hw, statuses=["timed_out", "grader_error"]) == ["ada", "cy"]
    assert selected(hw, statuses=["graded"], workers=["bad"]) == ["bob"]


def test_each_job_keeps_its_own_autograder_unless_the_current_one_is_asked_for(hw, good):
    hashes = []
    for student in ("ada", "bob", None):
        hw.put_autograder({**SHELL_AUTOGRADER, "version": str(student)})
        config = hw.staff.get(hw.route).json["config"]
        hashes.append(config["autograder"]["file"]["sha256"])
        if student:
            hw.graded(good, student, score=1)

    def regraded_with(autograder):
        hw.regrade(autograder=autograder)
        claimed = [good.claim(), good.claim()]
        for job in claimed:
            good.report(job, score=2)
        return [job["autograder"]["file"]["sha256"] for job in claimed]

    assert regraded_with("same") == hashes[:2]
    assert regraded_with("same") == hashes[:2]
    assert regraded_with("current") == [hashes[2]] * 2
    assert regraded_with("same") == [hashes[2]] * 2


@pytest.mark.parametrize("ending", ["grader_error", "cancelled"])
def test_a_regrade_that_ends_in_an_error_replaces_no_score_and_can_be_tried_again(hw, good, ending):
    hw.graded(good, score=8)
    run = hw.regrade()
    good.report(good.claim(), ending)

    assert hw.scores() == {"ada": 8}
    assert changes(hw, run) == [(["ada"], 8, None, False)]
    assert selected(hw, statuses=[ending]) == ["ada"]


def test_of_two_regrades_the_later_request_counts_whichever_finishes_last(hw, good):
    hw.graded(good, score=1)
    hw.regrade()
    hw.regrade()
    earlier, later = good.claim(), good.claim()
    good.report(later, score=3)
    good.report(earlier, score=2)
    assert hw.scores() == {"ada": 3}


def test_an_older_submission_never_replaces_a_newer_one(hw, good):
    older, _ = hw.upload(), hw.upload()
    first, second = good.claim(), good.claim()
    good.report(second, score=4)
    good.report(first, score=9)
    assert hw.scores() == {"ada": 4}

    hw.regrade(runs=[older["run"]])
    good.report(good.claim(), score=10)

    assert hw.scores() == {"ada": 4}
    assert len(hw.staff.get(f"{hw.route}/submissions?student=ada").json["items"]) == 3


def test_the_best_submission_counts_if_the_assignment_says_so_as_regraded(hw, good, bad):
    hw.put_autograder(counts="best")
    hw.graded(bad, score=10)
    hw.graded(good, score=6)
    hw.graded(good, score=4)
    hw.graded(good, status="grader_error")
    assert hw.scores() == {"ada": 10}

    hw.regrade(workers=["bad"])
    good.report(good.claim(), score=2)

    assert hw.scores() == {"ada": 6}


def test_a_cancelled_submission_takes_no_grade_away(hw, good):
    hw.graded(good, score=6)
    hw.staff.post(f"/api/v2/runs/{hw.upload()['run']}/cancel")
    assert hw.scores() == {"ada": 6}


def test_lateness_goes_by_receipt_however_late_the_work_is_graded(hw, clock, good):
    hw.put_autograder(due="2026-01-01T00:00:30+00:00")
    hw.upload("ada")
    clock.advance(60)
    good.report(good.claim(), score=1)
    hw.graded(good, "bob", score=1)
    hw.regrade(autograder="current")
    for _ in range(2):
        good.report(good.claim(), score=2)
    late = {student: (line["score"], line["late"]) for student, line in hw.lines().items()}
    assert late == {"ada": (2, False), "bob": (2, True)}


def test_a_regrade_is_not_one_of_the_students_tries(hw, good):
    first = hw.graded(good, score=1)
    hw.regrade()
    again = good.claim()
    good.report(again, score=5)
    hw.upload()

    assert (again["regrade_of"], again["submission"]["previous"]) == (first["id"], [])
    assert [each["score"] for each in good.claim()["submission"]["previous"]] == [5]


def test_every_unknown_name_is_in_the_error_and_nothing_is_stored(hw, store, good):
    run_id = hw.graded(good, score=1)["run"]
    error = hw.regrade(
        runs=[run_id, "no-run"], students=["ada", "eve", "zed"], workers=["good", "ghost"]
    )["error"]
    assert error["message"] == (
        "there is no run 'no-run'; there is no worker 'ghost'; "
        "the selection has no finished job of student 'eve', 'zed'; nothing was regraded"
    )
    assert [each.count_documents({}) for each in (store.runs, store.jobs)] == [1, 1]
    assert store.audit.find_one({"action": "run.regrade"}) is None


def test_a_request_sent_again_gives_the_same_run_even_once_it_has_finished(hw, good, bad):
    hw.graded(bad, score=0)
    run = hw.regrade(workers=["bad"], idempotency_key="once")
    good.report(good.claim(), score=9)
    assert hw.regrade(workers=["bad"], idempotency_key="once")["id"] == run["id"]
    assert hw.regrade(idempotency_key="once")["error"]["code"] == "conflict"


def test_another_courses_staff_reach_none_of_it(hw, app, store, clock, good):
    job = hw.graded(good, score=1)
    tokens.grant(store, "other", Scope.ADMIN, "cs2", now=clock())
    other = client_with(app, "other")
    selections = [{"runs": [job["run"]]}, {"workers": ["good"]}, {"course": "cs1"}]
    replies = [other.post("/api/v2/regrades", json=each) for each in selections]
    replies += [other.get(f"/api/v2/jobs/{job['id']}/{part}") for part in ("evidence", "recipe")]
    assert [reply.status_code for reply in replies] == [404, 404, 403, 404, 404]


def test_a_selection_across_assignments_is_refused_with_their_names(board, operator):
    board.join("a")
    for assignment in ("hw1", "hw2"):
        board.submit(assignment=assignment)
        board.finish(board.claim("a"))
    refused = operator.post("/api/v2/regrades", json={"workers": ["a"]})
    narrowed = operator.post("/api/v2/regrades", json={"workers": ["a"], "assignment": "hw2"})
    assert "spans 'cs1/hw1', 'cs1/hw2'" in refused.json["error"]["message"]
    assert narrowed.json["assignment"] == "hw2"


def test_a_pipelines_job_is_regraded_by_its_variable_between_its_pre_and_post_jobs(board, operator):
    board.assign(pre_processing_pipeline=[STAGE], post_processing_pipeline=[STAGE])
    board.join("a")
    run_id = board.submit([{"NETID": "ada"}, {"NETID": "bob"}], pre_processing_env={"DUE": "noon"})
    while job := board.claim("a"):
        board.finish(job, *[FAILED] * (job["phase"] == "student"))

    selection = {"runs": [run_id], "students": ["NETID=bob"]}
    regrade = operator.post("/api/v2/regrades", json=selection).json
    ran = []
    while job := board.claim("a"):
        env = unpack(job["stages"])[0]["env"]
        ran.append((job["phase"], env.get("DUE"), env.get("NETID")))
        board.finish(job)

    assert ran == [("pre", "noon", None), ("student", None, "bob"), ("post", None, None)]
    (change,) = operator.get(f"/api/v2/runs/{regrade['id']}/changes").json["items"]
    assert (change["before"]["success"], change["changed"]) == (False, True)
