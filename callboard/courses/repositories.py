"""An assignment's repository pattern, and the address that it gives for one student."""

import re
from urllib.parse import quote

from callboard.common.errors import Conflict, Invalid
from callboard.common.text import quoted
from callboard.courses.policy import Policy
from callboard.settings import Settings, git_sources
from callboard.store.records.people import Enrolment

_NAME = re.compile(r"\{(student|github|group)\}")
_PART = rf"(?:[-A-Za-z0-9._~+@]|%[89A-F][0-9A-F]|{_NAME.pattern})+"
_PATTERN = re.compile(rf"https?://{git_sources.HOST}(?:/{_PART})+")
_LACKING = {"github": "GitHub login", "group": "group"}


def checked_pattern(settings: Settings, course: str, typed: str) -> str:
    pattern = typed.strip().rstrip("/")
    # It is not quoted, since people paste addresses that hold a token.
    if not _PATTERN.fullmatch(pattern) or _leaves_its_folder(pattern):
        raise Invalid(
            "a repository must be like https://git.example.edu/cs101/{student}.git, with no "
            "password, query or '..'; it may name {student}, {github} and {group}"
        )
    if not _NAME.search(pattern):
        raise Invalid("a repository must name {student}, {github} or {group}, or all share it")
    git_sources.check(pattern, course, settings.git_sources)
    return pattern


def checked_folder(typed: str) -> str | None:
    parts = [part for part in typed.strip().split("/") if part not in ("", ".")]
    if ".." in parts or not typed.isprintable():
        raise Invalid(f"{quoted(typed)} is not a folder inside a repository")
    return "/".join(parts) or None


def address(pattern: str, student: str, person: Enrolment | None) -> str:
    """Raises `Conflict` if the roster lacks what the pattern names."""
    known = {"student": student}
    if person:
        known |= {"github": person["github"], "group": person["group"]}

    def filled(name: re.Match[str]) -> str:
        if not (value := known.get(name[1])):
            raise Conflict(f"the roster has no {_LACKING[name[1]]} for {quoted(student)}")
        # Some servers decode %2F before they look for `..`.
        if re.search(r"[/\\%;]", value) or not value.strip(".") or not value.isprintable():
            raise Conflict(f"{quoted(value)} can't be part of a repository's address")
        return quote(value, safe="")

    return _NAME.sub(filled, pattern)


def of(rules: Policy, person: Enrolment) -> str | None:
    """`None` where `address` would say why there is none."""
    try:
        return rules.repository and address(rules.repository, person["id"], person)
    except Conflict:
        return None


def _leaves_its_folder(url: str) -> bool:
    return any(not part.strip(".") for part in url.split("/")[3:])
