"""What a course's staff are told of a worker that others use too.

A host's error may quote an image, a package or a file of the work that met it. So they read only
those of their own jobs, and no name of another course's assignment or of a model.
"""

import re

from callboard.blame import attribution
from callboard.protocol.worker_states import WHY_GONE, Event
from callboard.store import Doc

_WITHHELD = "an error that only the operator can read"
_NAMED_WORK = re.compile(r"(?:assignment (?P<course>[^/ ]+)|version [^/ ]+)/\S+")


def as_told_to(courses: list[str] | None, worker: Doc) -> Doc:
    """The worker's record, with or without its history. `None` stands for the operator."""
    if courses is None:
        return worker
    failures = worker["health"]["failures"]
    known = {*WHY_GONE.values(), *(each["why"] for each in failures if _is_of(courses, each))}
    failures = [each if each["why"] in known else each | {"why": _WITHHELD} for each in failures]
    return worker | {
        "health": worker["health"] | {"failures": failures},
        "history": [
            line | {"why": _why(line, courses, known)} for line in worker.get("history", [])
        ],
    }


def _is_of(courses: list[str], failure: Doc) -> bool:
    return any(
        (attribution.jobs_of(work) or {}).get("course") in courses for work in failure["work"]
    )


def _why(line: Doc, courses: list[str], known: set[str]) -> str:
    """A line does not say whose failure it quotes, so that of a forgiven one is withheld too."""
    why: str = line["why"]
    if line["event"] == Event.COOLED:
        cooldown, _, error = why.partition(": ")
        return why if error in known else f"{cooldown}: {_WITHHELD}"
    named = _NAMED_WORK.match(why)
    if named is None or named["course"] in courses:
        return why
    return ("another course's assignment" if named["course"] else "a model") + why[named.end() :]
