"""Changes of grades that are held to what staff saw when they confirmed them."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain

from callboard.common.documents import pack
from callboard.common.errors import Conflict
from callboard.common.ids import digest
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.courses import roster
from callboard.formats.submissions.classes import Preview
from callboard.grading import overrides, student_work, submitting
from callboard.grading.grade_lines import GradeLine
from callboard.protocol.grade_states import StepKind
from callboard.store import Store


def of_grade(line: GradeLine) -> str:
    """Changes whenever the grade, or any step that leads to it, does."""
    return digest(pack([line["score"], *(step["text"] for step in line["steps"])]))


def of_matches(store: Store, course: str, matches: Iterable[Preview]) -> str:
    """Changes with whose each hand-in is, and with which of those the roster has."""
    return _of_handins(store, course, {it["source"]: it["students"] for it in matches})


def _of_handins(store: Store, course: str, whose: dict[str, list[str]]) -> str:
    handed_in = {source: ids for source, ids in whose.items() if source}
    listed = roster.by_ids(store, course, chain(*handed_in.values()))
    return digest(pack([handed_in, sorted(listed)]))


def decide(
    store: Store,
    course: str,
    assignment: str,
    kind: StepKind,
    *,
    student: str,
    points: float | None,
    reason: str,
    seen: str,
    by: str,
    now: datetime,
) -> None:
    """An adjustment, or an override, which `None` withdraws. `seen` is `of_grade`'s."""
    line = student_work.standing(store, course, assignment, student, now=now)["grade"]
    if of_grade(line) != seen:
        alike = [it for it in line["steps"] if it["kind"] is kind]
        last = [(it["points"], it["reason"], it["by"]) for it in alike[-1:]]
        if last == ([] if points is None else [(points, reason, by)]):
            return  # a repeat
        raise Conflict(
            f"the grade of {quoted(student)} has changed since you saw it, so nothing was done"
        )
    named = store, course, assignment
    if kind is StepKind.OVERRIDE:
        overrides.decide(*named, student=student, score=points, reason=reason, by=by, now=now)
    else:
        overrides.adjust(*named, student=student, points=points or 0, reason=reason, by=by, now=now)


def grade_download(
    store: Store, course: str, assignment: str, download: str, *, key: str, seen: str, now: datetime
) -> Outcome[str]:
    """Grade it as `of_matches` saw it, without those whom the roster lacks. Gives the run's id."""
    if run := store.runs.find_one({"course": course, "idempotency_key": key}, ["_id"]):
        return Outcome(run["_id"], [])
    found = submitting.read_download(store, course, assignment, download, None, now=now)
    whose = {it["source"]: [one["id"] for one in it["students"]] for it in found}
    if _of_handins(store, course, whose) != seen:
        raise Conflict("the roster has changed since you reviewed the matches, so nothing was done")
    return submitting.submit_class(
        store, course, assignment, found, key, skip_unknown=True, now=now
    )
