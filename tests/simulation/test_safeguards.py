"""Each safeguard is cut out in turn, and a history that has its feature must then fail.

The seed is the first that was seen to fail. If the rules change and it passes, the next are tried.
"""

import re
from dataclasses import replace
from itertools import islice

import pytest

from callboard.access import invites, machines
from callboard.common.ids import random_id
from callboard.courses import extensions
from callboard.courses.schedules import Timetable
from callboard.fleet import liveness
from callboard.grading import derivation, quotas, scheduled
from callboard.grading.admission import Admission
from callboard.grading.own_grades import Disclosure
from callboard.jobs import reruns
from callboard.lti import marks, scores
from callboard.models.rollout import autoscaling, watch
from callboard.protocol import room
from callboard.upkeep import timers
from tests.simulation import features, memory
from tests.simulation.history import Failed, History


def gives(value):
    return lambda _: lambda *_, **__: value


def without_extension(original):
    return lambda *args: original(*args[:-1], None)


def unconditional_edit(update_one):
    def update(self, query, *args, **options):
        is_edit = self.name == "assignments"
        return update_one(self, {"_id": query["_id"]} if is_edit else query, *args, **options)

    return update


def taken_as_arrived(record):
    return lambda store, score, error: record(store, score, None)


def forgetting_its_work(so_far):
    return lambda store, schedule: (so_far(store, schedule)[0], [])


def even_if_removed(_):
    return lambda store, hashed: store.machines.find_one({"hash": hashed})


def only_the_last_need(_):
    return lambda model, need: setattr(model, "needs", [need])


def ruled(**changes):
    return lambda after: lambda job, void: replace(after(job, void), **changes)


NOTHING = gives(None)
# By features: the safeguard, what is made of it, what the checker says, and the seed.
CUTS = {
    "uploads": [
        (Admission, "turns", gives([]), "taken past the close or the quota", 23),
        (quotas, "_outside_dates", NOTHING, "taken past the close or the quota", 1),
        (Admission, "_is_repeat", gives(False), "refused when it is sent again", 0),
        (memory.Collection, "update_one", unconditional_edit, "a change of policy was undone", 1),
        (extensions, "digest", lambda _: lambda _: random_id(), "an extension was undone", 11),
        (derivation, "lateness", without_extension, "earned", 0),
    ],
    "schedule": [
        (Timetable, "reached", lambda it: lambda self, _, now: it(self, None, now), "had time", 53),
        (scheduled, "_so_far", forgetting_its_work, "the same work twice", 0),
        (scheduled, "_facts", gives("the same"), "awaits the final autograder", 26),
    ],
    "lms": [
        (scores, "record", taken_as_arrived, "the LMS has", 59),
        (marks, "_work", gives("the same"), "the LMS has", 9),
        (Disclosure, "hides", gives(False), "a score that is withheld", 171),
    ],
    "clock steps": [
        (timers, "_move_leases", NOTHING, "a job that still had time|is running", 11),
        (liveness, "pull_back", NOTHING, "promise [25]", 96),
    ],
    "clock steps, lms": [(timers, "_bring_forward_waits", NOTHING, "the LMS", 11)],
    "joining": [
        (invites, "spend", NOTHING, "let two machines in", 14),
        (machines, "revoke", gives(True), "keeps its credential", 14),
        (machines, "by_hash", even_if_removed, "is still let in", 14),
    ],
    "canaries": [(watch, "verdict", NOTHING, "was not rolled back", 99)],
    "autoscaling": [
        (autoscaling, "_note_need", only_the_last_need, "fewer replicas", 113),
        (autoscaling, "next_check", NOTHING, "has not scaled down", 19),
    ],
    "shortages": [
        (room, "rerun_after", gives({"killed": True}), "no room reserved", 7),
        (reruns, "jobs_fitting", gives({}), "can't reserve room", 7),
        (reruns, "after", ruled(excused=False), "cost it an attempt", 7),
        (reruns, "after", ruled(blames_worker=True), "blamed for a shortage", 7),
    ],
}
CASES = [(wanted.split(", "), *cut) for wanted, cuts in CUTS.items() for cut in cuts]


@pytest.mark.parametrize(
    ("wanted", "owner", "name", "cut", "says", "seed"), CASES, ids=[case[2] for case in CASES]
)
def test_it_catches_a_safeguard_cut_out(monkeypatch, wanted, owner, name, cut, says, seed):
    monkeypatch.setattr(owner, name, cut(getattr(owner, name)))
    failures = []
    for each in islice(features.seeds_with(*wanted, first=seed), 1000):
        try:
            History(each).run()
        except Failed as failure:
            if re.search(f"is broken: .*({says})|{says}.* is broken", str(failure)):
                return
            failures.append(str(failure))
    pytest.fail(f"no history failed in that way; others: {failures[:3]}")
