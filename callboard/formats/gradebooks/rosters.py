"""Who is in the class: a plain list, or the roster or gradebook that an LMS exported."""

import re
from dataclasses import dataclass
from enum import StrEnum

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import one_line, quoted
from callboard.formats.gradebooks.tables import Row, Table, heading_key, read_table

# In order of preference for a student's id in Callboard.
_LOGINS = ("sisloginid", "netid", "username", "login", "loginid", "userid", "user", "uid")
_NUMBERS = (
    *("studentid", "sid", "sisuserid", "studentnumber", "studentno", "idnumber", "uin", "id"),
    "orgdefinedid",
)
_EMAILS = ("email", "emailaddress", "mail")
_NAMES = ("name", "fullname", "studentname")
_FIRST_NAMES = ("firstname", "givenname", "first")
_LAST_NAMES = ("lastname", "surname", "familyname", "last")
_GROUPS = ("group", "groupname", "team", "groups", "teamname")
_SECTIONS = ("section", "sections", "sectionname", "sectionmembership", "childcourseid")
_ROLES = ("role", "roles", "courserole", "enrollmenttype")
_GITHUB_LOGINS = ("githubusername", "githublogin", "github")
_IDENTIFIERS = ("identifier", "rosteridentifier")
_HEADINGS = frozenset(
    (*_LOGINS, *_NUMBERS, *_EMAILS, *_NAMES, *_FIRST_NAMES, *_LAST_NAMES, *_IDENTIFIERS, "student")
)
_AUTOLAB_HEADER = (  # which its rosters leave out
    *("semester", "email", "last name", "first name", "school", "major", "year"),
    *("grading policy", "course", "lecture", "section"),
)
_ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_CANVAS_PREVIEW_STUDENT = ("Student, Test", "Test Student")


class Lms(StrEnum):
    CANVAS = "canvas"
    MOODLE = "moodle"
    BLACKBOARD = "blackboard"
    BRIGHTSPACE = "brightspace"
    CLASSROOM = "classroom"
    AUTOLAB = "autolab"


@dataclass(frozen=True)
class Student:
    id: str
    name: str = ""
    email: str = ""


@dataclass(frozen=True)
class Member:
    """A student on a roster, with everything that they may be known by."""

    student: Student
    aliases: tuple[str, ...]  # every login, number and address in the row
    lms_id: str  # what Canvas or Moodle writes into the names of downloaded files
    group: str
    row: Row
    section: str = ""
    github: str = ""  # their login there
    role: str = ""  # in the file's own words


@dataclass(frozen=True)
class Roster:
    lms: Lms | None
    table: Table
    members: list[Member]
    repeated: list[Member]  # later rows of a student who is listed more than once
    has_groups: bool = False  # whether it has a column of them, even an empty one
    has_sections: bool = False


def read_roster(data: bytes, what: str = "the roster") -> Roster:
    table = _with_header(read_table(data, what, _HEADINGS), what)
    columns = _Columns(table)
    members: dict[str, Member] = {}
    repeated = []
    for row in filter(columns.is_student, table.rows):
        member = columns.member(row, f"{what}, line {row.line}")
        first = members.setdefault(member.student.id.casefold(), member)
        if (first.student.name, first.lms_id) != (member.student.name, member.lms_id):
            raise Invalid(
                f"{what}: lines {first.row.line} and {row.line} give two students "
                f"the id {quoted(member.student.id)}"
            )
        if first is not member:
            repeated.append(member)
        if len(members) > limits.RUN_STUDENTS:
            raise TooLarge(f"{what} lists over {limits.RUN_STUDENTS} students, which is the limit")
    if not members:
        raise Invalid(f"{what} lists no students")
    has = (table.column(*headings) is not None for headings in (_GROUPS, _SECTIONS))
    return Roster(columns.lms, table, list(members.values()), repeated, *has)


def _with_header(table: Table, what: str) -> Table:
    if table.header:
        return table
    first = next((at for at, row in enumerate(table.rows) if _is_autolabs(row)), len(table.rows))
    if 2 * sum(map(_is_autolabs, table.rows)) >= len(table.rows):  # titles may come before it
        return Table(list(_AUTOLAB_HEADER), table.rows[first:])
    if all(not any(row.cells[1:]) and " " not in row[0] for row in table.rows):
        return Table(["id"], table.rows)  # a bare list of ids
    raise Invalid(f"{what} needs a header row with a column such as id, username, email or name")


def _is_autolabs(row: Row) -> bool:
    """Lecture and section may be empty, and a workbook does not store empty cells."""
    return "@" in row[1] and len(row.cells) >= 9 and not any(row.cells[len(_AUTOLAB_HEADER) :])


class _Columns:
    """What each column of one roster means."""

    def __init__(self, table: Table) -> None:
        self.lms, self._lms_id = _recognise_lms(table)
        self._width = len(table.header)
        self._ids = table.columns(*_LOGINS, *_NUMBERS)
        self._email = table.column(*_EMAILS)
        self._group = table.column(*_GROUPS)
        self._section = table.column(*_SECTIONS)
        self._role = table.column(*_ROLES)
        self._github = table.column(*_GITHUB_LOGINS)
        self._names = table.columns(*_NAMES)[:1] or table.columns(*_FIRST_NAMES, *_LAST_NAMES)
        # `Student` heads names in some files and logins in others.
        if (student := table.column("student")) is not None:
            if self._lms_id is not None or any(" " in row[student] for row in table.rows):
                self._names = self._names or [student]
            else:
                self._ids.insert(0, student)
        if self._lms_id is None:
            self._ids += table.columns(*_IDENTIFIERS)

    def is_student(self, row: Row) -> bool:
        if self._lms_id is None:
            return True
        return bool(row[self._lms_id]) and self._name(row) not in _CANVAS_PREVIEW_STUDENT

    def member(self, row: Row, where: str) -> Member:
        if any(row.cells[self._width :]):
            raise Invalid(f"{where} has more cells than the header; quote a name that has a comma")
        if any("\n" in row[column] for column in (*self._ids, *self._names, self._email)):
            raise Invalid(f"{where} ends a name or id of several lines; is a quote left open?")
        name, email = self._name(row), one_line(row[self._email])
        lms_id = _checked_id(row[self._lms_id], where)
        if self.lms is Lms.MOODLE:
            lms_id = re.sub(r"\D", "", lms_id)  # `Participant 1234`
        ids = [_checked_id(row[column], where) for column in self._ids]
        aliases = tuple(dict.fromkeys(filter(None, [*ids, email, lms_id])))
        github = _checked_id(row[self._github], where).removeprefix("@")
        if not aliases and not name and not github:
            raise Invalid(f"{where} has neither an id nor a name")
        if max(map(len, (*aliases, name, github))) > limits.NAME_LENGTH:
            raise Invalid(f"{where} has an id or name of over {limits.NAME_LENGTH} characters")
        student = Student(aliases[0] if aliases else name or github, name, email)
        group, section = one_line(row[self._group]), one_line(row[self._section])
        return Member(student, aliases, lms_id, group, row, section, github, row[self._role])

    def _name(self, row: Row) -> str:
        return " ".join(one_line(" ".join(row[column] for column in self._names)).split())


def _recognise_lms(table: Table) -> tuple[Lms | None, int | None]:
    """With the column of the ids that its downloads use, if they are not the students' own."""
    headings = set(map(heading_key, table.header))
    if headings & {"orgdefinedid", "username"} and "endoflineindicator" in headings:
        return Lms.BRIGHTSPACE, None
    if "username" in headings and any(re.search(r"\|\d+$", cell) for cell in table.header):
        return Lms.BLACKBOARD, None
    if {"identifier", "grade"} <= headings:
        return Lms.MOODLE, table.column("identifier")
    named_as_canvas_does = "student" in headings or {"lastname", "firstname"} <= headings
    has_canvas_marks = "sisloginid" in headings or points_possible_row(table) is not None
    if {"id", "section"} <= headings and named_as_canvas_does and has_canvas_marks:
        return Lms.CANVAS, table.column("id")
    return None, None


def points_possible_row(table: Table) -> Row | None:
    """The row under a Canvas export's header that holds each assignment's maximum."""
    rows = table.rows[:3]
    return next((row for row in rows if "pointspossible" in map(heading_key, row.cells)), None)


def _checked_id(cell: str, where: str) -> str:
    # `#` is Brightspace's way to keep a spreadsheet off an id's zeros.
    cell = one_line(cell).removeprefix("#")
    if _ROUNDED_BY_A_SPREADSHEET.fullmatch(cell):
        raise Invalid(
            f"{where}: a spreadsheet rounded an id to {quoted(cell)}; "
            "export the file again, or format that column as text"
        )
    return plain_id(cell)


def plain_id(cell: str) -> str:
    """Without the `.0` that a spreadsheet may have added."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", one_line(cell))
