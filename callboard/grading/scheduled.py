"""Starts the runs that schedules call for.

Nothing is timed ahead. A sweep compares who should have been graded by now, under the present
policy and extensions, with the schedule's runs, and starts the difference. So it makes up for any
outage, and follows every change. Each run takes the schedule's next number as its idempotency
key, so of two sweeps at once only one starts anything.
"""

import logging
from dataclasses import replace
from datetime import datetime, timedelta

from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.courses import assignments, course_settings, extensions, roster, schedules
from callboard.courses.schedules import Timetable
from callboard.grading import scheduled_work
from callboard.grading.git import deadlines, records
from callboard.grading.scheduled_work import Due, Snapshot
from callboard.grading.terms import Column
from callboard.jobs import phases, runs
from callboard.protocol.job_states import JobState, Phase
from callboard.store import Store
from callboard.store.records.courses import Assignment
from callboard.store.records.gradebook import Extension
from callboard.store.records.runs import RosterEntry, RunRoster
from callboard.store.records.schedules import Schedule

log = logging.getLogger(__name__)

LOOK_EVERY = timedelta(minutes=1)  # at least, for a change of policy, an extension or late work
_BATCH = 200


def sweep(store: Store, *, now: datetime) -> list[Message]:
    due = store.schedules.find({"due_at": {"$lte": now}}, sort=[("due_at", 1)], limit=_BATCH)
    messages: list[Message] = []
    for schedule in list(due):
        # First, so that one which can't be started holds up no other.
        mine = {"_id": schedule["_id"]}
        store.schedules.update_one(mine, {"$set": {"due_at": now + LOOK_EVERY}})
        messages += _look(store, schedule, now)
    return messages


def _look(store: Store, schedule: Schedule, now: datetime) -> list[Message]:
    course, name = schedule["course"], schedule["assignment"]
    assignment = store.assignments.find_one({"_id": assignments.key(course, name)})
    if assignment is None or assignment.get("deleting"):
        return []
    settings = course_settings.get(store, course)
    if settings.archived_at or schedules.problem(store, assignment, schedule["at"]):
        return []
    mine, column = {"_id": schedule["_id"]}, Column.of(assignment)
    timetable = Timetable(schedule["at"], column.policy)
    in_force = extensions.in_force(store, course, name)
    snapshot = Snapshot(course, column, timetable, in_force, [], settings.time_zone, now)
    if column.autograder and column.policy.repository:
        _take_tips(store, schedule, assignment, snapshot)
    next_at = timetable.next_at(in_force, now)
    if next_at:
        store.schedules.update_one(mine, {"$min": {"due_at": next_at}})
    if timetable.reached(None, now) is None:  # nobody's time ends before the class's
        return []
    fetching = records.awaited_keys(store, course, name)  # before their submissions are read
    if fetching:
        store.schedules.update_one(mine, {"$min": {"due_at": now}})
    # A host can be down for days, so the class is read again only when one of those has ended.
    facts = digest(repr([_facts(store, assignment, in_force, next_at), sorted(fetching)]))
    if facts == schedule["settled"]:
        return []
    number, earlier = _so_far(store, schedule)
    find_due = scheduled_work.submissions if column.autograder else scheduled_work.pipelines
    due = find_due(store, replace(snapshot, earlier=earlier, fetching=fetching))
    if due.students or due.is_waiting:
        # Another control's run may take this number, so only a later sweep can tell what is left.
        store.schedules.update_one(mine, {"$min": {"due_at": now}})
        return _start(store, schedule, assignment, due, number + 1, now) if due.students else []
    store.schedules.update_one(mine, {"$set": {"settled": facts}})
    return []


def _take_tips(
    store: Store, schedule: Schedule, assignment: Assignment, snapshot: Snapshot
) -> None:
    mine = {"_id": schedule["_id"]}
    if next_at := snapshot.timetable.next_tip_at(snapshot.in_force, snapshot.now):
        store.schedules.update_one(mine, {"$min": {"due_at": next_at}})
    if not any(moment < snapshot.now for moment in snapshot.timetable.tip_moments()):
        return
    facts = _facts(store, assignment, snapshot.in_force, next_at)
    # Another control may have stored a group differently, so only a later sweep knows it is done.
    if facts != schedule.get("tips_settled") and not deadlines.store_due(store, snapshot):
        store.schedules.update_one(mine, {"$set": {"tips_settled": facts}})


def _facts(
    store: Store, assignment: Assignment, in_force: list[Extension], next_at: datetime | None
) -> str:
    """Changes whenever more can have come due, and is cheap to read."""
    theirs = {"course": assignment["course"], "assignment": assignment["name"]}
    counts = [store.submissions.count_documents(theirs)]
    # A regrade can make a cancelled submission count.
    counts.append(store.jobs.count_documents(theirs | {"state": JobState.FINISHED}))
    for which in (roster.STUDENTS, roster.Filter(dropped=None)):
        counts.append(roster.count(store, assignment["course"], which))
    # One student may come back as another drops, which changes no count.
    last_drop = store.enrolments.find_one(
        {"course": assignment["course"]}, ["dropped_at"], sort=[("dropped_at", -1)]
    )
    granted = [each["_id"] for each in in_force]
    return digest(repr([assignment, granted, next_at, counts, last_drop]))


def _so_far(store: Store, schedule: Schedule) -> tuple[int, list[RosterEntry]]:
    """In one read, so that a run which is left out has a number that is not."""
    its_runs = list(store.runs.find({"schedule.id": schedule["_id"]}, ["schedule", "roster"]))
    entries = [entry for run in its_runs for entry in phases.roster_of(run)[Phase.STUDENT]]
    return max((run["schedule"]["number"] for run in its_runs), default=0), entries


def _start(
    store: Store, schedule: Schedule, assignment: Assignment, due: Due, number: int, now: datetime
) -> list[Message]:
    config = assignments.config_of(assignment)
    entries: RunRoster = {Phase.STUDENT: due.students}
    for phase in (Phase.PRE, Phase.POST):
        entries[phase] = [{"env": due.around}] if assignments.pipeline_of(config, phase) else []
    key = f"schedule {schedule['_id']} {number}"
    named = schedule["course"], schedule["assignment"]
    run = runs.new_run(*named, assignment["config"], entries, key, key, now)
    run["schedule"] = {"id": schedule["_id"], "number": number}
    if "autograder" in config:
        run["regrade"] = True
    run_id, messages = runs.start(store, run, now=now)
    log.info("run.scheduled", extra={"run": run_id, "schedule": schedule["_id"]})
    return messages
