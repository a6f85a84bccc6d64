"""Rosters, and the names in each LMS's download."""

import io
import json

import openpyxl
from hypothesis import strategies as st

from callboard.common import limits
from callboard.formats.gradebooks.exports import Gradebook
from callboard.formats.gradebooks.rosters import read_roster
from callboard.formats.submissions.classes import open_class
from tests.callboard.formats.test_rosters import CANVAS, MOODLE, PLAIN, delimited, line
from tests.fuzz.mutations import damaged, edit_bytes, edit_file, edit_name, edit_text
from tests.fuzz.runs import fuzz
from tests.fuzz.test_archives import zip_of
from tests.support.classes import autograder, unzipped
from tests.support.downloads import AUTOGRADER, BLACKBOARD, BRIGHTSPACE, DOWNLOADS

GRADEBOOKS = [CANVAS, MOODLE, BLACKBOARD.roster, BRIGHTSPACE.roster]
ROSTERS = [CANVAS, MOODLE, PLAIN, delimited(PLAIN, ";"), *(it.roster for it in DOWNLOADS.values())]
CANVAS_FILES = {
    "adeyemitola_5101_880101_main.sh": "",
    "garcíainés_LATE_5102_880207_main-1.sh": "",
    "LATE_anon_x7Kp_880113_main.sh": "",
}
GRADESCOPE_INDEX = """---
submission_1:
  :submitters:
  - &1
    :name: José Núñez
    :sid: '007'
    :email: jn@example.edu
  :created_at: 2026-03-02 06:10:05.123456000 Z
  :score: 10.0
submission_2:
  :submitters:
  - *1
  :created_at: 2026-03-01 22:29:43.000000000 -06:00
"""
GRADESCOPE_FILES = {
    "export/submission_metadata.yml": GRADESCOPE_INDEX,
    "export/submission_1/main.sh": "",
    "export/submission_2/main.sh": "",
}
CLASSES = [
    *((it.roster, it.files) for it in DOWNLOADS.values()),
    (CANVAS, CANVAS_FILES),
    (PLAIN, GRADESCOPE_FILES),
    (PLAIN, {"007/hw/main.sh": "", "Adler, Zoë.sh": "", "9_hw1.zip": "no zip"}),
]
SPEC = autograder(AUTOGRADER, due="2026-03-01T23:59:00-06:00")


def lists_distinct_students(data):
    ids = [member.student.id for member in read_roster(data).members]
    assert len(ids) == len(set(ids)) > 0
    assert all(0 < len(id) <= limits.NAME_LENGTH and "\n" not in id for id in ids)


def test_a_damaged_roster_lists_students_or_is_refused():
    saved = [text.encode(code, "replace") for text in ROSTERS for code in ("utf-16", "cp1252")]
    inputs = damaged(ROSTERS, edit_text).map(str.encode) | damaged(saved, edit_bytes)

    fuzz(inputs, lists_distinct_students, 200)


def test_a_damaged_workbook_lists_students_or_is_refused():
    book = openpyxl.Workbook()
    for row in [("Student ID", "Name"), (7, "José Núñez"), (42.0, "Zoë Adler")]:
        book.active.append(row)
    book.save(saved := io.BytesIO())
    parts = {
        name: data.decode() for name, data in unzipped(saved).items() if "docProps" not in name
    }

    fuzz(damaged([parts], edit_file).map(zip_of), lists_distinct_students, 40)


def test_a_damaged_gradebook_is_filled_or_refused():
    def check(text):
        roster = read_roster(text.encode())
        gradebook = Gradebook(roster, None, "Word Count")
        lines = [line(member.student.id, 7.25) for member in roster.members]
        assert gradebook.filled(lines).count("7.25") >= gradebook.count_filled(lines)
        json.dumps(gradebook.max_score, allow_nan=False)

    fuzz(damaged(GRADEBOOKS, edit_text), check, 100)


def drops_nobody(case):
    text, files = case
    roster = read_roster(text.encode()) if text else None
    with open_class(io.BytesIO(zip_of(files)), "the download", roster, SPEC) as found:
        records = [found.submission(it, lambda _: None) for it in found.matches]
    ids = [student["id"] for record in records for student in record["students"]]
    assert all(0 < len(id) <= limits.NAME_LENGTH for id in ids)
    assert all(ids.count(it.student.id) == 1 for it in (roster.members if roster else []))
    json.dumps(records, ensure_ascii=False).encode()


def test_a_download_with_any_names_is_matched_or_refused():
    cases = [
        st.tuples(st.sampled_from([roster, ""]), damaged([files], edit_name))
        for roster, files in CLASSES
    ]

    fuzz(st.one_of(cases), drops_nobody, 200)


def test_a_damaged_gradescope_index_is_matched_or_refused():
    def case(index):
        return PLAIN, GRADESCOPE_FILES | {"export/submission_metadata.yml": index}

    fuzz(damaged([GRADESCOPE_INDEX], edit_text).map(case), drops_nobody, 80)
