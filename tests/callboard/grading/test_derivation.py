import dataclasses
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callboard.courses.policy import Penalty, Policy
from callboard.formats.autograders.spec import Counts
from callboard.grading import explanations
from callboard.grading.derivation import Facts, Graded, derive
from callboard.store.records.gradebook import Origin

TEN_PERCENT = Penalty(10, True, "day")


def at(text):
    local = datetime.fromisoformat(f"2026-{text}").replace(tzinfo=ZoneInfo("America/New_York"))
    return local.astimezone(UTC)


DUE = at("02-02 23:59")
USUAL = Policy(due=DUE, late_penalty=TEN_PERCENT)


def work(when, score=100, status="graded", **record):
    job = f"{when}/{score}/{status}"
    record = {
        "origin": Origin.UPLOAD,
        "marked_late": False,
        "due_then": None,
        "sequence": 0,
        **record,
    }
    known = {"job": job, "run": job, "file": {"id": "f"}, "received_at": when, "submitted_at": when}
    return Graded(known | record, job, status, score if status == "graded" else None)


def extension(**granted):
    return {"opens": None, "due": None, "closes": None, "extra_submissions": 0, **granted}


def grade(*submissions, slip_days=0, facts=None, **policy):
    rules = dataclasses.replace(USUAL, **policy)
    return derive([Facts("a", rules, submissions, **(facts or {}))], slip_days)["a"]


def brief(grade):
    return grade.counted.lateness.days, grade.score


@pytest.mark.parametrize(
    ("policy", "submitted", "days_late", "score"),
    [
        ({"grace_seconds": 900}, "02-03 00:14:00", 0, 100),
        ({"grace_seconds": 900}, "02-03 00:14:01", 1, 90),
        ({"due": at("03-07 23:59")}, "03-09 00:29", 1, 90),  # 23.5 hours, as the clocks change
        ({}, "02-03 23:58:59", 1, 90),
        ({}, "02-03 23:59:00", 1, 90),
        ({}, "02-03 23:59:01", 2, 80),
        ({}, "03-03 12:00", 29, 0),
        ({"late_penalty": Penalty(1.5, False, "hour")}, "02-03 02:00", 1, 95.5),
        ({"late_penalty": None}, "02-03 02:00", 1, 100),
    ],
)
def test_lateness_goes_by_elapsed_time(policy, submitted, days_late, score):
    assert brief(grade(work(at(submitted)), **policy)) == (days_late, score)


def test_slip_days_are_spent_in_the_order_of_due_dates_up_to_each_cap():
    a = Facts("z", dataclasses.replace(USUAL, slip_days=2), [work(at("02-05 12:00"))])
    b = Facts("b", dataclasses.replace(USUAL, due=at("02-09 23:59")), [work(at("02-11 12:00"))])

    grades = derive([b, a], 3)

    assert [(*brief(it), it.slip_days_spent) for it in grades.values()] == [(3, 90, 2), (2, 90, 1)]


def test_a_slip_day_covers_24_hours_of_an_hourly_penalty():
    hourly = Penalty(1, True, "hour")
    assert grade(work(at("02-04 02:30")), slip_days=1, late_penalty=hourly).score == 97


def test_an_extension_moves_the_due_date_and_the_close():
    granted = {"extension": extension(due=DUE + timedelta(days=2))}

    found = grade(work(at("02-06 12:00")), closes=at("02-04 23:59"), facts=granted)

    assert (brief(found), found.dates.closes) == ((2, 80), at("02-06 23:59"))


def test_submissions_beyond_the_free_ones_cost_beside_lateness():
    earlier = [work(at(f"02-01 1{n}:00")) for n in range(4)]
    failed = work(at("02-02 10:00"), status="host_error")
    policy = {"free_submissions": 3, "extra_penalty": Penalty(5, False, "submission")}

    assert brief(grade(*earlier, failed, work(at("02-04 12:00"), 80), **policy)) == (2, 54)


def test_the_best_is_chosen_after_penalties():
    on_time, late = work(at("02-01 12:00"), 85), work(at("02-04 12:00"), 100)
    assert grade(on_time, late, counts=Counts.BEST).score == 85
    assert grade(on_time, late).score == 80


def test_adjustments_follow_the_penalty_and_an_override_replaces_all():
    late, adjusted = work(at("02-03 12:00"), 8), {"adjustments": [{"points": 2}, {"points": -0.5}]}
    assert grade(late, facts=adjusted).score == 8.7
    assert grade(late, facts=adjusted | {"override": {"score": 0}}).score == 0


def test_a_penalty_neither_raises_nor_deepens_a_negative_score():
    assert grade(work(at("02-05 12:00"), -3)).score == -3


def test_work_that_an_lms_calls_late_with_no_time_is_as_little_late_as_it_can_be():
    downloaded = {"origin": Origin.DOWNLOAD, "submitted_at": None, "due_then": DUE}
    late = work(at("03-01 12:00"), marked_late=True, **downloaded)
    extended = {"extension": extension(due=DUE + timedelta(hours=1))}

    assert brief(grade(work(at("03-01 12:00"), **downloaded))) == (0, 100)
    assert brief(grade(late, grace_seconds=600)) == (1, 90)
    assert brief(grade(late, due=at("01-02 23:59"))) == (1, 90)
    assert brief(grade(late, due=at("02-09 23:59"))) == (0, 100)
    assert brief(grade(late, facts=extended)) == (0, 100)
    assert [step["text"] for step in explanations.steps(grade(late), UTC)[1:]] == [
        "marked late by the site where it was submitted, which did not say how late",
        "10 off for 1 day at 10%/day",
    ]


TIMES = st.integers(-48, 240).map(lambda hours: DUE + timedelta(hours=hours))
WORKS = st.builds(
    work,
    TIMES,
    st.integers(-5, 100),
    st.sampled_from(["graded"] * 4 + ["grader_error", "cancelled"]),
    marked_late=st.sampled_from([False, False, True]),
)
POLICIES = st.builds(
    Policy,
    due=TIMES,
    grace_seconds=st.sampled_from([0, 900]),
    late_penalty=st.builds(
        Penalty, st.integers(1, 30), st.booleans(), st.sampled_from(["day", "hour"])
    ),
    slip_days=st.none() | st.integers(0, 3),
    free_submissions=st.integers(0, 4),
    extra_penalty=st.none() | st.just(Penalty(5, True, "submission")),
    counts=st.sampled_from(Counts),
)
TERMS = st.tuples(
    *(
        st.builds(
            Facts, st.just(name), POLICIES, st.lists(WORKS, max_size=4, unique_by=lambda it: it.job)
        )
        for name in "abc"
    )
)
QUICKLY = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def scores(term, slip_days):
    return {name: grade.score for name, grade in derive(term, slip_days).items()}


@QUICKLY
@given(TERMS, st.integers(0, 5), TIMES, st.integers(0, 2))
def test_an_extension_never_lowers_any_grade_of_the_term(term, slip_days, due, extra):
    first, *others = term
    granted = dataclasses.replace(first, extension=extension(due=due, extra_submissions=extra))

    before, after = scores(term, slip_days), scores([granted, *others], slip_days)

    assert all(after[name] == score or after[name] > score for name, score in before.items())


def test_an_extension_that_makes_late_work_the_best_takes_no_slip_days_from_later_work():
    policy = dataclasses.replace(USUAL, counts=Counts.BEST)
    a = Facts("a", policy, [work(at("02-01 12:00"), 80), work(at("02-07 12:00"))])
    b = Facts("b", dataclasses.replace(USUAL, due=at("02-09 23:59")), [work(at("02-11 12:00"))])
    extended = dataclasses.replace(a, extension=extension(due=at("02-05 23:59")))

    assert scores([a, b], 2) == {"a": 80, "b": 80}
    assert scores([extended, b], 2) == {"a": 100, "b": 80}


@QUICKLY
@given(TERMS, st.integers(0, 5))
def test_the_order_in_which_facts_are_read_changes_no_grade(term, slip_days):
    backwards = [dataclasses.replace(it, submissions=it.submissions[::-1]) for it in term[::-1]]
    assert scores(backwards, slip_days) == scores(term, slip_days)
