import json
import os
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta

import psutil
import pytest

from callboard.client import Client, Unavailable
from callboard.common.clock import utcnow
from callboard.local import servers
from callboard.local.servers import socket_folder
from callboard.processes.readiness import wait_until_ready
from callboard.processes.supervisor import Child, python_module
from callboard.settings import Settings
from callboard.store import Store, migrations
from tests.support.processes import marked
from tests.support.waiting import wait_until


class Up(Child):
    def __init__(self, home, *flags, env=None):
        self.folder = home / "my data"
        self.mark = str(home)
        argv = python_module("callboard", "up", "--dir", self.folder, "--port", 0, *flags)
        env = {**os.environ, **(env or {}), "TEST_UP": self.mark}
        super().__init__("up", argv, env=env, cwd=home, output=home / "up.log")

    def settings(self):
        return dict(line.split("=", 1) for line in shlex.split((self.folder / "env").read_text()))

    def client(self, token=None):
        settings = self.settings()
        return Client(settings["CALLBOARD_URL"], token or settings["CALLBOARD_TOKEN"])

    def survivors(self):
        return marked("TEST_UP", self.mark)

    def refusal(self):
        done = subprocess.run(self.argv, env=self.env, capture_output=True, text=True)
        assert done.returncode == 1
        [line] = done.stderr.splitlines()
        return line


@contextmanager
def running(up):
    up.start()
    try:
        wait_until_ready("up", (up.folder / "env").exists, [up])
        yield up
    finally:
        up.stop(timeout=60)
        print(up.output.read_text())
        shutil.rmtree(socket_folder(up.folder), ignore_errors=True)  # a killed `up` leaves it


def course_names(up):
    try:
        with up.client() as client:
            return [course["name"] for course in client.courses.list()]
    except Unavailable:
        return None


def test_up_heals_stops_cleanly_and_finds_its_data_again(tmp_path):
    for shadow in ("tasks.py", "web.py", "workers.py", "gunicorn.conf.py"):
        (tmp_path / shadow).write_text("raise SystemExit('imported from the working folder')")
    (tmp_path / "courses.json").write_text(json.dumps({"cs1": {"tokens": ["staff"]}}))

    with running(Up(tmp_path, "--courses", "courses.json")) as up:
        first = up.settings()
        assert len(first) == 5
        assert stat.S_IMODE((up.folder / "env").stat().st_mode) == 0o600
        with up.client() as client:
            assert [(w["id"], w["alive"]) for w in client.workers.list()] == [("local-1", True)]
        children = psutil.Process(up.pid).children()
        [worker] = [child for child in children if "local-1" in child.cmdline()]
        assert not {"CALLBOARD_TOKEN", "CALLBOARD_MONGODB_URL"} & set(worker.environ())
        assert f"(process {up.pid}) is using" in Up(tmp_path).refusal()

        for child in children:
            child.kill()
        psutil.wait_procs(children)
        assert wait_until(lambda: course_names(up), "the API to return", timeout=90) == ["cs1"]
        wait_until(lambda: len(psutil.Process(up.pid).children()) == len(children), "every role")

        up.signal(signal.SIGINT)
        wait_until(lambda: up.pid is None, "up to stop", timeout=60)
        assert (up.exit_status, up.survivors()) == (0, [])
        assert not (up.folder / "env").exists()

    # As from a shell that had loaded the servers' URLs from `env`.
    urls = {name: first[name] for name in ("CALLBOARD_MONGODB_URL", "CALLBOARD_BROKER_URL")}
    with running(Up(tmp_path, env=urls)) as up:
        assert up.settings() | {"CALLBOARD_URL": ""} == first | {"CALLBOARD_URL": ""}
        with up.client("staff") as staff:
            assert [course["name"] for course in staff.courses.list()] == ["cs1"]
        up.kill()
        wait_until(lambda: not up.survivors(), "every process to follow")


def store_format_record(folder, **record):
    server = servers.mongodb(folder)
    server.start()
    try:
        server.wait_until_ready()
        with Store.opened(Settings(mongodb_url=server.url)) as store:
            store.meta.insert_one(migrations.RECORD | record)
    finally:
        server.stop()


@pytest.mark.slow
def test_up_upgrades_before_it_starts_a_role_and_may_be_killed_meanwhile(tmp_path):
    up = Up(tmp_path, "--workers", 0)
    # As if another process were at it, which holds `up` there for a while.
    store_format_record(up.folder, version=1, upgrading_since=utcnow() + timedelta(seconds=9))
    up.start()
    try:
        wait_until_ready("the upgrade", lambda: "event=format." in up.output.read_text(), [up])
        up.kill()
        wait_until(lambda: not up.survivors(), "every process to follow")
    finally:
        up.kill()
        for process in up.survivors():
            process.kill()

    with running(up):
        said = up.output.read_text()

    assert said.index("format.upgrading") < said.index("format.upgraded") < said.index("role=web")


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in Up(tmp_path, "--port", port).refusal()


@pytest.mark.parametrize(
    ("courses", "cause"), [("{", "is not JSON"), ("{}", "can't use MongoDB at CALLBOARD_MONGODB")]
)
def test_a_start_that_fails_says_why_and_leaves_no_process(tmp_path, courses, cause):
    (tmp_path / "courses.json").write_text(courses)
    nowhere = "mongodb://" + str(tmp_path / "no.sock").replace("/", "%2F")
    up = Up(tmp_path, "--courses", tmp_path / "courses.json", "--mongodb-url", nowhere)
    assert cause in up.refusal()
    assert up.survivors() == []


def test_gunicorns_master_loads_nothing_that_gevent_must_patch_first():
    script = "import sys, callboard.cli.roles, web.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pymongo", "redis", "urllib3", "flask", "celery"} & set(loaded)
