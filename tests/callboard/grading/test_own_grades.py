"""What a student, and so an LMS, is told of a grade."""

import io

import pytest

from callboard.access.viewers import Viewer
from callboard.courses import roster_loading, students
from callboard.grading import own_grades, own_submissions, own_work
from tests.support.classes import reported_test

ADA = Viewer(own=frozenset({("cs1", "ada")}))
HELD = [reported_test("secret", "hidden")]


@pytest.fixture
def ada(hw, store, clock, good):
    roster_loading.load(store, "cs1", b"netid\nada\nbo\n", now=clock())

    class Ada:
        def scores(self, score, tests=()):
            clock.advance(1)
            files = {"answer.sh": io.BytesIO(b"echo 1")}
            sent = own_submissions.hand_in(store, ADA, "cs1", "hw", files, now=clock()).value
            good.report(good.claim(), score=score, tests=list(tests))
            return sent

        def view(self):
            view = own_work.assignment(store, ADA, "cs1", "hw", now=clock())
            her = [students.find(store, "cs1", "ada")]
            (listed,) = own_work.course(store, ADA, "cs1", now=clock())["assignments"]
            assert own_grades.of_students(store, "cs1", "hw", her, now=clock()) == [view["grade"]]
            assert listed["grade"] == view["grade"]
            return view

        def everything(self):
            ids = [each["id"] for each in self.view()["submissions"]]
            return [self.view(), *(own_submissions.get(store, ADA, it, now=clock()) for it in ids)]

    return Ada()


def edit(hw, **policy):
    assert hw.staff.patch(f"{hw.route}/policy", json=policy).status_code == 200


def publish(hw):
    assert hw.staff.post(f"{hw.route}/publish", json={}).status_code == 200


def test_a_grade_with_nothing_hidden_is_shown_with_its_steps(ada, hw):
    edit(hw, due="2000-01-01", late_penalty="0.0001/day")
    ada.scores(9)
    latest = ada.scores(8)

    grade = ada.view()["grade"]

    assert (grade["withheld"], grade["submission"]) == (False, latest)
    assert grade["score"] == hw.scores()["ada"] < 8
    assert grade["why"] == "Your latest submission counts."
    assert grade["steps"][0] == "the latest of 2 submissions scored 8"


def test_a_hidden_total_shows_nowhere_until_it_is_published(ada, hw):
    edit(hw, due="2000-01-01", late_penalty="0.001%/day")
    ada.scores(7.125, HELD)
    adjustment = {"student": "ada", "points": 1, "reason": "between us"}
    assert hw.staff.post(f"{hw.route}/adjustments", json=adjustment).status_code == 201

    grade, told = ada.view()["grade"], repr(ada.everything())

    assert (grade["withheld"], grade["score"]) == (True, None)
    assert [step[-4:] for step in grade["steps"]] == ["late"]
    assert "7.125" not in told
    assert "secret" not in told
    publish(hw)
    assert ada.view()["grade"]["score"] == hw.scores()["ada"]
    assert ada.view()["grade"]["steps"][-1] == "staff adjusted it by +1"
    assert "secret" not in repr(ada.everything())
    assert "between us" not in repr(ada.everything())


@pytest.mark.parametrize("scores", [(3, 9), (9, 3)])
def test_which_is_the_best_is_withheld_with_the_scores(ada, hw, scores):
    edit(hw, counts="best")
    sent = [ada.scores(scores[0]), ada.scores(scores[1], HELD)]

    view = ada.view()

    assert [view["grade"][it] for it in ("withheld", "score", "submission")] == [True, None, None]
    assert [each["counts"] for each in view["submissions"]] == [None, None]
    assert [each["score"] for each in view["submissions"]] == [None, scores[0]]
    publish(hw)
    assert ada.view()["grade"]["submission"] == sent[scores.index(9)]


@pytest.mark.parametrize(("tests", "shown"), [([], 5), (HELD, None), (None, None)])
def test_an_override_shows_when_the_score_that_it_replaces_does(ada, hw, tests, shown):
    if tests is not None:
        ada.scores(2, tests)
    hw.override(5, reason="copied from bo")

    assert ada.view()["grade"]["score"] == shown
    publish(hw)
    assert ada.view()["grade"]["score"] == 5
    assert "copied" not in repr(ada.everything())
