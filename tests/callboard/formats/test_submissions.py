import io
import stat
import tarfile
import zipfile

import pytest

from callboard.common import limits
from callboard.common.archives import Bounds
from callboard.common.errors import Invalid
from callboard.formats.autograders.spec import Autograder, Format, Kind
from callboard.formats.gradebooks.rosters import read_roster
from callboard.formats.submissions import packing
from callboard.formats.submissions.classes import open_class
from tests.support.classes import unzipped, write_tree, zipped

CANVAS_ROSTER = """Student,ID,SIS Login ID,Section,Group,HW (9)
"King, Ada",1001,ada,A,,
"Li, Bo",1002,bo,A,Team 7,
"Ng, Cy",1003,cy,A,Team 7,
"""


def read(download, roster=None, expected=(), due=None):
    """Each submission's record by its students' ids, with its files in place of its zip."""
    source = io.BytesIO(zipped(download)) if isinstance(download, dict) else download
    spec = Autograder(Kind.CALLBOARD, Format.EXIT_CODE, [], files=list(expected), due=due)
    with open_class(source, "it", roster and read_roster(roster.encode()), spec) as found:
        records = [found.submission(it, unzipped) | {"fit": it.fit} for it in found.matches]
    return {"+".join(student["id"] for student in it["students"]): it for it in records}


def names(records):
    return {who: it["file"] and sorted(it["file"]) for who, it in records.items()}


def test_a_folder_may_hold_a_folder_a_zip_or_files_for_each_student(tmp_path):
    files = {
        "ada/main.py": "a",
        "bo.zip": zipped({"hw/main.py": "b", "__MACOSX/hw/._main.py": "x"}),
        "cy.lee.py": "c",
        "দীপা/hw1.zip": zipped({"again.zip": zipped({"x/y/main.py": "d", "x/y/a.txt": ""})}),
        ".DS_Store": "x",
    }
    (write_tree(tmp_path, files) / "empty").mkdir()

    assert names(read(tmp_path, expected=["main.py"])) == {
        "ada": ["main.py"],
        "bo": ["main.py"],
        "cy.lee": ["main.py"],
        "empty": None,
        "দীপা": ["a.txt", "main.py"],
    }


def test_the_roster_tells_one_students_folder_from_a_folder_around_the_class(tmp_path):
    straggler = read({"ada/main.py": ""}, "ada\nbo")
    unpacked = read(write_tree(tmp_path, {"hw1/ada/a.py": "", "hw1/bo/b.py": ""}), "ada\nbo")

    assert names(straggler) == {"ada": ["main.py"], "bo": None}
    assert names(unpacked) == {"ada": ["a.py"], "bo": ["b.py"]}


def test_a_compressed_tar_of_the_class_is_read(tmp_path):
    write_tree(tmp_path / "class", {"ada/a.py": "", "bo/a.py": ""})
    with tarfile.open(tmp_path / "class.tgz", "w:gz") as tar:
        tar.add(tmp_path / "class", "class")

    assert names(read(tmp_path / "class.tgz")) == {"ada": ["a.py"], "bo": ["a.py"]}


def test_a_package_or_src_folder_is_not_taken_for_a_wrapper():
    download = {"ada/hw/calc/__init__.py": "", "bo/hw/src/Main.java": ""}

    assert names(read(download)) == {"ada": ["calc/__init__.py"], "bo": ["src/Main.java"]}


def test_a_canvas_download_is_matched_by_canvas_id_with_lateness_and_groups():
    download = {
        "kingada_LATE_1001_50001_Main-1.java": "",
        "kingada_LATE_1001_50002_2024_1_notes-1.txt": "",
        "team_7_1002_50003_Main.java": "",
        "kingada_1999_50004_Main.java": "",
    }

    found = read(download, CANVAS_ROSTER)

    assert names(found) == {
        "1999": ["Main.java"],
        "ada": ["2024_1_notes-1.txt", "Main.java"],
        "bo+cy": ["Main.java"],
    }
    assert found["ada"]["late"]
    assert found["ada"]["notes"] == ["renamed Main-1.java to Main.java"]
    assert found["1999"]["fit"] == "unmatched"


def test_sharing_a_group_on_the_roster_does_not_share_individual_work():
    found = read({"libo_1002_50003_Main.java": ""}, CANVAS_ROSTER)

    assert names(found) == {"ada": None, "bo": ["Main.java"], "cy": None}


def test_without_a_roster_canvas_numbers_are_told_apart_by_their_length():
    download = {
        "a_1001_50001_x.py": "",
        "team_7_1002_50003_x.py": "",
        "LATE_anon_Zx9_50004_x.py": "",
    }

    assert list(read(download)) == ["1001", "1002", "anon_Zx9"]


@pytest.mark.parametrize("joint", ["/", "_/", "_"])
def test_a_moodle_download_is_matched_by_participant(joint):
    worksheet = "Identifier,Full name,Email address,Grade\nParticipant 31,Zoë Li,z@x.edu,\n"
    download = {f"Zoë Li_31_assignsubmission_file{joint}my_hw.py": ""}

    assert names(read(download, worksheet)) == {"z@x.edu": ["my_hw.py"]}


def test_a_gradescope_export_gives_groups_times_and_ids_with_their_zeros():
    index = """---
submission_1:
  :submitters:
  - {":name": Ada, ":sid": 007, ":email": a@x.edu}
  - :name: Bo
    :sid:
    :email: b@x.edu
  :history:
  - :created_at: &1 2026-03-02 10:00:00.000000000 Z
    :results: !ruby/hash {score: 1}
  :created_at: *1
submission_2:
  :submitters:
submission_3:
  :submitters:
  - :name:
"""
    download = {
        "export/submission_metadata.yml": index,
        "export/submission_1/hw/a.py": "",
        "export/submission_2/a.py": "",
        "export/submission_3/a.py": "",
    }

    found = read(download, due="2026-03-01T23:59:00-06:00")

    assert names(found) == {
        "007+b@x.edu": ["hw/a.py"],
        "submission_2": ["a.py"],
        "submission_3": ["a.py"],
    }
    assert found["007+b@x.edu"]["late"]


@pytest.mark.parametrize("index", ["a: [", "a: b", "a: {':submitters': [[]]}", "a: *nothing"])
def test_a_damaged_gradescope_index_is_named(index):
    with pytest.raises(Invalid, match="is not as Gradescope writes it"):
        read({"submission_metadata.yml": index, "submission_1/a.py": ""})


def test_unmatched_missing_and_duplicate_students_are_all_kept():
    roster = "id,name\n007,José Núñez\n8,Sam Lee\n9,Sam Lee\n10,Ada King\n"
    download = {"7/a": "", "Nunez, Jose.zip": zipped({"a": ""}), "Sam Lee/a": "", "10_hw1/a": ""}

    found = read(download, roster)

    assert {who: it["fit"] for who, it in found.items()} == {
        "007": "matched",
        "007 (Nunez, Jose.zip)": "duplicate",
        "10": "matched",
        "8": "missing",
        "9": "missing",
        "Sam Lee": "unmatched",
    }
    assert found["Sam Lee"]["notes"] == ["could be 8 or 9"]


def test_brightspaces_ids_match_without_their_mark():
    roster = "OrgDefinedId,Username,End-of-Line Indicator\n#007,#ada,#\n#008,#bo,#\n#009,#cy,#\n"

    found = read({"ada/a": "", "008/b": "", "#cy/c": ""}, roster)

    assert names(found) == {"ada": ["a"], "bo": ["b"], "cy": ["c"]}
    assert [it["notes"] for it in found.values()] == [[], [], []]


def test_a_stranger_whose_canvas_id_is_a_classmates_number_gets_nobodys_row():
    roster = "Student,ID,SIS User ID,SIS Login ID,Section\nAda King,1001,2002,ada,A\n"

    assert list(read({"x_2002_5_a.py": ""}, roster)) == ["2002 (x_2002)", "ada"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not a zip", "not a zip"),
        (zipped({"../../evil": ""}), "escapes its folder"),
        (zipped({"big": "0" * 3000}), "limit"),
        (zipped({"a.zip": zipped({"a": "0" * 1200}), "b.zip": zipped({"b": "0" * 1200})}), "limit"),
    ],
)
def test_one_bad_archive_is_explained_and_spoils_nothing_else(content, cause, monkeypatch):
    monkeypatch.setattr(limits, "SUBMISSION_BYTES", 2000)
    monkeypatch.setattr(packing, "BOUNDS", Bounds(2000, 10))

    found = read({"ada.zip": content, "bo/a.py": ""})

    assert names(found) == {"ada": None, "bo": ["a.py"]}
    assert cause in found["ada"]["problem"]


def test_links_bring_in_nothing_from_outside_a_submission(tmp_path):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writing:
        link = zipfile.ZipInfo("python")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        writing.writestr(link, "/usr/bin/python3")
        writing.writestr("a.py", "")
    write_tree(tmp_path, {"ada/a.py": "", "bo/a.py": "", "cy.zip": archive.getvalue()})
    (tmp_path / "ada/copied.py").symlink_to("../bo/a.py")

    assert names(read(tmp_path)) == {"ada": ["a.py"], "bo": ["a.py"], "cy": ["a.py"]}


def test_an_archive_that_the_autograder_asks_for_stays_whole():
    found = read(
        {"ada.zip": zipped({"a": ""}), "bo/handin.zip": zipped({"a": ""})}, None, ["handin.zip"]
    )

    assert names(found) == {"ada": ["handin.zip"], "bo": ["handin.zip"]}


def test_an_empty_download_is_named(tmp_path):
    with pytest.raises(Invalid, match="holds no submissions"):
        read(tmp_path)
