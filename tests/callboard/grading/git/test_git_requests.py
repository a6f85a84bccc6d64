"""Students' requests: whose time counts, outages, and the quota."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from callboard.common import limits
from callboard.common.errors import Conflict, NotAccepted, RateLimited
from callboard.common.messages import FilesDue, LookupDue
from callboard.grading.git import claims, handing_in, requests
from tests.support.racing import race

DUE = datetime(2026, 1, 10, 12, tzinfo=UTC)
WORK = {"answer.sh": "echo 10"}


def test_the_servers_time_counts_whatever_date_a_commit_has(course, host, clock):
    clock.now = DUE - timedelta(hours=1)
    host.push("ada", WORK, date=int(DUE.timestamp()) + 86_400)
    course.hand_in("ada")
    clock.now = DUE + timedelta(hours=1)
    host.push("bob", WORK, date=int(DUE.timestamp()) - 86_400)
    course.hand_in("bob")

    assert [course.standing(it)["submissions"][0]["late"] for it in ("ada", "bob")] == [False, True]


def test_an_outage_over_the_close_makes_nobody_late_and_only_a_branch_is_in_doubt(
    course, host, clock
):
    course.policy(closes="2026-01-10 12:00")
    pinned = host.push("ada", WORK)
    host.push("bob", WORK)
    clock.now, host.trouble = DUE - timedelta(seconds=10), 503
    course.hand_in("ada", pinned)
    assert course.hand_in("bob")["problem"] == "the git host is failing or overloaded"
    clock.now = DUE + timedelta(hours=2)
    assert course.concerns() == [
        "2 commits of cs1/hw could not be taken from git at the time that counts."
    ]

    host.push("ada", {"answer.sh": "later"})
    later = host.push("bob", {"answer.sh": "later"})
    host.trouble = None
    course.work()

    assert (course.commits("ada"), course.commits("bob")) == ([pinned], [later])
    assert not any(course.standing(it)["submissions"][0]["late"] for it in ("ada", "bob"))
    (doubted,) = course.fetches(attention=True)
    assert (doubted["students"], doubted["fixed_late"]) == (["bob"], True)
    assert doubted["fixed_at"] == clock().isoformat()
    assert course.call("POST", "fetches/dismiss", {}) == {"count": 1}
    assert course.concerns() == []


def test_an_outage_that_ends_before_the_deadline_needs_no_attention(course, host, clock):
    host.push("ada", WORK)
    host.trouble = "hang up"
    assert course.hand_in()["problem"] == "the git host can't be reached"
    asked = len(host.asked)
    course.work()
    assert len(host.asked) == asked  # it pauses between tries

    host.trouble = None
    clock.advance(3600)
    course.work()
    assert (course.files(), course.concerns()) == (WORK, [])


def test_one_that_is_given_up_frees_its_place_and_staff_can_retry_it_at_its_time(
    course, host, clock
):
    course.policy(max_submissions=1)
    commit, host.trouble = host.push("ada", WORK), 502
    fetch = course.hand_in(ref=commit)
    clock.now = DUE + timedelta(days=1)
    course.work()
    assert (course.fetches()[0]["state"], course.standing()["allowance"]["left"]) == ("failed", 1)

    host.trouble = None
    assert course.call("POST", "fetches/retry", {}) == {"count": 1}
    course.work()

    (submission,) = course.standing()["submissions"]
    assert (submission["received_at"], submission["late"]) == (fetch["asked_at"], False)
    assert course.concerns() == []


def test_a_request_that_is_fetched_last_does_not_replace_a_later_upload(course, host, hw, good):
    host.push("ada", WORK)
    course.ask()
    upload = hw.graded(good, score=3)
    course.work()
    good.report(good.claim(), score=10)
    assert [it["id"] for it in course.standing()["submissions"] if it["counts"]] == [upload["id"]]


def test_a_request_holds_its_place_in_the_quota_against_uploads_too(course, host, hw):
    course.policy(max_submissions=2)
    host.push("ada", WORK)
    hw.upload()
    course.ask()

    assert "have been used" in hw.upload()["error"]["message"]
    with pytest.raises(NotAccepted):
        course.ask()
    course.work()
    assert (len(course.commits()), course.standing()["allowance"]["used"]) == (2, 2)


def test_a_request_counts_for_the_group_and_holds_each_members_place(course, host):
    course.policy(groups=True, max_submissions=1, repository=f"{host.url}/cs1/team-{{group}}.git")
    commit = host.push("team-Red", WORK)
    course.ask("bob")
    assert course.standing("ada")["allowance"]["left"] == 0
    course.work()
    assert course.commits("ada") == course.commits("bob") == [commit]
    with pytest.raises(Conflict, match="the roster has no group for 'cy'"):
        course.ask("cy")


def test_a_repeat_gives_the_same_request_even_after_the_close(course, clock):
    course.policy(closes="2026-01-10 12:00")
    first = course.ask(key="k")
    assert course.ask("bob", key="k")["_id"] != first["_id"]
    clock.now = DUE + timedelta(days=1)
    assert course.ask(key="k")["_id"] == first["_id"]
    with pytest.raises(Conflict, match="was used to ask for 'HEAD'"):
        course.ask(ref="other", key="k")
    with pytest.raises(NotAccepted, match="closed"):
        course.ask(key="new")


def test_requests_are_limited_without_a_quota(course, store, clock):
    for _ in range(limits.GIT_HOURLY // limits.GIT_PENDING):
        for _ in range(limits.GIT_PENDING):
            course.ask()
        with pytest.raises(RateLimited, match="still being fetched"):
            course.ask()
        store.fetches.update_many({}, {"$set": {"state": "refused", "due_at": None}})
    with pytest.raises(RateLimited, match="an hour"):
        course.ask()
    clock.advance(3600)
    course.ask()


def test_a_control_that_dies_after_storing_the_run_leaves_one_submission(
    course, host, clock, monkeypatch
):
    course.policy(max_submissions=2)
    commit = host.push("ada", WORK)
    course.ask()
    course.work(LookupDue)
    with monkeypatch.context() as patch:
        patch.setattr(handing_in, "_taken", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            course.work(FilesDue)
    assert course.standing()["allowance"]["used"] == 1

    host.trouble = 500
    clock.advance(claims.LEASE.total_seconds())
    course.work()
    assert (course.commits(), course.fetches()[0]["state"]) == ([commit], "taken")


class TestAtOnce:
    @pytest.fixture
    def store(self, real_store):
        return real_store

    def test_ten_requests_against_a_quota_of_three_accept_three(self, course, host, store, clock):
        course.policy(max_submissions=3)
        commit = host.push("ada", WORK)

        ends = race(lambda _: requests.ask(store, "cs1", "hw", "ada", None, now=clock()), 10)
        race(lambda _: course.work(), 4)

        assert sum(isinstance(each, NotAccepted) for each in ends) == 7
        assert course.commits() == [commit] * 3

    def test_requests_and_uploads_together_never_pass_the_quota(self, course, host, hw):
        course.policy(max_submissions=3)
        host.push("ada", WORK)

        race(lambda n: hw.upload() if n % 2 else course.ask(), 10)
        race(lambda _: course.work(), 4)

        assert len(course.commits()) == 3
