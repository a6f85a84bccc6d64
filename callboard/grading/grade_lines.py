"""A derived grade as a line of a gradebook, which every page, route and export shows."""

from callboard.common.text import one_line
from callboard.courses.students import Student
from callboard.formats.autograders.spec import Counts
from callboard.formats.gradebooks.lines import Line, above_maximum
from callboard.grading import explanations, regrade_history
from callboard.grading.derivation import Grade
from callboard.grading.explanations import Step
from callboard.grading.terms import Column, Term
from callboard.jobs import jobs
from callboard.protocol.grade_states import GradeState, StepKind
from callboard.protocol.job_states import Status
from callboard.store.records.jobs import Job

_CHANGING_THE_SCORE = (
    *(StepKind.SLIP_DAYS, StepKind.LATE_PENALTY),
    *(StepKind.EXTRA_PENALTY, StepKind.ADJUSTMENT),
)


class GradeLine(Line):
    job: str | None  # the id of the one behind it
    state: GradeState
    raw_score: float | None  # as the autograder gave it
    steps: list[Step]  # from that to `score`; one run's lines have none


def line(term: Term, column: Column, student: Student, grade: Grade) -> GradeLine:
    worth, override = grade.counted, grade.facts.override
    graded = worth and worth.graded
    job = next((it for it in graded.gradings if it["_id"] == graded.job), None) if graded else None
    maximum = term.max_score(column, job)
    steps = explanations.steps(grade, term.settings.time_zone)
    flag = above_maximum(grade.score, maximum)
    if override:
        said = [steps[-1]["text"], flag]
    else:
        said = [flag, *(step["text"] for step in steps if step["kind"] in _CHANGING_THE_SCORE)]
        if grade.state is GradeState.PENDING and grade.score is not None:
            said.append("more of their work is being graded")
        said += [_failed_grading(grade), _unscored_rival(grade)]
        said += _notes(job) if job else []
    return {
        "student": student.id,
        "status": Status.GRADED if override else graded.status if graded else Status.MISSING,
        "score": grade.score,
        "max_score": maximum,
        "name": name_of(student, [grade]),
        "late": worth is not None and worth.lateness.is_late,
        "detail": "; ".join(filter(None, said)),
        "job": graded.job if graded else None,
        "state": grade.state,
        "raw_score": graded.raw_score if graded else None,
        "steps": steps,
    }


def _failed_grading(grade: Grade) -> str:
    """A grading that staff asked for and that gave no score must not pass unseen."""
    if grade.counted is None or grade.state is GradeState.PENDING:
        return ""
    graded = grade.counted.graded
    if graded.has_failed_final:
        return "the final autograder gave no score"
    if graded.raw_score is None or not graded.gradings:
        return ""
    if grade.state is GradeState.ERROR:
        return "the final autograder gave another of their submissions no score"
    if regrade_history.ran_well(last := graded.gradings[-1]):
        return ""
    ending = jobs.result(last)["status"].replace("_", " ")
    return f"its last regrade gave no score ({ending}), so the earlier one stands"


def _unscored_rival(grade: Grade) -> str:
    """Where the best counts, a submission that a host or the autograder failed may be that."""
    if grade.facts.policy.counts is not Counts.BEST or grade.state is not GradeState.GRADED:
        return ""
    for graded in (each.graded for each in reversed(grade.submissions)):
        if graded.status in (Status.HOST_ERROR, Status.GRADER_ERROR):
            ending = graded.status.replace("_", " ")
            return f"another submission got no score ({ending}), and may be better"
    return ""


def _notes(job: Job) -> list[str]:
    return [detail_of(job), *job["submission"]["notes"]]


def detail_of(job: Job) -> str:
    """Its result's, and whether a review may yet change its score."""
    if (result := job.get("result")) is None:
        return ""
    is_unconfirmed = "unconfirmed" in job and result["score"] is not None
    said = [result["detail"], "unconfirmed: no proven worker has given this score" * is_unconfirmed]
    return "; ".join(filter(None, said))


def name_of(student: Student, grades: list[Grade]) -> str:
    """The roster's, or else the one on the work that counts."""
    given = (grade.counted.graded.submission["name"] for grade in grades if grade.counted)
    listed = student.enrolment["name"] if student.enrolment else ""
    return one_line(listed or next(filter(None, given), ""))
