"""When an assignment is to be graded unasked: at its close, or at a set time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from callboard.common import limits
from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.common.ids import time_ordered_id
from callboard.common.text import quoted
from callboard.common.times import parse_time, spell_time
from callboard.courses import assignments, course_settings, extensions, policy, roster
from callboard.courses.policy import Policy
from callboard.store import Store, insert_missing
from callboard.store.records.courses import Assignment
from callboard.store.records.gradebook import Extension
from callboard.store.records.schedules import Schedule

_THIS_MINUTE = timedelta(minutes=1)


class Outlook(Schedule):
    next_at: datetime | None  # when it next grades someone, as the dates stand
    problem: str  # why it can't
    runs: list[str]  # that it has started, oldest first


@dataclass(frozen=True)
class Timetable:
    """When a schedule grades whom, as the policy now stands."""

    at: datetime | None
    policy: Policy

    @property
    def is_trial(self) -> bool:
        """One before the close grades what there is, and nobody's extension repeats it."""
        ends_at = self.policy.end_for()
        return self.at is not None and (ends_at is None or self.at + self.policy.grace < ends_at)

    def moments(self, extension: Extension | None = None) -> list[datetime]:
        """For a student with this extension, in order."""
        own = self.policy.end_for(extension)
        if self.at is None:
            return [own] if own else []
        return [self.at, own] if own and own > self.at and not self.is_trial else [self.at]

    def tip_moments(self, extension: Extension | None = None) -> list[datetime]:
        """When it looks at a student's repository: as work turns late, and as their time ends."""
        end = self.at if self.is_trial else self.policy.end_for(extension)
        if end is None or not self.policy.repository:
            return []
        return sorted({min(self.policy.on_time_until(extension) or end, end), end})

    def next_tip_at(self, in_force: list[Extension], now: datetime) -> datetime | None:
        coming = (it for each in [None, *in_force] for it in self.tip_moments(each) if it >= now)
        return min(coming, default=None)

    def reached(self, extension: Extension | None, now: datetime) -> datetime | None:
        """The last of those moments that has passed."""
        return max((each for each in self.moments(extension) if each < now), default=None)

    def next_at(self, in_force: list[Extension], now: datetime) -> datetime | None:
        coming = (it for each in [None, *in_force] for it in self.moments(each) if it >= now)
        return min(coming, default=None)


def add(
    store: Store, course: str, assignment: str, at: str | None, *, by: str, now: datetime
) -> Outlook:
    """`at` is as staff typed it, or `None` for the close. The same again changes nothing."""
    zone = course_settings.require_open(store, course).time_zone
    found = assignments.get(store, course, assignment)
    moment = None if at is None else parse_time(at, zone)
    theirs = {"course": course, "assignment": assignment}
    if same := store.schedules.find_one({**theirs, "at": moment}):
        return _outlook(store, same, found, now)
    if moment and moment < now - _THIS_MINUTE:
        raise Invalid(f"{spell_time(moment, zone)} has passed")
    if why := problem(store, found, moment):
        raise Conflict(why)
    if store.schedules.count_documents(theirs) >= limits.SCHEDULES:
        raise Conflict(f"the assignment has {limits.SCHEDULES} schedules, which is the limit")
    new: Schedule = {
        "_id": time_ordered_id(now),
        "course": course,
        "assignment": assignment,
        "at": moment,
        "by": by,
        "created_at": now,
        "due_at": now,
        "settled": "",
    }
    insert_missing(store.schedules, [new])
    (stored,) = store.schedules.find({**theirs, "at": moment})
    return _outlook(store, stored, found, now)


def remove(store: Store, course: str, assignment: str, schedule_id: str) -> None:
    """Runs that it has started go on."""
    course_settings.require_open(store, course)
    which = {"_id": schedule_id, "course": course, "assignment": assignment}
    if not store.schedules.delete_one(which).deleted_count:
        raise NotFound(f"assignment {quoted(assignment)} has no schedule {quoted(schedule_id)}")


def listing(store: Store, course: str, assignment: str, *, now: datetime) -> list[Outlook]:
    found = assignments.get(store, course, assignment)
    theirs = store.schedules.find({"course": course, "assignment": assignment}, sort=[("_id", 1)])
    return [_outlook(store, each, found, now) for each in list(theirs)]


def problem(store: Store, assignment: Assignment, at: datetime | None) -> str:
    config = assignments.config_of(assignment)
    if at is None and policy.of(assignment).end_for() is None:
        return "the assignment has no deadline; give it one, or schedule a set time"
    if "autograder" in config:
        if policy.of(assignment).repository and not roster.exists(store, assignment["course"]):
            return "a tip is taken for each student of the roster, and the course has none"
        return ""
    if not config["student_pipeline"]:
        return "the assignment has neither an autograder nor a pipeline"
    if not roster.exists(store, assignment["course"]):
        return "a pipeline runs for each student of the roster, and the course has none"
    return ""


def _outlook(store: Store, schedule: Schedule, assignment: Assignment, now: datetime) -> Outlook:
    timetable = Timetable(schedule["at"], policy.of(assignment))
    in_force = extensions.in_force(store, schedule["course"], schedule["assignment"])
    coming = timetable.next_at(in_force, now), timetable.next_tip_at(in_force, now)
    runs = store.runs.find({"schedule.id": schedule["_id"]}, ["_id"], sort=[("schedule.number", 1)])
    return {
        **schedule,
        "next_at": min(filter(None, coming), default=None),
        "problem": problem(store, assignment, schedule["at"]),
        "runs": [run["_id"] for run in runs],
    }
