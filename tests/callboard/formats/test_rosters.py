import csv
import io

import pytest

from callboard.common.errors import Invalid
from callboard.formats.gradebooks.exports import Gradebook, plain_csv
from callboard.formats.gradebooks.lines import Line
from callboard.formats.gradebooks.rosters import Student, read_roster
from tests.support.classes import EXAMPLES

PLAIN = 'id,name,email\n007,"Núñez, José",jn@example.edu\n042,Zoë Adler,za@example.edu\n'
STUDENTS = [
    Student("007", "Núñez, José", "jn@example.edu"),
    Student("042", "Zoë Adler", "za@example.edu"),
]
CANVAS = (EXAMPLES / "python/canvas/gradebook.csv").read_text("utf-8")
MOODLE = (
    "Identifier,Full name,Email address,Grade,Maximum Grade,Last modified (grade)\n"
    "Participant 31,Ada King,ada@example.edu,,10.00,-\n"
    "Participant 32,Bo Li,bo@example.edu,4.00,10.00,Monday\n"
)


def delimited(text, delimiter):
    csv.writer(out := io.StringIO(), delimiter=delimiter).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


def line(student, score, name=""):
    fields = {"max_score": 10, "name": name, "late": False, "detail": ""}
    return Line(student=student, status="graded", score=score, **fields)


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        delimited(PLAIN, "\t").encode("utf-16"),
        ("sep=;\n" + delimited(PLAIN, ";")).encode(),
        PLAIN.replace("\n", "\r").encode(),
        ("CS 101, autumn\nName\n\n" + PLAIN.replace("\n", "\n,,\n")).encode(),
        PLAIN.replace("id,name,email", " Student ID ,FULL_NAME,E-mail").encode(),
        PLAIN.replace("007", '"=""007"""').replace("042", "'042").encode(),
        f"The class:\n```csv\n{PLAIN}```\nThat is everyone.\n".encode(),
        delimited(PLAIN.replace("email\n", "email\n---,:--,--:\n"), "|").encode(),
    ],
)
def test_a_roster_reads_the_same_however_it_was_saved(saved):
    assert [member.student for member in read_roster(saved).members] == STUDENTS


@pytest.mark.parametrize("saved", [b"ada\nbo2\n", b"ada,\nbo2,\n", b"```\nada\nbo2\n```\n"])
def test_a_bare_list_of_ids_is_a_roster(saved):
    assert [it.student.id for it in read_roster(saved).members] == ["ada", "bo2"]


def test_a_fence_inside_a_cell_is_text():
    saved = 'id,comment\nada,"Try\n```\nx = 1\n```\n"\nbo,\n'

    assert [it.student.id for it in read_roster(saved.encode()).members] == ["ada", "bo"]


def test_a_student_listed_twice_is_reported_and_kept_once():
    roster = read_roster((PLAIN + "042,Zoë Adler,za@example.edu\n").encode())

    assert len(roster.members) == 2
    assert [it.row.line for it in roster.repeated] == [4]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "is empty"),
        (b"id,name\n", "lists no students"),
        (b"PK\x03\x04", "is a workbook"),
        (b"a,b\n1,2\n", "needs a header row"),
        (b"id,name\n1.23457E+11,Ada\n", "line 2: a spreadsheet rounded"),
        (b"id,name\n1,Ada\n1,Bo\n", "lines 2 and 3 give two students"),
        (b"name,id\nKing, Ada,1\n", "line 2 has more cells"),
        (b'id,name\n1,"Ada\n2,Bo\n', "quote"),
    ],
)
def test_a_roster_that_cannot_be_trusted_names_the_cause(saved, cause):
    with pytest.raises(Invalid, match=cause):
        read_roster(saved)


@pytest.mark.parametrize(
    "saved", [CANVAS, delimited(CANVAS, ";").replace(".", ","), CANVAS.replace("5102", "5102.0")]
)
def test_a_canvas_import_has_one_assignment_and_only_students_with_a_score(saved):
    gradebook = Gradebook(read_roster(saved.encode()), "word count")

    filled = gradebook.filled([line("5102", 7.5), line("pnair", None), line("stranger", 9)])

    assert filled.splitlines() == [
        "Student,ID,SIS User ID,SIS Login ID,Section,Word Count (7102)",
        "    Points Possible,,,,,10",
        '"García, Inés",5102,00412002,igarcia,Lab A,7.5',
    ]


def test_an_excused_student_stays_excused():
    roster = read_roster(CANVAS.replace("Lab A,4.00,", "Lab A,4.00,EX").encode())

    assert "igarcia" not in Gradebook(roster, "7102").filled([line("igarcia", 0)])


def test_a_canvas_column_is_never_guessed_among_several():
    with pytest.raises(Invalid, match=r"choose the column.*Warm-up \(7101\).*Word Count"):
        Gradebook(read_roster(CANVAS.encode()), None, "hw1")


def test_a_moodle_worksheet_keeps_its_columns():
    filled = Gradebook(read_roster(MOODLE.encode())).filled([line("31", 8)])

    assert filled.splitlines()[1:] == ["Participant 31,Ada King,ada@example.edu,8,10.00,-"]


def test_students_text_stays_text_and_numbers_stay_numbers():
    written = plain_csv([line("=1+1", -0.1 - 0.2, "@SUM(A1)"), line("-2+3", 1e6, " +x")])

    assert written.splitlines() == [
        "student,status,score,max_score,name,late,detail",
        "'=1+1,graded,-0.3,10,'@SUM(A1),,",
        "'-2+3,graded,1000000,10,'+x,,",
    ]


def test_a_score_under_the_rosters_own_id_goes_before_one_under_an_alias():
    gradebook = Gradebook(read_roster(CANVAS.encode()), "word count")
    lines = [line("5102", 2), line("igarcia", 9), line("stranger", 9), line("absent", None)]

    assert gradebook.filled(lines).splitlines()[2:] == [
        '"García, Inés",5102,00412002,igarcia,Lab A,9'
    ]
    assert gradebook.left_out(lines) == ["5102", "stranger"]
