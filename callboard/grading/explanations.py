"""A grade in words: each step from the raw score to the one that counts, with who and why."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import TypedDict

from callboard.common.times import spell_time
from callboard.common.wording import counted, spell_points
from callboard.grading.derivation import Grade, Lateness, Worth
from callboard.protocol.grade_states import GradeState, StepKind
from callboard.store.records.gradebook import Decision


class Step(TypedDict):
    kind: StepKind
    text: str  # the whole step, with the next three
    points: float | None  # what it gives or takes; of an override, the new score
    by: str | None  # this and the next two, where staff decided it
    reason: str | None
    at: datetime | None


def steps(grade: Grade, zone: tzinfo) -> list[Step]:
    facts, worth = grade.facts, grade.counted
    found = [_raw_score(grade)]
    if facts.extension:
        found.append(_decided(StepKind.EXTENSION, _extended(grade, zone), None, facts.extension))
    if worth and worth.graded.has_work:
        found += _penalties(grade, worth)
    for each in facts.adjustments:
        what = f"adjusted by {'+' * (each['points'] > 0)}{spell_points(each['points'])}"
        found.append(_decided(StepKind.ADJUSTMENT, what, each["points"], each))
    if override := facts.override:
        status = worth.graded.status if worth else GradeState.MISSING
        was = status if grade.computed is None else spell_points(grade.computed)
        text = f"overridden by {override['by']} (was {was}): {override['reason']}"
        found.append(_decided(StepKind.OVERRIDE, "", override["score"], override) | {"text": text})
    return found


def for_student(grade: Grade, zone: tzinfo) -> list[Step]:
    """What staff decided, but neither who nor why: they write their reasons for each other."""
    found = []
    for step in steps(grade, zone):
        points, sign = spell_points(step["points"]), "+" * ((step["points"] or 0) > 0)
        text = {
            StepKind.EXTENSION: _extended(grade, zone),
            StepKind.ADJUSTMENT: f"staff adjusted it by {sign}{points}",
            StepKind.OVERRIDE: f"staff set the grade to {points}",
        }.get(step["kind"], step["text"])
        found.append(_step(step["kind"], text, step["points"]))
    return found


def _raw_score(grade: Grade) -> Step:
    worth = grade.counted
    if worth is None or not worth.graded.has_work:
        return _step(StepKind.RAW_SCORE, "nothing was handed in")
    graded, many = worth.graded, sum(each.graded.has_work for each in grade.submissions)
    which = "the submission"
    if many > 1:
        which = f"the {grade.facts.policy.counts} of {many} submissions"
        which += " so far" * (grade.state is GradeState.PENDING)
    if graded.raw_score is not None:
        text = f"{which} scored {spell_points(graded.raw_score)}"
    elif graded.is_finished:
        text = f"{which} has no score: {graded.status.replace('_', ' ')}"
    else:
        text = f"{which} is {graded.status}"
    return _step(StepKind.RAW_SCORE, text, graded.raw_score)


def _extended(grade: Grade, zone: tzinfo) -> str:
    usual, extension = vars(grade.facts.policy.dates()), grade.facts.extension
    own = vars(grade.dates).items()
    parts = [f"{name} {spell_time(it, zone)}" for name, it in own if it != usual[name]]
    if extension and extension["extra_submissions"]:
        parts.append(counted(extension["extra_submissions"], "more submission"))
    return f"extension: {', '.join(parts)}" if parts else "extension, within the usual dates"


def _penalties(grade: Grade, worth: Worth) -> Iterator[Step]:
    policy = grade.facts.policy
    if worth.lateness.is_late:
        yield _step(StepKind.LATENESS, _how_late(worth.lateness))
    if grade.slip_days_spent:
        text = f"{counted(grade.slip_days_spent, 'slip day')} spent"
        text += " by a later submission" * (grade.slip_days_spent > worth.slip_days)
        yield _step(StepKind.SLIP_DAYS, f"{text}, {grade.slip_days_left} left")
    for kind, penalty, units, cost in (
        (StepKind.LATE_PENALTY, policy.late_penalty, worth.late_units, worth.late_penalty),
        (
            StepKind.EXTRA_PENALTY,
            policy.extra_penalty,
            worth.extra_submissions,
            worth.extra_penalty,
        ),
    ):
        if penalty and cost:
            unit = f"extra {penalty.per}" if kind is StepKind.EXTRA_PENALTY else penalty.per
            text = f"{spell_points(cost)} off for {counted(units, unit)} at {penalty}"
            yield _step(kind, text, -cost)


def _how_late(lateness: Lateness) -> str:
    if lateness.is_estimate or not lateness.past_due:
        return "marked late by the site where it was submitted, which did not say how late"
    minutes = -(-lateness.past_due // timedelta(minutes=1))
    parts = zip((minutes // 1440, minutes // 60 % 24, minutes % 60), ("d", "h", "min"), strict=True)
    return " ".join(f"{number} {unit}" for number, unit in parts if number) + " late"


def _step(kind: StepKind, text: str, points: float | None = None) -> Step:
    return {"kind": kind, "text": text, "points": points, "by": None, "reason": None, "at": None}


def _decided(kind: StepKind, what: str, points: float | None, decision: Decision) -> Step:
    by, reason = decision["by"], decision["reason"]
    text = f"{what} ({by}: {reason})" if reason else f"{what} ({by})"
    return _step(kind, text, points) | {"by": by, "reason": reason, "at": decision["at"]}
