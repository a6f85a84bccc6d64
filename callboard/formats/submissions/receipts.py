"""A student's submission as plain text that is safe to print: for `callboard submit` and `curl`."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from callboard.common.text import one_line
from callboard.common.times import spell_time
from callboard.common.wording import counted, spell_points
from callboard.formats.autograders import feedback
from callboard.protocol.job_states import JobState

Reply = Mapping[str, Any]  # a submission, as `/api/v2/me` gives it


def as_text(submission: Reply) -> str:
    return "".join(f"{one_line(label):<12}{one_line(text)}\n" for label, text in _rows(submission))


def _rows(submission: Reply) -> Iterator[tuple[str, str]]:
    whose = ", ".join(submission["students"])
    yield "Handed in", f"{submission['course']} {submission['assignment']}, for {whose}"
    when = local_time(submission["received_at"], submission["time_zone"], seconds=True)
    yield "Received", f"{when}, {'late' if submission['late'] else 'on time'}"
    yield "Submission", submission["id"]
    if submission.get("commit"):
        yield "Commit", submission["commit"]
    if receipt := submission["receipt"]:
        lines = [f"{it['sha256']}  {it['name']}" for it in receipt["files"]]
        if receipt["more_files"]:
            lines.append(f"and {counted(receipt['more_files'], 'more file')}")
        if receipt["more_files"] or not lines:
            lines.append(f"{receipt['sha256']}  (the zip of them all)")
        yield from (("" if at else "SHA-256", line) for at, line in enumerate(lines))
        yield from (("Note", note) for note in receipt["notes"])


def local_time(moment: str, zone: str, *, seconds: bool = False) -> str:
    return spell_time(datetime.fromisoformat(moment), ZoneInfo(zone), seconds=seconds)


def progress(state: str, position: int | None) -> str:
    if state != JobState.QUEUED:
        return "Grading..."
    return (
        f"In the queue, behind {counted(position, 'other')}..." if position else "Next in line..."
    )


def result(submission: Reply) -> str:
    """Of one that has finished."""
    text = feedback.as_text(submission["feedback"])
    if submission["score"] != submission["raw_score"]:
        text += f"\nAfter penalties: {spell_points(submission['score'])}\n"
    if earlier := submission["earlier_feedback"]:
        text += f"\nBefore the final grading:\n{feedback.as_text(earlier)}"
    return text
