"""What `callboard grade --course` exchanges with the course: its roster, uploads and grades."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast
from zoneinfo import ZoneInfo

from callboard.cli.grade_options import note
from callboard.cli.grade_output import Views
from callboard.client import Client
from callboard.client.grades import Grade
from callboard.client.jobs import JobSummary
from callboard.common.clock import utcnow
from callboard.common.text import listed
from callboard.common.threads import map_ahead
from callboard.formats.autograders import feedback
from callboard.formats.autograders.grades import Visibility
from callboard.formats.gradebooks.lines import Line
from callboard.formats.gradebooks.people import as_roster
from callboard.formats.gradebooks.rosters import Roster
from callboard.formats.submissions.classes import Class
from callboard.formats.submissions.records import Submission
from callboard.protocol.grade_states import StepKind
from callboard.protocol.roles import Role

_CALLS_AT_ONCE = 4  # each student's upload and result wait for the network


@dataclass(frozen=True)
class Stored:
    """Each is `None` where the course has none."""

    roster: Roster | None = None
    zone: ZoneInfo | None = None


def stored(client: Client, course: str) -> Stored:
    students = list(client.roster.list(course, role=Role.STUDENT))
    zone = client.courses.get(course)["time_zone"]
    return Stored(
        as_roster(students) if students else None, None if zone == "UTC" else ZoneInfo(zone)
    )


def upload(client: Client, course: str, found: Class) -> Iterator[Submission]:
    keep = partial(client.submissions.upload, course)
    return map_ahead(partial(found.submission, keep=keep), found.matches, _CALLS_AT_ONCE)


def views(
    client: Client, course: str, name: str, jobs: Iterable[JobSummary], *, published: bool
) -> Iterator[Views]:
    """Each student gets what their page would show. `published` previews publishing."""
    if published:
        shown = feedback.released(None, utcnow(), published=True)
    else:
        shown = set(map(Visibility, client.assignments.policy(course, name)["released"]))

    def read(job: JobSummary) -> Views:
        result = client.grades.result(job["id"])
        if "regrade_of" in job:  # it may be the final autograder's, which the server holds back
            return result, client.grades.feedback(job["id"], published=published)
        return result, feedback.student_view(result, shown)

    return map_ahead(read, jobs, _CALLS_AT_ONCE)


def standing(
    client: Client, course: str, name: str, rows: list[Line], per_test: bool
) -> list[Line]:
    """These students' grades as `export` gives them, so that no gradebook undoes an override."""
    held = {it["student"]: it for it in client.grades.list(course, name, per_test=per_test)}
    for student in {row["student"] for row in rows} - held.keys():  # staff, and those who dropped
        (held[student],) = client.grades.list(course, name, student=student, per_test=per_test)
    differing = [row for row in rows if held[row["student"]]["score"] != row["score"]]
    own = {row["student"] for row in differing if _follows_from(held[row["student"]], row)}
    if others := {row["student"] for row in differing} - own:
        note(f"An override or another submission gives the grade of {listed(others)}.")
    if own:
        note(f"A penalty or an adjustment changes the score of {listed(own)}.")
    lines = ({key: dict(held[row["student"]])[key] for key in row} for row in rows)
    return cast(list[Line], list(lines))


def _follows_from(grade: Grade, row: Line) -> bool:
    return grade["raw_score"] == row["score"] and grade["steps"][-1]["kind"] != StepKind.OVERRIDE
