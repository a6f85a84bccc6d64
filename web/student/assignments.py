"""A student's assignments, and the page of each."""

from callboard.grading import own_work
from callboard.grading.git import own_fetches
from web.auth import own_viewer
from web.context import now, store
from web.errors import Refusal
from web.student.pages import render


def home() -> str:
    return render("home.html", courses=own_work.courses(store(), own_viewer(), now=now()))


def assignment(course: str, assignment: str, problem: Refusal | None = None) -> str:
    """`problem` is why what they have just sent was not taken."""
    whose = store(), own_viewer(), course, assignment
    work = own_work.assignment(*whose, now=now())
    return render(
        "assignment.html",
        assignment=work,
        untaken=own_fetches.untaken(*whose, now=now()) if work["repository"] else [],
        student=own_viewer().student_in(course),
        problem=problem,
    )
