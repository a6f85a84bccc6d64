"""Grades as a plain CSV, or filled into the file that the course's LMS exported."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from callboard.common import limits
from callboard.common.errors import TooLarge
from callboard.common.text import one_line
from callboard.formats.gradebooks.grade_columns import find_column
from callboard.formats.gradebooks.lines import Breakdown, Line, Mark
from callboard.formats.gradebooks.lookup import Lookup
from callboard.formats.gradebooks.rosters import Lms, Member, Roster, plain_id
from callboard.formats.gradebooks.tables import Cell, write_table

_CANVAS_IDENTITY = ("id", "sisuserid", "sisloginid", "section")  # Canvas checks this order
_VERDICTS = {True: "passed", False: "failed", None: ""}
_NOT_TO_BE_GRADED = ("EX", "N/A", "EXEMPT")


def plain_csv(lines: Iterable[Line]) -> str:
    return write_table([list(Line.__annotations__), *map(_cells, lines)])


def per_test_csv(lines: Sequence[Breakdown]) -> str:
    """`plain_csv` with a column for each test that anyone's result has."""
    tests = [_by_heading(line["tests"]) for line in lines]
    # A broken submission's result lacks most tests, so the fullest sets the order.
    headings = dict.fromkeys(it for some in sorted(tests, key=len, reverse=True) for it in some)
    if len(headings) > limits.EXPORT_TESTS:
        raise TooLarge(f"the results name over {limits.EXPORT_TESTS} tests, which is the limit")
    rows = (
        [*_cells(line), *map(some.get, headings)] for line, some in zip(lines, tests, strict=True)
    )
    return write_table(itertools.chain([[*Line.__annotations__, *headings]], rows))


def _cells(line: Line) -> list[Cell]:
    scores = (one_line(line["student"]), line["status"], line["score"], line["max_score"])
    return [*scores, one_line(line["name"]), "yes" if line["late"] else "", line["detail"]]


def _by_heading(tests: list[Mark]) -> dict[str, Cell]:
    """A test's points, or its verdict if it has none. Tests of one name are numbered."""
    cells: dict[str, Cell] = {}
    seen: Counter[str] = Counter()
    for test in tests:
        seen[name := one_line(test["name"])] += 1
        heading = f"test: {name}" if seen[name] == 1 else f"test #{seen[name]}: {name}"
        cells[heading] = _VERDICTS[test["passed"]] if test["score"] is None else test["score"]
    return cells


class Gradebook:
    """One assignment's column in the export of Canvas, Moodle, Blackboard or Brightspace."""

    def __init__(self, roster: Roster, column: str | None = None, assignment: str = "") -> None:
        """`column` is an assignment's title or id; without it, `assignment` is a guess."""
        found = find_column(roster, column, assignment)
        self._column, self.max_score = found.index, found.max_score
        self.heading = roster.table.header[found.index]
        self._roster = roster
        self._lookup = Lookup(roster)
        # Blackboard takes back what it gives: tabs in UTF-16, or commas in UTF-8 with a mark.
        self._delimiter, self.encoding, self.media_type = ",", "utf-8", "text/csv; charset=utf-8"
        if roster.lms is Lms.BLACKBOARD and roster.table.delimiter == "\t":
            self._delimiter, self.encoding = "\t", "utf-16"
            self.media_type = "text/tab-separated-values; charset=utf-16"
        elif roster.lms is Lms.BLACKBOARD:
            self.encoding = "utf-8-sig"

    def filled(self, lines: Iterable[Line]) -> str:
        """Only rows with a score are written: importing an empty cell would erase a grade."""
        lms = self._roster.lms
        assert lms is not None
        layout = {
            Lms.CANVAS: self._canvas,
            Lms.MOODLE: self._moodle,
            Lms.BLACKBOARD: self._blackboard,
            Lms.BRIGHTSPACE: self._brightspace,
        }[lms]
        rows = layout(list(self._scored(lines)))
        return write_table(rows, self._delimiter, quote_all=lms is Lms.BLACKBOARD)

    def encoded(self, lines: Iterable[Line]) -> bytes:
        """The file to upload."""
        return self.filled(lines).encode(self.encoding, "replace")

    def count_filled(self, lines: Iterable[Line]) -> int:
        return sum(1 for _ in self._scored(lines))

    def left_out(self, lines: Sequence[Line]) -> list[str]:
        """Who has a score that goes into no row."""
        placed = {student for student, _ in self._placed(lines).values()}
        scored = (line["student"] for line in lines if line["score"] is not None)
        return [student for student in scored if student not in placed]

    def omitted(self, lines: Sequence[Line]) -> dict[str, str]:
        """By id, everyone on the roster or with a line whose grade is not written, and why."""
        why = {member.student.id: "no graded work" for member in self._roster.members}
        for line in lines:
            found = self._lookup.by_id(line["student"])
            whose = found[0].student.id if len(found) == 1 else line["student"]
            ending = ": ".join(filter(None, (line["status"], line["detail"])))
            why[whose] = ending if line["score"] is None else "excused in the gradebook"
        for member, _ in self._scored(lines):
            del why[member.student.id]
        return why | dict.fromkeys(self.left_out(lines), "it has no row for their score")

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
            cells = {column: one_line(member.row[column]) for column in identity}
            cells[table.columns("id")[0]] = member.lms_id  # a spreadsheet may have added `.0`
            yield [*cells.values(), score]

    def _moodle(self, scored: list[tuple[Member, float]]) -> Iterator[Sequence[Cell]]:
        header = self._roster.table.header
        columns = [column for column, heading in enumerate(header) if heading]
        yield [header[column] for column in columns]
        for member, score in scored:
            cells: dict[int, Cell] = {column: member.row[column] for column in columns}
            cells |= dict.fromkeys(self._roster.table.columns("fullname"), member.student.name)
            yield list((cells | {self._column: score}).values())

    def _blackboard(self, scored: list[tuple[Member, float]]) -> Iterator[Sequence[Cell]]:
        table = self._roster.table
        identity = table.columns("lastname", "firstname", "username", "studentid")
        yield [table.header[column] for column in (*identity, self._column)]
        for member, score in scored:
            yield [*(plain_id(member.row[column]) for column in identity), score]

    def _brightspace(self, scored: list[tuple[Member, float]]) -> Iterator[Sequence[Cell]]:
        """It takes no names or addresses, and its own columns only as it spells them."""
        table = self._roster.table
        ids = {name: table.column(name.lower()) for name in ("OrgDefinedId", "Username")}
        ids = {name: column for name, column in ids.items() if column is not None}
        yield [*ids, table.header[self._column], "End-of-Line Indicator"]
        for member, score in scored:
            yield [*(plain_id(member.row[column]) for column in ids.values()), score, "#"]
