"""The course that `callboard demo --keep` leaves running. Its people are made up."""

import shutil
from datetime import timedelta
from pathlib import Path

from callboard.client import Client
from callboard.client.jobs import JobSummary
from callboard.common.clock import utcnow
from callboard.local.demo import examples, expect

COURSE = "cs101"
OPEN_ASSIGNMENT = "roman"
INSTRUCTOR = "grace"
STUDENT = "ada"

_PATIENCE_SECONDS = 120
_NAMES = {
    STUDENT: "Ada Okafor",
    "bashir": "Bashir Rahman",
    "elif": "Elif Demir",
    "mei": "Mei Tanaka",
    "rosa": "Rosa Quispe",
    "sven": "Sven Lind",
}
_SAMPLES = {"wrong": "elif", "right": "bashir"}
# A student, and how the name of the example that they hand in begins.
_WORD_COUNTERS = [(STUDENT, "kowalski"), (STUDENT, "garc"), ("bashir", "adeyemi"), ("mei", "garc")]


def set_up(client: Client, folder: Path) -> dict[str, Path]:
    """One assignment is over, one is open and one is to come. Gives work to hand in, by kind."""
    client.courses.create(COURSE)
    client.courses.edit(COURSE, slip_days=2)
    client.roster.add(COURSE, INSTRUCTOR, name="Grace Moreau", role="instructor")
    for student, name in _NAMES.items():
        client.roster.add(COURSE, student, name=name, email=f"{student}@example.edu")
    jobs = [*_the_past_one(client), *_the_open_one(client, folder)]
    _the_coming_one(client)
    for job in jobs:
        client.runs.wait(job["run"], timeout=_PATIENCE_SECONDS)
        result = client.jobs.get(job["id"])["result"]
        expect("a sample submission's status", result and result["status"], "graded")
    return {kind: _copied(author, folder / kind) for kind, author in _SAMPLES.items()}


def _copied(author: str, folder: Path) -> Path:
    """So that it can be edited, and handed in again."""
    folder.mkdir()
    return Path(shutil.copy(_roman_of(author), folder))


def _the_past_one(client: Client) -> list[JobSummary]:
    name, example = "word-count", examples() / "autograders" / "python"
    client.submissions.put_autograder(COURSE, name, example / "autograder")
    jobs = [
        client.submissions.submit(COURSE, name, student, work)
        for student, author in _WORD_COUNTERS
        for work in (example / "canvas" / "submissions").glob(f"{author}*")
    ]
    ended = utcnow().isoformat()
    client.assignments.edit(COURSE, name, due=ended, closes=ended)
    client.assignments.publish(COURSE, name)
    return jobs


def _the_open_one(client: Client, folder: Path) -> list[JobSummary]:
    autograder = shutil.copytree(examples() / "class" / "autograder", folder / OPEN_ASSIGNMENT)
    (autograder / "callboard.toml").write_text('files = ["roman.py"]\n', "utf-8")
    client.submissions.put_autograder(COURSE, OPEN_ASSIGNMENT, autograder, max_score=10, timeout=10)
    client.assignments.edit(
        COURSE,
        OPEN_ASSIGNMENT,
        due=_day_after(3),
        closes=_day_after(6),
        late_penalty="10%/day",
        max_submissions=5,
        counts="best",
    )
    return [
        client.submissions.submit(COURSE, OPEN_ASSIGNMENT, student, _roman_of(student))
        for student in _NAMES
        if student != STUDENT
    ]


def _the_coming_one(client: Client) -> None:
    name, example = "leap-year", examples() / "autograders" / "gradescope"
    client.submissions.put_autograder(COURSE, name, example / "autograder", max_score=10)
    client.assignments.edit(COURSE, name, opens=_day_after(4), due=_day_after(11))


def _roman_of(student: str) -> Path:
    return examples() / "class" / "submissions" / student / "roman.py"


def _day_after(days: int) -> str:
    return (utcnow() + timedelta(days=days)).date().isoformat()
