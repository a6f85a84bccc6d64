"""`callboard submit` and `callboard me`, and a student's route under load, on real servers."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import zipfile
from datetime import timedelta

import pytest
from click.testing import CliRunner

from callboard.cli import main
from callboard.cli import submit as submit_command
from callboard.client import Client, NotAccepted, Unavailable
from callboard.client.transport import Transport
from callboard.common.clock import utcnow
from callboard.common.ids import random_id
from tests.support.classes import write_tree
from tests.support.paths import ROOT
from tests.support.programs import needed
from tests.support.racing import race

AUTOGRADER = {
    "callboard.toml": """
        files = ["answer.sh", "src/notes.txt"]
        max_score = 10
        [[stages]]
        run = "sh answer.sh > results.json"
        [results]
        format = "gradescope"
    """
}
ANSWER = r"""printf %s '{"score": 7, "output": "\u001b]0;title\u0007\u001b[2Jnearly"}'"""
WORK = {"answer.sh": ANSWER, "src/notes.txt": "notes"}


@pytest.fixture(scope="module")
def staff(fleet):
    fleet.start_worker("w")
    return fleet.client


@pytest.fixture
def course(staff, tmp_path):
    name = staff.courses.create(random_id())["name"]
    staff.submissions.put_autograder(name, "hw", write_tree(tmp_path / "hw", AUTOGRADER))
    staff.roster.add(name, "ada")
    return name


@pytest.fixture
def token(staff, course):
    return staff.tokens.create("student", course=course, student="ada")["token"]


@pytest.fixture
def ada(fleet, course, token, tmp_path, monkeypatch):
    """Runs a command on her assignment, in a folder that has her work."""
    monkeypatch.chdir(write_tree(tmp_path / "work", WORK))
    env = {"CALLBOARD_URL": fleet.url, "CALLBOARD_TOKEN": token}

    def run(command, *words, status=0, typed=None):
        words = [command, course, "hw", *map(str, words)]
        result = CliRunner().invoke(main, words, input=typed, env=env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def handed_in(ada):
    return json.loads(ada("me", "--json").stdout)["submissions"]


def test_it_hands_in_the_expected_files_and_prints_the_receipt_and_the_feedback(ada, tmp_path):
    (tmp_path / "work/private.txt").write_text("not asked for")

    said = ada("submit").stdout

    assert f"{hashlib.sha256(b'notes').hexdigest()}  src/notes.txt" in said
    assert all(each in said for each in ("on time", "Score: 7 / 10", "nearly"))
    assert not any(each in said for each in ("private", "\x1b", "\x07"))
    assert "Your only submission counts." in ada("me").stdout
    (only,) = handed_in(ada)
    assert ada("me", only["id"]).stdout == said
    ada("me", only["id"], "--save", "saved.zip")
    with zipfile.ZipFile("saved.zip") as saved:
        assert saved.namelist() == list(WORK)


def test_files_folders_and_zips_come_to_the_same_work(ada, tmp_path):
    zipped = shutil.make_archive(tmp_path / "My Work (1)", "zip", tmp_path, "work")
    write_tree(tmp_path / "work", {".git/HEAD": "x", ".venv/lib/a.py": "x", ".DS_Store": "x"})
    elsewhere = write_tree(tmp_path / "elsewhere", WORK)
    ways = [["."], ["answer.sh", "src"], [zipped], [elsewhere], [elsewhere / it for it in WORK]]

    receipts = [
        json.loads(ada("submit", *it, "--json", "--no-wait").stdout)["receipt"] for it in ways
    ]

    assert len({each["sha256"] for each in receipts}) == 1
    assert [each["name"] for each in receipts[0]["files"]] == list(WORK)


def test_missing_files_are_named_and_go_in_only_on_the_students_word(ada, monkeypatch):
    refusal = ada("submit", "answer.sh", status=1).stderr
    assert all(each in refusal for each in ("src/notes.txt", "--anyway"))
    monkeypatch.setattr(submit_command, "_is_asked", lambda: True)
    ada("submit", "answer.sh", typed="n\n", status=1)
    assert handed_in(ada) == []

    ada("submit", "answer.sh", "--no-wait", typed="y\n")
    ada("submit", "answer.sh", "--no-wait", "--anyway")

    assert len(handed_in(ada)) == 2


def test_a_folder_without_the_work_is_a_wrong_call(ada, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "answer.sh" in ada("submit", status=2).stderr


@pytest.mark.usefixtures("ada")
def test_a_mistyped_or_forgotten_name_is_answered_with_her_own(fleet, staff, course, token):
    staff.assignments.edit(course, "exam", opens=(utcnow() + timedelta(days=9)).isoformat())

    def said(*words, token=token):
        env = {"CALLBOARD_URL": fleet.url, "CALLBOARD_TOKEN": token}
        return CliRunner().invoke(main, words, env=env, catch_exceptions=False).output

    for words in (["submit", "hw", "answer.sh"], ["submit", "hw", "src/notes.txt"], ["me", "hw"]):
        assert f"no course 'hw'; the course comes first: '{course}'" in said(*words)
    for name in ("HW", "exam"):
        for words in (
            ["submit", course, name],
            ["submit", course, name, "."],
            ["me", course, name],
        ):
            assert said(*words).endswith(f"no assignment '{name}' in {course}; yours are 'hw'\n")
    staffs = staff.tokens.create("admin", course=course)["token"]
    assert "a student's own token" in said("submit", course, "hw", token=staffs)
    assert "not handed in" in said("me")


def test_work_whose_reply_was_lost_is_handed_in_once(ada, monkeypatch):
    send_file = Transport.send_file

    def lose_the_reply(*arguments):
        send_file(*arguments)
        raise Unavailable("the connection broke")

    with monkeypatch.context() as losing:
        losing.setattr(Transport, "send_file", lose_the_reply)
        key = ada("submit", status=1).stderr.partition("--key ")[2].partition(",")[0]
    ada("submit", "--key", key, "--no-wait")

    assert len(handed_in(ada)) == 1


def test_work_that_gets_no_score_has_its_own_exit_status(ada, tmp_path):
    (tmp_path / "work/answer.sh").write_text("echo not json")
    assert "This is not a zero" in ada("submit", status=3).stdout


def test_a_closed_assignment_says_when_it_closed(ada, staff, course):
    staff.assignments.edit(course, "hw", closes=(utcnow() - timedelta(days=1)).isoformat())
    assert "it closed at" in ada("submit", status=1).stderr


@pytest.mark.usefixtures("ada")
def test_the_curl_line_of_the_docs_prints_the_feedback(fleet, course, token):
    needed("curl")
    line = re.search(r"^curl .*?[^\\]$", (ROOT / "docs/students.md").read_text(), re.M | re.S)[0]
    line = line.replace("cs101", course).replace("hw1", "hw").replace("main.py", "answer.sh")
    env = os.environ | {"CALLBOARD_URL": fleet.url, "CALLBOARD_TOKEN": token, "no_proxy": "*"}

    said = subprocess.check_output(["sh", "-c", line.replace("util.c", "notes.txt")], env=env)

    assert b"Score: 7 / 10" in said


@pytest.mark.usefixtures("ada")
def test_ten_uploads_at_once_against_a_quota_of_three_accept_three(fleet, staff, course, token):
    staff.assignments.edit(course, "hw", max_submissions=3)

    with Client(fleet.url, token) as client:
        replies = race(lambda _: client.me.submit(course, "hw", "."), 10)
        stored = client.me.assignment(course, "hw")["submissions"]

    assert sum(isinstance(each, NotAccepted) for each in replies) == 7
    assert {it["id"] for it in replies if isinstance(it, dict)} == {it["id"] for it in stored}
    assert len(stored) == 3
