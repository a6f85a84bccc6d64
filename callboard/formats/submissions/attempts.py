"""The downloads that hold every attempt: Blackboard's, Brightspace's and Autolab's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from callboard.formats.gradebooks.lookup import Lookup
from callboard.formats.gradebooks.rosters import Lms, Student
from callboard.formats.submissions.handins import Handin, Tops, named_student

_BLACKBOARD = re.compile(r"(.+?)_([^\W\d_]+)_(\d{4}(?:-\d\d){5})(?:\.txt|_(.+))", re.DOTALL)
_BRIGHTSPACE = re.compile(
    r"(\d+)-\d+ - (.+?) ?- ((?:\d{4}-\d\d-\d\d|[^-]*\b20\d\d\b)[^-]*\d\d[^-]*?)(?: - (.+))?"
)
_BRIGHTSPACE_TIME = re.compile(r"(.+?) (\d\d?)[:_]?(\d\d)(?: ?([AP])M)?", re.IGNORECASE)
_BRIGHTSPACE_DAYS = ("%b %d %Y", "%d %b %Y", "%B %d %Y", "%d %B %Y", "%Y-%m-%d")
_ADDRESS = r"[^@\s]+@[^@_\s]+"
_AUTOLAB = re.compile(rf"({_ADDRESS})_(?:\1_)?(\d+)_(.+)")
# Autolab puts the address third from the end, whatever underscores the hand-in's name has.
_AUTOLAB_VERSION_FIRST = re.compile(rf"(\d+)_({_ADDRESS})_([^_]+_[^_]+)")


@dataclass(frozen=True)
class Part:
    """A file or folder at the top of a download, as a part of someone's attempt."""

    student: Student
    attempt: str  # what the download calls it
    name: str | None  # the student's own name for it: "" for their folder, None for a receipt
    time: datetime | None = None
    version: int | None = None


def blackboard_parts(tops: Tops, lookup: Lookup | None) -> dict[str, Part]:
    """`Lab 1_aking_attempt_2026-03-01-22-29-43_main.c`, where `attempt` is in any language."""
    named = {top: found for top in tops if (found := _BLACKBOARD.fullmatch(top))}
    title = _blackboard_title({found[1] for found in named.values()}, lookup)
    parts = {}
    for top, found in named.items():
        if title and "" in tops[top]:
            with suppress(ValueError):  # no such time
                time = datetime.strptime(found[3], "%Y-%m-%d-%H-%M-%S")  # noqa: DTZ007
                student = named_student(found[1].removeprefix(title))
                parts[top] = Part(student, top[: found.end(3)], found[4], time)
    return parts


def _blackboard_title(heads: set[str], lookup: Lookup | None) -> str:
    """What all of `<title>_<username>` start with. Both may hold underscores."""
    first = min(heads, default="")
    starts = [first[: it.end()] for it in re.finditer("_(?=.)", first)]
    shared = [title for title in starts if all(head.startswith(title) for head in heads)]

    def fit(title: str) -> tuple[int, int]:
        known = sum(bool(lookup.by_id(it.removeprefix(title))) for it in heads) if lookup else 0
        return known, -len(title) if known else len(title)

    return max(shared, key=fit, default="")


def brightspace_parts(tops: Tops, lookup: Lookup | None) -> dict[str, Part]:
    """`10231-4455 - Ada King - Mar 1, 2026 1130 PM`: a folder, or with ` - main.c` a file."""
    parts = {}
    for top in tops:
        if found := _BRIGHTSPACE.fullmatch(top):
            student, time = named_student(found[1], found[2]), _brightspace_time(found[3])
            parts[top] = Part(student, top[: found.end(3)], found[4] or "", time)
    return parts


def _brightspace_time(text: str) -> datetime | None:
    words = re.sub(r"\bSept\b", "Sep", re.sub("[.,]", "", text)).split()
    if found := _BRIGHTSPACE_TIME.fullmatch(" ".join(words)):
        day, hour, minute, half = found[1], int(found[2]), int(found[3]), found[4]
        if half:
            hour = hour % 12 + (12 if half in "Pp" else 0)
        for form in _BRIGHTSPACE_DAYS:
            with suppress(ValueError):
                return datetime.strptime(day, form).replace(hour=hour, minute=minute)  # noqa: DTZ007
    return None


def autolab_parts(tops: Tops, lookup: Lookup | None) -> dict[str, Part]:
    """`aking@example.edu_10_main.c`, or `10_aking@example.edu_my_lab.c`."""
    parts = {}
    for top in (top for top, files in tops.items() if "" in files):
        if found := _AUTOLAB.fullmatch(top):
            address, version, name = found.groups()
        elif found := _AUTOLAB_VERSION_FIRST.fullmatch(top):
            version, middle, end = found.groups()
            starts = [0, *(it.end() for it in re.finditer("_", middle))]
            cut = next((at for at in starts if lookup and lookup.by_id(middle[at:])), 0)
            address, name = middle[cut:], middle[:cut] + end
        else:
            continue
        parts[top] = Part(named_student(address), top, name, version=int(version))
    return parts


def newest_attempts(parts: dict[str, Part], tops: Tops, lms: Lms) -> Iterator[Handin]:
    """Each student's newest attempt that has a file, with a note of each other one."""
    attempts: defaultdict[str, dict[str, Handin]] = defaultdict(dict)
    for top, part in sorted(parts.items(), key=_age):
        new = Handin(part.attempt, [part.student], lms=lms, submitted_at=part.time)
        attempt = attempts[part.student.id].setdefault(part.attempt, new)
        if part.name is not None:
            attempt.add(part.name, tops[top])
    undated = {it.student.id for it in parts.values() if it.time is None and it.version is None}
    for student, theirs in attempts.items():
        *others, newest = sorted(theirs.values(), key=lambda it: bool(it.files))
        newest.notes = [f"another attempt is not graded: {it.source}" for it in reversed(others)]
        if others and student in undated:
            newest.problem = (
                "the attempts' dates can't be read, so the newest is unknown; "
                "download them with the language set to English"
            )
        yield newest


def _age(named: tuple[str, Part]) -> tuple[int, str, str]:
    top, part = named
    return part.version or 0, part.time.isoformat() if part.time else "", top
