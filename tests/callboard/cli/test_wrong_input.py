"""The client's transport is replaced, so nothing here reaches a server."""

import pytest
from click.testing import CliRunner

from callboard.cli import main
from callboard.client.transport import Transport


@pytest.fixture
def calls(monkeypatch):
    calls = []

    def call(_transport, method, path, *_, **__):
        calls.append((method, path))
        return {"items": [], "next": None}

    monkeypatch.setattr(Transport, "call", call)
    monkeypatch.setenv("CALLBOARD_TOKEN", "token")
    return calls


@pytest.mark.parametrize("name", ["", ".", "..", "m/versions/1"])
def test_a_name_can_not_reach_another_route(calls, name):
    refused = CliRunner().invoke(main, ["model", "delete", name])

    assert (refused.exit_code, calls) == (1, [])
    assert refused.output == f"Error: {name!r} can't be a name or an id\n"


def test_a_limit_may_be_any_size(calls):
    listed = CliRunner().invoke(main, ["run", "list", "--json", "--limit", "9" * 30])

    assert (listed.exit_code, listed.output) == (0, "[]\n")


def test_json_that_is_nested_too_deep_is_a_wrong_call(calls):
    refused = CliRunner().invoke(main, ["run", "submit", "cs1", "hw", "-"], input="[" * 100_000)

    assert (refused.exit_code, calls) == (2, [])
    assert "- is not valid JSON" in refused.output
