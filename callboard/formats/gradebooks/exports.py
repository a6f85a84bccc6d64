"""Grades as a plain CSV, or filled into the file that the course's LMS exported."""

import re
from collections.abc import Iterable, Iterator, Sequence

from callboard.common.errors import Invalid
from callboard.common.text import quoted
from callboard.formats.gradebooks.lines import Line
from callboard.formats.gradebooks.lookup import Lookup
from callboard.formats.gradebooks.rosters import Lms, Member, Roster, points_possible_row
from callboard.formats.gradebooks.tables import Cell, heading_key, read_points, write_table

_CANVAS_ASSIGNMENT = re.compile(r"(.*?)\s*\((\d+)\)", re.DOTALL)
_CANVAS_IDENTITY = ("id", "sisuserid", "sisloginid", "section")  # Canvas checks this order
_NOT_TO_BE_GRADED = ("EX", "N/A")


def plain_csv(lines: Iterable[Line]) -> str:
    rows: list[Sequence[Cell]] = [list(Line.__annotations__)]
    for line in lines:
        scores = (line["student"], line["status"], line["score"], line["max_score"])
        rows.append([*scores, line["name"], "yes" if line["late"] else "", line["detail"]])
    return write_table(rows)


class Gradebook:
    """One assignment's column in a Canvas export or a Moodle worksheet."""

    def __init__(self, roster: Roster, column: str | None = None, assignment: str = "") -> None:
        """`column` is a Canvas assignment's title or id; without it, `assignment` is a guess."""
        if roster.lms is None:
            raise Invalid(
                "a gradebook is filled in from a Canvas gradebook export or a Moodle grading "
                "worksheet with English headings, and this roster is neither"
            )
        self._roster = roster
        self._lookup = Lookup(roster)
        table = roster.table
        if roster.lms is Lms.CANVAS:
            self._column = _canvas_column(table.header, column, assignment)
            maxima = points_possible_row(table)
            self.max_score = read_points(maxima[self._column]) if maxima else None
        else:
            self._column = table.columns("grade")[0]
            self.max_score = read_points(roster.members[0].row[table.column("maximumgrade")])

    def filled(self, lines: Iterable[Line]) -> str:
        """Only rows with a score are written: importing an empty cell would erase a grade."""
        scored = list(self._scored(lines))
        rows = self._canvas(scored) if self._roster.lms is Lms.CANVAS else self._moodle(scored)
        return write_table(rows)

    def left_out(self, lines: Sequence[Line]) -> list[str]:
        """Who has a score that goes into no row."""
        placed = {student for student, _ in self._placed(lines).values()}
        scored = (line["student"] for line in lines if line["score"] is not None)
        return [student for student in scored if student not in placed]

    def _placed(self, lines: Iterable[Line]) -> dict[str, tuple[str, float]]:
        """By the roster's id, whose score the row takes: that very id's, before an alias's."""
        placed: dict[str, tuple[str, float]] = {}
        for line in lines:
            found = self._lookup.by_id(line["student"])
            if len(found) == 1 and line["score"] is not None:
                own_id = found[0].student.id
                if own_id not in placed or own_id == line["student"]:
                    placed[own_id] = line["student"], line["score"]
        return placed

    def _scored(self, lines: Iterable[Line]) -> Iterator[tuple[Member, float]]:
        placed = self._placed(lines)
        for member in self._roster.members:
            excused = member.row[self._column].upper() in _NOT_TO_BE_GRADED
            if member.student.id in placed and not excused:
                yield member, placed[member.student.id][1]

    def _canvas(self, scored: list[tuple[Member, float]]) -> Iterator[Sequence[Cell]]:
        table = self._roster.table
        names = table.columns("student") or table.columns("lastname", "firstname")
        identity = names + table.columns(*_CANVAS_IDENTITY)
        yield [table.header[column] for column in (*identity, self._column)]
        if self.max_score is not None:
            yield ["    Points Possible", *[""] * (len(identity) - 1), self.max_score]
        for member, score in scored:
            cells = {column: member.row[column] for column in identity}
            cells[table.columns("id")[0]] = member.lms_id  # a spreadsheet may have added `.0`
            yield [*cells.values(), score]

    def _moodle(self, scored: list[tuple[Member, float]]) -> Iterator[Sequence[Cell]]:
        header = self._roster.table.header
        columns = [column for column, heading in enumerate(header) if heading]
        yield [header[column] for column in columns]
        for member, score in scored:
            yield [score if column == self._column else member.row[column] for column in columns]


def _canvas_column(header: list[str], wanted: str | None, guess: str) -> int:
    titled = {
        column: found
        for column, heading in enumerate(header)
        if (found := _CANVAS_ASSIGNMENT.fullmatch(heading))
    }
    if not titled:
        raise Invalid("the gradebook has no assignment; create it in Canvas, and export again")
    key = heading_key(wanted or guess)
    fitting = [
        column for column, found in titled.items() if key in map(heading_key, found.group(0, 1, 2))
    ]
    if wanted is None and len(titled) == 1:
        fitting = list(titled)
    if len(fitting) != 1:
        choices = ", ".join(quoted(header[column]) for column in fitting or titled)
        problem = f"{quoted(wanted)} is not one assignment" if wanted else "choose the column"
        raise Invalid(f"{problem} of the gradebook, which has {choices}")
    return fitting[0]
