"""The tips that a schedule takes."""

from datetime import UTC, datetime, timedelta

import pytest

from callboard.common.messages import FilesDue, LookupDue
from callboard.grading import scheduled, scheduled_work
from callboard.grading.git import fetching
from callboard.jobs import jobs
from tests.support.classes import SHELL_AUTOGRADER, zipped
from tests.support.racing import race

DUE = datetime(2026, 1, 10, 12, tzinfo=UTC)
CLOSE = DUE + timedelta(days=2)
ROSTER = "/api/v2/courses/cs1/roster"


def work(text):
    return {"answer.sh": text}


@pytest.fixture
def course(course):
    course.call("POST", "schedules", {})
    return course


def only(course, *students):
    course.call("POST", f"{ROSTER}/drop", {"ids": sorted({"ada", "bob", "cy"} - set(students))})


def test_each_tip_is_taken_at_its_students_own_deadline_and_once(course, host):
    only(course, "ada", "bob")
    course.policy(grace_seconds=600, max_submissions=1)
    course.call("POST", "extensions", {"student": "bob", "days": 1})
    grace = timedelta(minutes=10)
    in_time = {name: host.push(name, work("1")) for name in ("ada", "bob", "cy")}
    course.reach(DUE)
    assert course.fetches() == []

    course.reach(DUE + grace)
    later = {name: host.push(name, work("2")) for name in ("ada", "bob")}
    for days in (1, 2):
        course.reach(DUE + grace + timedelta(days=days))

    assert (course.commits("ada"), course.commits("bob")) == ([in_time["ada"]], [later["bob"]])
    assert len(course.fetches()) == 2
    (submission,) = course.standing("bob")["submissions"]
    assert (submission["origin"], submission["late"], submission["uses_quota"]) == (
        "deadline",
        False,
        False,
    )
    assert course.concerns() == []


def test_a_backlog_of_files_gives_no_more_time_and_a_force_push_changes_nothing(course, host):
    only(course, "ada")
    in_time = host.push("ada", work("1"))
    course.reach(DUE, LookupDue)
    host.push("ada", work("2"), force=True, date=int(DUE.timestamp()) - 3600)
    course.clock.advance(3600)
    course.work(FilesDue)
    host.collect_garbage("ada")

    assert (course.commits(), course.files(), course.concerns()) == ([in_time], work("1"), [])


def test_no_files_are_fetched_until_every_tip_has_been_looked_up(course, host, store):
    host.push("ada", work("1"))
    course.reach(DUE, FilesDue)
    next(fetching.look_up(store, store.fetches.find_one({"key": "ada"})["_id"], course.clock))
    assert {type(it) for it in fetching.sweep(store, now=course.clock())} == {LookupDue}
    course.work(LookupDue)
    assert {type(it) for it in fetching.sweep(store, now=course.clock())} == {FilesDue}


def test_a_commit_that_a_force_push_has_destroyed_is_reported_and_staff_decide(course, host):
    only(course, "ada")
    in_time = host.push("ada", work("1"))
    course.reach(DUE, LookupDue)
    forced = host.push("ada", work("2"), force=True)
    host.collect_garbage("ada")
    course.clock.advance(3600)
    for _ in range(2):
        course.work()
        (fetch,) = course.fetches(attention=True)
        assert (fetch["state"], fetch["commit"], course.commits()) == ("refused", in_time, [])
        assert "force-push" in fetch["problem"]
        course.call("POST", "fetches/retry", {})
    course.work()

    course.call("POST", "fetches/retry", {"id": fetch["id"], "current_tip": True})
    course.work()
    assert (course.commits(), course.fetches()[0]["fixed_late"]) == ([forced], True)


def test_after_controls_outage_the_tip_is_on_time_and_shown_to_staff(course, host):
    only(course, "ada")
    course.policy(closes="2026-01-12 12:00", late_penalty="10%/day")
    host.push("ada", work("1"))
    course.reach(CLOSE + timedelta(hours=1))
    course.clock.advance(5)
    course.work()

    assert [it["late"] for it in course.standing()["submissions"]] == [False]
    (fetch,) = course.fetches(attention=True)
    assert (fetch["asked_at"], fetch["fixed_late"]) == (DUE.isoformat(), True)


def test_a_late_lookup_does_not_backdate_a_commit_that_was_handed_in_late(course, host, clock):
    only(course, "ada")
    clock.now = DUE + timedelta(hours=1)
    commit = host.push("ada", work("1"))
    course.hand_in()
    course.reach(clock())
    assert course.commits() == [commit]
    assert [it["state"] for it in course.fetches(attention=True)] == ["skipped"]


def test_a_students_own_choice_stands_unless_they_push_again(course, host):
    chosen = {name: host.push(name, work("1")) for name in ("ada", "bob", "cy")}
    host.push("bob", work("broken"))
    for name, commit in chosen.items():
        course.hand_in(name, commit)
    newer = host.push("cy", work("2"))

    course.reach(DUE)

    assert [course.commits(name) for name in chosen] == [
        [chosen["ada"]],
        [chosen["bob"]],
        [chosen["cy"], newer],
    ]
    assert course.concerns() == []


def test_a_choice_that_was_looked_up_late_is_not_replaced_unseen(course, host, clock):
    only(course, "ada")
    chosen = host.push("ada", work("1"))
    host.push("ada", work("broken"))
    course.ask(ref=chosen)
    clock.advance(600)
    course.work()

    course.reach(DUE)

    assert course.commits() == [chosen]
    assert [it["state"] for it in course.fetches(attention=True)] == ["skipped"]


def test_a_class_is_not_read_again_and_again_while_its_host_is_down(course, host, monkeypatch):
    host.trouble = 503
    course.reach(DUE)
    course.reach(course.clock())
    monkeypatch.delattr(scheduled_work, "submissions")
    for seconds in (10, 100):
        course.reach(course.clock.advance(seconds))
    assert {it["state"] for it in course.fetches()} == {"asked"}


def test_a_request_that_is_still_under_way_is_not_taken_twice(course, host, clock):
    only(course, "ada")
    commit, clock.now, host.trouble = host.push("ada", work("1")), DUE - timedelta(seconds=1.5), 503
    course.hand_in()
    host.trouble = None
    course.reach(DUE)
    for _ in range(2):
        clock.advance(5)
        course.work()
    assert course.commits() == [commit]
    assert [it["state"] for it in course.fetches()] == ["skipped", "taken"]


def test_starter_code_replaces_no_upload_unless_staff_say_so(course, host, hw):
    only(course, "ada")
    starter = host.push("ada", work("# TODO"))
    hw.upload()
    course.reach(DUE)
    (fetch,) = course.fetches(attention=True)
    assert (fetch["state"], course.commits()) == ("skipped", [None])
    assert course.call("POST", "fetches/retry", {}) == {"count": 0}

    course.call("POST", "fetches/retry", {"id": fetch["id"]})
    course.work()
    assert (course.commits(), course.concerns()) == ([None, starter], [])


@pytest.mark.parametrize("penalty", ["10%/day", None])
def test_at_the_close_a_tip_is_taken_only_where_it_can_cost_nothing(course, host, penalty):
    only(course, "ada", "bob")
    course.policy(closes="2026-01-12 12:00", late_penalty=penalty)
    on_time = host.push("ada", work("1"))
    course.reach(DUE)
    late = {name: host.push(name, work("2")) for name in ("ada", "bob")}
    course.reach(CLOSE)

    assert course.commits("ada") == [on_time] + [late["ada"]] * (penalty is None)
    assert [(it["commit"], it["days_late"]) for it in course.standing("bob")["submissions"]] == [
        (late["bob"], 2)
    ]


def test_a_groups_repository_is_fetched_once_and_outlives_a_members_deletion(course, host, store):
    course.policy(groups=True, repository=f"{host.url}/cs1/{{group}}.git")
    commit = host.push("Red", work("1"))
    course.reach(DUE)
    assert course.commits("ada") == course.commits("bob") == [commit]
    assert sorted((it["students"], it["problem"]) for it in course.fetches()) == [
        (["ada", "bob"], ""),
        (["cy"], "the roster has no group for 'cy'"),
    ]

    host.push("Red", work("2"))
    for name in ("ada", "cy"):
        course.call("DELETE", f"{ROSTER}?person={name}&confirm={name}")
    course.reach(CLOSE)
    assert course.commits("bob") == [commit]
    assert [(it["key"], it["group"]) for it in store.fetches.find()] == [("bob", ["bob"])]


def test_the_final_autograder_waits_for_a_tip_and_holds_up_nobody_else(course, host, good, store):
    only(course, "ada", "bob")
    course.call("PUT", "final-autograder", data=zipped({**SHELL_AUTOGRADER, "more": "tests"}))
    for name in ("ada", "bob"):
        host.push(name, work("1"))
        course.hand_in(name)
        good.report(good.claim(), score=1)
    host.push("bob", work("2"))

    def finals():
        scheduled.sweep(store, now=course.clock())
        return list(store.jobs.find({"regrade.final": True}))

    course.reach(DUE, LookupDue)
    host.trouble = 503
    course.work()
    assert [jobs.student_ids(job) for job in finals()] == [["ada"]]

    host.trouble = None
    course.clock.advance(5)
    course.work()
    while job := good.claim():
        good.report(job, score=2)
    tip = course.standing("bob")["submissions"][0]
    assert [job["regrade"]["first_job"] for job in finals()][1:] == [tip["id"]]


class TestTwoControls:
    @pytest.fixture
    def store(self, real_store):
        return real_store

    def test_each_tip_is_taken_once(self, course, host, store):
        commits = {name: host.push(name, work(name)) for name in ("ada", "bob", "cy")}
        race(lambda _: course.reach(DUE), 4)
        course.work()
        assert {name: course.commits(name) for name in commits} == {
            name: [commit] for name, commit in commits.items()
        }
        assert store.fetches.count_documents({}) == 3
