import pytest

from callboard.common.errors import Conflict, Forbidden, Invalid
from callboard.courses import repositories
from callboard.settings import Settings, git_sources

ALLOWED = Settings(git_sources="https://git.example.edu/{course}, cs1=https://hub.example:443/one/")


def checked(pattern, course="cs1", settings=ALLOWED):
    return repositories.checked_pattern(settings, course, pattern)


@pytest.mark.parametrize(
    "pattern",
    ["https://GIT.example.edu/cs1/{student}.git", "https://hub.example/one/hw-{group}-{github}"],
)
def test_a_course_names_what_is_under_its_prefixes(pattern):
    assert checked(f" {pattern}/") == pattern
    with pytest.raises(Forbidden, match="course 'cs2' may read"):
        checked(pattern, "cs2")


@pytest.mark.parametrize(
    "pattern",
    [
        "https://git.example.edu/cs101/{student}",
        "https://git.example.edu/cs1{student}/a",
        "https://git.example.edu/{group}/{student}",
        "https://git.example.edu.test/cs1/{student}",
        "https://git.example.edu:8443/cs1/{student}",
        "http://git.example.edu/cs1/{student}",
    ],
)
def test_what_only_looks_like_an_allowed_prefix_is_refused(pattern):
    with pytest.raises(Forbidden, match="CALLBOARD_GIT_SOURCES"):
        checked(pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        "https://git.example.edu/cs1/../cs2/{student}",
        "https://git.example.edu/cs1/%2e%2E/cs2/{student}",
        "https://git.example.edu/cs1/{student}?x=1",
        "https://me:s3cret@git.example.edu/cs1/{student}",
        "https://{student}.example.edu/cs1/a",
        "https://git.example.edu/cs1/{netid}",
        "https://git.example.edu/cs1/everyone",
        "git@git.example.edu:cs1/{student}",
        "file:///cs1/{student}",
    ],
)
def test_a_malformed_pattern_is_refused_and_not_repeated(pattern):
    with pytest.raises(Invalid, match="a repository must") as refusal:
        checked(pattern)
    assert "s3cret" not in str(refusal.value)


def test_git_is_off_until_the_operator_turns_it_on():
    with pytest.raises(Forbidden, match="turns it on with CALLBOARD_GIT_SOURCES"):
        checked("https://git.example.edu/cs1/{student}", settings=Settings())


def test_an_id_can_only_fill_its_own_place():
    def address(student):
        return repositories.address("https://h/c/{student}", student, None)

    assert address("zoë b?#@{group}") == "https://h/c/zo%C3%AB%20b%3F%23%40%7Bgroup%7D"
    for student in ("..", ".", "../x", "a\\b", "%2e%2e", "..;"):
        with pytest.raises(Conflict, match="can't be part"):
            address(student)


def test_the_credentials_of_the_longest_prefix_are_used_and_go_nowhere_else():
    given = "https://all:a@h.example/ https://one:b%40%2C@h.example/cs1"
    urls = ["https://h.example/cs1/x", "https://h.example/cs10/x", "http://h.example/cs1/x"]
    logins = [git_sources.login_for(url, "cs1", given) for url in urls]
    assert logins == [("one", "b@,"), ("all", "a"), None]


@pytest.mark.parametrize("name", ["CALLBOARD_GIT_SOURCES", "CALLBOARD_GIT_CREDENTIALS"])
def test_a_wrong_setting_is_refused_without_its_password(monkeypatch, name):
    monkeypatch.setenv(name, "https://me:s3c/ret@git.example.edu/")
    with pytest.raises(Invalid, match="Entry 1 is not like") as refusal:
        Settings.from_env()
    assert "s3c" not in str(refusal.value)
