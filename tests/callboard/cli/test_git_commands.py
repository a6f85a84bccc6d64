"""Staff's and operators' commands for git, with no host to reach."""

import json
from dataclasses import replace

import pytest

from callboard.cli import doctor_checks
from callboard.grading.git import requests
from callboard.processes import git

PATTERN = "https://git.example.edu/cs1/{student}.git"  # stored only: no control runs here


def test_a_repository_is_set_once_the_operator_allows_it_and_can_be_removed(hw, command, store):
    edit = "assignment", "edit", "cs1", "hw", "--json", "--repository"
    assert "CALLBOARD_GIT_SOURCES" in command(*edit, PATTERN, status=1).output

    store.settings = replace(store.settings, git_sources="https://git.example.edu/{course}")
    found = json.loads(command(*edit, PATTERN, "--branch", "final", "--folder", "hw/").output)
    assert [found[it] for it in ("repository", "branch", "folder")] == [PATTERN, "final", "hw"]
    assert json.loads(command(*edit, "none").output)["repository"] is None


def test_staff_list_retry_and_dismiss_what_went_wrong(hw, command, store, clock):
    store.settings = replace(store.settings, git_sources="https://git.example.edu")
    command("assignment", "edit", "cs1", "hw", "--repository", PATTERN)
    failed = {
        "state": "failed",
        "problem": "the host is down",
        "due_at": None,
        "attend_at": clock(),
    }
    ids = [requests.ask(store, "cs1", "hw", it, None, now=clock()).value["_id"] for it in "ab"]
    store.fetches.update_many({}, {"$set": failed})

    listing = "fetch", "list", "cs1", "hw", "--attention"
    assert command(*listing).output.count("the host is down") == 2
    assert command("fetch", "retry", "cs1", "hw", ids[0]).output == "Trying 1 hand-in again.\n"
    assert "has no fetch 'x'" in command("fetch", "retry", "cs1", "hw", "x", status=1).output
    assert command("fetch", "dismiss", "cs1", "hw").output == "Dismissed 1 hand-in.\n"
    assert "the host is down" not in command(*listing).output


@pytest.mark.parametrize(
    ("version", "verdict"), [(None, "problem"), ((2, 31, 8), "problem"), ((2, 32, 0), "ok")]
)
def test_the_doctor_wants_a_git_that_takes_our_configuration(monkeypatch, version, verdict):
    monkeypatch.setattr(git, "version", lambda: version)
    assert doctor_checks._git().verdict == verdict
