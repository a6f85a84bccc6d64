"""What students' templates call to put a time or a state into words."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from flask import request, url_for
from markupsafe import Markup, escape

from callboard.common.times import spell_time
from callboard.common.wording import counted
from callboard.grading.own_submissions import SubmissionInFull
from callboard.grading.own_work import OwnAssignment, OwnSubmission
from callboard.protocol.grade_states import GradeState
from callboard.protocol.job_states import JobState, Status
from web.dashboard.display import badge


class State(NamedTuple):
    word: str
    tone: str
    meaning: str = ""


_NO_FAULT = "through no fault of yours. This is not a zero, and it used none of your submissions."
_STATUSES: dict[str, State] = {
    JobState.QUEUED: State("waiting", "busy", "It is waiting to be graded."),
    JobState.RUNNING: State("grading", "busy", "It is being graded now."),
    Status.GRADED: State("graded", "idle"),
    Status.TIMED_OUT: State("timed out", "warn", "It ran for too long, and was stopped."),
    Status.OUT_OF_MEMORY: State(
        "out of memory", "warn", "It took too much memory, and was stopped."
    ),
    Status.GRADER_ERROR: State("not graded", "bad", f"The autograder failed, {_NO_FAULT}"),
    Status.HOST_ERROR: State("not graded", "bad", f"A grading machine failed, {_NO_FAULT}"),
    Status.CANCELLED: State("cancelled", "idle", "The staff cancelled its grading."),
}
_HANDED_IN = {
    GradeState.PENDING: State("grading", "busy"),
    GradeState.ERROR: State("not graded", "bad"),
    GradeState.GRADED: State("handed in", "good"),
}


def status(word: str) -> State:
    return _STATUSES.get(word, State(word, "idle"))


def outlook(submission: SubmissionInFull) -> str:
    """What its status means. `watch.js` words a position in the same way."""
    if (ahead := submission["position"]) is not None:
        return f"It is number {ahead + 1:,} in the queue."
    held = "Its score is not shown until the staff release it." * submission["withheld"]
    return f"{status(submission['status']).meaning} {held}".strip()


def assignment_state(assignment: OwnAssignment, now: datetime) -> State:
    grade, opens = assignment["grade"], assignment["dates"].opens
    if grade["state"] == GradeState.GRADED and assignment["published"]:
        return State("graded", "good")
    if grade["state"] in _HANDED_IN:
        return _HANDED_IN[grade["state"]]
    if opens and now < opens:
        return State("not open yet", "idle")
    if is_closed(assignment, now):
        return State("missed", "bad")
    return State("overdue", "warn") if is_late(assignment, now) else State("to do", "idle")


def is_late(assignment: OwnAssignment, now: datetime) -> bool:
    return _has_passed(assignment["dates"].due, assignment, now)


def is_closed(assignment: OwnAssignment, now: datetime) -> bool:
    return _has_passed(assignment["dates"].closes, assignment, now)


def _has_passed(moment: datetime | None, assignment: OwnAssignment, now: datetime) -> bool:
    return moment is not None and now > moment + timedelta(seconds=assignment["grace_seconds"])


def by_urgency(assignments: list[OwnAssignment], now: datetime) -> list[OwnAssignment]:
    """Given by due date: what is to do, soonest first, and then what is over, latest first."""

    def is_over(it: OwnAssignment) -> bool:
        is_done = it["grade"]["state"] != GradeState.MISSING
        return is_closed(it, now) or (is_done and is_late(it, now))

    return [*(it for it in assignments if not is_over(it)), *filter(is_over, assignments[::-1])]


def local(moment: datetime, zone: str, exact: bool = False) -> Markup:
    """In the course's zone, until `times.js` spells it in the browser's."""
    return Markup('<time datetime="{}"{}>{}</time>').format(
        moment.isoformat(timespec="seconds"),
        Markup(" data-exact" * exact),
        spell_time(moment, ZoneInfo(zone), seconds=exact),
    )


def with_local_dates(text: str, assignment: OwnAssignment) -> Markup:
    """A rule's sentence, in which the assignment's dates are marked as times too."""
    marked, zone = escape(text), assignment["time_zone"]
    dates = filter(None, vars(assignment["dates"]).values())
    for spelt, moment in {spell_time(it, ZoneInfo(zone)): it for it in dates}.items():
        marked = marked.replace(spelt, local(moment, zone))
    return marked


def span(seconds: int) -> str:
    """Exactly, since a deadline hangs on it."""
    return counted(seconds, "second") if seconds % 60 else counted(seconds // 60, "minute")


def breakable(name: str) -> Markup:
    """A narrow screen then breaks `test_ignores_case` between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[_./])(?=\w)", name))


def submission_link(page: str, submission: OwnSubmission) -> str:
    return url_for(
        f"student.submissions.{page}",
        course=submission["course"],
        assignment=submission["assignment"],
        job_id=submission["id"],
    )


def is_scripted() -> bool:
    """Whether `hand-in.js` sent the form, and so still has its files."""
    return "X-Requested-With" in request.headers


FILTERS: dict[str, Callable[..., Any]] = {
    "breakable": breakable,
    "by_urgency": by_urgency,
    "local": local,
    "span": span,
    "status": status,
    "with_local_dates": with_local_dates,
    "worded": lambda state: badge(state.word, state.tone),
}
GLOBALS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (assignment_state, is_closed, is_late, is_scripted, outlook, submission_link)
}
