import json

import pytest

from callboard.access import courses
from callboard.common.errors import Conflict, Invalid, NotFound
from callboard.courses import course_settings, roster, roster_edits, roster_loading
from callboard.formats.gradebooks.rosters import Lms, read_roster
from callboard.formats.submissions.classes import open_class
from callboard.store.paging import Cursor
from tests.support import classes
from tests.support.downloads import DOWNLOADS

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,hw1 (77)
    Points Possible,,,,,10.00
"Lovelace, Ada",101,000123,ada,Lab A,
"O'Brien, Zoë",102,000456,zob,Lab A,
"Wałęsa, Søren",103,000789,CY,Lab B,
"Student, Test",999,,0a1b2c,Lab A,
"""


@pytest.fixture
def load(store, clock):
    courses.create(store, "cs1", now=clock())

    def load(text, **options):
        return roster_loading.load(store, "cs1", text.encode(), now=clock.advance(1), **options)

    return load


def ids(people):
    return [person["id"] for person in people]


def listed(store, **which):
    return ids(roster.everyone(store, "cs1", roster.Filter(**which)))


def test_a_preview_stores_nothing_and_a_second_load_changes_nothing(store, clock, load):
    plan = roster_loading.preview(store, "cs1", CANVAS.encode(), now=clock())
    assert ids(plan.added) == ["ada", "zob", "CY"]
    assert listed(store) == []

    load(CANVAS)

    assert load(CANVAS) == roster_loading.Plan(unchanged=3)
    assert listed(store, section="Lab A") == ["ada", "zob"]


def test_a_student_left_out_is_dropped_and_comes_back_as_they_were(store, clock, load):
    load(CANVAS)
    roster_edits.add(store, "cs1", "grace", {"role": "ta"}, now=clock())

    assert load("ada\ncy\n", keep=True).dropped == []
    assert ids(load("ada\ncy\n").dropped) == ["zob"]
    assert listed(store) == ["ada", "CY", "grace"]
    assert listed(store, dropped=True) == ["zob"]
    with pytest.raises(Conflict, match="'zob' has dropped"):
        roster.resolve(store, "cs1", "zob", active=True)

    (back,) = load("ada\ncy\nZOB\n").returned
    assert (back.after["id"], back.after["name"]) == ("zob", "O'Brien, Zoë")
    assert listed(store, dropped=True) == []


@pytest.mark.parametrize("typed", ["CY", "cy", " Cy ", "000789", "103"])
def test_any_id_in_any_case_is_one_student(store, load, typed):
    load(CANVAS)

    assert roster.resolve(store, "cs1", typed)["id"] == "CY"


def test_unknown_ids_are_refused_only_once_a_student_is_listed(store, clock, load):
    roster_edits.add(store, "cs1", "grace", {"role": "ta"}, now=clock())
    assert roster.resolve(store, "cs1", "Anyone") is None

    load(CANVAS)

    with pytest.raises(NotFound, match="'Anyone' is not on the roster"):
        roster.resolve(store, "cs1", "Anyone")


def test_an_alias_of_two_people_is_refused_but_an_id_comes_first(store, load):
    load("netid,id,email\nada,7,office@x.edu\nbob,8,office@x.edu\n7,9,\n")

    assert roster.get(store, "cs1", "7")["id"] == "7"
    with pytest.raises(Invalid, match="could be any of 'ada', 'bob'"):
        roster.get(store, "cs1", "office@x.edu")


@pytest.mark.parametrize(
    "export",
    [
        "Student ID,Name\n123,Ada Lovelace\n",  # a spreadsheet took its zeros
        "First name,Last name,Email address\nAda,Lovelace,ADA@x.edu\n",
        "Student,ID,Section\nPoints Possible,,\nAda Lovelace,101,A\n",
        "Username,ID\nalovelace,ada\n",
    ],
)
def test_another_export_that_calls_someone_otherwise_is_the_same_person(store, load, export):
    load(CANVAS)
    load("netid,email\nada,ada@x.edu\n", keep=True)

    plan = load(export)

    assert (plan.added, ids(plan.dropped)) == ([], ["CY", "zob"])
    assert listed(store) == ["ada"]


def test_a_rows_number_never_gives_one_student_anothers_place(store, load):
    load("id,username\n1,ada\n2,bob\n")

    plan = load("id,username\n1,bob\n2,cy\n")

    assert (ids(plan.added), ids(plan.dropped)) == (["cy"], ["ada"])
    assert roster.get(store, "cs1", "2")["id"] == "cy"


def test_a_file_changes_only_the_columns_that_it_has(store, load):
    load(CANVAS)

    plan = load("netid,group\nada,Team 1\nzob,team 1\ncy,\n")

    assert [each.differing for each in plan.changed] == [["group"], ["group"]]
    zob = roster.get(store, "cs1", "zob")
    assert (zob["section"], zob["group"], zob["aliases"]) == ("Lab A", "Team 1", ["000456"])
    assert ids(roster.group_of(store, zob)) == ["zob", "ada"]
    assert ids(roster.group_of(store, roster.get(store, "cs1", "cy"))) == ["CY"]
    load("netid,group\nada,\nzob,Team 1\ncy,\n")
    assert ids(roster.group_of(store, zob)) == ["zob"]


def test_roles_are_read_in_each_lmss_words(store, load):
    rows = [
        "a,StudentEnrollment",
        "b,Teaching Assistant",
        'c,"Student, Teacher"',
        "d,Observer",
        "e,",
    ]

    plan = load("\n".join(["login,role", *rows, "f,Non-editing teacher"]))

    roles = {person["id"]: person["role"] for person in plan.added}
    assert roles == {"a": "student", "b": "ta", "c": "instructor", "e": "student", "f": "ta"}
    assert plan.notes == ["'d' on line 5 is left out, as 'Observer'"]
    with pytest.raises(Invalid, match="line 3: the role 'Wizard'"):
        load("login,role\nz,student\ny,Wizard\n")
    assert "z" not in listed(store)


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("ada lovelace", ["ada"]),
        ("LOVELACE, Ada", ["ada"]),
        ("velac", ["ada"]),
        ("zoe obrien", ["zob"]),
        ("O\u2019Brien Zoe\u0308", ["zob"]),
        ("soren walesa", ["CY"]),
        ("Âda", ["ada"]),
        ("0456", ["zob"]),
        ("ada obrien", []),
        (".*", []),
        ("\0", []),
        (" ", ["ada", "CY", "zob"]),
    ],
)
def test_search(store, load, search, found):
    load(CANVAS)

    assert listed(store, search=search) == found


def test_pages_of_students_join_up(store, load):
    load(CANVAS)

    first = roster.listing(store, "cs1", Cursor(limit=2))
    second = roster.listing(store, "cs1", Cursor(first.next, limit=2))

    assert (ids(first.items), ids(second.items), second.next) == (["ada", "CY"], ["zob"], None)


def test_one_unknown_id_drops_nobody(store, clock, load):
    load(CANVAS)

    with pytest.raises(NotFound, match="nobody"):
        roster_edits.drop(store, "cs1", ["ada", "nobody"], now=clock())

    assert listed(store, dropped=True) == []


@pytest.mark.parametrize("lms", DOWNLOADS)
def test_the_stored_roster_matches_a_download_as_its_file_does(store, load, tmp_path, lms):
    download = DOWNLOADS[lms]
    data = download.roster if isinstance(download.roster, bytes) else download.roster.encode()
    roster_loading.load(store, "cs1", data, now=store.courses.find_one()["created_at"])
    folder = classes.write_tree(tmp_path, download.files)
    autograder = classes.autograder(classes.SHELL_AUTOGRADER)

    def matches(students):
        with open_class(folder, "the download", students, autograder) as found:
            return [([each.id for each in it.students], it.fit) for it in found.matches]

    assert matches(roster.for_matching(store, "cs1")) == matches(read_roster(data))


def test_canvas_ids_have_the_last_word_only_while_everyone_has_one(store, clock, load):
    assert roster.for_matching(store, "cs1") is None
    load(CANVAS)
    assert roster.for_matching(store, "cs1").lms is Lms.CANVAS
    roster_edits.add(store, "cs1", "late", {"name": "Late Comer"}, now=clock())
    assert roster.for_matching(store, "cs1").lms is None


def test_settings_change_one_at_a_time(store, load):
    course_settings.edit(store, "cs1", time_zone="america/new york")
    course_settings.edit(store, "cs1", slip_days=3)
    for wrong in ("Eastern", "../../etc/passwd", "localtime", ""):
        with pytest.raises(Invalid, match="not a time zone"):
            course_settings.edit(store, "cs1", time_zone=wrong, slip_days=1)

    settings = course_settings.get(store, "cs1")

    assert (settings.time_zone.key, settings.slip_days) == ("America/New_York", 3)


def test_the_command_shows_who_is_dropped_and_asks_first(store, load, command, tmp_path):
    (tmp_path / "canvas.csv").write_text(CANVAS, encoding="utf-16")
    (tmp_path / "short.txt").write_text("ada\ncy\nnew\n")
    assert "3 added" in command("roster", "load", "cs1", "canvas.csv").output

    tried = command("roster", "load", "cs1", "short.txt", "--dry-run").output
    unanswered = command("roster", "load", "cs1", "short.txt", status=1).output
    command("roster", "load", "cs1", "short.txt", typed="n\n", status=1)

    assert [line.split()[:2] for line in tried.splitlines()[1:3]] == [
        ["add", "new"],
        ["drop", "zob"],
    ]
    assert "--yes" in unanswered
    assert listed(store) == ["ada", "CY", "zob"]
    command("roster", "load", "cs1", "short.txt", typed="y\n")
    command("roster", "add", "cs1", "ZOB", "--group", "Blue")
    command("roster", "drop", "cs1", "Ada")
    assert listed(store) == ["CY", "new", "zob"]
    (found,) = json.loads(command("roster", "list", "cs1", "zoe", "obrien", "--json").stdout)
    assert (found["id"], found["group"], found["section"]) == ("zob", "Blue", "Lab A")
    assert "Asia/Tokyo" in command("course", "edit", "cs1", "--time-zone", "asia/tokyo").output
