"""The workers that are kept from an autograder, as the staff of its course see them."""

from datetime import datetime
from typing import TypedDict

from callboard.access.viewers import Viewer
from callboard.blame import standings
from callboard.common import limits
from callboard.courses import assignments
from callboard.grading import reviews, solutions
from callboard.store import Store
from callboard.store.records.workers import Bar, Worker


class ShownBar(TypedDict):
    worker: str
    course: str
    assignment: str
    why: str
    output: str  # the result and the log of its last proof
    since: datetime
    assignments_fault: bool  # the solution falls short on every worker


class Soundness(TypedDict):
    """Whether an assignment's results can be relied on yet."""

    bars: list[ShownBar]
    review_due: bool


def on_worker(store: Store, worker: Worker, viewer: Viewer) -> list[ShownBar]:
    return [
        _shown(store, worker, bar)
        for bar in standings.of(worker)["bars"]
        if bar["why"] and viewer.is_staff_of(bar["course"]) and _matters(store, bar)
    ]


def in_fleet(store: Store, viewer: Viewer) -> list[ShownBar]:
    """Those of live workers, the newest first."""
    reached = {**standings.FALLEN_SHORT, **viewer.filter("standing.bars.course")}
    fallen = list(store.workers.find(reached, ["standing"], limit=limits.BARRED_WORKERS_SHOWN))
    found = [bar for worker in fallen for bar in on_worker(store, worker, viewer)]
    return sorted(found, key=lambda bar: bar["since"], reverse=True)


def soundness(store: Store, course: str, assignment: str) -> Soundness:
    assignments.get(store, course, assignment)
    staff = Viewer(frozenset([course]), frozenset([course]))
    return {
        "bars": [bar for bar in in_fleet(store, staff) if bar["assignment"] == assignment],
        "review_due": reviews.is_due(store, course, assignment),
    }


def _matters(store: Store, bar: Bar) -> bool:
    """Not once staff have replaced that version, unless a job still waits to be graded with it."""
    found = store.assignments.find_one({"_id": assignments.key(bar["course"], bar["assignment"])})
    if found and bar["version"] in assignments.versions(found):
        return True
    return store.jobs.find_one(solutions.waiting_on(bar), ["_id"]) is not None


def _shown(store: Store, worker: Worker, bar: Bar) -> ShownBar:
    printed = store.logs.find_one({"_id": bar["log"]}) if bar["log"] else None
    return {
        "worker": worker["_id"],
        "course": bar["course"],
        "assignment": bar["assignment"],
        "why": bar["why"],
        "output": printed["stdout"] if printed else "",
        "since": bar["since"],
        "assignments_fault": solutions.is_assignments_fault(store, bar),
    }
