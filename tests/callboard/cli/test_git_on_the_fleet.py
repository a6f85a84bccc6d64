"""From `git push` to a grade, with real processes."""

import threading
from datetime import timedelta

import pytest

from callboard.common.clock import utcnow
from tests.support.classes import SHELL_AUTOGRADER, write_tree
from tests.support.fleet import Fleet
from tests.support.git_host import BASIC, git, git_host
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with git_host(tmp_path_factory.mktemp("host")) as host:
        yield host


@pytest.fixture(scope="module")
def fleet(mongodb_server, host):
    with Fleet(mongodb_server, **host.settings) as fleet:
        fleet.start_worker("a")
        fleet.client.courses.create("cs1")
        (roster := fleet.folder / "roster.csv").write_text("netid\nada\nbob\n")
        fleet.cli("roster", "load", "cs1", roster)
        yield fleet


def set_up(fleet, host, name, *flags):
    autograder = write_tree(fleet.folder / name, SHELL_AUTOGRADER)
    named = "--autograder", autograder, "--repository", host.pattern
    fleet.cli("assignment", "edit", "cs1", name, *named, *flags)


def test_a_student_hands_in_what_they_have_pushed_and_no_worker_has_the_credentials(
    fleet, host, tmp_path
):
    set_up(fleet, host, "hw1", "--max-submissions", 1)
    token = fleet.cli_json("token", "create", "student", "--course", "cs1", "--student", "ada")
    host.repository("ada")
    clone = write_tree(tmp_path / "clone", {"answer.sh": "echo 7"})
    git(clone, "init", "-q", "--initial-branch=main")
    git(clone, "remote", "add", "origin", host.pattern.format(student="ada"))
    git(clone, "add", ".")
    git(clone, "-c", "user.name=Ada", "-c", "user.email=a@b", "commit", "-qm", "Solve it")
    commit = git(clone, "rev-parse", "HEAD")

    def as_ada(*arguments, status=0):
        env = {"CALLBOARD_TOKEN": token["token"]}
        return fleet.cli(*arguments, status=status, env=env, cwd=clone)

    assert "never pushed" in as_ada("submit", "cs1", "hw1", "--git", "HEAD", status=1).stderr
    assert "never pushed" in as_ada("me", "cs1", "hw1").stdout
    git(clone, "-c", f"http.extraHeader=Authorization: Basic {BASIC}", "push", "origin", "main")
    host.push("ada", {"a.txt": "", "b.txt": ""}, branch="notes")
    assert "--anyway" in as_ada("submit", "cs1", "hw1", "--git", "notes", status=1).stderr
    done = as_ada("submit", "cs1", "hw1", "--git", "main")

    assert f"Asked for {commit}" in done.stderr
    assert f"Commit      {commit}" in done.stdout
    assert fleet.client.grades.standing("cs1", "hw1", "ada")["grade"]["score"] == 7
    assert commit[:10] in fleet.cli("fetch", "list", "cs1", "hw1", "ada").stdout
    seen = repr([it.environ() for it in fleet.processes("a")]) + fleet.log_tails(10_000)
    assert "CALLBOARD_GIT_SOURCES" in seen
    assert not any(secret in seen for secret in ("s3cret", BASIC))


def test_the_tip_at_the_deadline_is_graded_though_control_is_killed_while_it_fetches(fleet, host):
    set_up(fleet, host, "hw2")
    in_time = {name: host.push(name, {"answer.sh": "echo 4"}) for name in ("ada", "bob")}
    released = threading.Event()
    host.gate = lambda body: b"command=fetch" in body and released.wait(60)
    due = utcnow() + timedelta(seconds=2)
    fleet.client.assignments.edit("cs1", "hw2", due=due.isoformat())
    fleet.client.schedules.add("cs1", "hw2")
    under_way = {"assignment": "hw2", "state": "fixed", "tries": 2}
    wait_until(lambda: fleet.store.fetches.count_documents(under_way) == 2, "both fetches")

    fleet.children["control"].kill()
    for name in in_time:
        host.push(name, {"answer.sh": "echo 10"}, force=True, date=int(due.timestamp()) - 60)
    released.set()
    fleet.revive("control")

    for name, commit in in_time.items():
        graded = wait_until(
            lambda name=name: [
                it
                for it in fleet.client.grades.standing("cs1", "hw2", name)["submissions"]
                if it["score"] is not None
            ],
            f"{name}'s grade",
            timeout=60,
            pause=0.2,
        )
        assert [(it["commit"], it["score"], it["late"]) for it in graded] == [(commit, 4, False)]
    assert list(fleet.client.fetches.list("cs1", "hw2", attention=True)) == []
