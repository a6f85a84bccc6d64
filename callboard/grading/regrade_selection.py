"""Finds the work that a regrade names. It only reads, so a wrong name leaves nothing half done."""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from callboard.access import courses as course_records
from callboard.access.viewers import Viewer
from callboard.common.errors import Invalid, NotFound
from callboard.common.text import listed
from callboard.courses import assignments, students
from callboard.grading import regrade_history
from callboard.jobs import phases
from callboard.jobs.jobs import student_ids
from callboard.protocol.job_states import JobState, Phase, Status
from callboard.store import Store
from callboard.store.records.jobs import Job
from callboard.store.records.runs import RosterEntry, Run

_FIELDS = [
    *("run", "index", "regrade", "attempts.worker", "submission.students", "submission.file"),
    *("result.status", "result.success", "result.score"),
]


@dataclass(frozen=True)
class Selection:
    """Work must match every list that is not empty, and any one entry of each."""

    runs: list[str] = field(default_factory=list)
    course: str | None = None
    assignment: str | None = None
    students: list[str] = field(default_factory=list)  # ids, or for a pipeline `VARIABLE=value`
    statuses: list[Status] = field(default_factory=list)
    workers: list[str] = field(default_factory=list)


class Work(NamedTuple):
    gradings: list[Job]  # its finished jobs
    matched: Job  # the one of them that was selected


class Selected(NamedTuple):
    course: str
    assignment: str
    works: list[Work]


def select(store: Store, wanted: Selection, viewer: Viewer) -> Selected:
    """Raises `NotFound` with every unknown name."""
    named = {"_id": {"$in": wanted.runs}, **viewer.filter()}
    runs = list(store.runs.find(named, ["course", "assignment"]))
    workers = store.workers.distinct("_id", {"_id": {"$in": wanted.workers}})
    unknown = {
        "run": set(wanted.runs) - {run["_id"] for run in runs},
        "worker": set(wanted.workers) - set(workers),
    }
    if any(unknown.values()) and not (runs or (wanted.course and wanted.assignment)):
        raise _unknown(unknown)
    course, assignment = _one_assignment(store, wanted, runs, viewer)
    works = _finished_work(store, course, assignment, wanted.runs)
    if wanted.students:
        works, unknown["student"] = _of_students(store, course, works, set(wanted.students))
    if any(unknown.values()):
        raise _unknown(unknown)
    matches = (Work(jobs, job) for jobs in works if (job := _matching(jobs, wanted)))
    return Selected(course, assignment, list(matches))


def _one_assignment(
    store: Store, wanted: Selection, runs: list[Run], viewer: Viewer
) -> tuple[str, str]:
    """A regrade is one run, so that it is stored whole or not at all."""
    if not runs and wanted.course and wanted.assignment:
        assignments.get(store, wanted.course, wanted.assignment)
        return wanted.course, wanted.assignment
    if not runs and not wanted.workers:
        raise Invalid("name a run, a worker, or a course and an assignment")
    found = {(each["course"], each["assignment"]) for each in runs}
    if not runs:
        if wanted.course:
            course_records.get(store, wanted.course)
        found = _touched(store, wanted, viewer)
    elif strays := [run["_id"] for run in runs if _is_elsewhere(run, wanted)]:
        raise Invalid(f"run {strays[0]} is not of the course and assignment that were named")
    if not found:
        raise NotFound("no finished job had an attempt on " + listed(set(wanted.workers)))
    if len(found) > 1:
        spanned = listed({assignments.key(*each) for each in found})
        raise Invalid(f"a regrade is of one assignment, and this selection spans {spanned}")
    return found.pop()


def _is_elsewhere(record: Job | Run, wanted: Selection) -> bool:
    return any(
        getattr(wanted, part) not in (None, record[part]) for part in ("course", "assignment")
    )


def _touched(store: Store, wanted: Selection, viewer: Viewer) -> set[tuple[str, str]]:
    on_them = {"state": JobState.FINISHED, "attempts.worker": {"$in": wanted.workers}}
    jobs = store.jobs.find({**on_them, **viewer.filter()}, ["course", "assignment"])
    return {(job["course"], job["assignment"]) for job in jobs if not _is_elsewhere(job, wanted)}


def _finished_work(store: Store, course: str, assignment: str, runs: list[str]) -> list[list[Job]]:
    """A run stands for its work, however often that has been regraded since."""
    finished = {"state": JobState.FINISHED, "phase": Phase.STUDENT, "trial": {"$exists": False}}
    jobs = store.jobs.find({**finished, "course": course, "assignment": assignment}, _FIELDS)
    named = set(runs)
    works = (
        work
        for work in regrade_history.by_work(jobs)
        if not named or any(job["run"] in named for job in work)
    )
    return sorted(works, key=lambda work: (work[0]["run"], work[0]["index"]))


def _of_students(
    store: Store, course: str, works: list[list[Job]], typed: set[str]
) -> tuple[list[list[Job]], set[str]]:
    """These students' work, and those of them who have none."""

    ids = {whose for work in works for whose in student_ids(work[0])}
    meant = students.find_all(store, course, ids | typed)

    @cache
    def roster(run_id: str) -> list[RosterEntry]:
        (run,) = store.runs.find({"_id": run_id}, ["roster"])
        return phases.roster_of(run)[Phase.STUDENT]

    def names(job: Job) -> set[str]:
        if "submission" in job:
            return {meant[whose].id for whose in student_ids(job)}
        return {
            f"{name}={value}" for name, value in roster(job["run"])[job["index"]]["env"].items()
        }

    wanted = {meant[each].id for each in typed}
    theirs = [work for work in works if names(work[0]) & wanted]
    return theirs, wanted.difference(*(names(work[0]) for work in theirs))


def _matching(jobs: list[Job], wanted: Selection) -> Job | None:
    """A result that a regrade has replaced matches no more. A regrade that failed does."""
    if "submission" in jobs[0] and jobs[0]["submission"]["file"] is None:
        return None
    for job in (regrade_history.counted(jobs), jobs[-1]):
        touched = any(attempt["worker"] in wanted.workers for attempt in job["attempts"])
        has_status = job["result"] is not None and job["result"]["status"] in wanted.statuses
        if (touched or not wanted.workers) and (has_status or not wanted.statuses):
            return job
    return None


def _unknown(names: dict[str, set[str]]) -> NotFound:
    lacking = {"run": "there is no run", "worker": "there is no worker"}
    lacking["student"] = "the selection has no finished job of student"
    parts = [f"{lacking[kind]} {listed(each)}" for kind, each in names.items() if each]
    return NotFound("; ".join([*parts, "nothing was regraded"]))
