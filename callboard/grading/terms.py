"""Reads the facts of some students' work, and has `derive` turn them into grades."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import Self

from callboard.common.text import folded
from callboard.courses import assignments, course_settings, extensions, policy
from callboard.courses.policy import Policy
from callboard.courses.students import Cohort, Student
from callboard.grading import derivation, maxima, regrade_history
from callboard.grading.derivation import Facts, Grade, Graded
from callboard.protocol.job_states import JobState
from callboard.store import Store
from callboard.store.records.courses import Assignment, ConfiguredAutograder
from callboard.store.records.gradebook import Origin, SubmissionRecord
from callboard.store.records.jobs import Job

_JOB_FIELDS = [
    *("run", "state", "regrade.first_job", "regrade.round", "regrade.final", "submission.notes"),
    *("result.status", "result.success", "result.score", "result.detail"),
    *("autograder.file.id", "autograder.max_score", "unconfirmed"),
]


@dataclass(frozen=True)
class Column:
    """An assignment, as a gradebook needs it."""

    name: str
    policy: Policy
    autograder: ConfiguredAutograder | None
    is_pipeline: bool

    @classmethod
    def of(cls, assignment: Assignment) -> Self:
        config = assignments.config_of(assignment)
        autograder = config.get("autograder")
        is_pipeline = autograder is None and bool(config["student_pipeline"])
        return cls(assignment["name"], policy.of(assignment), autograder, is_pipeline)

    @property
    def place(self) -> tuple[object, ...]:
        return derivation.spending_order(self.name, self.policy)


class Term:
    """One assignment of a course or, with no name, all that give grades. It serves one read."""

    def __init__(self, store: Store, course: str, assignment: str | None = None) -> None:
        self.store, self.course = store, course
        self.settings = course_settings.get(store, course)
        self._maximum = cache(partial(maxima.of_autograder, store))
        own = Column.of(assignments.get(store, course, assignment)) if assignment else None
        others: list[Column] = []
        if own is None or own.policy.takes_slip_days:
            found = map(Column.of, store.assignments.find({"course": course}))
            others = sorted(found, key=lambda column: column.place)
        # A course that names no budget has the largest that any of its assignments allows.
        caps = (column.policy.slip_days or 0 for column in others)
        self.slip_days = self.settings.slip_days or max(caps, default=0)
        self._earlier: list[Column] = []  # which matter only for the slip days that they spend
        if own is None:
            self.columns = list(filter(self._gives_grades, others))
        else:
            earlier = [it for it in others if it.policy.takes_slip_days and it.place < own.place]
            self.columns, self._earlier = [own], earlier if self.slip_days else []

    def _gives_grades(self, column: Column) -> bool:
        theirs = {"course": self.course, "assignment": column.name}
        return not column.is_pipeline or bool(self.store.submissions.find_one(theirs, ["_id"]))

    def grades(self, students: Sequence[Student]) -> list[dict[str, Grade]]:
        """For each of these students, by assignment. All their work is in memory at once."""
        terms = facts(self.store, self.course, self.columns, students, self._earlier)
        derived = (derivation.derive(term, self.slip_days) for term in terms)
        return [{it.name: grades[it.name] for it in self.columns} for grades in derived]

    def max_score(self, column: Column, job: Job | None = None) -> float | None:
        """That of the autograder which the job had or, with none, of the present one."""
        if job:
            return self._maximum(job["autograder"]["file"]["id"], job["autograder"]["max_score"])
        if present := column.autograder:
            return self._maximum(present["file"]["id"], present["spec"]["max_score"])
        return None


def facts(
    store: Store,
    course: str,
    columns: Sequence[Column],
    students: Sequence[Student],
    earlier: Sequence[Column] = (),
) -> list[list[Facts]]:
    """For each student, those of each assignment. It takes the same few reads for any number.

    Of the `earlier` assignments, a student has only those on which they may have been late.
    """
    names = [column.name for column in columns]
    return _facts(store, course, columns, students, earlier, decided=names)


def attempts(store: Store, course: str, column: Column, students: Sequence[Student]) -> list[Facts]:
    """Enough for dates and quotas, but not for a grade: without overrides and adjustments."""
    return [one for (one,) in _facts(store, course, [column], students, (), decided=())]


def _facts(
    store: Store,
    course: str,
    columns: Sequence[Column],
    students: Sequence[Student],
    earlier: Sequence[Column],
    decided: Sequence[str],
) -> list[list[Facts]]:
    cohort, names = Cohort(store, course, students), [column.name for column in columns]
    awaited = _awaited(store, course, columns, students)  # first: each becomes a submission
    submissions = cohort.read(store.submissions, names)
    if earlier:
        submissions |= _of_late_students(store, cohort, earlier)
    extended = cohort.read(store.extensions, [*names, *(column.name for column in earlier)])
    overridden = cohort.read(store.overrides, decided)
    adjusted = cohort.read(store.adjustments, decided)
    gradings = jobs_of(store, (it for some in submissions.values() for it in some), _JOB_FIELDS)

    def of(student: Student, column: Column) -> Facts:
        whose = student.id, column.name
        last = overridden[whose][-1] if overridden[whose] else None
        fetched = {it.get("fetch") for it in submissions[whose]}
        return Facts(
            column.name,
            column.policy,
            [graded(it, gradings.get(it["job"], [])) for it in submissions[whose]],
            extensions.newest(extended[whose]),
            last if last and last["score"] is not None else None,
            adjusted[whose],
            [at for fetch, at in awaited[whose].items() if fetch not in fetched],
        )

    def term(student: Student) -> list[Facts]:
        late_on = (column for column in earlier if (student.id, column.name) in submissions)
        return [of(student, column) for column in (*late_on, *columns)]

    return list(map(term, students))


def _awaited(
    store: Store, course: str, columns: Sequence[Column], students: Sequence[Student]
) -> defaultdict[tuple[str, str], dict[str, datetime]]:
    """By student and assignment, the id and time of each request for a commit that is under way."""
    found: defaultdict[tuple[str, str], dict[str, datetime]] = defaultdict(dict)
    if names := [column.name for column in columns if column.policy.repository]:
        ids = {folded(each.id): each.id for each in students}
        theirs = {"course": course, "keys": {"$in": list(ids)}, "assignment": {"$in": names}}
        for fetch in store.fetches.find({**theirs, "origin": Origin.GIT, "due_at": {"$ne": None}}):
            for key in ids.keys() & fetch["keys"]:
                found[ids[key], fetch["assignment"]][fetch["_id"]] = fetch["asked_at"]
    return found


def _of_late_students(
    store: Store, cohort: Cohort, columns: Sequence[Column]
) -> dict[tuple[str, str], list[SubmissionRecord]]:
    """All of a student's submissions to an assignment, if any came after its own due date."""
    after_due = [{"assignment": it.name, "submitted_at": {"$gt": it.policy.due}} for it in columns]
    is_late = {"$or": [{"marked_late": True}, *after_due]}
    late = cohort.read(store.submissions, [column.name for column in columns], is_late)
    keys: defaultdict[str, list[str]] = defaultdict(list)
    for student, name in late:
        keys[name] += cohort.keys_of(student)
    theirs = [{"assignment": name, "key": {"$in": some}} for name, some in keys.items()]
    return cohort.read(store.submissions, list(keys), {"$or": theirs}) if theirs else {}


def jobs_of(
    store: Store, submissions: Iterable[SubmissionRecord], fields: list[str] | dict[str, bool]
) -> dict[str, list[Job]]:
    """By the id of its first job, all that grade each submission, in the order asked for."""
    if not (ids := list({submission["job"] for submission in submissions})):
        return {}
    first = store.jobs.find({"_id": {"$in": ids}}, fields)
    # `$exists` admits the partial index.
    again = store.jobs.find({"regrade.first_job": {"$exists": True, "$in": ids}}, fields)
    works = regrade_history.by_work([*first, *again])
    return {regrade_history.first_job(work[0]): work for work in works}


def graded(submission: SubmissionRecord, gradings: list[Job]) -> Graded:
    finished = [job for job in gradings if job["state"] == JobState.FINISHED]
    job = regrade_history.counted(finished or gradings) if gradings else None
    if job is None or not finished:  # a submission is stored a moment before its job
        status: str = job["state"] if job else JobState.QUEUED
        job_id = job["_id"] if job else submission["job"]
        return Graded(submission, job_id, status, is_finished=False, gradings=gradings)
    assert job["result"] is not None
    status, score = job["result"]["status"], job["result"]["score"]
    is_regrading = len(finished) < len(gradings)
    return Graded(submission, job["_id"], status, score, True, is_regrading, gradings)
