"""What a course's staff are told of a worker that others use too.

A host's error may quote an image, a package or a file of the work that met it. So they read only
those of their own jobs, and no name of another course's assignment or of a model.
"""

import re

from callboard.access.viewers import Viewer
from callboard.blame import attribution
from callboard.fleet.health import Failure, Health
from callboard.protocol.worker_states import WHY_GONE, Event
from callboard.store.records.workers import HistoryLine, Worker

_WITHHELD = "an error that only the operator can read"
_NAMED_WORK = re.compile(r"(?:assignment (?P<course>[^/ ]*)|version [^/ ]+)/\S+")


def as_seen_by(viewer: Viewer, worker: Worker) -> Worker:
    """The worker's record, with or without its history."""
    if viewer.is_operator:
        return worker
    health = Health.of(worker)
    known = {*WHY_GONE.values(), *(each.why for each in health.failures if _is_own(viewer, each))}
    for failure in health.failures:
        failure.why = failure.why if failure.why in known else _WITHHELD
    history = [line | {"why": _why(line, viewer, known)} for line in worker.get("history", [])]
    return {**worker, "health": health.stored(), "history": history}


def _is_own(viewer: Viewer, failure: Failure) -> bool:
    courses = ((attribution.jobs_of(work) or {}).get("course") for work in failure.work)
    return not viewer.courses.isdisjoint(courses)


def _why(line: HistoryLine, viewer: Viewer, known: set[str]) -> str:
    """A line does not say whose failure it quotes, so that of a forgiven one is withheld too."""
    why = line["why"]
    if line["event"] == Event.COOLED:
        cooldown, _, error = why.partition(": ")
        return why if error in known else f"{cooldown}: {_WITHHELD}"
    named = _NAMED_WORK.match(why)
    if named is None or named["course"] in viewer.courses:
        return why
    return ("a model" if named["course"] is None else "another course's assignment") + why[
        named.end() :
    ]
