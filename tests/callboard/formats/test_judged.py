"""`[[tests]]` as they are read, and the comparisons."""

import pytest

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.formats.autograders import comparing, spec, verdicts
from callboard.formats.autograders.grades import Check, cut_to_size
from callboard.formats.autograders.spec import Autograder, Compare, JudgedTest
from tests.support.classes import autograder

TEST = '[[tests]]\nname = "a"\nrun = "./a"\n'
OTHER = '[[tests]]\nname = "b"\nrun = ["./b", "x y"]\n'


def read(manifest, **overrides):
    files = {"callboard.toml": manifest, "cases/1.in": "1", "cases/1.out": "2", "nul": "\0"}
    return autograder(files, **overrides)


def difference(compare, expected, printed, **more):
    test = JudgedTest("a", "./a", compare=Compare(compare), **more)
    as_bytes = [it if isinstance(it, bytes) else it.encode() for it in (expected, printed)]
    return comparing.difference(test, *as_bytes)


def test_the_maximum_is_the_points_or_scales_them():
    manifest = f"{TEST}points = 3\n{OTHER}"

    assert read(manifest).max_score == 4
    assert [test.points for test in read(manifest, max_score=100).tests] == [75, 25]


def test_the_last_stage_covers_every_tests_time_and_memory():
    found = read(f'timeout = 5\nmemory = "64m"\n{TEST}timeout = 100\nmemory = "1g"\n{OTHER}')

    (stage,) = found.stages
    assert (stage["timeout"], stage["memory"]) == (105 + 2 * limits.TEST_HANDLING_SECONDS, "1g")
    assert found.tests[1].settings == {"timeout": 5, "memory": "64m"}
    assert found.tests[1].run == "./b 'x y'"


def test_a_name_may_be_any_line_of_text():
    name = "part\N{NO-BREAK SPACE}1 \N{WOMAN}\N{ZERO WIDTH JOINER}\N{ROCKET}"

    assert read(f'[[tests]]\nname = "{name}"\nrun = "a"').tests[0].name == name


def test_a_flag_replaces_each_tests_own_limit():
    assert read(f"{TEST}timeout = 100", timeout=2).tests[0].settings["timeout"] == 2


def test_tests_are_stored_whole_and_need_a_worker_that_can_judge():
    found = read(f'{TEST}stdout = "1"\nexit_code = "any"\nvisibility = "hidden"')

    assert Autograder.from_json(found.to_json()) == found
    assert spec.needs(found.to_json()) == {"autograder-tests"} <= spec.ABILITIES


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (TEST + TEST, "more than one test is named 'a'"),
        (TEST + 'stdout = ""\nstdout_file = "cases/1.out"', "not both"),
        (TEST + 'stdin_file = "cases/2.in"', "has no file 'cases/2.in'"),
        (TEST + 'stdout_file = "../x"', "Must be a path inside"),
        (TEST + 'stdout_file = "nul"', "not a text file"),
        (TEST + 'stdout = "("\ncompare = "pattern"', "'a': .* not a regular expression"),
        (TEST + 'compare = "exact"', "Needs stdout"),
        (TEST + 'stdout = "1"\ntolerance = 1', "numeric"),
        (TEST + 'exit_code = "any"', "Nothing could fail it"),
        (TEST + "exit_code = true", "0 to 255"),
        (TEST + "points = 0", "no test has any points"),
        (TEST + '[results]\nformat = "junit"', r"no \[results\]"),
        ('[[stages]]\nrun = "a"\n[results]\nformat = "tests"', r"Use \[\[tests\]\]"),
        ('[[tests]]\nname = "a\\nb"\nrun = "a"', "one line"),
        (f'provide = ["gone"]\n{TEST}', "no 'gone' to provide"),
        (f'provide = ["callboard.toml"]\n{TEST}', "would let a student's code read"),
        (f'provide = ["cases"]\n{TEST}stdout_file = "cases/1.out"', "read 'cases/1.out'"),
        (f'{TEST}stdin_file = "cases/1.in"\n{OTHER}provide = ["cases"]', "read 'cases/1.in'"),
    ],
)
def test_a_mistake_is_refused_by_name(manifest, cause):
    with pytest.raises(Invalid, match=cause):
        read(manifest)


@pytest.mark.parametrize(
    ("compare", "expected", "passes", "fails"),
    [
        ("exact", "a\n", "a\n", "a"),
        ("exact", b"\xff", b"\xff", b"\xfe"),
        ("trimmed", "a\nb\n", "a \t\r\nb\n\n", " a\nb\n"),
        ("trimmed", "é\r\nb\r\n".encode("utf-16"), "é\nb", "é\n\nb"),
        ("stripped", "a\nb", "\n a\r\nb ", "a \nb"),
        ("contains", "is 6\n", "The gcd is 6.", "is\n6"),
        ("pattern", r"^\d+ ms$", "12 ms\n", r"^\d+ ms$"),
        ("numeric", "x = 0.333333, 1e3", "x=.3333333,\n1000", "x = 0.3333, 1e3"),
        ("numeric", "It is 2.", "It is 2.0.", "It is -2."),
        ("numeric", "1 2", "1.0 2.0", "1 2 3"),
        ("numeric", "1 2", "+1 2", "1 nan"),
    ],
)
def test_each_comparison(compare, expected, passes, fails):
    assert difference(compare, expected, passes) == ""
    assert difference(compare, expected, fails) != ""


@pytest.mark.parametrize(
    ("compare", "expected", "printed", "line", "ours", "theirs"),
    [
        ("trimmed", "a\nb c\nd", "a\nb  c\nd", 2, r"'b c\n'", r"'b  c\n'"),
        ("trimmed", "a\nb", "a", 2, "'b'", "nothing"),
        ("trimmed", "a", "a\nb", 2, "nothing", "'b'"),
        ("trimmed", "a", "", 1, "'a'", "nothing"),
        ("exact", "a\n", "a", 1, r"'a\n'", "'a'"),
        ("exact", "x" * 99 + "1", "x" * 99 + "2", 1, f"…'{'x' * 40}1'", f"…'{'x' * 40}2'"),
        ("numeric", "1\n2.5", "1\n2.6", 2, "'2.5'", "'2.6'"),
    ],
)
def test_a_difference_names_its_line(compare, expected, printed, line, ours, theirs):
    assert difference(compare, expected, printed) == (
        f"The output differs in line {line}.\n  expected: {ours}\n  printed:  {theirs}"
    )


def test_output_that_is_made_to_be_slow_to_compare_just_fails(monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.05)

    assert "could not be matched" in difference("pattern", "^(a|aa)+$", "a" * 200 + "!")
    assert "differs" in difference("trimmed", "a", " " * limits.MIB + "a")
    assert "differs" in difference("numeric", "1", "1" * limits.MIB + "e")


def test_the_length_of_a_hidden_tests_message_shows_in_no_other():
    def visible_beside(hidden):
        checks = [Check("shown", output="v" * 9000), *[Check("secret", output=hidden)] * 300]
        return cut_to_size(verdicts.grade_of(checks, "")).tests[0].output

    assert visible_beside("") == visible_beside("h" * 9000)
