import signal
import sys
import threading

import psutil

from callboard.processes.supervisor import STEADY_SECONDS, Child, python_module
from tests.support.processes import is_gone
from tests.support.waiting import wait_until


def runs(child, program):
    return child.pid and psutil.Process(child.pid).name() == program


def test_restarts_slow_down_in_a_crash_loop_and_are_prompt_after_a_steady_run():
    now = 0.0
    child = Child("crasher", ["false"], clock=lambda: now)
    child.start()
    pauses = []
    for _ in range(8):
        wait_until(lambda: child.pid is None, "the crash")
        crashed_at = now
        while not child.tend():
            now += 0.25
        pauses.append(now - crashed_at)
    assert pauses == [0.25, 0.5, 1, 2, 4, 8, 10, 10]

    wait_until(lambda: child.pid is None, "the crash")
    now += STEADY_SECONDS
    assert child.tend()
    child.stop()
    now += 100
    assert not child.tend()


def test_a_child_that_ignores_sigterm_is_killed():
    child = Child("deaf", ["sh", "-c", "trap '' TERM; exec sleep 60"])
    child.start()
    wait_until(lambda: runs(child, "sleep"), "the trap")
    child.stop(timeout=0.05)
    assert (child.pid, child.exit_status) == (None, -signal.SIGKILL)


def test_a_child_outlives_the_thread_that_started_it():
    child = Child("sleeper", ["sleep", "60"])

    def start():
        child.start()
        wait_until(lambda: runs(child, "sleep"), "the program to start")

    thread = threading.Thread(target=start)
    thread.start()
    thread.join()
    child.stop()
    assert child.exit_status == -signal.SIGTERM


def test_a_child_dies_when_its_parent_is_killed():
    script = (
        "from callboard.processes.supervisor import *;"
        "Child('c', ['sleep', '60']).start(); time.sleep(60)"
    )
    parent = Child("parent", [sys.executable, "-c", script])
    parent.start()
    [child] = wait_until(
        lambda: [p for p in psutil.Process(parent.pid).children() if p.name() == "sleep"], "a child"
    )
    parent.kill()
    wait_until(lambda: is_gone(child), "the child to die")


def test_a_module_of_ours_is_not_shadowed_by_the_working_folder(tmp_path):
    (tmp_path / "callboard.py").write_text("raise SystemExit(9)")
    argv = python_module("callboard", "--version")
    child = Child("version", argv, cwd=tmp_path, output=tmp_path / "out")
    child.start()
    wait_until(lambda: child.pid is None, "its end")
    assert (tmp_path / "out").read_text().startswith("callboard, version")
