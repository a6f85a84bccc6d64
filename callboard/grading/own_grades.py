"""A grade as its student may see it now. Pages, routes and the LMS all get it from here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self, TypedDict

from callboard.common.documents import unpack
from callboard.courses import extensions
from callboard.courses.students import Student
from callboard.formats.autograders import feedback
from callboard.formats.autograders.grades import Visibility
from callboard.formats.autograders.spec import Counts
from callboard.grading import explanations, regrade_history
from callboard.grading.derivation import Grade, Worth
from callboard.grading.terms import Column, Term
from callboard.jobs import jobs
from callboard.protocol.grade_states import GradeState, StepKind
from callboard.protocol.job_states import Status
from callboard.store import Store
from callboard.store.records.jobs import Job

_WITHOUT_POINTS = (StepKind.EXTENSION, StepKind.LATENESS, StepKind.SLIP_DAYS)


class OwnGrade(TypedDict):
    state: GradeState
    withheld: bool  # there is a score, which they may not see yet
    score: float | None  # the one that counts; None while there is none, or it is withheld
    max_score: float | None
    submission: str | None  # the id of the one that counts, unless that would tell which is best
    submitted_at: datetime | None  # of that one
    why: str  # a sentence on which submission counts
    steps: list[str]  # from its raw score to `score`, without those that would give that away


@dataclass(frozen=True)
class Disclosure:
    """What students may see of one assignment's results by now."""

    shown: set[Visibility]
    held: frozenset[str]  # of the jobs that it was asked about, those whose totals are withheld

    @classmethod
    def over(cls, term: Term, column: Column, worths: Iterable[Worth], now: datetime) -> Self:
        shown = extensions.shown_under(term.store, term.course, column.name, column.policy, now)
        scored = {it.graded.job for it in worths if it.graded.raw_score is not None}
        if column.policy.published or not scored:
            return cls(shown, frozenset())
        found = term.store.jobs.find({"_id": {"$in": list(scored)}}, ["result.grade", "regrade"])
        open_ones = {job["_id"] for job in found if _shows_total(job, shown)}
        return cls(shown, frozenset(scored - open_ones))

    def hides(self, worth: Worth) -> bool:
        return worth.graded.job in self.held


def _shows_total(job: Job, shown: set[Visibility]) -> bool:
    grade = unpack(jobs.result(job)["grade"] or "{}")
    return feedback.shows_total(grade, regrade_history.shown_of(job, shown))


def of_students(
    store: Store, course: str, assignment: str, students: Sequence[Student], *, now: datetime
) -> list[OwnGrade]:
    """For the server's own use, as when it tells an LMS. All their work is in memory at once."""
    term = Term(store, course, assignment)
    (column,) = term.columns
    grades = [each[assignment] for each in term.grades(students)]
    disclosure = Disclosure.over(
        term, column, (it for grade in grades for it in deciding(grade)), now
    )
    return [seen(term, column, grade, disclosure) for grade in grades]


def deciding(grade: Grade) -> list[Worth]:
    """The submissions of whose scores the grade tells something. The best is above all others."""
    worths = grade.submissions if grade.facts.policy.counts is Counts.BEST else [grade.counted]
    return [each for each in worths if each and each.graded.has_work]


def seen(term: Term, column: Column, grade: Grade, disclosure: Disclosure) -> OwnGrade:
    """`disclosure` must be over those that are `deciding`."""
    withheld = _is_withheld(grade, disclosure)
    counted = (
        grade.counted if deciding(grade) and not hides_which_counts(grade, disclosure) else None
    )
    graded = counted and counted.graded
    job = next((it for it in graded.gradings if it["_id"] == graded.job), None) if graded else None
    steps = explanations.for_student(grade, term.settings.time_zone)
    if withheld:
        harmless = _WITHOUT_POINTS if counted else (StepKind.EXTENSION,)
        steps = [step for step in steps if step["kind"] in harmless]
    return {
        "state": grade.state,
        "withheld": withheld,
        "score": None if withheld else grade.score,
        "max_score": term.max_score(column, job),
        "submission": graded.submission["job"] if graded else None,
        "submitted_at": graded.submission["submitted_at"] if graded else None,
        "why": _why(grade, counted, withheld),
        "steps": [step["text"] for step in steps],
    }


def hides_which_counts(grade: Grade, disclosure: Disclosure) -> bool:
    """Which is the best would tell a student whether a change passed more hidden tests."""
    scored = [each for each in deciding(grade) if each.score is not None]
    return len(scored) > 1 and any(map(disclosure.hides, scored))


def _is_withheld(grade: Grade, disclosure: Disclosure) -> bool:
    """An override shows with the score that it replaces or, if there is none, once published."""
    if grade.score is None or grade.facts.policy.published:
        return False
    return grade.computed is None or any(map(disclosure.hides, deciding(grade)))


def _why(grade: Grade, counted: Worth | None, withheld: bool) -> str:
    handed_in = [each for each in grade.submissions if each.graded.has_work]
    if grade.facts.override and not withheld:
        return "The staff have set your grade, whatever your submissions scored."
    if not handed_in:
        return "You have handed nothing in."
    if counted is None:
        return "Your best submission counts. Which one that is will show with the scores."
    if len(handed_in) == 1:
        return "Your only submission counts."
    if grade.facts.policy.counts is Counts.BEST:
        return "Your best submission counts, after any penalties."
    if counted is handed_in[-1]:
        return "Your latest submission counts."
    if handed_in[-1].graded.status == Status.CANCELLED:
        return "An earlier submission counts, because your latest was cancelled."
    return "An earlier submission counts until your latest has been graded."
