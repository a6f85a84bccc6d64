"""What students' pages say in each state, read without a browser."""

import io
from datetime import timedelta

import pytest
from bs4 import BeautifulSoup

from tests.support.classes import reported_test
from tests.support.dashboard import Visitor
from web.student import command_lines

HW = "/me/cs1/hw"
ROSTER = b"netid,name\nada,<b>Ada</b>\nbo,Bo\n"


class Student(Visitor):
    def send(self, content=b"echo 1", key="k", **headers):
        form = {"csrf": self.csrf("/me"), "key": key, "file": (io.BytesIO(content), "answer.sh")}
        return self.http.post(HW, data=form, headers=headers)


@pytest.fixture
def ada(app, hw):
    assert hw.staff.put("/api/v2/courses/cs1/roster", data=ROSTER).status_code == 200
    hers = {"scope": "student", "course": "cs1", "student": "ada"}
    ada = Student(app)
    ada.sign_in(hw.staff.post("/api/v2/tokens", json=hers).json["token"])
    return ada


@pytest.fixture
def edit(hw, clock):
    def edit_policy(**policy):
        """A date is given in days from now."""
        for name in policy.keys() & {"opens", "due", "closes"}:
            policy[name] = (clock() + timedelta(days=policy[name])).isoformat()
        assert hw.staff.patch(f"{hw.route}/policy", json=policy).status_code == 200

    return edit_policy


def refusal(reply):
    return " ".join(BeautifulSoup(reply.text, "html.parser").select_one("#refusal").text.split())


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ({}, "hw No due date To do"),
        ({"due": 1, "max_submissions": 3}, "3 submissions left To do"),
        ({"per_day": 1}, "1 submission left today To do"),
        ({"per_day": 2, "max_submissions": 5}, "5 submissions left, 2 of them today To do"),
        ({"due": -1}, "UTC Overdue"),
        ({"due": -0.001, "closes": -0.001, "grace_seconds": 600}, "UTC To do"),
        ({"due": -2, "closes": -1, "max_submissions": 3}, "UTC Missed"),
    ],
)
def test_the_list_says_where_an_assignment_stands(ada, edit, policy, said):
    edit(**policy)
    assert ada.text("/me", ".rows li").endswith(said)
    assert ada.text("/me", ".who") == "<b>Ada</b>"


def test_a_form_that_is_sent_twice_is_one_submission_even_after_the_close(ada, edit, clock):
    edit(due=1, closes=1)
    first = ada.send()
    clock.advance(2 * 86_400)
    assert (first.status_code, ada.send().location) == (303, first.location)
    assert len(ada.page(HW).select("#history li")) == 1
    assert "it closed at" in refusal(ada.send(key="other"))


def test_a_large_form_is_taken_too(ada):
    assert "97.66 KiB" in ada.text(ada.send(b"#" * 100_000).location, ".files")


def test_an_empty_upload_says_so_beside_the_form(ada):
    reply = ada.send(b"")
    assert (reply.status_code, 'id="upload"' in reply.text) == (400, True)
    assert refusal(reply) == (
        "Nothing was handed in. The submission is empty: check that you have saved your work."
    )


def test_a_place_in_the_queue_counts_from_one(ada, hw):
    hw.upload("bo")
    assert ada.text(ada.send().location, "#outlook") == "It is number 2 in the queue."


def test_a_hidden_test_and_its_total_are_on_no_page_until_published(ada, hw, good):
    receipt = ada.send().location
    tests = [reported_test("open"), reported_test("secret", "hidden", "the answer")]
    good.report(good.claim(), score=7.25, tests=tests)
    for path in ("/me", HW, receipt):
        assert not any(it in ada.http.get(path).text for it in ("7.25", "secret", "the answer"))
    assert "not shown until the staff release it" in ada.text(receipt, "#outlook")

    hw.staff.post(f"{hw.route}/publish", json={"published": True})
    assert all("7.25" in ada.text(path) for path in ("/me", HW, receipt))
    assert "secret" not in ada.text(receipt)


def test_a_tests_name_may_break_between_its_words_and_stays_text(ada, good):
    receipt = ada.send().location
    good.report(good.claim(), score=1, tests=[reported_test("<i>.test_adds")])
    assert "<h3>&lt;i&gt;.<wbr>test_<wbr>adds</h3>" in ada.http.get(receipt).text
    assert not ada.page(receipt).select("#in-full")


def test_late_work_is_warned_of_and_its_penalty_explained(ada, edit, good):
    edit(due=-1.5, late_penalty="10%/day")
    assert "what you hand in now is late" in ada.text(HW, "#late")
    receipt = ada.send().location
    good.report(good.claim(), score=10)
    assert "2 days late Counts 8 / out of 10 It scored 10 before" in ada.text(receipt, "#result")
    assert "2 off for 2 days at 10%/day" in ada.text(HW, "#grade")
    edit(due=-0.001)
    assert ada.text(receipt, ".marks .warn") == "Late"


def test_a_failure_of_the_autograder_is_not_shown_as_a_zero(ada, edit, good):
    edit(max_submissions=1)
    receipt = ada.send().location
    good.report(good.claim(), "grader_error")
    assert "This is not a zero" in ada.text(receipt, "#result")
    assert "Hand in again 1 submission left" in ada.text(receipt, "#result")


def test_a_form_from_an_ended_session_is_told_so_and_a_page_leads_to_signing_in(ada, store):
    form = {"csrf": ada.csrf("/me"), "key": "k", "file": (io.BytesIO(b"echo 1"), "answer.sh")}
    store.sessions.delete_many({})
    reply = ada.http.post(HW, data=form)
    assert (reply.status_code, refusal(reply)[:22]) == (401, "Nothing was handed in.")
    assert ada.http.get(HW).location == f"/sign-in?to={HW}"


def test_a_dropped_student_is_told_why(ada, hw):
    hw.staff.post("/api/v2/courses/cs1/roster/drop", json={"ids": ["ada"]})
    reply = ada.http.get(HW)
    assert (reply.status_code, refusal(reply)) == (401, "You are no longer on the course's roster.")


@pytest.mark.parametrize("files", [[], ["main.c", "src/"]])
def test_curl_is_given_a_zip_where_it_could_not_send_the_files(files):
    assert " -F file=@submission.zip " in command_lines.curl("cs1", "hw", files)
