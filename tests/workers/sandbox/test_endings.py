"""How a `host` stage ends, and who is blamed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from callboard.common import limits
from callboard.common.ids import random_id
from callboard.protocol.job_states import Status
from callboard.protocol.room import Void
from callboard.protocol.stages import Stage
from tests.support.jobs import processes_with, python, run, shell
from tests.support.paths import ROOT
from workers.sandbox import Sandbox, cgroups


def test_stages_share_job_and_the_first_failure_ends_them(sandbox):
    report = run(
        sandbox,
        shell("echo one >note; echo unlogged", logs=False),
        shell("cat note; echo two >/dev/stderr; exit 3"),
        shell("echo never"),
    )

    assert (report.status, report.success) == (Status.GRADED, False)
    assert (report.stdout, report.stderr) == ("one\n", "two\n")
    assert report.detail == "stage 2 exited with code 3"
    assert [stage["exit_code"] for stage in report.stages] == [0, 3]


def test_any_variable_arrives_as_it_was_given(sandbox):
    text = {"a.b": "1", "$c": "'\"$(id)`id`\n\\", "-i": "é", "LONG": "x" * 100_000}
    code = "import json, os; print(json.dumps(dict(os.environ)))"

    seen = json.loads(run(sandbox, python(code, env={**text, "N": 1.5, "NONE": None})).stdout)

    assert seen.items() >= {**text, "N": "1.5"}.items()
    assert "NONE" not in seen


@pytest.mark.parametrize(
    "env", [{"A": "\0"}, {"A=B": ""}, {"": ""}, {"A": "\ud800"}, {"A": "x" * 200_000}]
)
def test_a_variable_that_no_process_can_take_is_the_graders_fault(sandbox, env):
    assert run(sandbox, shell("true", env=env)).status is Status.GRADER_ERROR


@pytest.mark.parametrize(
    ("text", "mode", "detail"),
    [
        (None, 0, "was not found"),
        ("#!/bin/sh\n", 0o644, "is not executable"),
        ("#!/bin/sh\r\n", 0o755, "has Windows line ends"),
        ("#!/usr/bin/env cobra\n", 0o755, "needs cobra, which was not found"),
    ],
)
def test_an_entrypoint_that_cannot_start_is_the_graders_fault(sandbox, text, mode, detail):
    with sandbox.workspace() as workspace:
        if text:
            (workspace.path / "grade").write_bytes(text.encode())
            (workspace.path / "grade").chmod(mode)
        report = run(sandbox, Stage("host", entrypoint=("./grade",)), workspace=workspace)

    assert report.status is Status.GRADER_ERROR
    assert report.detail == f"stage 1: the entrypoint ./grade {detail}"


def test_a_program_that_starts_and_exits_127_is_graded(sandbox):
    write = shell(r"printf '#!/usr/bin/env sh\nexit 127' >a=b; chmod +x a=b")

    report = run(sandbox, write, Stage("host", entrypoint=("./a=b",)))

    assert (report.status, report.detail) == (Status.GRADED, "stage 2 exited with code 127")


def test_a_stage_out_of_time_is_killed(sandbox):
    report = run(sandbox, shell("exec sleep 100 >&- 2>&-", timeout=0.1))

    assert report.status is Status.TIMED_OUT
    assert report.detail == "stage 1 passed its time limit of 0.1 s"


def test_a_line_arrives_while_the_stage_runs_and_a_stop_kills_it(sandbox):
    stop, mark = threading.Event(), random_id()
    stage = shell(f"sh -c 'echo up; sleep 100; :' {mark}")

    report = run(sandbox, stage, stop=stop, on_output=lambda *_: stop.set())

    assert (report.status, report.stdout) == (Status.CANCELLED, "up\n")
    assert processes_with(mark) == []
    assert run(sandbox, stage, stop=stop).stages == []


def test_memory_is_counted_over_the_whole_tree(sandbox, either_way):
    code = """import os, time
for _ in range(4):
    if not os.fork(): held = b"x" * 40_000_000; time.sleep(100)
os.wait()"""

    report = run(sandbox, python(code, memory="100m"))

    assert report.status is Status.OUT_OF_MEMORY
    assert report.stages[0]["peak_memory_bytes"] > 90 * limits.MIB


def test_files_in_memory_count_as_memory(sandbox, either_way):
    script = "head -c 20M /dev/zero | tee /tmp/a >/dev/shm/b; sleep 5"

    assert run(sandbox, shell(script, memory="32m")).status is Status.OUT_OF_MEMORY


def test_pages_shared_by_forks_count_once(sandbox, without_cgroups):
    code = "import os, time; held = b'x' * 40_000_000; os.fork(); os.fork(); time.sleep(0.3)"

    assert run(sandbox, python(code, memory="100m")).success


def test_forks_stop_at_the_limit(sandbox, either_way):
    code = """import os, signal
for made in range(100):
    try: os.fork() or signal.pause()
    except OSError: break
print(made)"""

    assert 18 <= int(run(sandbox, python(code, processes=20)).stdout) <= 20


def test_a_stage_runs_on_the_cpus_that_it_names(sandbox, either_way):
    cpu = max(os.sched_getaffinity(0))

    assert run(sandbox, shell("nproc", cpuset_cpus=f"{cpu},8000")).stdout == "1\n"
    assert run(sandbox, shell("nproc", cpuset_cpus="8000")).status is Status.GRADER_ERROR


@pytest.mark.parametrize(
    "script",
    [
        "head -c 50M /dev/zero >one",
        "mkdir d; for n in 1 2 3; do head -c 900K /dev/zero >d/$n; done; chmod 0 d; sleep 100",
        "seq 1000 | xargs touch",
        "exec 3>unnamed; rm unnamed; head -c 1500K /dev/zero >&3; sleep 100",
    ],
)
def test_filling_job_is_the_students_fault(sandbox, script):
    report = run(sandbox, shell(script, disk="1m"))

    assert (report.status, report.success) == (Status.GRADED, False)
    assert "disk limit of 1 MiB" in report.detail


def test_what_a_job_is_given_does_not_count_against_it(sandbox):
    with sandbox.workspace() as workspace:
        (workspace.path / "data").write_bytes(b"x" * 3 * limits.MIB)

        assert run(sandbox, shell("echo >>log", disk="1m"), workspace=workspace).success


def test_a_full_disk_is_the_hosts_fault_unless_the_job_passed_its_limit(sandbox, monkeypatch):
    full = SimpleNamespace(
        f_blocks=10**8, f_bfree=0, f_bavail=0, f_frsize=4096, f_files=0, f_favail=0
    )
    monkeypatch.setattr(os, "statvfs", lambda _: full)

    for stage in (shell("exit 1"), shell("true", disk="1t"), shell("sleep 100")):
        report = run(sandbox, stage)
        assert (report.status, report.void) == (Status.HOST_ERROR, Void.DISK)
    assert run(sandbox, shell("head -c 2M /dev/zero >a", disk="1m")).status is Status.GRADED


def test_a_memory_kill_below_the_stages_own_limit_is_not_the_students(sandbox, monkeypatch):
    monkeypatch.setattr(cgroups.Cgroups, "memory_kills", lambda _: 1)

    report = run(sandbox, shell("true", memory="256m"))

    assert (report.status, report.void) == (Status.HOST_ERROR, Void.MEMORY)


def test_a_job_whose_folder_is_removed_has_no_result(sandbox):
    with sandbox.workspace() as workspace:
        stage = shell("touch a; echo; while [ -e a ]; do sleep 0.01; done")
        report = run(
            sandbox, stage, workspace=workspace, on_output=lambda *_: shutil.rmtree(workspace.path)
        )

    assert report.status is Status.HOST_ERROR
    assert report.detail == "stage 1: the worker's folder for /job was removed"


def test_a_sandbox_killed_from_outside_is_the_hosts_fault(sandbox):
    before = psutil.Process().children()

    def kill_bwrap(*_):
        [bwrap] = set(psutil.Process().children()) - set(before)
        bwrap.send_signal(signal.SIGTERM)

    assert run(sandbox, shell("echo; sleep 100"), on_output=kill_bwrap).status is Status.HOST_ERROR


def test_a_flood_of_output_keeps_both_ends(sandbox):
    report = run(sandbox, shell(r"echo first; yes | head -c 20M; printf '\377last'"))

    assert len(report.stdout.encode()) <= limits.LOG_BYTES
    assert report.stdout.startswith("first\n")
    assert report.stdout.endswith("\N{REPLACEMENT CHARACTER}last")
    assert "callboard cut" in report.stdout


def test_a_failing_listener_costs_no_result(sandbox):
    report = run(sandbox, shell("echo hello"), on_output=lambda *_: 1 / 0)

    assert (report.success, report.stdout) == (True, "hello\n")


def test_a_broken_bwrap_is_the_hosts_fault_and_is_explained_until_it_is_mended(tmp_path, bwrap):
    ours = tmp_path / "bwrap"
    sandbox = Sandbox(tmp_path / "jobs", owner="worker-1", bwrap=ours)
    assert "install the bubblewrap package" in sandbox.probe().problems["bubblewrap"]

    ours.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    ours.chmod(0o755)
    assert run(sandbox, shell("true")).status is Status.HOST_ERROR
    assert "AppArmor" in sandbox.probe().problems["bubblewrap"]
    assert sandbox.probe().abilities == set()

    ours.unlink()
    ours.symlink_to(bwrap)
    assert sandbox.probe().abilities == {"bubblewrap"}


def test_a_worker_says_which_limits_it_only_watches(sandbox, without_cgroups):
    enforced = sandbox.probe().limits["bubblewrap"]

    assert (enforced["memory"], enforced["cpuset_cpus"]) == ("watched", "advisory")


FROZEN_WORKER = """
import sys
from pathlib import Path
from tests.support.jobs import run, shell
from workers.sandbox import Sandbox

stage = shell("echo started; sleep 0.5; sleep 0.5", timeout=3)
report = run(Sandbox(Path(sys.argv[1]), owner="w"), stage, on_output=lambda *_: print(flush=True))
print(report.status)
"""


def test_time_in_which_the_host_was_frozen_is_not_the_students(tmp_path):
    command = [sys.executable, "-c", FROZEN_WORKER, tmp_path]
    root = ROOT
    with psutil.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as worker:
        worker.stdout.readline()
        host = [worker, *worker.children(recursive=True)]
        for number, pause in ((signal.SIGSTOP, 3.2), (signal.SIGCONT, 0)):
            for process in host:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
            time.sleep(pause)

        assert worker.stdout.read().split() == [Status.GRADED]
