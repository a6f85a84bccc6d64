"""What a `host` stage can't see, do or leave behind."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading

import pytest

from callboard.common.errors import Invalid, TooLarge
from callboard.common.ids import random_id
from callboard.protocol.job_states import Status
from tests.support.jobs import crash_a_worker, processes_with, python, run, shell
from tests.support.waiting import wait_until
from workers.sandbox import Sandbox, cgroups
from workers.sandbox.bwrap_command import bwrap_command


def test_a_job_is_never_root_and_has_no_capability(sandbox):
    script = """touch mine; grep ^Cap /proc/self/status | cut -f2 | sort -u; whoami
        test -w /proc/sys/kernel/core_pattern || test -w /usr || test -w /etc || echo read-only
        unshare --user true || echo no-namespace"""
    with sandbox.workspace() as workspace:
        report = run(sandbox, shell(script), workspace=workspace)
        assert (workspace.path / "mine").stat().st_uid != 0

    assert report.stdout.split() == ["0" * 16, "job", "read-only", "no-namespace"]


def test_bwrap_and_the_binds_may_lie_in_a_private_folder(tmp_path, bwrap):
    (home := tmp_path / "home").mkdir(mode=0o700)
    (home / "bwrap").symlink_to(bwrap)
    (home / "tools").mkdir()
    (home / "tools" / "note").write_text("found")
    sandbox = Sandbox(home / "jobs", owner="worker-1", bwrap=home / "bwrap")

    with sandbox.workspace() as workspace:
        workspace.bind(home / "tools", "/opt/course/tools")
        workspace.working_directory = "/opt/course/tools"
        report = run(sandbox, shell("cat note; touch new"), workspace=workspace)

    assert report.stdout == "found"
    assert "Read-only" in report.stderr


def test_the_workers_environment_stays_hidden(sandbox):
    os.environ["CALLBOARD_CLUSTER_TOKEN"] = "hush"

    report = run(sandbox, shell("env; cat /proc/*/environ /proc/*/cmdline", env={"SEEN": "yes"}))

    assert "SEEN=yes" in report.stdout
    assert "hush" not in report.stdout


def test_a_stages_variables_act_on_the_stage_alone(sandbox):
    report = run(sandbox, shell(":", env={"LD_PRELOAD": "/job/absent.so"}))

    assert report.stderr.count("absent.so") == 1  # each program that saw it would complain


def test_outputs_are_read_without_following_a_link_or_blocking(sandbox, tmp_path):
    (tmp_path / "token").write_text("hush")
    script = f"""ln -s {tmp_path}/token link; ln -s {tmp_path} folder; mkfifo pipe
        mkdir out; echo 12345 >out/score; chmod 0 out/score out; echo far >/autograder/result"""
    with sandbox.workspace() as workspace:
        workspace.add_folder("/autograder")
        run(sandbox, shell(script), workspace=workspace)

        for path in ("link", "folder/token", "pipe", "out", "../../../token", f"{tmp_path}/token"):
            assert workspace.read(path, 100) is None
        assert workspace.files() == ["out/score"]
        assert workspace.read("out/score", 6) == b"12345\n"
        assert workspace.read("/autograder/result", 6) == b"far\n"
        with pytest.raises(TooLarge):
            workspace.read("out/score", 5)


def test_a_path_that_the_job_could_swap_for_a_link_is_not_bound(sandbox, tmp_path):
    (tmp_path / "data").mkdir()
    with sandbox.workspace() as workspace:
        (workspace.path / "inner").mkdir()
        with pytest.raises(Invalid, match="add_folder"):
            workspace.bind(workspace.path / "inner", "/autograder")
        with pytest.raises(Invalid):
            workspace.bind(tmp_path / "data", "/job/inner/data")
        workspace.bind(tmp_path / "data", "/job/data")

        assert run(sandbox, shell("! rmdir data"), shell("ls data"), workspace=workspace).success


def test_a_submissions_file_in_the_way_of_a_bind_is_no_fault_of_the_host(sandbox, tmp_path):
    (tmp_path / "data").mkdir()
    with sandbox.workspace() as workspace:
        (workspace.path / "data").symlink_to("/usr")
        workspace.bind(tmp_path / "data", "/job/data")

        assert run(sandbox, shell("true"), workspace=workspace).status is Status.GRADER_ERROR


def test_a_private_bind_never_fails_the_student(sandbox, tmp_path):
    (tmp_path / "tests").mkdir(mode=0o700)
    with sandbox.workspace() as workspace:
        workspace.bind(tmp_path / "tests", "/tests")
        report = run(sandbox, shell("ls /tests"), workspace=workspace)

    assert report.status is Status.HOST_ERROR if os.geteuid() == 0 else report.success


def test_a_signal_that_the_worker_ignores_reaches_the_job(sandbox):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        report = run(sandbox, shell("kill -HUP $$"))
    finally:
        signal.signal(signal.SIGHUP, before)

    assert report.stages[0]["exit_code"] == 128 + signal.SIGHUP


def test_only_the_system_folders_are_seen(sandbox):
    report = run(sandbox, shell("ls /; test -e /etc/shadow"))

    seen = {name for name in report.stdout.split() if not name.startswith("lib")}
    assert seen == {"bin", "sbin", "usr", "etc", "dev", "proc", "tmp", "job"}
    assert not report.success


def test_the_network_takes_both_the_stages_wish_and_the_workers_consent(sandbox, tmp_path, bwrap):
    willing = Sandbox(tmp_path, owner="worker-2", allow_network=True, bwrap=bwrap)
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"

        assert "ConnectionRefused" in run(willing, python(connect)).stderr
        assert run(sandbox, python(connect, networking=True)).status is Status.GRADER_ERROR
        assert run(willing, python(connect, networking=True)).success
    assert willing.probe().abilities == {"bubblewrap", "network"}


def test_a_job_outlives_the_thread_that_prepared_it(sandbox):
    made = []
    manager = sandbox.workspace()
    thread = threading.Thread(target=lambda: made.append((sandbox.probe(), manager.__enter__())))
    thread.start()
    thread.join()

    assert run(sandbox, shell("sleep 0.1"), workspace=made[0][1]).success
    manager.__exit__(None, None, None)


def test_a_detached_child_ends_with_its_stage(sandbox, either_way):
    mark = random_id()

    report = run(sandbox, shell(f"setsid sh -c 'touch up; sleep 100; :' {mark} & {_UNTIL_UP}"))

    assert report.success
    assert processes_with(mark) == []


_UNTIL_UP = "until [ -e up ]; do sleep 0.01; done"

_ADOPTS_ORPHANS = """
import ctypes, sys, psutil
from pathlib import Path
from tests.support.jobs import run, shell
from workers.sandbox import Sandbox

ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
report = run(Sandbox(Path(sys.argv[1]), owner="w", bwrap=Path(sys.argv[2])), shell("sleep 9 &"))
print(report.success, psutil.Process().children())
"""


def test_a_worker_that_is_its_containers_first_process_collects_no_zombies(tmp_path, bwrap):
    command = [sys.executable, "-c", _ADOPTS_ORPHANS, tmp_path, bwrap]

    assert subprocess.check_output(command, text=True) == "True []\n"


def test_a_killed_worker_takes_its_job_along_and_the_rest_is_cleaned_up(sandbox, tmp_path, bwrap):
    os.environ["PATH"] += f":{bwrap.parent}"
    mark = random_id()
    crash_a_worker(tmp_path / "jobs", "host", f"setsid sh -c 'echo up; sleep 100; :' {mark}")
    wait_until(lambda: not processes_with(mark), "the job to die")
    [left] = (tmp_path / "jobs").iterdir()

    with sandbox.workspace() as live:
        sandbox.clean_up()
        assert live.path.exists()

    assert not left.exists()
    assert cgroups.find().children(f"callboard-*-{left.name}") == []


def test_the_workspace_goes_whatever_the_job_left_in_it(sandbox, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").touch()
    code = f"""import os
os.symlink("{outside}", "link"); open(b"\\xff", "w")
for _ in range(1500): os.mkdir("d"); os.chdir("d"); os.chmod("..", 0)"""

    report = run(sandbox, python(code))

    assert report.stages[0]["ending"] == "out_of_disk"
    assert list((tmp_path / "jobs").iterdir()) == []
    assert (outside / "kept").stat().st_uid == os.geteuid()


@pytest.mark.parametrize("script", ["chmod 0 /job", "kill -9 -1; :", "kill -9 0", "kill -9 $$"])
def test_a_job_cannot_make_the_host_look_broken(sandbox, script):
    assert run(sandbox, shell(script), shell("true")).status is Status.GRADED


def test_bare_bubblewrap_runs_with_the_same_flags(sandbox, bwrap):
    with sandbox.workspace() as workspace, bwrap_command(bwrap, shell(""), workspace) as command:
        printed = subprocess.check_output([*command.arguments, "hostname"], pass_fds=command.fds)

    assert printed == b"container\n"


@pytest.mark.parametrize(
    ("tool", "script"),
    [
        ("gcc", "echo 'int main() { return 42; }' >a.c && gcc a.c && ./a.out"),
        (
            "python3",
            "python3 -c 'import multiprocessing as m; exit(sum(m.Pool(2).map(abs, [42])))'",
        ),
        ("java", "java -version && exit 42"),
    ],
)
def test_the_hosts_toolchains_work(sandbox, tool, script):
    if not shutil.which(tool, path="/usr/bin"):
        pytest.skip(f"{tool} is not installed")

    report = run(sandbox, shell(script, timeout=120))

    assert report.stages[0]["exit_code"] == 42, report.stderr
