"""What `callboard grade` leaves behind: each student's feedback, and a summary."""

import json
import math
import os
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from callboard.cli.output import cell
from callboard.common.text import file_stem
from callboard.common.wording import counted, spell_points
from callboard.formats.autograders import feedback
from callboard.formats.autograders.feedback import StaffView, StudentView
from callboard.formats.autograders.maxima import OutOf, class_maximum
from callboard.formats.autograders.spec import Autograder
from callboard.formats.gradebooks.lines import Breakdown, Line, marks
from callboard.grading.histograms import Bin, histogram
from callboard.protocol.job_states import Status

_BAR_WIDTH = 40
_MOST_NAMED = 12

Views = tuple[StaffView, StudentView]  # of one result


def write_feedback(
    results: Iterable[Views], folder: Path, spec: Autograder, *, per_test: bool = False
) -> list[Line]:
    """Gives each student's line, in order of id."""
    rows: list[Line] = []
    taken: set[str] = set()
    for result, for_student in _with_maximum(results, spec.max_score):
        views: dict[str, StudentView | StaffView]
        views = {"students": for_student, "staff": result}
        for line in feedback.lines(result):
            name = _file_name(line["student"], taken)
            for reader, view in views.items():
                (folder / reader).mkdir(exist_ok=True)
                (folder / reader / name).write_text(feedback.as_text(view), "utf-8", "replace")
            rows.append(_with_tests(line, result) if per_test else line)
    return sorted(rows, key=lambda row: row["student"].casefold())


def _with_tests(line: Line, result: StaffView) -> Breakdown:
    return {**line, "tests": marks(result["tests"])}


def _with_maximum(results: Iterable[Views], stated: float | None) -> Iterator[Views]:
    """An unstated maximum is known only at the end, so results wait on disk, not in memory."""
    if stated is not None:
        yield from results
        return
    possible: list[OutOf] = []
    known: float | None = None  # to a fleet, which has earlier results too
    with tempfile.TemporaryFile("w+") as spool:
        for result, for_student in results:
            if result["possible"]:
                whose = [student["id"] for student in result["students"]]
                possible.append(OutOf(result["possible"], result["score"] or 0, whose))
            known = result["max_score"] or known  # the latest, since a first may be forged
            spool.write(json.dumps([result, for_student]) + "\n")
        spool.seek(0)
        maximum = {"max_score": known or class_maximum(sorted(possible, reverse=True))}
        for result, for_student in map(json.loads, spool):
            yield result | maximum, for_student | maximum


def _file_name(student: str, taken: set[str]) -> str:
    return os.fsdecode(f"{file_stem(student, taken)}.txt".encode())  # in UTF-8, whatever the locale


def print_summary(rows: list[Line]) -> None:
    counts = Counter(row["status"] for row in rows)
    parts = [f"{counts[status]} {status}" for status in Status if counts[status]]
    click.echo(f"{counted(len(rows), 'student')}: {', '.join(parts)}")
    if scores := [row["score"] for row in rows if row["score"] is not None]:
        maximum = max(row["max_score"] or 0 for row in rows)
        mean, median = statistics.fmean(scores), statistics.median(scores)
        out_of = f", out of {spell_points(maximum)}" if maximum else ""
        click.echo(f"Mean {round(mean, 2):g}, median {round(median, 2):g}{out_of}\n")
        _print_bars(histogram(scores, maximum))
    for status in Status:
        if status is not Status.GRADED and counts[status]:
            _name_those([row for row in rows if row["status"] == status], status)


def _print_bars(bins: list[Bin]) -> None:
    scale = min(1, _BAR_WIDTH / max(each.scores for each in bins))
    for low, count in reversed(bins):
        bar = f" {'#' * math.ceil(count * scale)} {count}" if count else ""
        click.echo(f"{spell_points(round(low, 2)):>8} |{bar}")


def _name_those(rows: list[Line], status: Status) -> None:
    click.echo(f"\n{status}:")
    for row in rows[:_MOST_NAMED]:
        click.echo(
            "  " + cell("  ".join(filter(None, (row["student"], row["name"], row["detail"]))))
        )
    if more := rows[_MOST_NAMED:]:
        click.echo(f"  and {len(more)} more, all in the file of grades")
