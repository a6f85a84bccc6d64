"""A real `callboard up --workers 1`, and the memory of its parts."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.harness import pss_megabytes
from callboard.client import Client
from callboard.local.system import without_settings
from callboard.processes.readiness import wait_until_ready
from callboard.processes.supervisor import Child, python_module
from callboard.settings import variable

_SETTLE_SECONDS = 12  # past a heartbeat, and a pass of the sweeps


@contextmanager
def running() -> Iterator[tuple[Child, Client]]:
    with tempfile.TemporaryDirectory(prefix="callboard-") as name:
        folder = Path(name)
        argv = python_module("callboard", "up", "--dir", folder, "--port", 0, "--workers", 1)
        up = Child("up", argv, env=without_settings(), output=folder / "up.log")
        up.start()
        try:
            wait_until_ready("callboard up", (folder / "env").exists, [up])
            env = dict(line.split("=", 1) for line in (folder / "env").read_text().splitlines())
            with Client(env[variable("url")], env[variable("token")]) as client:
                yield up, client
        finally:
            up.stop(timeout=40)


def idle_megabytes(up: Child) -> dict[str, float]:
    time.sleep(_SETTLE_SECONDS)
    parts = {_role(child): pss_megabytes(child.pid) for child in psutil.Process(up.pid).children()}
    return parts | {"the supervisor": pss_megabytes(up.pid, descendants=False)}


def _role(process: psutil.Process) -> str:
    words = process.cmdline()
    return words[words.index("callboard") + 1] if "callboard" in words else process.name()
