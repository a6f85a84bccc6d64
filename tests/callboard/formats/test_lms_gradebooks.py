import csv
import io

import openpyxl
import pytest

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge
from callboard.formats.gradebooks.exports import Gradebook, plain_csv
from callboard.formats.gradebooks.lines import Line
from callboard.formats.gradebooks.rosters import Student, read_roster
from tests.support.classes import unzipped, zipped
from tests.support.downloads import AUTOLAB, BLACKBOARD, BRIGHTSPACE, DOWNLOADS, MOODLE_GROUPS


def line(student, score, name=""):
    fields = {"max_score": 10, "name": name, "late": False, "detail": ""}
    return Line(student=student, status="graded", score=score, **fields)


def workbook(*sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("delimiter", "encoding", "mark"),
    [(",", "utf-8", b"\xef\xbb\xbf"), ("\t", "utf-16-le", b"\xff\xfe")],
)
def test_blackboard_gets_its_own_encoding_and_dialect_back(delimiter, encoding, mark):
    saved = BLACKBOARD.roster.replace(",", delimiter).encode(encoding)
    gradebook = Gradebook(read_roster(saved))

    filled = gradebook.encoded([line("j_nunez", 7.5), line("mli", None)])

    assert gradebook.max_score == 10
    assert filled == mark + (
        '"Last Name","First Name","Username","Student ID","Lab_1 [Total Pts: 10 Score] |71"\r\n'
        '"Núñez","José","j_nunez","0041","7.5"\r\n'
    ).replace(",", delimiter).encode(encoding)


@pytest.mark.parametrize(
    "saved",
    [
        BRIGHTSPACE.roster.upper(),
        MOODLE_GROUPS.roster.replace("10.00", "1.00E+01"),
        MOODLE_GROUPS.roster.replace("10.00", "\uff11\uff10\uff0e\uff10"),
    ],
)
def test_a_gradebooks_maximum_is_read_however_it_is_spelled(saved):
    assert Gradebook(read_roster(saved.encode())).max_score == 10


def test_points_are_not_put_into_a_column_of_percentages():
    roster = read_roster(BLACKBOARD.roster.replace("10 Score", "10 Percentage").encode())

    with pytest.raises(Invalid, match="holds percentages"):
        Gradebook(roster, "71")


def test_brightspace_gets_ids_one_item_and_its_end_of_line():
    gradebook = Gradebook(read_roster(BRIGHTSPACE.roster.encode()), "lab 1")

    filled = gradebook.encoded([line("jnunez", 7.5), line("mli", None)])

    assert gradebook.max_score == 10
    assert filled == (
        b"OrgDefinedId,Username,Lab 1 Points Grade <Numeric MaxPoints:10 Weight:5>,"
        b"End-of-Line Indicator\r\n#0041,#jnunez,7.5,#\r\n"
    )


@pytest.mark.parametrize(
    ("lms", "kept"),
    [
        ("autolab", [("A", ""), ("B", "")]),
        ("brightspace", [("Lab A", ""), ("Lab B", "")]),
        ("moodle-groups", [("", "Team 1.1"), ("", "Team 1.1"), ("", "Team 11")]),
    ],
)
def test_a_members_section_and_group_are_kept(lms, kept):
    members = read_roster(DOWNLOADS[lms].roster.encode()).members

    assert [(it.section, it.group) for it in members] == kept


def test_an_autolab_roster_needs_no_header_and_may_have_a_title():
    members = read_roster(
        ("Systems, spring\n" + AUTOLAB.roster.replace(",CS,", ",ID,")).encode()
    ).members

    assert [it.student.name for it in members] == ["José Núñez", "Mei Li"]


def test_another_table_of_addresses_with_no_header_is_not_taken_for_autolabs():
    with pytest.raises(Invalid, match="needs a header row"):
        read_roster(b"1001,ada@example.edu,Ada King,A\n")


@pytest.mark.parametrize("lms", DOWNLOADS)
def test_a_roster_reads_the_same_from_a_workbook(lms):
    text = DOWNLOADS[lms].roster.lstrip("\ufeff")
    saved = workbook(csv.reader(io.StringIO(text)))

    assert read_roster(saved).members == read_roster(text.encode()).members


def test_a_workbooks_visible_roster_is_found_and_its_ids_read_as_shown():
    def change(book):
        book.worksheets[2].sheet_state = "hidden"
        book.worksheets[3]["A4"].number_format = "000"

    old = [["id", "name", "email"], [1, "Last Year"]]
    roster = [["CS 101"], [], ["ID", "Name"], [7, "Ada"], [650123401234.0, "Bo"]]

    members = read_roster(workbook([["Read me"]], old, roster, change=change)).members

    assert [it.student for it in members] == [Student("007", "Ada"), Student("650123401234", "Bo")]


@pytest.mark.parametrize("limit", ["WORKBOOK_BYTES", "WORKBOOK_PARTS", "WORKBOOK_CELLS"])
def test_a_workbook_is_bounded(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 3)

    with pytest.raises(TooLarge, match="limit"):
        read_roster(workbook([["id", "name"], [1, "Ada"]]))


@pytest.mark.parametrize("part", ["[Content_Types].xml", "xl/worksheets/sheet2.xml"])
def test_a_damaged_workbook_is_named(part):
    parts = unzipped(io.BytesIO(workbook([["id"], [1]])))

    with pytest.raises(Invalid, match="a workbook that can't be read"):
        read_roster(zipped(parts | {part: parts[part][:-20]}))


def test_a_name_is_one_line_with_no_control_characters():
    name = "Ada\x1b[31m\x07\u2028King\u202e"

    assert read_roster(f"id,name\n1,{name}\n".encode()).members[0].student.name == "Ada King"
    assert plain_csv([line("a\nb", 1, name)]).splitlines()[1:] == ["a b,graded,1,10,Ada King,,"]
