"""The one function that says what a student's work is worth: `derive`.

It reads nothing but its arguments, so a grade follows every change of policy at once, and can't
depend on the order in which work was graded.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from callboard.courses.policy import DAY, Dates, Policy
from callboard.formats.autograders.spec import Counts
from callboard.grading import regrade_history
from callboard.protocol.grade_states import GradeState
from callboard.protocol.job_states import RAN_WELL, Status
from callboard.store.records.courses import Override
from callboard.store.records.gradebook import USING_QUOTA, Adjustment, Extension, SubmissionRecord
from callboard.store.records.jobs import Job

_MOMENT = timedelta(milliseconds=1)
_NEVER = datetime.max.replace(tzinfo=UTC)
_NOT_THEIR_FAULT = (Status.HOST_ERROR, Status.GRADER_ERROR, Status.CANCELLED)


@dataclass(frozen=True)
class Graded:
    """A submission, with the one of its jobs that speaks for it."""

    submission: SubmissionRecord
    job: str
    status: str  # the job's `Status` or, if none has finished, its `JobState`
    raw_score: float | None = None
    is_finished: bool = True
    is_regrading: bool = False  # another of its jobs has yet to finish
    gradings: Sequence[Job] = ()  # all its jobs, in the order that they were asked for

    @property
    def has_work(self) -> bool:
        return bool(self.submission["file"] or self.submission["problem"])

    @property
    def has_failed_final(self) -> bool:
        return regrade_history.has_failed_final(self.gradings)

    @property
    def uses_quota(self) -> bool:
        return self.submission["origin"] in USING_QUOTA and self.status not in _NOT_THEIR_FAULT


@dataclass(frozen=True)
class Facts:
    """All that is known of one student's work on one assignment."""

    assignment: str
    policy: Policy
    submissions: Sequence[Graded] = ()  # in any order
    extension: Extension | None = None  # this and the override are those in force
    override: Override | None = None
    adjustments: Sequence[Adjustment] = ()
    awaited: Sequence[datetime] = ()  # when they asked for commits that are still being fetched


@dataclass(frozen=True)
class Lateness:
    is_late: bool = False
    past_due: timedelta = timedelta(0)  # beyond the grace period
    is_estimate: bool = False  # the LMS gave no time, so it is the least that it can be

    @property
    def days(self) -> int:
        return math.ceil(self.past_due / DAY)


@dataclass(frozen=True)
class Worth:
    """What one submission comes to after penalties."""

    graded: Graded
    lateness: Lateness
    slip_days: int  # that cover it
    late_units: int  # the days or hours that they leave
    late_penalty: float  # in points, like the next
    extra_penalty: float
    extra_submissions: int  # how far beyond the free ones it came
    score: float | None


@dataclass(frozen=True)
class Grade:
    facts: Facts
    dates: Dates  # the student's own
    state: GradeState
    submissions: Sequence[Worth]  # oldest first
    counted: Worth | None
    slip_days_spent: int
    slip_days_left: int  # after this assignment
    computed: float | None  # after penalties and adjustments
    score: float | None  # that, or the override


def derive(term: Iterable[Facts], slip_days: int = 0) -> dict[str, Grade]:
    """One student's grades, by assignment.

    The budget of slip days is spent in the order of the assignments' own due dates. So `term` must
    hold all earlier assignments that take any, and needs no later one.
    """
    grades = {}
    for facts in sorted(term, key=lambda facts: spending_order(facts.assignment, facts.policy)):
        grades[facts.assignment] = grade = _grade(facts, slip_days)
        slip_days = grade.slip_days_left
    return grades


def spending_order(assignment: str, policy: Policy) -> tuple[datetime, str]:
    return policy.due or _NEVER, assignment


def lateness(submission: SubmissionRecord, policy: Policy, extension: Extension | None) -> Lateness:
    """By elapsed time, so a change of the clocks neither adds a day nor saves one."""
    due, handed_in = policy.dates(extension).due, submission["submitted_at"]
    if due is None or policy.due is None:
        is_excused = extension is not None and extension["due"] is not None
        return Lateness(submission["marked_late"] and not is_excused)
    is_estimate = False
    if submission["marked_late"]:
        # Just too late for the deadline that it missed. A later one, or an extension, covers it.
        least = min(policy.due, submission["due_then"] or policy.due) + policy.grace + _MOMENT
        if is_estimate := handed_in is None or handed_in < least:
            handed_in = least
    if handed_in is None or handed_in <= due + policy.grace:
        return Lateness()
    return Lateness(True, handed_in - due - policy.grace, is_estimate)


def order_of_receipt(submission: SubmissionRecord) -> tuple[datetime, int, str]:
    return submission["received_at"], submission["sequence"], submission["run"]


def in_order(submissions: Iterable[Graded]) -> list[Graded]:
    """By time of receipt, never of grading."""
    return sorted(submissions, key=lambda graded: order_of_receipt(graded.submission))


def _grade(facts: Facts, slip_days_left: int) -> Grade:
    policy = facts.policy
    usable = slip_days_left if policy.takes_slip_days else 0
    usable = min(usable, usable if policy.slip_days is None else policy.slip_days)
    worths, used = [], 0
    for graded in in_order(facts.submissions):
        used += graded.uses_quota
        worths.append(_worth(graded, facts, used if graded.uses_quota else 0, usable))
    counted = _counted(worths, policy.counts)
    computed = counted.score if counted else None
    if computed is not None and facts.adjustments:
        computed = _tidy(computed + sum(each["points"] for each in facts.adjustments))
    spent = _spent(worths, counted, policy.counts)
    return Grade(
        facts=facts,
        dates=policy.dates(facts.extension),
        state=GradeState.GRADED if facts.override else _state(worths, counted, policy.counts),
        submissions=worths,
        counted=counted,
        slip_days_spent=spent,
        slip_days_left=slip_days_left - spent,
        computed=computed,
        score=facts.override["score"] if facts.override else computed,
    )


def _worth(graded: Graded, facts: Facts, number: int, usable_slip_days: int) -> Worth:
    policy, raw = facts.policy, graded.raw_score
    late = lateness(graded.submission, policy, facts.extension)
    slip_days = min(late.days, usable_slip_days)
    late_units, late_cost, extras, extra_cost = 0, 0.0, 0, 0.0
    if policy.late_penalty:
        late_units = policy.late_penalty.units_in(late.past_due - slip_days * DAY)
        late_cost = policy.late_penalty.cost(raw or 0, late_units)
    if policy.extra_penalty and policy.free_submissions is not None:
        granted = facts.extension["extra_submissions"] if facts.extension else 0
        extras = max(0, number - policy.free_submissions - granted)
        extra_cost = policy.extra_penalty.cost(raw or 0, extras)
    # Penalties stop at zero.
    late_cost = min(late_cost, max(raw or 0, 0))
    extra_cost = min(extra_cost, max(raw or 0, 0) - late_cost)
    score = _tidy(raw - late_cost - extra_cost) if raw and (late_cost or extra_cost) else raw
    return Worth(
        graded, late, slip_days, late_units, _tidy(late_cost), _tidy(extra_cost), extras, score
    )


def _counted(oldest_first: list[Worth], counts: Counts) -> Worth | None:
    """Being absent, cancelled or not yet graded later takes nothing away."""

    def precedence(worth: Worth) -> tuple[bool, bool, bool, float]:
        it = worth.graded
        score = worth.score if counts is Counts.BEST and worth.score is not None else -math.inf
        return it.has_work, it.status != Status.CANCELLED, it.is_finished, score

    return max(reversed(oldest_first), key=precedence, default=None)


def _spent(worths: list[Worth], counted: Worth | None, counts: Counts) -> int:
    """Where the best counts, late work spends slip days whatever it scores.

    Otherwise an extension could make a later submission the best, which would then spend the days
    that another assignment had, and lower that grade.
    """
    spending = worths if counts is Counts.BEST else filter(None, [counted])
    tried = (each for each in spending if each.graded.status != Status.CANCELLED)
    return max((each.slip_days for each in tried if each.graded.has_work), default=0)


def _state(worths: list[Worth], counted: Worth | None, counts: Counts) -> GradeState:
    if counted is None or not counted.graded.has_work:
        return GradeState.MISSING
    if any(each.graded.is_regrading or not each.graded.is_finished for each in worths):
        return GradeState.PENDING
    if counts is Counts.BEST and any(each.graded.has_failed_final for each in worths):
        return GradeState.ERROR  # that one may be the best
    return GradeState.GRADED if counted.graded.status in RAN_WELL else GradeState.ERROR


def _tidy(points: float) -> float:
    """`7.2`, not `7.199999999999999`."""
    return round(points, 9)
