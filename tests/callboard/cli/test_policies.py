import json
import re

from tests.support.classes import SHELL_AUTOGRADER, write_tree


def fields(result):
    return dict(line.split(None, 1) for line in result.stdout.splitlines())


def test_edit_creates_an_assignment_and_then_changes_only_what_it_names(command, tmp_path):
    command("course", "create", "cs1")
    command("course", "edit", "cs1", "--time-zone", "America/Chicago")
    edit = ("assignment", "edit", "cs1", "hw")
    command(*edit, "--due", "2026-03-01", "--grace", "15m", "--per-day", 3, "--groups")
    command(*edit, "--autograder", write_tree(tmp_path / "hw", SHELL_AUTOGRADER))

    shown = fields(command(*edit, "--per-day", "none", "--late-penalty", "10%"))

    assert shown == fields(command("assignment", "policy", "cs1", "hw"))
    names = ("due", "grace_seconds", "per_day", "late_penalty", "groups")
    assert [shown[name] for name in names] == ["2026-03-01 23:59 CST", "900", "-", "10%/day", "yes"]
    assert "such as 15m" in command(*edit, "--grace", "15", status=2).stderr
    assert "no assignment 'wh'" in command("assignment", "publish", "cs1", "wh", status=1).stderr
    assert fields(command("assignment", "publish", "cs1", "hw"))["published"] == "yes"


def test_an_extension_that_is_already_over_says_so(command, hw):
    command("assignment", "edit", "cs1", "hw", "--due", "2025-12-20")
    extend = ("assignment", "extend", "cs1", "hw", "ada", "--reason", "ill", "--days")
    assert "has passed too" in command(*extend, 2).stderr
    assert command(*extend, 30).stderr == ""


def test_the_commands_agree_on_a_grade_and_explain_it(command, hw, good, tmp_path):
    command("assignment", "edit", "cs1", "hw", "--due", "2025-12-29", "--late-penalty", "1/day")
    first, _ = hw.graded(good, score=2), hw.graded(good, score=9)
    hw.upload("bo")
    granted = command("assignment", "extend", "cs1", "hw", "ada", "--days", 1, "--reason", "ill")
    adjusted = command("score", "adjust", "cs1", "hw", "ada", -0.5, "--reason", "untidy")

    assert "2025-12-30 23:59 UTC" in granted.stdout
    assert fields(adjusted)["at"].endswith(" UTC")
    assert granted.stdout == command("assignment", "extensions", "cs1", "hw").stdout
    shown = command("score", "show", "cs1", "hw", "ada").stdout
    assert "- 2 off for 2 days at 1 point/day\n- adjusted by -0.5 (operator: untidy)\n" in shown
    assert "ada has 6.5, from another submission" in command("job", "show", first["id"]).stdout
    assert [line.split()[:3] for line in command("gradebook", "cs1").stdout.splitlines()] == [
        ["STUDENT", "NAME", "HW"],
        ["ada", "-", "6.5"],
        ["bo", "-", "pending"],
    ]
    command("gradebook", "cs1", "--search", "ad", "--out", "term.csv")
    assert (tmp_path / "term.csv").read_text().splitlines()[1:] == ["ada,,,,6.5,6.5,0"]
    pending = json.loads(command("export", "cs1", "hw", "--state", "pending", "--json").stdout)
    assert [line["student"] for line in pending] == ["bo"]


def test_a_score_is_shown_with_times_in_the_courses_zone(command, hw, good):
    command("course", "edit", "cs1", "--time-zone", "America/Chicago")
    hw.graded(good, score=2)
    hw.override(8, "ada")

    shown = command("score", "show", "cs1", "hw", "ada").stdout

    assert shown.count(" CST") == 2
    assert re.search(r" \d\d:\d\d:\d\d CST", shown)
    assert "+00:00" not in shown
    assert "+00:00" in command("score", "show", "cs1", "hw", "ada", "--json").stdout
