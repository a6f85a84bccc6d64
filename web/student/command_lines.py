"""The lines that a student pastes into a POSIX shell to hand in."""

import shlex
from collections.abc import Sequence
from urllib.parse import quote

_WITH_NO_LIST = "submission.zip"
_CA_FILE = '"$HOME/.callboard-ca.pem"'
# Two words apart, since zsh does not split one.
_CACERT_IF_SET = '${CALLBOARD_CA_FILE:+--cacert} ${CALLBOARD_CA_FILE:+"$CALLBOARD_CA_FILE"}'


def settings(site: str, token: str) -> str:
    return f"export CALLBOARD_URL={shlex.quote(site)} CALLBOARD_TOKEN={shlex.quote(token)}"


def trust(authority: str) -> str:
    """Only these lines come to trust it: the system and other programs don't."""
    return f"export CALLBOARD_CA_FILE={_CA_FILE}; printf %s {shlex.quote(authority)} > {_CA_FILE}"


def submit(course: str, assignment: str, files: Sequence[str]) -> str:
    """The command finds the files that an assignment lists by itself."""
    is_like_a_flag = course.startswith("-") or assignment.startswith("-")
    words = [*["--"] * is_like_a_flag, course, assignment, *([] if files else ["."])]
    return shlex.join(["callboard", "submit", *words])


def curl(course: str, assignment: str, files: Sequence[str], authority: str | None = None) -> str:
    """curl can't send a folder, so where one is expected it sends a zip.

    `--cacert` replaces the system's authorities, and ours may vouch for Redis alone. So it is
    given only to someone who has pasted `trust`.
    """
    if not files or any(name.endswith("/") for name in files):
        files = [_WITH_NO_LIST]
    course, assignment = quote(course, safe=""), quote(assignment, safe="")
    return " ".join(
        [
            'curl -sSN -H "Authorization: Bearer $CALLBOARD_TOKEN"',
            *([_CACERT_IF_SET] if authority else []),
            *(f"-F {shlex.quote(_form_part(name))}" for name in files),
            f'"$CALLBOARD_URL/api/v2/me/courses/{course}/assignments/{assignment}/submissions.txt"',
        ]
    )


def _form_part(name: str) -> str:
    """curl reads commas and semicolons as syntax, and leaves out a file's folder."""
    if any(mark in name for mark in ',;"\\ '):
        name = '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"file=@{name};filename={name}" if "/" in name else f"file=@{name}"
