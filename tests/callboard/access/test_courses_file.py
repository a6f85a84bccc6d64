import json

import pytest

from callboard.access import courses, courses_file, tokens
from callboard.common.errors import Invalid, Unauthorized
from callboard.protocol.scopes import Scope


@pytest.fixture
def load(store, clock, tmp_path):
    def load(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (tmp_path / "courses.json").write_text(text, encoding)
        return courses_file.apply(store, courses_file.read(tmp_path / "courses.json"), now=clock())

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_as_editors_save_it(store, load, encoding):
    load({"français": {"tokens": ["a"], "query_tokens": ["q"]}}, encoding)
    assert tokens.identify(store, "a").grants == {(Scope.ADMIN, "français")}
    assert tokens.identify(store, "q").grants == {(Scope.QUERY, "français")}


def test_courses_may_share_a_token(store, load):
    load({"cs1": {"tokens": ["both"]}, "cs2": {"tokens": ["both"]}})
    assert tokens.identify(store, "both").viewer(Scope.ADMIN).staff_of == {"cs1", "cs2"}


def test_a_token_that_left_the_file_is_revoked_and_nothing_else_is_lost(store, load, clock):
    _, made_by_api = courses.create(store, "cs1", now=clock())
    load({"cs1": {"tokens": ["kept", "dropped"]}, "cs2": {"tokens": ["gone"]}})

    assert load({"cs1": {"tokens": ["kept"]}}).revoked == 2

    for secret in ("dropped", "gone"):
        with pytest.raises(Unauthorized):
            tokens.identify(store, secret)
    for secret in ("kept", made_by_api):
        assert tokens.identify(store, secret).may(Scope.ADMIN, "cs1")
    assert courses.get(store, "cs2")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is not JSON"),
        ('{"cs1": {"tokens": ["a"],}}', "line 1 column"),
        ([], "must be an object"),
        ({"cs1": {"token": ["a"]}}, "course 'cs1': .*token: Unknown field"),
        ({"cs1": {"tokens": "secret"}}, "tokens: Not a valid list"),
        ({"cs1": {"tokens": ["a secret"]}}, "tokens.0: Must be printable"),
        ({"cs1": {"tokens": [""]}}, "tokens.0: Must be printable"),
        ({"cs/1": {"tokens": []}}, "course 'cs/1' must be"),
        ('{"cs1": {"tokens": []}, "cs1": {"tokens": []}}', "'cs1' is given twice"),
    ],
)
def test_a_bad_file_changes_nothing_and_its_error_holds_no_token(store, load, content, cause):
    load({"cs0": {"tokens": ["old"]}})
    with pytest.raises(Invalid, match=cause) as refusal:
        load(content)
    assert "secret" not in str(refusal.value).split("courses.json")[1]
    assert tokens.identify(store, "old").may(Scope.ADMIN, "cs0")
