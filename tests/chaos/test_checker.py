"""The checker, on a sound history with one thing doctored."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.chaos import history as saw
from tests.chaos.checker import RULES, check
from tests.chaos.history import Verdict

SEVEN = Verdict("graded", True, 7)
WAITING = saw.JobSeen("j", ("host_error",), None, None)
GRADED = saw.JobSeen("j", ("host_error", "graded"), SEVEN, "7 from b")
DIED = "for 1 s, after failure 1: the worker stopped sending heartbeats"
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)

SOUND = {
    "submitted": saw.Submitted("key", "r", (SEVEN,)),
    "running": saw.RunRead("r", "running", (WAITING,)),
    "outage": saw.Refused("submit", "unavailable", "MongoDB can't be reached"),
    "complete": saw.RunRead("r", "complete", (GRADED,)),
    "scored": saw.FinalScore("hw", "ada", 7, 7),
    "sick": saw.Injected("short-of-disk", "a", NOON, NOON),
    "benched": saw.Benched("a", NOON, "disk: less than 4 MiB is free"),
    "log": saw.LogRead("j", "ada", "ada"),
    "listed": saw.RunsListed(("r",)),
    "added": saw.VersionAdded(1, "first"),
    "begun": saw.DeployBegun(1),
    "deploying": saw.ModelRead("DEPLOYING", 1, (1,)),
    "slow": saw.Refused("predict", "timed_out", "it did not answer"),
    "deployed": saw.ModelRead("DEPLOYED", 1, (1,)),
    "predicted": saw.Predicted("x", 1, {"asked": "x", "mark": "first"}),
}


# A round with a webhook, in which one of Broadway's graders has the job.
POLLER = "grader-http-0"
SAID = {"id": "j", "run": "r", "status": "graded", "success": True, "score": 7, "worker": POLLER}
BY_A_GRADER = SOUND | {
    "hooked": saw.WebhookAdded(),
    "complete": saw.RunRead("r", "complete", (replace(GRADED, worker=POLLER),)),
    "listed": saw.RunsListed(("r",), regrades=("again",)),
    "handed": saw.Handed(POLLER, "j", ({"image": "gcc", "memory": "1g"},)),
    "down": saw.GraderRefused("503", "MongoDB can't be reached"),
    "late": saw.GraderRefused("1002", "cannot update job that is not in STARTED state"),
    "reported": saw.Reported(POLLER, "j"),
    "accepted": saw.Accepted(POLLER, "j"),
    "cut": saw.Injected("cut-off-grader", "grader-http", NOON, NOON),
    "cooled": saw.Benched(POLLER, NOON + timedelta(seconds=40), "sent no result within 33 s"),
    "podman": saw.Injected("kill-podman", "podman-b", NOON, NOON),
    "no daemon": saw.Benched("b", NOON, "the Docker daemon failed"),
    "turned away": saw.Called("msg_1", "job.finished", SAID, True, accepted=False),
    "job": saw.Called("msg_1", "job.finished", SAID, True, True),
    "run": saw.Called("msg_2", "run.finished", {"id": "r", "state": "complete"}, True, True),
    "regrade": saw.Called("msg_3", "job.finished", {"id": "k", "run": "again"}, True, True),
}


def complete(**changes):
    return saw.RunRead("r", "complete", (replace(GRADED, **changes),))


def changed(name, **changes):
    return {name: replace(SOUND[name], **changes)}


# A new name adds an event at the end, and `None` takes one out.
DOCTORED = [
    ("lost", {"running": saw.RunRead("r", None)}),
    ("lost", changed("complete", jobs=())),
    ("lost", changed("log", stored=None)),
    ("lost", changed("deployed", versions=())),
    ("lost", changed("deployed", generation=0)),
    ("lost", {"again": saw.VersionAdded(1, "first")}),
    ("double run", changed("listed", runs=("r", "twin"))),
    ("double run", {"2": saw.Submitted("key", "twin", ()), "3": saw.RunRead("twin", "complete")}),
    ("double result", {"later": complete(result="7 from a")}),
    ("double result", {"undone": SOUND["running"], "redone": complete()}),
    ("double result", {"complete": complete(attempts=("graded", "graded"))}),
    ("wrong result", {"complete": complete(verdict=Verdict("graded", True, 8))}),
    ("wrong result", {"complete": complete(verdict=Verdict("host_error", False))}),
    ("undeserved zero", {"complete": complete(verdict=Verdict("timed_out", False, 0))}),
    ("undeserved zero", {"complete": complete(verdict=Verdict("graded", False))}),
    ("wrong result", changed("scored", given=None)),
    ("undeserved zero", changed("scored", given=0)),
    ("undeserved cooldown", changed("benched", worker="b")),
    ("undeserved cooldown", changed("benched", at=NOON + timedelta(minutes=1))),
    ("undeserved cooldown", changed("sick", kind="missing-tool")),
    ("undeserved cooldown", changed("sick", kind="greedy-hog") | changed("benched", why=DIED)),
    ("stuck", {"complete": None}),
    ("stuck", {"complete": None, "running": None}),
    ("stuck", changed("complete", state="running")),
    ("stuck", {"deployed": None}),
    ("stuck", {"stalled": saw.Stalled("a prediction")}),
    ("wrong prediction", changed("predicted", asked="y")),
    ("wrong prediction", changed("predicted", version=2)),
    ("internal error", changed("outage", code="internal")),
    ("internal error", changed("slow", call="submit")),
    ("internal error", {"crashed": saw.Crashed("control-1", "it exited")}),
    ("leak", {"leaked": saw.Leaked("the process 7")}),
]


def altered(name, **changes):
    return {name: replace(BY_A_GRADER[name], **changes)}


def saying(**changes):
    return altered("job", data=SAID | changes) | {"turned away": None}


DOCTORED_WITH_A_GRADER = [
    ("lost", altered("accepted", grader="grader-http-1")),
    ("double result", {"twice": BY_A_GRADER["accepted"]}),
    ("wrong result", altered("reported", grader="grader-ws-0")),
    ("unfit job", altered("handed", stages=({"image": "gcc"}, {"image": "host"}))),
    ("unfit job", altered("handed", stages=({"image": "gcc", "disk": "1g"},))),
    ("internal error", altered("down", code="500")),
    ("internal error", altered("late", code="1011", message="internal error")),
    ("undeserved cooldown", altered("cooled", why="the container crashed")),
    ("undeserved cooldown", altered("cooled", at=NOON + timedelta(minutes=2))),
    ("undeserved cooldown", altered("podman", target="podman-a")),
    ("missed event", {"job": None}),
    ("missed event", {"run": None}),
    ("wrong event", altered("job", is_signed=False)),
    ("wrong event", altered("job", id="msg_4")),
    ("wrong event", altered("run", id="msg_1")),
    ("wrong event", altered("turned away", data=SAID | {"index": 1})),
    ("wrong event", saying(score=0)),
    ("wrong event", saying(worker="a")),
    ("wrong event", altered("run", data={"id": "r", "state": "failed"})),
    ("wrong event", altered("regrade", data={"id": "k", "run": "r"})),
]


def broken_rules(events):
    return {violation.rule for violation in check(saw.History(filter(None, events.values())))}


def test_a_sound_history_passes():
    assert broken_rules(SOUND) == broken_rules(BY_A_GRADER) == set()


@pytest.mark.parametrize(("rule", "changes"), DOCTORED)
def test_a_doctored_history_breaks_its_rule_and_no_other(rule, changes):
    assert broken_rules(SOUND | changes) == {rule}


@pytest.mark.parametrize(("rule", "changes"), DOCTORED_WITH_A_GRADER)
def test_so_does_one_with_a_grader_and_a_webhook(rule, changes):
    assert broken_rules(BY_A_GRADER | changes) == {rule}


def test_every_rule_is_shown_to_fail():
    assert {rule for rule, _ in DOCTORED + DOCTORED_WITH_A_GRADER} == set(RULES)


@pytest.mark.parametrize(
    ("fault", "first_at", "worker", "broken"),
    [
        ("kill-replica-set", 0.002, "b", set()),
        ("kill-replica-set", 0.002, "a", {"double result"}),
        ("kill-replica-set", -2, "b", {"double result"}),
        ("kill-web", 0.002, "b", {"double result"}),
    ],
)
def test_only_a_result_stored_as_mongodb_fails_over_may_be_stored_again(
    fault, first_at, worker, broken
):
    def stored(seconds, worker):
        at = (NOON + timedelta(seconds=seconds)).isoformat()
        return complete(result=json.dumps({"at": at, "worker": worker}))

    events = {"complete": stored(first_at, "b"), "fault": saw.Injected(fault, "all", NOON, NOON)}
    events |= {"undone": SOUND["running"], "again": stored(6, worker)}

    assert broken_rules(SOUND | events) == broken
