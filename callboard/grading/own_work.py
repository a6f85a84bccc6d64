"""A student's courses and assignments, as they may see them.

Whatever a student is shown comes from here, `own_submissions` and `own_grades`. Each rule takes
their `Viewer`, and answers for what they may not see as for what does not exist.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Self, TypedDict

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.errors import Forbidden
from callboard.common.text import one_line, quoted
from callboard.courses import assignments, extensions, repositories, roster
from callboard.courses.policy import Dates
from callboard.courses.students import Student
from callboard.formats.autograders.spec import Counts
from callboard.grading import own_grades, quotas, terms
from callboard.grading.derivation import Grade, Worth
from callboard.grading.own_grades import Disclosure, OwnGrade
from callboard.grading.terms import Column, Term
from callboard.protocol.roles import Role
from callboard.store import Store
from callboard.store.records.courses import Assignment
from callboard.store.records.gradebook import Extension, Origin
from callboard.store.records.people import Enrolment


class OwnSubmission(TypedDict):
    id: str
    course: str
    assignment: str
    students: list[str]  # the ids of all whom it counts for
    origin: Origin
    commit: str | None  # its hash, if it came from git
    received_at: datetime
    submitted_at: datetime | None  # differs only for one that came with a download from an LMS
    status: str  # `queued`, `running`, or how its grading ended
    finished: bool  # it has a result
    regrading: bool  # another grading of it is under way
    late: bool  # by their own dates
    days_late: int
    uses_quota: bool
    withheld: bool  # it has a score, which they may not see yet
    raw_score: float | None
    score: float | None  # after penalties
    counts: bool | None  # None while that would tell which is best


class Member(TypedDict):
    id: str
    name: str


class OwnAssignment(TypedDict):
    course: str
    name: str
    time_zone: str  # the course's
    dates: Dates  # their own
    extended: bool  # they have an extension
    grace_seconds: int
    late_penalty: str | None  # such as `10%/day`
    free_submissions: int | None  # each one after these costs `extra_penalty`
    extra_penalty: str | None
    counts: Counts
    published: bool
    trial: bool  # they are staff: no date or quota binds them, and no gradebook has their work
    files: list[str]  # that the autograder expects
    max_bytes: int  # of one upload
    repository: str | None  # theirs, if they can hand in from git
    branch: str | None  # None is its default one
    folder: str | None  # the part of it that is handed in
    group: list[Member]  # the others for whom their work counts
    submissions_used: int
    submissions_left: int | None  # None where there is no quota
    submissions_left_today: int | None
    slip_days_spent: int
    slip_days_left: int | None  # after this assignment; None if it takes none
    refusal: str | None  # why an upload would be refused now
    grade: OwnGrade


class AssignmentInFull(OwnAssignment):
    submissions: list[OwnSubmission]  # newest first


class OwnCourse(TypedDict):
    name: str
    student: Member  # who they are in it
    role: Role
    time_zone: str
    archived: bool
    slip_days: int  # for the whole term
    slip_days_left: int
    assignments: list[OwnAssignment]  # in the order of their due dates


@dataclass(frozen=True)
class Work:
    """One person's work on an assignment that they may see, with nothing hidden yet."""

    term: Term
    column: Column
    person: Enrolment
    grade: Grade

    @classmethod
    def read(cls, store: Store, viewer: Viewer, course: str, name: str, now: datetime) -> Self:
        person, term = person_in(store, viewer, course), Term(store, course, name)
        grade = term.grades([Student.enrolled(person)])[0][name]
        if not _is_shown(term.columns[0], person, grade.facts.extension, now):
            raise assignments.unknown(course, name)
        return cls(term, term.columns[0], person, grade)

    @property
    def handed_in(self) -> list[Worth]:
        return [each for each in self.grade.submissions if each.graded.has_work]


def courses(store: Store, viewer: Viewer, *, now: datetime) -> list[OwnCourse]:
    return [course(store, viewer, name, now=now) for name, _ in sorted(viewer.own)]


def course(store: Store, viewer: Viewer, name: str, *, now: datetime) -> OwnCourse:
    person, term = person_in(store, viewer, name), Term(store, name)
    (grades,) = term.grades([Student.enrolled(person)])
    going = store.assignments.distinct("name", {"course": name, "deleting": {"$ne": None}})
    works = [
        Work(term, it, person, grades[it.name])
        for it in term.columns
        if it.name not in going and _is_shown(it, person, grades[it.name].facts.extension, now)
    ]
    disclosures = (
        Disclosure.over(term, it.column, own_grades.deciding(it.grade), now) for it in works
    )
    return {
        "name": name,
        "student": _member(person),
        "role": Role(person["role"]),
        "time_zone": term.settings.time_zone.key,
        "archived": term.settings.archived_at is not None,
        "slip_days": term.slip_days,
        "slip_days_left": term.slip_days - sum(it.slip_days_spent for it in grades.values()),
        "assignments": [_summary(*each, now) for each in zip(works, disclosures, strict=True)],
    }


def assignment(
    store: Store, viewer: Viewer, course: str, name: str, *, now: datetime
) -> AssignmentInFull:
    work = Work.read(store, viewer, course, name, now)
    return in_full(work, Disclosure.over(work.term, work.column, work.handed_in, now), now)


def in_full(work: Work, disclosure: Disclosure, now: datetime) -> AssignmentInFull:
    """`disclosure` must be over all that was handed in."""
    history = [submission_in(work, each, disclosure) for each in reversed(work.handed_in)]
    return {**_summary(work, disclosure, now), "submissions": history}


def person_in(store: Store, viewer: Viewer, course: str) -> Enrolment:
    """The roster is read anew, so that a viewer which was made before a drop finds nothing."""
    present = {"_id": roster.key(course, viewer.student_in(course)), "dropped_at": None}
    if (person := store.enrolments.find_one(present)) is None:
        raise Forbidden(f"you are no longer on the roster of course {quoted(course)}")
    return person


def require_shown(
    store: Store, viewer: Viewer, course: str, name: str, now: datetime
) -> tuple[Enrolment, Assignment]:
    """For a rule that acts on an assignment. It refuses what a read does, and staff who look on."""
    if viewer.is_read_only:
        raise Forbidden("you are viewing as a student, so you can't hand in for them")
    return require_readable(store, viewer, course, name, now)


def require_readable(
    store: Store, viewer: Viewer, course: str, name: str, now: datetime
) -> tuple[Enrolment, Assignment]:
    """It refuses what `Work.read` does, and derives no grade."""
    person, found = person_in(store, viewer, course), assignments.get(store, course, name)
    column = Column.of(found)
    if not _is_shown(column, person, None, now):
        extension = extensions.of(store, course, name, Student.enrolled(person))
        if not _is_shown(column, person, extension, now):
            raise assignments.unknown(course, name)
    return person, found


def _is_shown(
    column: Column, person: Enrolment, extension: Extension | None, now: datetime
) -> bool:
    opens = column.policy.dates(extension).opens
    has_opened = opens is None or opens <= now
    return column.autograder is not None and (has_opened or person["role"] != Role.STUDENT)


def submission_in(work: Work, worth: Worth, disclosure: Disclosure) -> OwnSubmission:
    """`disclosure` must be over this one and over those that decide the grade."""
    graded, record, withheld = worth.graded, worth.graded.submission, disclosure.hides(worth)
    is_unknown = worth.score is not None and own_grades.hides_which_counts(work.grade, disclosure)
    return {
        "id": record["job"],
        "course": record["course"],
        "assignment": record["assignment"],
        "students": record["group"],
        "origin": Origin(record["origin"]),
        "commit": record.get("commit"),
        "received_at": record["received_at"],
        "submitted_at": record["submitted_at"],
        "status": graded.status,
        "finished": graded.is_finished,
        "regrading": graded.is_regrading,
        "late": worth.lateness.is_late,
        "days_late": worth.lateness.days,
        "uses_quota": graded.uses_quota,
        "withheld": withheld,
        "raw_score": None if withheld else graded.raw_score,
        "score": None if withheld else worth.score,
        "counts": None if is_unknown else worth is work.grade.counted,
    }


def _summary(work: Work, disclosure: Disclosure, now: datetime) -> OwnAssignment:
    term, grade, rules = work.term, work.grade, work.column.policy
    assert work.column.autograder is not None
    spec, extension = work.column.autograder["spec"], grade.facts.extension
    is_staff = work.person["role"] != Role.STUDENT
    others = roster.group_of(term.store, work.person)[1:] if rules.groups else []
    allowance = quotas.allowance(grade.facts, term.settings.time_zone, now)
    free, extra = rules.free_submissions, extension["extra_submissions"] if extension else 0
    return {
        "course": term.course,
        "name": work.column.name,
        "time_zone": term.settings.time_zone.key,
        "dates": grade.dates,
        "extended": extension is not None,
        "grace_seconds": rules.grace_seconds,
        "late_penalty": str(rules.late_penalty) if rules.late_penalty else None,
        "free_submissions": None if free is None else free + extra,
        "extra_penalty": str(rules.extra_penalty) if rules.extra_penalty else None,
        "counts": rules.counts,
        "published": rules.published,
        "trial": is_staff,
        "files": spec["files"],
        "max_bytes": spec.get("upload_bytes") or limits.SUBMISSION_BYTES,
        "repository": repositories.of(rules, work.person),
        "branch": rules.branch,
        "folder": rules.folder,
        "group": list(map(_member, others)),
        "submissions_used": allowance.used,
        "submissions_left": None if is_staff else allowance.left,
        "submissions_left_today": None if is_staff else allowance.left_today,
        "slip_days_spent": grade.slip_days_spent,
        "slip_days_left": grade.slip_days_left
        if rules.takes_slip_days and term.slip_days
        else None,
        "refusal": _refusal(work, others, now),
        "grade": own_grades.seen(term, work.column, grade, disclosure),
    }


def _refusal(work: Work, others: list[Enrolment], now: datetime) -> str | None:
    term, group = work.term, [work.grade.facts]
    if term.settings.archived_at:
        return "the course has been archived"
    if work.person["role"] != Role.STUDENT:
        return None
    if others:
        theirs = list(map(Student.enrolled, others))
        group += terms.attempts(term.store, term.course, work.column, theirs)
    return quotas.own_refusal(group, term.settings.time_zone, now)


def _member(person: Enrolment) -> Member:
    return {"id": person["id"], "name": one_line(person["name"])}
