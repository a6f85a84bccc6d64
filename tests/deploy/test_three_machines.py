"""The README's way to a fleet, with a network namespace for each machine."""

import json
import os
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from callboard.local.system import without_settings
from callboard.processes import programs
from callboard.processes.supervisor import Child, python_module
from tests.support.paths import ROOT
from tests.support.programs import cannot_run, needed
from tests.support.waiting import wait_until

SERVER = "10.147.0.1"


class Machine:
    """A name, a home, and a network that has only the links which the test gives it."""

    def __init__(self, name, home, cleanup):
        self.name, self.home, self._cleanup = name, home, cleanup
        home.mkdir()
        self.env = without_settings() | {"XDG_STATE_HOME": str(home)}
        script = f"echo {name} >/proc/sys/kernel/hostname && touch {home}/up && exec sleep 600"
        self.pid = self._keep(["unshare", "--net", "--uts", "sh", "-c", script]).pid
        wait_until((home / "up").exists, f"{name} to be made")
        self._enter = ["nsenter", f"--target={self.pid}", "--net", "--uts"]
        self.ip("link set lo up")

    def ip(self, *commands):
        for command in commands:
            subprocess.run([*self._enter, needed("ip"), *command.split()], check=True)

    def start(self, *arguments):
        return self._keep([*self._enter, *python_module("callboard", *arguments)])

    def run(self, *arguments, status=0):
        command = [*self._enter, *python_module("callboard", *arguments)]
        done = subprocess.run(command, env=self.env, cwd=self.home, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def _keep(self, command):
        child = Child(self.name, command, env=self.env, cwd=self.home)
        self._cleanup.callback(child.stop)
        child.start()
        return child


@pytest.fixture
def machines(tmp_path):
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        cannot_run("network namespaces need root")
    programs.find("bwrap"), programs.find("mongod"), programs.find("redis-server")
    with ExitStack() as cleanup:
        server, *others = (Machine(name, tmp_path / name, cleanup) for name in ("main", "b", "c"))
        server.ip("link add lan type bridge", f"addr add {SERVER}/24 dev lan", "link set lan up")
        for number, other in enumerate(others, 2):
            server.ip(f"link add to{number} type veth peer name eth0 netns {other.pid}")
            server.ip(f"link set to{number} master lan up")
            other.ip(f"addr add 10.147.0.{number}/24 dev eth0", "link set eth0 up")
        yield server, *others


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_two_machines_join_by_a_line_each_and_grade_a_class_and_serve_a_model(machines):
    server, b, c = machines
    server.start("up", "--public", SERVER, "--workers", 0)
    wait_until((env := server.home / ".callboard/env").exists, "up", timeout=120)
    server.env |= dict(line.split("=", 1) for line in shlex.split(env.read_text()))

    def invite(*flags):
        (line,) = server.run("worker", "invite", *flags).splitlines()
        assert line.startswith(f"callboard worker join https://{SERVER}:1470 ")
        return shlex.split(line)[1:]

    def alive():
        rows = json.loads(server.run("worker", "list", "--json"))
        return {row["id"]: row["jobs_handed"] for row in rows if row["alive"]}

    brief, line = invite("--expires", "1s"), invite("--uses", 2)
    assert "wrong fingerprint" in b.run(*line[:-1], line[-1][:-64] + "0" * 64, status=1)
    workers = {each.name: each.start(*line, "--slots", 1) for each in (b, c)}
    wait_until(lambda: alive().keys() == {"b", "c"}, "both to join", timeout=120)

    assert "code is spent" in c.run(*line, "--id", "d", status=1)
    assert "code expired" in c.run(*brief, "--id", "d", status=1)
    borrowed = c.home / "borrowed"
    borrowed.mkdir()
    for name in ("enrolment.json", "ca.pem"):
        (borrowed / name).write_bytes((c.home / "callboard/workers/c" / name).read_bytes())
    said = c.run("worker", "start", "b", "--dir", borrowed, "--slots", 0, status=1)
    assert "the credential of worker 'c', not of 'b'" in said

    example = ROOT / "examples/autograders/python"
    server.run("course", "create", "cs101")
    server.run("grade", example / "autograder", example / "canvas/submissions", "--course", "cs101")
    assert "graded" in Path(server.home, "grades.csv").read_text()
    assert all(alive().values())
    server.run("model", "add", "triage", ROOT / "examples/models/triage")
    server.run("model", "deploy", "triage", "--replicas", 2, "--wait")
    assert "slow" in server.run("model", "predict", "triage", '{"text": "my loop never ends"}')

    server.run("worker", "remove", "c")
    assert wait_until(lambda: workers["c"].exit_status, "the removed worker to end") == 2
    workers["b"].stop()
    b.start("worker", "start")
    wait_until(lambda: alive().keys() == {"b"}, "b to return with no code", timeout=120)
