"""The checker, on a sound history with one thing doctored."""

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


def broken_rules(events):
    return {violation.rule for violation in check(saw.History(filter(None, events.values())))}


def test_a_sound_history_passes():
    assert broken_rules(SOUND) == set()


@pytest.mark.parametrize(("rule", "changes"), DOCTORED)
def test_a_doctored_history_breaks_its_rule_and_no_other(rule, changes):
    assert broken_rules(SOUND | changes) == {rule}


def test_every_rule_is_shown_to_fail():
    assert {rule for rule, _ in DOCTORED} == set(RULES)
