"""Finding an assignment's column in a gradebook, by how each LMS heads it."""

import re
from dataclasses import dataclass

from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.formats.gradebooks.rosters import Lms, Roster, points_possible_row
from callboard.formats.gradebooks.tables import heading_key, read_points

_HEADINGS = {
    # Word Count (7102)
    Lms.CANVAS: r"(?P<title>.*?)\s*\((?P<id>\d+)\)",
    # Lab 1 [Total Pts: 10 Score] |534283. A computed total is worth "up to" its points.
    Lms.BLACKBOARD: r"(?!.*: up to )(?P<title>.*?)\s*(\[(?P<worth>[^\[\]]*)\])?\s*\|(?P<id>\d+)",
    # Lab 1 Points Grade <Numeric MaxPoints:10 Weight:5>
    Lms.BRIGHTSPACE: r"(?P<title>.*?)\s+Points Grade\s*(<(?P<worth>.*)>)?",
}
_WORTH = re.compile(r":\s*(\d[\d.,]*)")


@dataclass(frozen=True)
class GradeColumn:
    index: int
    max_score: float | None


def find_column(roster: Roster, wanted: str | None, guess: str) -> GradeColumn:
    """`wanted` is an assignment's title or id. Without it, `guess` chooses among several."""
    table = roster.table
    if roster.lms is Lms.MOODLE:
        maximum = roster.members[0].row[table.column("maximumgrade")]
        return GradeColumn(table.columns("grade")[0], read_points(maximum))
    if roster.lms not in _HEADINGS:
        raise Invalid(
            "a gradebook is filled in from the export of Canvas, Blackboard or Brightspace or a "
            "Moodle grading worksheet, with English headings, and this roster is none of them"
        )
    index, heading = _chosen(table.header, roster.lms, wanted, guess)
    if roster.lms is Lms.CANVAS:
        maxima = points_possible_row(table)
        return GradeColumn(index, read_points(maxima[index]) if maxima else None)
    worth = heading["worth"] or ""
    if worth.lower().endswith(" percentage"):
        raise Invalid(
            f"the column {quoted(heading['title'])} holds percentages, and the scores are points; "
            "set its primary display to Score in Blackboard, and download it again"
        )
    points = _WORTH.search(worth)
    return GradeColumn(index, read_points(points[1]) if points else None)


def headings(roster: Roster) -> list[str]:
    """Those that `find_column` chooses among."""
    header = roster.table.header
    return [header[it] for it in _titled(header, roster.lms)] if roster.lms in _HEADINGS else []


def _titled(header: list[str], lms: Lms) -> dict[int, re.Match[str]]:
    return {
        column: found
        for column, heading in enumerate(header)
        if (found := re.fullmatch(_HEADINGS[lms], " ".join(heading.split()), re.IGNORECASE))
    }


def _chosen(
    header: list[str], lms: Lms, wanted: str | None, guess: str
) -> tuple[int, re.Match[str]]:
    if not (titled := _titled(header, lms)):
        raise Invalid(
            f"the gradebook has no assignment; create it in {lms.title()}, and export again"
        )
    key = heading_key(wanted or guess)
    fitting = [
        column
        for column, found in titled.items()
        if key
        in map(heading_key, (found[0], found["title"], found.groupdict().get("id", found[0])))
    ]
    if wanted is None and len(titled) == 1:
        fitting = list(titled)
    if len(fitting) != 1:
        choices = ", ".join(quoted(header[column]) for column in fitting or titled)
        problem = f"{quoted(wanted)} is not one assignment" if wanted else "choose the column"
        raise Invalid(f"{problem} of the gradebook, which has {choices}")
    return fitting[0], titled[fitting[0]]
