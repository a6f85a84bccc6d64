"""The LMS comes to hold each grade as its student may see it, whatever changes it."""

import json
from datetime import timedelta

import pytest

from callboard.common import retries
from callboard.common.errors import Unavailable
from callboard.grading import own_grades
from callboard.lti import reconciling, turns
from tests.support.classes import reported_test
from tests.support.dashboard import Visitor

either_lms = pytest.mark.parametrize("kind", ["canvas", "moodle"])


@pytest.fixture
def course(school):
    """With the assignment `hw`, on which ada has 7. Nobody has opened its link."""
    school.assign("hw")
    school.choose("hw")
    school.call("POST", "/lti/roster", {})
    school.hand_in("ada", "hw", 7)
    return school


def override(course, score, student="ada"):
    body = {"student": student, "score": score, "reason": "appeal"}
    course.call("POST", "/assignments/hw/overrides", body)


def synced(course, name="hw", student="ada", seconds=61):
    course.sync(seconds)
    return course.lms.grade(student, name)


def not_arrived(course):
    return [(it["student"], it["error"]) for it in course.call("GET", "/lti/scores")["items"]]


def attention(course):
    concerns = course.call("GET", "/api/v2/status")["attention"]
    return [it["text"] for it in concerns if it["subject"] == "lms"]


@either_lms
def test_each_kind_of_change_is_sent_and_nothing_else(course, lms):
    assert synced(course) == 7
    course.hand_in("ada", "hw", 8)
    assert synced(course) == 8
    course.call("POST", "/api/v2/regrades", {"course": "cs1", "assignment": "hw"})
    while job := course.worker.claim():
        course.worker.report(job, score=9)
    assert synced(course) == 9
    course.call("PATCH", "/assignments/hw/policy", {"due": "2025-12-31", "late_penalty": "2/day"})
    assert synced(course) == 7
    course.call("POST", "/assignments/hw/extensions", {"student": "ada", "days": 3})
    assert synced(course) == 9
    course.call(
        "POST", "/assignments/hw/adjustments", {"student": "ada", "points": -20, "reason": "r"}
    )
    assert synced(course) == 0
    override(course, 11)
    assert synced(course) == 11

    course.sync(7200)

    assert [it["scoreGiven"] for it in lms.scores] == [7, 8, 9, 7, 9, 0, 11]


def test_a_result_that_is_dated_long_before_an_earlier_one_is_noticed(course):
    """As after a step back of the clock."""
    ahead = course.clock() + timedelta(minutes=30)
    course.store.jobs.update_many({}, {"$set": {"finished_at": ahead}})
    assert synced(course) == 7
    course.call("POST", "/api/v2/regrades", {"course": "cs1", "assignment": "hw"})
    while job := course.worker.claim():
        course.worker.report(job, score=9)
    assert synced(course) == 9


def test_slip_days_spent_on_another_assignment_change_this_ones_grade(course):
    course.call("PATCH", "", {"slip_days": 2})
    course.call("PATCH", "/assignments/hw/policy", {"due": "2025-12-31", "late_penalty": "1/day"})
    course.assign("earlier", due="2025-12-30", late_penalty="1/day")
    assert synced(course) == 7
    course.hand_in("ada", "earlier", 10)
    assert synced(course) == 6


@either_lms
def test_a_held_grade_is_sent_once_published_and_taken_back_when_that_is_undone(course, lms):
    course.hand_in("bo", "hw", 5, tests=[reported_test("secret", "hidden")])
    assert synced(course, student="bo") is None
    assert lms.users["bo"].sub not in [it["userId"] for it in lms.scores]
    course.call("POST", "/assignments/hw/publish", {"published": True})
    assert synced(course, student="bo") == 5
    course.call("POST", "/assignments/hw/publish", {"published": False})
    assert synced(course, student="bo") is None


def test_a_grade_is_sent_when_the_last_extension_has_run_out(course):
    course.call("PATCH", "/assignments/hw/policy", {"due": "2026-01-01T00:10"})
    course.call("POST", "/assignments/hw/extensions", {"student": "ada", "due": "2026-01-01T00:20"})
    course.hand_in("bo", "hw", 5, tests=[reported_test("later", "after_due_date")])
    assert synced(course, student="bo", seconds=900) is None
    assert synced(course, student="bo", seconds=600) == 5


def test_a_student_who_is_not_linked_is_shown_to_staff_and_sent_once_they_are(course, lms):
    course.call("POST", "/roster", {"id": "cy"})
    course.hand_in("cy", "hw", 4)
    course.sync()
    assert course.call("GET", "/lti")["unlinked_ids"] == ["cy"]
    assert attention(course) == [
        "The LMS of cs1: no grade is sent for 1 student with no account linked."
    ]

    lms.enrol("cy")
    course.launch("cy")

    assert synced(course, student="cy") == 4
    assert attention(course) == []


def test_a_column_is_known_from_a_launch_scaled_by_the_lms_and_forgotten_once_deleted(course, lms):
    custom = {"callboard_assignment": "hw"}
    lms.add_link({"title": "by hand", "custom": custom, "lineItem": {"scoreMaximum": 100}})
    assert synced(course, "by hand") is None
    course.launch("ada", "by hand")
    assert synced(course, "by hand") == 70

    lms.columns.clear()
    course.sync(301)

    assert course.call("GET", "/lti")["ties"][0]["assignments"] == []
    assert course.store.lti_scores.count_documents({}) == 0


def test_nothing_is_derived_while_nothing_changes(course, monkeypatch):
    course.assign("other")
    course.sync()
    course.hand_in("ada", "other", 1)
    monkeypatch.delattr(own_grades, "of_students")
    course.lms.calls.clear()
    course.sync()
    assert course.lms.calls == []


def test_a_result_that_is_stored_after_a_later_one_is_noticed(course):
    query = {"student": "bo", "filename": "answer.sh"}
    course.call("POST", "/assignments/hw/submissions", query_string=query, data="echo 5")
    slow = course.worker.claim()
    course.sync()
    course.worker.report(slow, score=5)
    first = course.store.jobs.find_one({"result.score": 7})["finished_at"]
    earlier = {"$set": {"finished_at": first - timedelta(seconds=1)}}
    course.store.jobs.update_one({"_id": slow["id"]}, earlier)
    assert synced(course, student="bo") == 5


def test_a_long_derivation_keeps_its_lease(course, monkeypatch):
    derive, due = own_grades.of_students, []

    def slowly(*arguments, **options):
        due.extend(turns.sweep(course.store, now=course.clock.advance(40)))
        return derive(*arguments, **options)

    monkeypatch.setattr(reconciling, "_STUDENTS_AT_ONCE", 1)
    monkeypatch.setattr(own_grades, "of_students", slowly)
    assert (synced(course), due) == (7, [])


def test_a_step_of_the_clock_during_a_turn_does_not_put_off_the_next(course, monkeypatch):
    derive = own_grades.of_students

    def stepping(*args, **options):
        monkeypatch.setattr(own_grades, "of_students", derive)
        course.clock.advance(3600)
        return derive(*args, **options)

    monkeypatch.setattr(own_grades, "of_students", stepping)
    assert synced(course) == 7
    override(course, 9)

    assert synced(course, seconds=300) == 9


def test_a_change_that_leaves_no_mark_is_found_within_the_hour(course):
    course.sync()
    course.store.jobs.update_many({}, {"$set": {"result.score": 3}})
    assert synced(course, seconds=3600) == 3


def test_an_lms_that_is_down_is_tried_ever_less_and_then_gets_only_the_last_grade(course, lms):
    course.sync()
    lms.down = True
    for score in (1, 2, 3):
        override(course, score)
        override(course, score, "bo")
        course.call("POST", "/assignments/hw/publish", {"published": True})
        course.sync()
    assert attention(course) == ["The LMS of cs1: 2 grades did not arrive: the LMS answered 503."]
    lms.calls.clear()
    for _ in range(60):
        course.sync(20)
    assert 3 <= lms.calls.count("scores") <= 8

    lms.down = False
    course.sync(300)

    assert [it["scoreGiven"] for it in lms.scores] == [7, 3, 3]
    assert (not_arrived(course), attention(course)) == ([], [])


@pytest.mark.parametrize(("kind", "status"), [("canvas", 422), ("moodle", 400)])
def test_a_refused_grade_holds_up_no_other_is_shown_and_can_be_resent(course, lms, status, command):
    lms.users["ada"].status = "Inactive"
    course.hand_in("bo", "hw", 5)
    assert synced(course, student="bo") == 5
    why = f'the LMS answered {status}: {{"message": "Not a student of the course"}}'
    assert not_arrived(course) == [("ada", why)]
    assert why in command("lti", "scores", "cs1").output
    assert "1 arrived, 0 waiting, 1 failing" in command("lti", "show", "cs1").output
    visitor = Visitor(course.app)
    visitor.sign_in(course.token)
    assert "Not a student of the course" in visitor.text("/courses/cs1/lti", "#scores")
    assert visitor.page("/").select_one(".concerns a[href='/courses/cs1/lti']")

    lms.users["ada"].status = "Active"
    assert "1 grade will be" in command("lti", "resend", "cs1").output
    assert synced(course, seconds=0) == 7

    lms.cells.clear()
    visitor.post("/courses/cs1/lti/resend", everything="true", assignment="")
    assert synced(course, student="bo", seconds=0) == 5
    listed = json.loads(command("lti", "scores", "cs1", "--all", "--json").stdout)
    assert [(it["points"]["score"], it["state"]) for it in listed] == [
        (7, "arrived"),
        (5, "arrived"),
    ]


@either_lms
def test_changes_within_one_second_or_after_the_clock_went_back_all_arrive(course):
    course.sync()
    for score, step in [(1, 0), (2, 0), (3, -600)]:
        course.clock.advance(step)
        override(course, score)
        course.call("POST", "/lti/resend", {})
        assert synced(course, seconds=0) == score


@either_lms
def test_a_try_that_is_overtaken_neither_lands_nor_counts(course, lms):
    """Its control froze on the way, and another took the tie over."""

    class Frozen:
        def __init__(self, store, tie):
            self._real = turns.over_http(store, tie)
            self.line_items = self._real.line_items

        def post(self, *score):
            override(course, 9)
            assert synced(course) == 9
            self._real.post(*score)

    course.sync(connect=Frozen)

    assert lms.calls.count("scores") == 2
    assert (lms.grade("ada", "hw"), not_arrived(course)) == (9, [])


def test_an_old_grade_stored_by_a_turn_that_lost_its_lease_is_put_right(course, monkeypatch):
    derive = reconciling.own_grades.of_students

    def freeze(*arguments, **options):
        stale = derive(*arguments, **options)
        monkeypatch.setattr(own_grades, "of_students", derive)
        override(course, 9)
        assert synced(course) == 9
        return stale

    monkeypatch.setattr(own_grades, "of_students", freeze)
    course.sync()

    assert synced(course) == 9


@either_lms
def test_a_grade_that_arrived_without_our_hearing_of_it_is_not_refused_for_ever(course, lms):
    def deaf(store, tie):
        real = turns.over_http(store, tie)
        post = real.post

        def lose_answer(*score):
            post(*score)
            raise Unavailable("no answer")

        real.post = lose_answer
        return real

    course.sync(connect=deaf)
    assert not_arrived(course) == [("ada", "no answer")]
    assert (synced(course), not_arrived(course)) == (7, [])


def test_a_token_that_the_lms_has_revoked_is_replaced(course, lms):
    course.sync()
    override(course, 8)
    lms.instead["scores"] = lambda: ("", 401)
    course.sync()
    lms.instead, before = {}, lms.calls.count("token")
    assert (synced(course), lms.calls.count("token")) == (8, before + 1)


def test_pauses_double_up_to_an_hour():
    assert [retries.pause(tries, 3600) for tries in (1, 2, 10**6)] == [
        timedelta(seconds=each) for each in (2, 4, 3600)
    ]


def test_a_drop_stops_the_tries_and_deleting_leaves_nothing(course, lms):
    course.hand_in("bo", "hw", 5)
    lms.users["ada"].status = "Inactive"
    course.sync()
    course.call("POST", "/roster/drop", {"ids": ["ada"]})
    course.sync()
    assert (not_arrived(course), course.store.lti_scores.distinct("student")) == ([], ["bo"])

    course.call("DELETE", "/roster?person=bo&confirm=bo")
    assert course.store.lti_scores.count_documents({}) == 0
    course.call("DELETE", "/assignments/hw?confirm=hw")
    assert course.store.lti_columns.count_documents({}) == 0
    course.call("DELETE", "?confirm=cs1")
    assert course.store.lti_ties.count_documents({}) == 0


@either_lms
def test_a_link_that_is_pointed_at_other_work_leaves_none_of_the_old_grades(course, lms):
    course.assign("lab")
    course.hand_in("bo", "lab", 5)
    assert synced(course) == 7

    lms.links["hw"]["custom"]["callboard_assignment"] = "lab"
    course.launch("prof", "hw")

    assert (synced(course), lms.grade("bo", "hw"), not_arrived(course)) == (None, 5, [])


def test_a_student_who_changed_sections_is_no_longer_sent_to_the_old_one(course, lms):
    course.tie("c2")
    lms.users["ada"].contexts = ["c2"]
    course.sync()
    assert [student for student, _ in not_arrived(course)] == ["ada"]

    course.call("POST", "/lti/roster", {})
    course.sync()

    assert (not_arrived(course), attention(course)) == ([], [])
    assert "ada" in course.roster()


def test_a_new_key_signs_at_once_and_the_old_is_withdrawn(course, lms, command):
    def published():
        return course.app.test_client().get("/lti/jwks").json

    old = published()
    command("lti", "replace-key")
    assert {it["kid"] for it in published()["keys"]}.isdisjoint(it["kid"] for it in old["keys"])

    lms.get_registration_by_params().set_tool_key_set(published())
    assert synced(course) == 7
