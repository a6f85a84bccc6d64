"""A student's assignments, and the page of each."""

from callboard.grading import own_work
from web.auth import own_viewer
from web.context import now, store
from web.errors import Refusal
from web.student.pages import render


def home() -> str:
    return render("home.html", courses=own_work.courses(store(), own_viewer(), now=now()))


def assignment(course: str, assignment: str, problem: Refusal | None = None) -> str:
    """`problem` is why what they have just sent was not taken."""
    return render(
        "assignment.html",
        assignment=own_work.assignment(store(), own_viewer(), course, assignment, now=now()),
        student=own_viewer().student_in(course),
        problem=problem,
    )
