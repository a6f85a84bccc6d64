"""Reading and writing the tables that pass through spreadsheets."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from callboard.common import limits
from callboard.common.decoding import decode
from callboard.common.errors import Invalid, TooLarge
from callboard.common.wording import spell_points
from callboard.formats.gradebooks.workbooks import read_sheets

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 30
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_TEXT_GUARD = re.compile(r"=\"(.*)\"|'([-+=@\d].*)")  # how spreadsheets keep 007 from becoming 7
_MARKDOWN_FENCE = re.compile(r"(`{3,}|~{3,}) ?\w*")
_MARKDOWN_RULE = re.compile(r":?-+:?")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+")
_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_HARMLESS = re.compile(r"-[\d.]*")  # a negative number, or Moodle's mark for "none"

Cell = str | float | None


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def __getitem__(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    header: list[str]  # empty if no row has a known heading
    rows: list[Row]
    delimiter: str = ","

    def columns(self, *headings: str) -> list[int]:
        """Where these headings are, in the order in which they are asked for."""
        found = [heading_key(cell) for cell in self.header]
        return [found.index(heading) for heading in headings if heading in found]

    def column(self, *headings: str) -> int | None:
        return next(iter(self.columns(*headings)), None)


def heading_key(cell: str) -> str:
    """`E-mail Address`, `email_address` and `EmailAddress` are one heading."""
    return re.sub(r"[\W_]", "", cell).casefold()


def read_table(data: bytes, what: str, headings: Collection[str]) -> Table:
    """The header is the row with the most known `headings`. It settles the delimiter or sheet."""
    if len(data) > limits.ROSTER_BYTES:
        raise TooLarge(f"{what} is over the limit of {limits.spell_bytes(limits.ROSTER_BYTES)}")

    def known(row: Row) -> int:
        if any(map(_ADDRESS.fullmatch, row.cells)):
            return 0  # someone's row, even if their major is `ID`
        return sum(heading_key(cell) in headings for cell in row.cells)

    try:
        readings = [
            (delimiter, list(itertools.islice(rows, _MOST_TITLE_ROWS)), rows)
            for delimiter, rows in _readings(data, what)
        ]
        candidates = [(row, reading) for reading in readings for row in reading[1]]
        if not candidates:
            raise Invalid(f"{what} is empty")
        header, (delimiter, first, rest) = max(
            candidates, key=lambda it: (known(it[0]), len(it[0].cells))
        )
        rows = [*first, *rest]
    except csv.Error as error:
        raise Invalid(f"{what} is not CSV: {error}") from None
    if not known(header):
        return Table([], rows, delimiter)
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    return Table(header.cells, body, delimiter)


def _readings(data: bytes, what: str) -> Iterator[tuple[str, Iterator[Row]]]:
    """The rows of each sheet of a workbook, or of a text by each delimiter."""
    if data.startswith(_OLD_WORKBOOK):
        raise Invalid(f"{what} is a workbook of an old or locked kind; save it as .xlsx or CSV")
    if data.startswith(_ZIP):
        for sheet in read_sheets(data, what):
            rows = (Row(line, list(map(_cleaned, cells))) for line, cells in sheet)
            yield ",", (row for row in rows if any(row.cells))
    else:
        text = decode(data, what)
        if text.count("\n") + text.count("\r") - text.count("\r\n") > limits.ROSTER_LINES:
            raise TooLarge(f"{what} is over the limit of {limits.ROSTER_LINES} lines")
        yield from ((delimiter, _rows(text, delimiter)) for delimiter in _DELIMITERS)


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Without blank rows, and without the Markdown around a table that was pasted."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    fences = 0
    for cells in reader:
        cleaned = list(map(_cleaned, cells))
        filled = list(filter(None, cleaned))
        is_after_fence = fences > 0 and fences % 2 == 0
        if len(filled) == 1 and _MARKDOWN_FENCE.fullmatch(filled[0]):
            fences += 1
        elif not is_after_fence and not all(map(_MARKDOWN_RULE.fullmatch, filled)):
            yield Row(reader.line_num, cleaned)


def _cleaned(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell).strip().strip("\ufeff\u200b")
    guarded = _TEXT_GUARD.fullmatch(cell)
    return (guarded[1] or guarded[2] or "") if guarded else cell


def write_table(
    rows: Iterable[Sequence[Cell]], delimiter: str = ",", *, quote_all: bool = False
) -> str:
    """CSV with decimal points, in which no text can act as a formula."""
    out = io.StringIO()
    writer = csv.writer(
        out, delimiter=delimiter, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    )
    writer.writerows([_spelled(cell) for cell in row] for row in rows)
    return out.getvalue()


def _spelled(cell: Cell) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell
    return spell_points(cell)


def read_points(cell: str) -> float | None:
    """A number in a gradebook, where the last comma or point is the decimal mark."""
    cell = unicodedata.normalize("NFKC", cell)
    found = re.fullmatch(r"([\d.,' ]+?)(?:[.,](\d+))?([Ee][-+]?\d\d?)?", cell)
    whole = re.sub(r"\D", "", found[1]) if found else ""
    if not (found and whole):
        return None
    points = float(f"{whole}.{found[2] or 0}{found[3] or ''}")
    return points if points <= limits.POINTS else None
