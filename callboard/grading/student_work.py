"""One student's work on one assignment: every submission, and how the grade follows from them."""

from datetime import datetime
from typing import TypedDict

from callboard.common import limits
from callboard.common.documents import unpack
from callboard.common.errors import NotFound
from callboard.common.text import quoted
from callboard.courses import assignments, students
from callboard.courses.policy import Dates
from callboard.courses.students import Student
from callboard.formats.autograders.results import gradescope
from callboard.formats.submissions.records import EarlierSubmission
from callboard.grading import derivation, grade_lines, quotas, regrade_history, results, terms
from callboard.grading.derivation import Facts, Grade, Graded, Worth
from callboard.grading.grade_lines import GradeLine
from callboard.grading.quotas import Allowance
from callboard.grading.terms import Column, Term
from callboard.jobs import jobs
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_states import RAN_WELL
from callboard.store import Store
from callboard.store.records.gradebook import Origin
from callboard.store.records.jobs import Job


class HandedIn(TypedDict):
    """A submission, and what it is worth now."""

    id: str  # that of its first job
    students: list[str]
    origin: Origin
    source: str
    commit: str | None  # its hash, if it came from git
    file: FileRef | None
    received_at: datetime
    submitted_at: datetime | None
    jobs: list[str]  # oldest first
    job: str  # the one of them whose result it has
    status: str  # that job's, or its state while it has none
    raw_score: float | None
    late: bool
    days_late: int
    score: float | None  # after penalties
    counts: bool
    uses_quota: bool


class Standing(TypedDict):
    grade: GradeLine
    dates: Dates  # their own
    allowance: Allowance
    submissions: list[HandedIn]  # newest first


def standing(
    store: Store, course: str, assignment: str, student: str, *, now: datetime
) -> Standing:
    whose, term = students.find(store, course, student), Term(store, course, assignment)
    grade = term.grades([whose])[0][assignment]
    if not (whose.enrolment or grade.submissions or grade.facts.extension):
        raise NotFound(f"assignment {quoted(assignment)} has no student {quoted(student)}")
    return _standing(term, term.columns[0], whose, grade, now)


def standings(store: Store, course: str, student: str, *, now: datetime) -> dict[str, Standing]:
    """By assignment, in the order of their due dates."""
    whose, term = students.find(store, course, student), Term(store, course)
    (grades,) = term.grades([whose])
    if not (whose.enrolment or any(it.submissions or it.facts.extension for it in grades.values())):
        raise NotFound(f"course {quoted(course)} has no student {quoted(student)}")
    return {it.name: _standing(term, it, whose, grades[it.name], now) for it in term.columns}


def _standing(term: Term, column: Column, whose: Student, grade: Grade, now: datetime) -> Standing:
    worths = (each for each in reversed(grade.submissions) if each.graded.has_work)
    return {
        "grade": grade_lines.line(term, column, whose, grade),
        "dates": grade.dates,
        "allowance": quotas.allowance(grade.facts, term.settings.time_zone, now),
        "submissions": [_handed_in(each, each is grade.counted) for each in worths],
    }


def _handed_in(worth: Worth, counts: bool) -> HandedIn:
    graded, record = worth.graded, worth.graded.submission
    return {
        "id": record["job"],
        "students": record["group"],
        "origin": record["origin"],
        "source": record["source"],
        "commit": record.get("commit"),
        "file": record["file"],
        "received_at": record["received_at"],
        "submitted_at": record["submitted_at"],
        "jobs": [job["_id"] for job in graded.gradings],
        "job": graded.job,
        "status": graded.status,
        "raw_score": graded.raw_score,
        "late": worth.lateness.is_late,
        "days_late": worth.lateness.days,
        "score": worth.score,
        "counts": counts,
        "uses_quota": graded.uses_quota,
    }


def history(store: Store, course: str, assignment: str, student: str) -> list[Job]:
    """The jobs of one student's submissions, newest first."""
    assignments.get(store, course, assignment)
    whose = students.find(store, course, student)
    theirs = students.records_of(store, store.submissions, course, assignment, whose)
    gradings = terms.jobs_of(store, theirs, jobs.WITHOUT_BULK)
    oldest_first = sorted(theirs, key=derivation.order_of_receipt)
    found = [job for submission in oldest_first for job in gradings.get(submission["job"], [])]
    return results.with_lateness(store, found[::-1])


def before_the_final(graded: Graded) -> Graded:
    """The final autograder's tests must not reach a sandbox that gives its student feedback."""
    gradings = [job for job in graded.gradings if not regrade_history.is_final(job)]
    return terms.graded(graded.submission, gradings)


def earlier_submissions(store: Store, facts: Facts) -> list[EarlierSubmission]:
    """As Gradescope's autograders expect them, which use them to limit attempts."""
    in_order = derivation.in_order(facts.submissions)
    handed_in = [before_the_final(it) for it in in_order if it.has_work]
    newest_scored = next((it for it in reversed(handed_in) if it.raw_score is not None), None)
    earlier: list[EarlierSubmission] = []
    for graded in handed_in[-limits.EARLIER_SUBMISSIONS :]:
        when = graded.submission["submitted_at"] or graded.submission["received_at"]
        score = graded.raw_score or 0.0
        earlier.append(
            {
                "submission_time": when.isoformat(),
                "score": score,
                "autograder_error": graded.is_finished and graded.status not in RAN_WELL,
                "results": {"score": score},
            }
        )
        if graded is newest_scored:
            whole = store.jobs.find_one({"_id": graded.job}, ["result.grade"])
            if whole and (grade := jobs.result(whole)["grade"]):
                earlier[-1]["packed_results"] = gradescope.packed(unpack(grade))
    return earlier
