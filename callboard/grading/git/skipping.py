"""When a tip that nobody asked for is left alone. Nothing here reads the store."""

from collections.abc import Mapping
from typing import NamedTuple

from callboard.grading import derivation
from callboard.grading.derivation import Facts
from callboard.grading.git import records
from callboard.store.records.fetches import Fetch


class Skip(NamedTuple):
    why: str
    is_doubtful: bool = False  # staff should look: the tip may be the newer work


def of_tip(tip: Fetch, facts: Facts, earlier: Mapping[str, Fetch]) -> Skip | None:
    """For one of its students. `earlier` has the fetches of their submissions, by id."""
    theirs = [it.submission for it in derivation.in_order(facts.submissions) if it.has_work]
    handed_in = [each for each in theirs if each["received_at"] <= tip["asked_at"]]
    afterwards = [each.get("commit") for each in theirs[len(handed_in) :]]
    last = earlier.get(handed_in[-1].get("fetch", "")) if handed_in else None
    if last and last["commit"] == tip["commit"]:
        return Skip("this commit was handed in already")
    if tip["insists"]:
        return None
    if tip["commit"] in afterwards and records.was_fixed_late(tip):
        return Skip("this commit was handed in after the deadline", is_doubtful=True)
    if not handed_in:
        return None
    if last and last["tip"] == tip["commit"]:
        if last.get("is_tip_late"):
            return Skip("another commit was chosen, perhaps in place of this one", is_doubtful=True)
        return Skip("the branch has not moved since another commit was handed in")
    on_time_until = facts.policy.on_time_until(facts.extension)
    if facts.policy.late_penalty and on_time_until and tip["asked_at"] > on_time_until:
        return Skip("it would cost a late penalty, so it is taken only if asked for")
    if last is None:
        return Skip("files were handed in, and the tip would replace them", is_doubtful=True)
    if facts.policy.groups and last["url"] != tip["url"]:
        return Skip("the group handed in from another repository", is_doubtful=True)
    return None
