"""What a schedule should have graded by now, and has not."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo

from callboard.common import limits
from callboard.common.documents import Json, pack
from callboard.common.text import folded
from callboard.courses import roster, students
from callboard.courses.schedules import Timetable
from callboard.formats.autograders.spec import Counts
from callboard.formats.submissions.records import Submission
from callboard.grading import class_lists, derivation, regrades, run_entries, terms
from callboard.grading.derivation import Facts, Graded
from callboard.grading.regrade_selection import Work
from callboard.grading.terms import Column
from callboard.protocol.job_states import JobState, Status
from callboard.store import Store
from callboard.store.records.gradebook import Extension
from callboard.store.records.people import Enrolment
from callboard.store.records.runs import RosterEntry

_STUDENTS_AT_ONCE = 200
_RUN_BYTES = limits.ROSTER_BYTES // 2  # a larger class is graded in several runs


@dataclass(frozen=True)
class Snapshot:
    """A schedule and its course, as one sweep finds them."""

    course: str
    column: Column
    timetable: Timetable
    in_force: list[Extension]
    earlier: list[RosterEntry]  # of the schedule's runs so far
    zone: tzinfo
    now: datetime
    fetching: frozenset[str] = frozenset()  # the keys of students whose files are to come from git


@dataclass
class Due:
    """One run's worth."""

    students: list[RosterEntry] = field(default_factory=list)
    around: Json = field(default_factory=dict)  # the variables of its pre and post jobs
    is_waiting: bool = False  # for a submission's first result
    size: int = 0

    def add(self, entry: RosterEntry) -> bool:
        """False once the run is full."""
        self.students.append(entry)
        self.size += len(pack(entry))
        return self.size < _RUN_BYTES


def submissions(store: Store, snapshot: Snapshot) -> Due:
    """Each submission that can count is graded once, when its student's time has ended."""
    done = {entry["regrade"]["first_job"] for entry in snapshot.earlier if "regrade" in entry}
    due, is_final = Due(), "final" in (snapshot.column.autograder or {})
    batches = class_lists.batches(
        store, snapshot.course, snapshot.column.name, roster.STUDENTS, "", _STUDENTS_AT_ONCE
    )
    for some in batches:
        wanted: dict[str, tuple[Graded, Facts]] = {}  # by first job, so a group's is there once
        found = terms.facts(store, snapshot.course, [snapshot.column], some)
        for student, (facts,) in zip(some, found, strict=True):
            if folded(student.id) in snapshot.fetching:
                continue
            handed_in = _in_time(facts, snapshot, is_final)
            if all(each.is_finished for each in handed_in):
                for graded in _can_count(replace(facts, submissions=handed_in)):
                    wanted.setdefault(graded.submission["job"], (graded, facts))
            else:
                due.is_waiting = True
        for job in store.jobs.find({"_id": {"$in": list(wanted.keys() - done)}}, ["submission"]):
            if not due.add(_regrade(job["submission"], *wanted[job["_id"]], is_final)):
                return due
        done.update(wanted)
    return due


def _in_time(facts: Facts, snapshot: Snapshot, is_final: bool) -> list[Graded]:
    """Work that comes after a student's last turn must still meet the final autograder."""
    timetable = snapshot.timetable
    if (reached := timetable.reached(facts.extension, snapshot.now)) is None:
        return []
    is_last = not timetable.is_trial and reached == timetable.moments(facts.extension)[-1]
    return [
        each
        for each in facts.submissions
        if each.submission["received_at"] <= reached or (is_final and is_last)
    ]


def _can_count(facts: Facts) -> list[Graded]:
    """Where the best counts, any may turn out to be that."""
    grade = derivation.derive([facts])[facts.assignment]
    worths = grade.submissions if facts.policy.counts is Counts.BEST else [grade.counted]
    return [
        each.graded
        for each in worths
        if each and each.graded.submission["file"] and each.graded.status != Status.CANCELLED
    ]


def _regrade(submission: Submission, graded: Graded, facts: Facts, is_final: bool) -> RosterEntry:
    finished = [job for job in graded.gradings if job["state"] == JobState.FINISHED]
    return {
        "env": {},
        "submission": run_entries.with_dates(submission, facts),
        "regrade": regrades.link(Work(finished, finished[-1]), final=is_final),
    }


def pipelines(store: Store, snapshot: Snapshot) -> Due:
    """Each student of the roster once, and again when more time that they were given has ended.

    A run has students with the same dates, since its pre and post jobs get those too.
    """
    graded_until: dict[str, datetime] = {}
    for entry in filter(lambda entry: "until" in entry, snapshot.earlier):
        student, until = entry["env"]["STUDENT_ID"], datetime.fromisoformat(entry["until"])
        graded_until[student] = max(until, graded_until.get(student, until))
    owners = students.owners(store, snapshot.course, {each["key"] for each in snapshot.in_force})
    extended = {owners[it["key"]]["id"]: it for it in snapshot.in_force if it["key"] in owners}
    by_dates: defaultdict[str, Due] = defaultdict(Due)
    for person in roster.everyone(store, snapshot.course):
        extension = extended.get(person["id"])
        if cutoff := _cutoff(snapshot, person, extension, graded_until.get(person["id"])):
            dates = _variables(snapshot, extension, cutoff)
            due = by_dates[pack(dates)]
            due.around = dates
            env = {"STUDENT_ID": person["id"], **dates}
            if not due.add({"env": env, "until": cutoff.isoformat()}):
                return due
    return max(by_dates.values(), key=lambda due: due.size, default=Due())


def _cutoff(
    snapshot: Snapshot,
    person: Enrolment,
    extension: Extension | None,
    graded_until: datetime | None,
) -> datetime | None:
    """Up to when a student's work is to be graded now. `None` if it is not."""
    timetable = snapshot.timetable
    if (reached := timetable.reached(extension, snapshot.now)) is None:
        return None
    own_end = timetable.policy.end_for(extension)
    cutoff = min(reached, own_end or reached)
    if graded_until is None:
        return None if timetable.is_trial and person["added_at"] > reached else cutoff
    has_had_more = timetable.at is None or (extension is not None and not timetable.is_trial)
    return cutoff if has_had_more and cutoff == own_end and cutoff > graded_until else None


def _variables(snapshot: Snapshot, extension: Extension | None, cutoff: datetime) -> Json:
    dates = snapshot.timetable.policy.dates(extension)
    due, closes = dates.due or dates.closes or cutoff, dates.closes or dates.due or cutoff
    return {
        "DUE_DATE": _as_broadway_spells(min(due, cutoff), snapshot.zone),
        "CLOSE_DATE": _as_broadway_spells(min(closes, cutoff), snapshot.zone),
    }


def _as_broadway_spells(moment: datetime, zone: tzinfo) -> str:
    """In the course's zone with no offset, rounded up to a minute."""
    rounded = moment + timedelta(seconds=59, microseconds=999_999)
    return f"{rounded.astimezone(zone):%Y-%m-%d %H:%M}"
