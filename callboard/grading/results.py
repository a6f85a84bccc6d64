"""One job's result as things stand now: whether it is late, counts, and may be shown."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from callboard.access.viewers import Viewer
from callboard.common.documents import unpack
from callboard.common.errors import Conflict
from callboard.courses import assignments, extensions, policy, students
from callboard.formats.autograders import feedback
from callboard.formats.autograders.feedback import StaffView, StudentView
from callboard.grading import derivation, maxima, regrade_history
from callboard.grading.derivation import Grade
from callboard.grading.terms import Term
from callboard.jobs import jobs
from callboard.protocol.grade_states import SupersededBy
from callboard.protocol.job_reports import ReportFields
from callboard.protocol.job_states import JobState
from callboard.store import Store, submission_records
from callboard.store.records.jobs import Job


class Superseded(TypedDict):
    """Why a job's score is not its student's grade."""

    student: str
    by: SupersededBy
    job: str  # the one that counts, or that an override replaced
    score: float | None  # the grade


def result_of(store: Store, job: Job, *, late: bool | None = None) -> StaffView:
    """All that staff may see of a finished job's result. `late` is for one member of its group."""
    if "submission" not in job:
        raise Conflict(f"job {job['_id']} graded no submission, so it has only a log")
    log, result = jobs.log_of(store, job), jobs.result(job)
    report: ReportFields = {
        "status": result["status"],
        "detail": result["detail"],
        "grade": unpack(result["grade"] or "null"),
        "stages": unpack(result["stages"]),
        "stdout": log["stdout"],
        "stderr": log["stderr"],
    }
    if late is None:
        late = bool(late_students(store, [job])[job["_id"]])
    submission = job["submission"] | {"late": late}
    return feedback.staff_view(submission, report, maxima.of_job(store, job))


def feedback_of(
    store: Store, job_id: str, viewer: Viewer, *, published: bool, now: datetime
) -> StudentView:
    """What its student may see of a finished job's result. `published` previews publishing."""
    job = jobs.get_whole(store, job_id, viewer)
    result, named = result_of(store, job), (job["course"], job["assignment"])
    if published:
        return feedback.student_view(result, feedback.released(None, now, published=True))
    shown = regrade_history.shown_of(job, extensions.shown(store, *named, now))
    return feedback.student_view(result, shown)


def with_lateness(store: Store, found: Sequence[Job]) -> list[Job]:
    """These jobs of one assignment, each `late` by the present dates and not those of its day."""
    late = late_students(store, found)
    return [
        {**job, "submission": {**job["submission"], "late": bool(late[job["_id"]])}}
        if "submission" in job
        else job
        for job in found
    ]


def late_students(store: Store, found: Sequence[Job]) -> defaultdict[str, set[str]]:
    """For each of these jobs of one assignment, those of its students for whom it is late."""
    late: defaultdict[str, set[str]] = defaultdict(set)
    members = [
        (submission_records.record_id(regrade_history.first_job(job), student), job["_id"], student)
        for job in found
        for student in jobs.student_ids(job)
    ]
    if not members:
        return late
    course, assignment = found[0]["course"], found[0]["assignment"]
    rules = policy.of(assignments.get(store, course, assignment))
    stored = store.submissions.find({"_id": {"$in": [member[0] for member in members]}})
    # An extension makes nobody late, so only those who are late without one are looked up.
    suspects = {it["_id"]: it for it in stored if derivation.lateness(it, rules, None).is_late}
    if suspects:
        named = students.find_all(store, course, {it["student"] for it in suspects.values()})
        cohort = students.Cohort(store, course, list(named.values()))
        granted = cohort.read(store.extensions, [assignment])
        for record_id, job_id, student in members:
            if record := suspects.get(record_id):
                extension = extensions.newest(granted[named[record["student"]].id, assignment])
                if derivation.lateness(record, rules, extension).is_late:
                    late[job_id].add(student)
    return late


def superseded(store: Store, job: Job) -> list[Superseded]:
    """One for each student of a finished job whose grade comes from something else."""
    if "submission" not in job or "trial" in job or job["state"] != JobState.FINISHED:
        return []
    whose = list(students.find_all(store, job["course"], jobs.student_ids(job)).values())
    terms = Term(store, job["course"], job["assignment"]).grades(whose)
    found: list[Superseded] = []
    for student, grades in zip(whose, terms, strict=True):
        grade = grades[job["assignment"]]
        if grade.counted and (by := _superseded_by(job, grade)):
            instead = grade.counted.graded.job
            found.append({"student": student.id, "by": by, "job": instead, "score": grade.score})
    return found


def _superseded_by(job: Job, grade: Grade) -> SupersededBy | None:
    if grade.facts.override:
        return SupersededBy.OVERRIDE
    if grade.counted is None or grade.counted.graded.job == job["_id"]:
        return None
    is_same_work = grade.counted.graded.submission["job"] == regrade_history.first_job(job)
    return SupersededBy.GRADING if is_same_work else SupersededBy.SUBMISSION
