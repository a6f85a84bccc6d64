import psutil
import pytest
from click.testing import CliRunner

from callboard.cli import main
from callboard.common import hostfile
from callboard.common.errors import Invalid, TimedOut, TooLarge
from callboard.fleet import discovery
from callboard.fleet.discovery_script import ask, command_for
from tests.support.health import events, resume, row, standing, wait
from tests.support.processes import is_gone
from tests.support.waiting import wait_until


def lists(board, text):
    discovery.follow(board.store, hostfile.parse(text), now=board.clock())


def test_lines_are_read_as_people_write_them():
    text = "a:4\r\n\n  b  \n# spare\nc : 2  # new\na:4\n"
    assert hostfile.parse(text) == {"a": 4, "b": None, "c": 2}


@pytest.mark.parametrize("line", ["::1", "a:b", "a:-1", "a:", "error: no such cluster", "a b"])
def test_a_line_that_is_no_host_spoils_the_list(line):
    with pytest.raises(Invalid, match="line 2"):
        hostfile.parse(f"a\n{line}\n")


def test_a_printed_list_adds_up_each_host_and_holds_only_what_can_be_read_back():
    workers = [("b", 2), ("a", 1), ("b", 4), ("idle", 0), ("x\nforged", 1), ("\x1b[2J", 1)]
    assert hostfile.render(workers) == "a:1\nb:6\n"


def test_only_workers_that_the_script_once_listed_are_affected(board):
    board.join("listed", "lab-1")
    board.join("stranger", "laptop")

    lists(board, "lab-1\nlab-9")
    lists(board, "")

    assert [row(board, each)["status"] for each in ("listed", "stranger")] == ["draining", "active"]


def test_a_dropped_host_hands_back_its_job_without_blame_and_stays_until_it_is_listed(board):
    board.join("w1", "lab-1", key="k")
    board.submit()
    lists(board, "lab-1")
    job = board.claim("w1")

    lists(board, "lab-1:0")
    wait(board, board.store.settings.drain_deadline)
    assert board.job(job["_id"])["attempts"][0]["excused"]
    board.join("w1", "lab-1", key="k")
    assert (board.claim("w1"), board.heartbeat("w1")["leave_within"]) == (None, None)

    lists(board, "lab-1")
    assert standing(board, "w1") == ("active", 0)
    assert events(board, "w1") == ["joined", "draining", "restarted", "joined", "resumed"]


def test_listed_slots_lower_a_workers_own_and_never_raise_them(board):
    board.join("w1", "lab-1", slots=4)
    for line, slots in [("lab-1:2", 2), ("lab-1:9", 4), ("lab-1:1", 1), ("lab-1", 4)]:
        lists(board, line)
        assert board.heartbeat("w1")["slots"] == slots


def test_resume_frees_a_worker_from_a_script_that_no_longer_lists_it(board):
    board.join("w1", "lab-1")
    lists(board, "lab-1")
    lists(board, "")

    resume(board, "w1")
    lists(board, "")

    assert standing(board, "w1") == ("active", 0)


def test_a_script_may_have_a_space_in_its_path_and_sees_no_token(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLBOARD_TOKEN", "secret")
    script = tmp_path / "list hosts"
    script.write_text("#!/bin/sh\necho lab-1${CALLBOARD_TOKEN}:2\n")
    with pytest.raises(Invalid, match="not executable"):
        command_for(str(script))
    script.chmod(0o755)

    assert ask(command_for(str(script))) == {"lab-1": 2}


@pytest.mark.parametrize("command", ["control", "up"])
def test_a_mistyped_path_is_a_wrong_call_and_starts_nothing(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    servers = ["--mongodb-url", "mongodb://%2Fnone.sock", "--broker-url", "redis+socket:///none"]

    done = CliRunner().invoke(main, [command, *servers, "--discovery-script", "./absent.sh"])

    assert done.exit_code == 2
    assert "there is no discovery script './absent.sh'" in done.output
    assert list(tmp_path.iterdir()) == []


def test_what_a_failing_script_printed_is_not_a_list():
    with pytest.raises(Invalid, match="status 3: the cloud is down"):
        ask(command_for("echo lab-1; echo the cloud is down >&2; exit 3"))
    with pytest.raises(TooLarge):
        ask(command_for("head -c 5000000 /dev/zero"))


def test_a_hanging_script_is_killed_with_all_that_it_started(tmp_path):
    pid_file = tmp_path / "pid"

    def time_out():
        with pytest.raises(TimedOut):
            ask(command_for(f"sleep 600 & echo $! > {pid_file}; wait"), timeout=0.5)
        return pid_file.exists() and pid_file.read_text()

    pid = int(wait_until(time_out, "the script to get as far as its child"))
    wait_until(lambda: child_is_gone(pid), "its child to die")


def child_is_gone(pid):
    try:
        return is_gone(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return True
