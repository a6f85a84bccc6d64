import io

import pytest

from callboard.common.errors import Invalid
from callboard.formats.autograders.spec import Autograder, Format, Kind
from callboard.formats.gradebooks.rosters import read_roster
from callboard.formats.submissions.classes import open_class
from tests.support.classes import unzipped, write_tree, zipped
from tests.support.downloads import (
    AUTOLAB,
    BLACKBOARD,
    BRIGHTSPACE,
    CLASSROOM,
    DOWNLOADS,
    MOODLE_GROUPS,
    RIGHT,
    WRONG,
)


def read(download, roster=None, expected=(), due=None):
    """Each student's record, with its files in place of its zip."""
    if isinstance(download, list):
        download = dict.fromkeys(download, "")
    source = io.BytesIO(zipped(download)) if isinstance(download, dict) else download
    stages = [{"image": "host", "entrypoint": ["sh", "-ec", "sh ./main.sh && python3 *.py"]}]
    spec = Autograder(Kind.CALLBOARD, Format.EXIT_CODE, stages, files=list(expected), due=due)
    with open_class(source, "it", roster and read_roster(roster.encode()), spec) as found:
        records = [found.submission(it, unzipped) for it in found.matches]
    return {student["id"]: it for it in records for student in it["students"]}


def handed_in(records):
    return {who: sorted(it["file"]) for who, it in records.items() if it["file"]}


@pytest.mark.parametrize("form", ["zip", "folder", "zipped folder"])
@pytest.mark.parametrize("lms", DOWNLOADS)
def test_each_student_gets_their_newest_work_and_nothing_else(lms, form, tmp_path):
    roster, files, scores = DOWNLOADS[lms]
    if form == "zipped folder":
        files = {f"lab-1-submissions/{name}": text for name, text in files.items()}

    found = read(write_tree(tmp_path, files) if form == "folder" else files, roster)

    assert {who: it["file"] for who, it in found.items()} == {
        who: {"main.sh": (RIGHT if score else WRONG).encode()} for who, score in scores.items()
    }


def test_an_attempts_time_is_read_on_the_deadlines_clock_and_older_attempts_are_named():
    found = read(BLACKBOARD.files, due="2026-03-01T23:59:00-06:00")

    assert {who: (it["submitted_at"], it["late"]) for who, it in found.items()} == {
        "j_nunez": ("2026-03-02T00:10:05-06:00", True),
        "mli": ("2026-03-01T22:29:43-06:00", False),
    }
    assert found["j_nunez"]["notes"] == [
        "another attempt is not graded: Lab_1_j_nunez_attempt_2026-02-27-09-00-00"
    ]


def test_the_roster_tells_blackboards_title_from_a_lone_username():
    files = {name: text for name, text in BLACKBOARD.files.items() if "nunez" in name}

    assert handed_in(read(files, BLACKBOARD.roster)) == {"j_nunez": ["main.sh"]}


def test_an_attempt_with_only_a_receipt_takes_no_work_away():
    download = ["Lab_mli_poging_2026-03-01-10-00-00_a.c", "Lab_mli_poging_2026-03-01-11-00-00.txt"]

    assert handed_in(read(download)) == {"mli": ["a.c"]}


@pytest.mark.parametrize(
    ("entry", "time"),
    [
        ("Mei Li - Feb 4, 2026 120 AM/a - b.c", "02-04T01:20"),
        ("Mei Li - Sept 4, 2026 1205 AM - a - b.c", "09-04T00:05"),
        ("mli - M. Li - Feb 4, 2026 4:17 PM/a - b.c", "02-04T16:17"),
        ("0042 Mei Li- 04 February 2026 2330 - a - b.c", "02-04T23:30"),
        ("Li, Mei - 2026-02-04 0930/a - b.c", "02-04T09:30"),
    ],
)
def test_brightspaces_names_and_times_are_read_as_sites_write_them(entry, time):
    found = read([f"41-900 - {entry}", "index.html"], BRIGHTSPACE.roster)

    assert handed_in(found) == {"mli": ["a - b.c"]}
    assert found["mli"]["submitted_at"] == f"2026-{time}:00+00:00"


def test_the_newest_attempt_is_not_guessed_from_dates_that_cannot_be_read():
    days = ("28 févr. 2026 2330", "1 mars 2026 0900")
    download = [f"41-900 - Mei Li - {day}/a.c" for day in days]

    found = read([*download, f"42-900 - José Núñez - {days[0]}/a.c"], BRIGHTSPACE.roster)

    assert handed_in(found) == {"jnunez": ["a.c"]}
    assert "the newest is unknown" in found["mli"]["problem"]


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ("3_j_nunez@example.edu_my_lab.c", "my_lab.c"),
        ("3_my_j_nunez@example.edu_first_lab.c", "my_first_lab.c"),
        ("j_nunez@example.edu_j_nunez@example.edu_3_lab.c", "lab.c"),
    ],
)
def test_autolabs_other_orders_are_read(entry, name):
    assert handed_in(read([entry], AUTOLAB.roster)) == {"j_nunez@example.edu": [name]}


def test_a_repository_is_not_given_to_someone_whose_login_ends_its_owners():
    download = ["lab-1-octo-mei/a.c", "lab-1-octo-mei/.git/config", "lab-1-not-mei/a.c"]

    assert handed_in(read(download, CLASSROOM.roster)) == {"jnunez": ["a.c"], "not-mei": ["a.c"]}


def test_a_folder_named_by_a_login_alone_is_no_repository():
    found = read(["octo-mei/a.c", "mei/b.c"], CLASSROOM.roster)

    assert handed_in(found) == {"jnunez": ["a.c"], "mli": ["b.c"]}


def test_a_teams_repository_is_shared():
    roster = "identifier,github_username,github_id,name,group_name\na,x,1,,Big O\nb,y,2,,Big O\n"

    assert handed_in(read(["lab-1-big-o/a.c"], roster)) == {"a": ["a.c"], "b": ["a.c"]}


def test_an_unknown_moodle_groups_number_is_no_participants():
    roster = MOODLE_GROUPS.roster.replace("Team 11", "Default group")
    download = ["Default group_assignsubmission_file/a.c", "Gone_7_assignsubmission_file/b.c"]

    assert handed_in(read(download, roster)) == {"sr@example.edu": ["a.c"], "7 (Gone_7)": ["b.c"]}


FLAT = [f"hw1-{who}-20260301-{name}" for who in ("ada", "bo") for name in ("main.sh", "info.txt")]


@pytest.mark.parametrize(
    ("download", "roster", "expected", "sign"),
    [
        (FLAT, "ada\nbo", ["main.sh"], "graded apart"),
        (FLAT, None, ["main.sh", "info.txt"], "4 of them can't be 'info.txt'"),
        (FLAT, None, [], "more before 'main.sh'"),
        ([it.replace("main", "run") for it in FLAT], "ada\nbo", [], "graded apart"),
        (["hw1-ada-a.c", "hw1-ada-b.c", "hw1-bo-a.c", "hw1-bo-b.c"], "ada\nbo", [], "graded apart"),
        (["monday/ada/a.c", "monday/bo/a.c", "friday/cy/a.c"], "ada\nbo\ncy", [], "lie deeper"),
        (["res1/1.dat", "res2/2.dat"], "ada\nbo", ["a.c"], "none of them holds 'a.c'"),
    ],
)
def test_an_unknown_layout_is_named_and_not_graded(download, roster, expected, sign):
    with pytest.raises(Invalid, match=f"a layout that Callboard doesn't know.*{sign}"):
        read(download, roster, expected)


@pytest.mark.parametrize(
    ("download", "roster", "expected"),
    [
        (["ada_king_hw1.py", "bo_wu_hw1.py"], None, ["main.py"]),
        (["ada_king_2026-03-01.py", "bo_wu_2026-03-01.py"], None, []),
        (["ada_2026-03-01_hw.py", "bo_2026-03-01_hw.py"], None, []),
        (["ada/wrong.txt", "bo/wrong.txt"], None, ["main.py"]),
        (["ada/wrong.txt", "bo/wrong.txt"], "ada\nbo", ["main.py"]),
        (["cy/main.py", "di/main.py"], "ada\nbo", ["main.py"]),
        (["lab-1-ada/main.py", "lab-1-bo/main.py"], None, ["main.py"]),
    ],
)
def test_plain_folders_and_files_are_not_taken_for_an_unknown_layout(download, roster, expected):
    assert len(handed_in(read(download, roster, expected))) == 2


@pytest.mark.parametrize("expected", [["main.py"], []])
@pytest.mark.parametrize(
    ("roster", "ada"), [(None, "ada_king_hw1"), ("ada\nbo", "ada"), ("cy\ndi", "ada_king_hw1")]
)
def test_loose_code_is_graded_though_reports_lie_beside_it(roster, ada, expected):
    download = ["ada_king_hw1.py", "ada_king_report.pdf", "bo_wu_hw1.py", "bo_wu_report.pdf"]

    assert handed_in(read(download, roster, expected))[ada] == (expected or ["ada_king_hw1.py"])
