"""A course's pages, as a browser without scripts would use them."""

import io

import pytest

from callboard.common import limits
from tests.support.classes import SHELL_AUTOGRADER, unzipped, zipped
from tests.support.grading import STAGE

CS1 = "/courses/cs1"
HW = f"{CS1}/assignments/hw"
ADA = f"{CS1}/student?student=ada&assignment=hw"
MARKUP = "<img src=x onerror=alert(1)>"
CANVAS = (
    "Student,ID,SIS User ID,SIS Login ID,Section,Lab 1 (71),Lab 2 (72)\n"
    "    Points Possible,,,,,10,20\n"
    '"King, Ada",1,11,ada,A,,\n"Roy, Bob",2,12,bob,B,,\n'
)


def file(content, name="file.csv"):
    return io.BytesIO(content if isinstance(content, bytes) else content.encode()), name


def form_of(visitor, path, selector):
    """A function that posts the form as it is now, with some fields changed."""
    form = visitor.page(path).select_one(selector)
    inputs = form.select("input:not([type=file], [type=radio])")
    fields = {each["name"]: each.get("value", "") for each in inputs}
    for menu in form.select("select"):
        fields[menu["name"]] = (menu.select_one("[selected]") or menu.option)["value"]
    return lambda **changes: visitor.http.post(form.get("action", path), data=fields | changes)


def uploaded(visitor, path, content, name="file.csv"):
    reply = visitor.post(path, file=file(content, name))
    assert reply.status_code == 303, reply.text
    return reply.location


def load(visitor, roster):
    preview = uploaded(visitor, f"{CS1}/roster/files", roster)
    assert form_of(visitor, preview, "main form")().status_code == 303


def check(hw, worker, *scores):
    for score in scores:
        worker.report(worker.claim(), score=score)
    return hw.staff.get(f"{hw.route}/check").json


def test_an_upload_needs_the_forms_own_value_and_stores_nothing_without(hw, staff, store):
    before = store.files.count_documents({})
    for fields in ({}, {"csrf": "another's"}):
        reply = staff.http.post(f"{CS1}/roster/files", data={**fields, "file": file(CANVAS)})
        assert reply.status_code == 403
    assert store.files.count_documents({}) == before


@pytest.mark.parametrize(
    "path", [f"{CS1}/roster/files", f"{HW}/downloads", f"{HW}/lms", f"{HW}/autograder"]
)
def test_an_upload_with_no_file_chosen_says_so(hw, staff, path):
    reply = staff.post(path, file=file("", ""))
    assert reply.status_code == 400
    assert "Choose" in reply.text


def test_only_a_forms_files_may_be_large(hw, staff, monkeypatch):
    monkeypatch.setattr(limits, "FORM_TEXT_BYTES", 200 * limits.KIB)
    large = "x" * (limits.FORM_TEXT_BYTES + 1)
    assert staff.post(f"{HW}/lms", file=file(CANVAS), more=large).status_code == 413
    assert staff.post(f"{HW}/lms", file=file(large)).status_code == 303


def test_a_pipeline_and_an_assignment_with_no_autograder_have_pages_too(hw, staff):
    hw.staff.put("/api/v2/courses/cs1/assignments/old", json={"student_pipeline": [STAGE]})
    setup = staff.post(f"{CS1}/assignments", name="new").location
    assert "No autograder yet" in staff.text(setup)
    assert "until you upload an autograder" in staff.text(f"{CS1}/assignments/new")
    assert "This is a pipeline" in staff.text(f"{CS1}/assignments/old")
    assert "It takes no submissions" in staff.text(f"{CS1}/assignments/old/setup")
    assert staff.rows(CS1) == ["hw", "new", "old"]


def test_a_wrong_time_zone_makes_no_course(boss, store):
    assert boss.post("/courses", name="cs9", time_zone="Mars").status_code == 400
    assert store.courses.count_documents({}) == 0


def test_a_roster_is_loaded_as_it_was_previewed_or_not_at_all(hw, staff):
    load(staff, "id\nada\nbob\n")
    preview = uploaded(staff, f"{CS1}/roster/files", "id\nada\ncy\n")
    assert staff.text(preview, "#changes tbody") == "bob Dropped cy Added"
    assert staff.text(f"{preview}?keep=1", "#changes tbody") == "cy Added"
    stale = form_of(staff, preview, "main form")
    staff.post(f"{CS1}/roster", id="dee")

    assert stale().status_code == 409
    assert staff.rows(f"{CS1}/roster") == ["ada", "bob", "dee"]
    fresh = form_of(staff, preview, "main form")
    assert [fresh().status_code, fresh().status_code] == [303, 303]
    assert staff.rows(f"{CS1}/roster") == ["ada", "cy"]
    assert staff.rows(f"{CS1}/roster?dropped=1") == ["bob", "dee"]


def test_editing_a_person_can_clear_a_field_but_adding_them_again_does_not(hw, staff):
    page = staff.post(f"{CS1}/roster", id="a/b?c", name=MARKUP, section="A", group="G").location
    staff.post(f"{CS1}/roster", id="A/B?C", name="", section="")
    assert staff.text(page, ".head p") == "a/b?c · A · G"
    form_of(staff, page, "#ask-edit")(group="")
    assert staff.text(page, ".head p") == "a/b?c · A"
    for path in (page, f"{CS1}/roster", f"{CS1}/gradebook", HW):
        assert MARKUP in staff.text(path)
        assert not staff.page(path).select("main img")


def test_the_policys_form_changes_only_what_its_reader_changed(hw, staff):
    policy = f"{hw.route}/policy"
    hw.staff.patch(policy, json={"due": "2026-03-01T23:59:30", "max_submissions": 3})
    save = form_of(staff, f"{HW}/setup", "#policy form")
    hw.staff.patch(policy, json={"counts": "best"})

    assert save(grace_minutes="15", max_submissions="", groups="True").status_code == 303

    now = hw.staff.get(policy).json
    assert (now["grace_seconds"], now["max_submissions"], now["groups"]) == (900, None, True)
    assert (now["counts"], now["due"]) == ("best", "2026-03-01T23:59:30+00:00")
    assert "is not a penalty" in save(late_penalty="lots").text


def test_a_check_judges_both_trials_and_is_nobodys_work(hw, staff, good, store):
    loose = [file(text, name) for name, text in SHELL_AUTOGRADER.items()]
    staff.post(f"{HW}/autograder", autograder=loose, solution=file("echo 10", "answer.sh"))
    assert staff.post(f"{HW}/check").status_code == 303
    assert store.runs.count_documents({}) == 1
    assert check(hw, good)["is_sound"] is None

    found = check(hw, good, 8, 1)

    assert found["is_sound"] is False
    assert [it["problem"] for it in found["trials"]] == [
        "earns only 8 of 10",
        "earns 1; is a solution left in the autograder?",
    ]
    assert hw.lines() == {}
    assert "nothing to regrade" in str(hw.regrade())
    staff.post(f"{HW}/check")
    assert check(hw, good, 10, 0)["is_sound"] is True
    staff.post(f"{HW}/final-autograder", file=file(zipped(SHELL_AUTOGRADER), "final.zip"))
    assert check(hw, good)["is_sound"] is True
    hw.put_autograder(max_score=20)
    assert hw.staff.get(f"{hw.route}/check").status_code == 404


def test_a_download_is_graded_once_and_as_it_was_reviewed(hw, staff, store):
    load(staff, "id\nada\n")
    work = zipped({"ada/answer.sh": "echo 1", "Bob/answer.sh": "echo 2"})
    review = uploaded(staff, f"{HW}/downloads", work, "all.zip")
    assert "1 submission will not be graded" in staff.text(review)
    stale = form_of(staff, review, "main form")
    staff.post(f"{CS1}/roster", id="Bob")

    assert stale().status_code == 409
    grade = form_of(staff, review, "main form")
    assert [grade().status_code, grade().status_code] == [303, 303]
    assert store.runs.count_documents({}) == 1
    assert staff.text(HW, "#grades .tabs") == "All 2 Graded 0 Pending 2 Error 0 Missing 0"
    form_of(staff, review, "main form")()  # the same files again, which are regraded
    assert all(staff.page(f"/runs/{run['_id']}") for run in store.runs.find())


def test_an_assignments_page_tells_who_is_graded_pending_in_error_or_missing(hw, staff, good):
    load(staff, "id\nada\nbob\ncy\ndee\n")
    hw.graded(good, "ada", score=7)
    hw.graded(good, "bob", "grader_error")
    hw.upload("cy")
    states = ("graded", "error", "pending", "missing")
    assert [staff.rows(f"{HW}?state={it}") for it in states] == [["ada"], ["bob"], ["cy"], ["dee"]]
    assert staff.page(HW).main.has_attr("data-live")
    assert "Nobody is selected" in form_of(staff, HW, "#ask-regrade")(who="selected").text


def test_an_adjustment_is_made_once_and_only_to_the_grade_that_was_seen(hw, staff, good):
    hw.graded(good, score=5)
    adjust = form_of(staff, ADA, "#ask-adjust-hw")
    override = form_of(staff, ADA, "#ask-override-hw")

    assert [adjust(points="2", reason="tidy").status_code for _ in range(2)] == [303, 303]
    assert override(points="1", reason="copied").status_code == 409
    assert hw.scores() == {"ada": 7}
    form_of(staff, ADA, "#ask-override-hw")(points="0", reason="copied")
    assert hw.scores() == {"ada": 0}
    withdraw = form_of(staff, ADA, "#ask-unoverride-hw")
    assert [withdraw(reason="cleared").status_code for _ in range(2)] == [303, 303]
    assert hw.scores() == {"ada": 7}


def test_a_students_page_has_every_submission_and_takes_one_after_the_close(hw, staff, good, clock):
    first = hw.graded(good, score=5)
    hw.staff.patch(f"{hw.route}/policy", json={"closes": "2020-01-01"})
    clock.advance(1)
    hand_in = form_of(staff, ADA, "#ask-hand-in-hw")
    for _ in range(2):
        assert hand_in(file=file("echo 9", "answer.sh")).status_code == 303
    good.report(good.claim(), score=9)

    newest, oldest = staff.page(ADA).select("tbody tr")
    assert ("Counts" in newest.text, "Counts" in oldest.text) == (True, False)
    content = staff.http.get(newest.find("a", string="Download")["href"]).data
    assert unzipped(io.BytesIO(content)) == {"answer.sh": b"echo 9"}
    said = staff.text(f"/jobs/{first['id']}", "#superseded-1")
    assert "another submission does, and the grade is 9" in said


def test_a_gradebooks_column_is_asked_for_and_another_maximum_is_warned_of(hw, staff, good):
    hw.graded(good, score=7)
    review = uploaded(staff, f"{HW}/lms", CANVAS)
    assert "Which column is hw?" in staff.text(review)
    assert not staff.page(review).select("#download")

    chosen = f"{review}?column=Lab 2 (72)"

    assert "worth 20, but the autograder's maximum is 10" in staff.text(chosen)
    filled = staff.http.get(staff.page(chosen).select_one("#download")["href"]).text.splitlines()
    assert (filled[0][-10:], filled[2:]) == ("Lab 2 (72)", ['"King, Ada",1,11,ada,A,7'])


def test_a_score_out_of_another_maximum_than_its_columns_says_so(hw, staff, good):
    hw.graded(good, "ada", score=7)
    hw.put_autograder(max_score=20)
    hw.graded(good, "bo", score=15)

    cells = staff.page(f"{CS1}/gradebook").select("table a[href*=hw]")
    shown = [" ".join(link.parent.text.split()) for link in cells]
    assert shown == ["hw / 20", "7 / 10", "15"]


def test_grading_is_scheduled_and_the_schedule_removed(hw, staff):
    setup = f"{HW}/setup"
    assert "no deadline" in form_of(staff, setup, "#ask-schedule")().text
    form_of(staff, setup, "#ask-schedule")(at="2030-01-02T09:00")
    assert "2030-01-02 09:00 UTC" in staff.text(setup, "#schedules tbody")
    form_of(staff, setup, "#schedules tbody form")()
    assert hw.staff.get(f"{hw.route}/schedules").json["items"] == []


def test_an_archived_course_is_read_and_offers_no_change(hw, staff, good):
    hw.graded(good, score=7)
    staff.post(f"{CS1}/archive")
    for path in (CS1, f"{CS1}/roster", HW, f"{HW}/setup", ADA):
        assert {it.text for it in staff.page(path).select("main [popovertarget]")} <= {
            *("Fill LMS gradebook", "Go back")
        }
    everything = unzipped(io.BytesIO(staff.http.get(f"{CS1}/submissions.zip?counted=1").data))
    assert set(everything) == {"hw/ada.zip", "submissions.csv"}


def test_deleting_takes_the_name_typed_again(hw, staff, good):
    for student in ("ada", "bob"):
        hw.graded(good, student, score=7)
    delete = form_of(staff, f"{CS1}/delete?person=ada", "main form")
    assert delete(confirm="bob").status_code == 400
    assert delete(confirm="ada").status_code == 303
    assert hw.scores() == {"bob": 7}
    assert "Submissions 1" in staff.text(f"{CS1}/delete?assignment=hw", "#contents")
    form_of(staff, f"{CS1}/delete?assignment=hw", "main form")(confirm="hw")
    assert "No assignments yet" in staff.text(CS1)
    staff.page(f"{CS1}/delete", 403)
