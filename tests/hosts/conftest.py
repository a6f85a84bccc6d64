"""One `up --public` on this machine's loopback, and one guest that has joined it as a service."""

import shlex
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from callboard.local.public import PublicSystem
from callboard.processes.supervisor import python_module
from tests.hosts.grading import COURSE, IMAGE, Gate, Jobs
from tests.hosts.guest import PATIENCE, SERVER, Guest, wait_for
from tests.support.paths import ROOT
from tests.support.programs import cannot_run

BUILT = ROOT / ".venv/guest"


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(3 * PATIENCE))


@pytest.fixture(scope="session")
def scratch():
    if not (BUILT / "disk").exists():
        cannot_run("the guest is not built; run `make test-hosts`")
    with tempfile.TemporaryDirectory(prefix="callboard-") as folder:  # short enough for sockets
        yield Path(folder)


@pytest.fixture(scope="session")
def server(scratch):
    options = {"host": "127.0.0.1", "log_files": True, "inherit_settings": False}
    settings = {"heartbeat_interval": 30, "cooldown_range": "1,2", "max_attempts": 100}
    with PublicSystem(scratch / "server", SERVER, settings=settings, **options) as system:
        system.start()
        system.client.courses.create(COURSE)
        yield system


@pytest.fixture(scope="session")
def gate():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Gate(listener)


@pytest.fixture(scope="session")
def guest(scratch, server, gate):
    addresses = server.public_url, server.env["CALLBOARD_WORKER_BROKER_URL"], gate.url
    guest = Guest(BUILT, scratch, [address.rpartition(":")[2] for address in addresses])
    try:
        guest.boot()
        guest.run(f"""
            mkdir -p /tmp/image/bin /tmp/image/tmp && cd /tmp/image
            cp /usr/bin/busybox bin/ && bin/busybox --install bin
            tar -c . | docker import --change 'ENV PATH=/bin' - {IMAGE}
            docker run --rm {IMAGE} true  # the first is slow, and here nothing times it
        """)
        invite = python_module("callboard", "worker", "invite")
        line = subprocess.check_output(invite, env=server.env, text=True).strip()
        flags = ["--install", "--slots", "2", "--allow-network", "--label", "by=systemd"]
        guest.run(f"{line} {shlex.join(flags)}")
        wait_for(lambda: list(server.client.workers.list(alive=True)), "it to join")
        yield guest
    finally:
        guest.qemu.kill()


@pytest.fixture
def jobs(server, guest, gate):
    """On the installed worker. What a test leaves running is cancelled."""
    gate.let_through()  # an earlier test's stage must not be taken for this one's
    with Jobs(server.client, {"by": "systemd"}) as jobs:
        yield jobs


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (guest := item.funcargs.get("guest")):
        report.sections += [
            (
                "The guest's journal",
                guest.attempt("journalctl --lines 80 _TRANSPORT=stdout + _PID=1").stdout,
            ),
            ("The guest's console", guest.console()[-4000:]),
            ("The server's logs", item.funcargs["server"].log_tails(20)),
        ]
    return report
