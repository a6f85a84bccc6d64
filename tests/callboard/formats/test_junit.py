"""JUnit as the real tools write it. `junit/README.md` says how each report was made."""

from pathlib import Path

import pytest

from callboard.formats.autograders.grades import cut_to_size
from callboard.formats.autograders.results import junit

# In each: one test passes, one fails in colour, one is skipped, and half of the secret one passes.
KEYS = {
    "googletest": ("Stack.Adds", "Colours", "Skips", "Sized.Secret"),
    "catch2": ("adds", "colours", "pops", "secret"),
    "junit5": ("StackTest.adds", "colours", "off", "secret"),
    "go": ("stack.TestAdds", "TestColours", "TestOff", "TestSecret/*"),
    "jest": ("adds", "colours*", "Stack.off", "secret *"),
}


def read(tool, weights, hidden=()):
    report = (Path(__file__).parent / "junit" / f"{tool}.xml").read_bytes()
    return cut_to_size(junit.read([report], weights, hidden))


@pytest.mark.parametrize("tool", KEYS)
def test_tests_are_weighed_and_hidden_by_the_names_in_their_source(tool):
    secret = KEYS[tool][-1].removesuffix("/*")

    grade = read(tool, dict(zip(KEYS[tool], (1, 2, 4, 16), strict=True)), [secret])

    assert (grade.score, grade.unmatched) == (1 + 8, [])
    for test in grade.tests:
        assert (test.visibility == "hidden") == ("secret" in test.name.lower())
        assert test.name.isprintable()
        assert test.name == test.name.strip()


@pytest.mark.parametrize(
    ("tool", "key"),
    [
        ("googletest", "Typed.Holds"),
        ("catch2", "typed"),
        ("catch2", "Fixture.holds"),
        ("junit5", "WhenFull"),
        ("junit5", "StackTest.holds"),
        ("jest", "Stack holds (a/b)"),
    ],
)
def test_typed_nested_and_fixture_tests_are_found(tool, key):
    assert read(tool, {key: 2}).score == 2


@pytest.mark.parametrize(("key", "score"), [("TestSecret", 0), ("TestSecret*", 3), ("*", 2.4)])
def test_a_go_test_is_not_counted_again_beside_its_subtests(key, score):
    assert read("go", {key: 6}).score == score


def test_a_test_that_fails_by_itself_still_counts_beside_its_subtests():
    report = b'<a><testcase name="T/x"/><testcase name="T"><failure/></testcase></a>'

    assert junit.read([report], {"*": 2}, []).score == 1


def test_a_key_that_is_a_whole_name_wins_over_one_that_fits_a_part():
    assert read("jest", {"Stack": 0, "Stack secret 1": 5}).score == 5


@pytest.mark.parametrize("control", ["\x1b", "&#27;", "&#x1B;", "&#0;", "&#x0b;", "&#xFFFF;"])
def test_a_control_character_costs_no_score(control):
    report = f'<a><testcase name="t"><system-out>{control}&#10;</system-out></testcase></a>'

    assert junit.read([report.encode()], {"t": 1}, []).score == 1


def test_names_that_fit_no_test_are_reported_and_an_absent_secret_stays_hidden():
    grade = read("junit5", {"adds": 1, "StackTest.gone": 1}, ["gone", "secrets"])

    assert grade.unmatched == ["StackTest.gone", "gone", "secrets"]
    assert (grade.tests[1].name, grade.tests[1].visibility) == ("StackTest.gone", "hidden")
