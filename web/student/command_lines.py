"""The lines that a student pastes into a POSIX shell to hand in."""

import shlex
from collections.abc import Sequence
from urllib.parse import quote

_WITH_NO_LIST = "submission.zip"


def settings(site: str, token: str) -> str:
    return f"export CALLBOARD_URL={shlex.quote(site)} CALLBOARD_TOKEN={shlex.quote(token)}"


def submit(course: str, assignment: str, files: Sequence[str]) -> str:
    """The command finds the files that an assignment lists by itself."""
    is_like_a_flag = course.startswith("-") or assignment.startswith("-")
    words = [*["--"] * is_like_a_flag, course, assignment, *([] if files else ["."])]
    return shlex.join(["callboard", "submit", *words])


def curl(course: str, assignment: str, files: Sequence[str]) -> str:
    """curl can't send a folder, so where one is expected it sends a zip."""
    if not files or any(name.endswith("/") for name in files):
        files = [_WITH_NO_LIST]
    course, assignment = quote(course, safe=""), quote(assignment, safe="")
    return " ".join(
        [
            'curl -N -H "Authorization: Bearer $CALLBOARD_TOKEN"',
            *(f"-F {shlex.quote(_form_part(name))}" for name in files),
            f'"$CALLBOARD_URL/api/v2/me/courses/{course}/assignments/{assignment}/submissions.txt"',
        ]
    )


def _form_part(name: str) -> str:
    """curl reads commas and semicolons as syntax, and leaves out a file's folder."""
    if any(mark in name for mark in ',;"\\ '):
        name = '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"file=@{name};filename={name}" if "/" in name else f"file=@{name}"
