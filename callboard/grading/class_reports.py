"""What staff need to know of a whole class's grades, before and after a regrade or an export."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.courses import assignments, course_files
from callboard.formats.gradebooks import grade_columns
from callboard.formats.gradebooks.exports import Gradebook
from callboard.formats.gradebooks.rosters import Roster, read_roster
from callboard.grading import grades, regrades
from callboard.grading.grade_lines import GradeLine
from callboard.grading.regrades import Change
from callboard.protocol.grade_states import GradeState
from callboard.protocol.job_states import RAN_WELL
from callboard.store import Store
from callboard.store.paging import Cursor
from callboard.store.records.runs import Run


@dataclass(frozen=True)
class Overview:
    states: dict[GradeState, int]
    mean: float | None
    outdated: set[str]  # students whose work was last graded by an autograder since replaced


class Comparison(NamedTuple):
    """How a regrade stands."""

    changed: list[Change]
    failed: list[Change]  # they ended with no score, and replaced none
    unchanged: int
    unfinished: int


@dataclass(frozen=True)
class Filling:
    """What filling in an LMS's gradebook would write."""

    lms: str
    columns: list[str]  # the headings of its assignments; a Moodle worksheet has no choice
    column: str | None  # None until one is chosen
    worth: float | None = None  # the column's points
    max_score: float | None = None  # the autograder's
    written: int = 0
    pending: int = 0
    left_out: dict[str, str] | None = None  # why, by student


def overview(store: Store, course: str, assignment: str) -> Overview:
    """It reads the whole class's work."""
    lines = grades.current(store, course, assignment)
    counts = Counter(line["state"] for line in lines)
    scores = [line["score"] for line in lines if line["score"] is not None]
    return Overview(
        {state: counts[state] for state in GradeState},
        fmean(scores) if scores else None,
        _outdated(store, course, assignment, lines),
    )


def _outdated(store: Store, course: str, assignment: str, lines: list[GradeLine]) -> set[str]:
    config = assignments.config_of(assignments.get(store, course, assignment))
    if "autograder" not in config:
        return set()
    present = [it["autograder"]["file"]["sha256"] for it in (config, assignments.final_of(config))]
    settled = [line for line in lines if line["job"] and line["state"] is not GradeState.PENDING]
    by_another = {
        "_id": {"$in": [line["job"] for line in settled]},
        "submission.file": {"$ne": None},
        "autograder.file.sha256": {"$nin": present},
    }
    found = {job["_id"] for job in store.jobs.find(by_another, ["_id"])}
    return {line["student"] for line in settled if line["job"] in found}


def comparison(store: Store, run: Run) -> Comparison:
    changes = regrades.changes(store, run, Cursor(limit=limits.RUN_STUDENTS)).items
    changed = [it for it in changes if it["changed"]]
    failed = [it for it in changes if it["after"] and it["after"]["status"] not in RAN_WELL]
    unfinished = sum(it["after"] is None for it in changes)
    unchanged = len(changes) - len(changed) - len(failed) - unfinished
    return Comparison(changed, failed, unchanged, unfinished)


def lines_of(
    store: Store, course: str, assignment: str, ids: list[str]
) -> dict[str, GradeLine | None]:
    return {each: grades.line_of(store, course, assignment, each) for each in ids}


def filling(store: Store, course: str, assignment: str, file: str, column: str | None) -> Filling:
    """`file` is a stored gradebook's id. With no `column`, the assignment's name is a guess."""
    exported = _stored_gradebook(store, course, file)
    lms, columns = exported.lms or "", grade_columns.headings(exported)
    try:
        gradebook = Gradebook(exported, column, assignment)
    except Invalid:
        if column or len(columns) < 2:
            raise
        return Filling(lms, columns, None)
    lines = grades.current(store, course, assignment)
    return Filling(
        lms,
        columns,
        gradebook.heading,
        gradebook.max_score,
        max(filter(None, (line["max_score"] for line in lines)), default=None),
        gradebook.count_filled(lines),
        sum(line["state"] is GradeState.PENDING for line in lines),
        gradebook.omitted(lines),
    )


def filled(
    store: Store, course: str, assignment: str, file: str, column: str | None
) -> tuple[bytes, str]:
    """A stored gradebook with the present grades in it, and its media type."""
    gradebook = Gradebook(_stored_gradebook(store, course, file), column, assignment)
    return gradebook.encoded(grades.current(store, course, assignment)), gradebook.media_type


def _stored_gradebook(store: Store, course: str, file: str) -> Roster:
    return read_roster(course_files.read_table(store, course, file), "the gradebook")
