"""What `callboard up --workers 1` and its worker host take while there is nothing to do."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Figure, pss_megabytes
from callboard.local.readiness import wait_until_ready
from callboard.local.system import without_settings
from callboard.supervisor import Child, python_module

_SETTLE_SECONDS = 12  # past the first heartbeat, and the first pass of the sweeps


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="callboard-") as name:
        folder = Path(name)
        argv = python_module("callboard", "up", "--dir", folder, "--port", 0, "--workers", 1)
        up = Child("up", argv, env=without_settings(), output=folder / "up.log")
        up.start()
        try:
            wait_until_ready("callboard up", (folder / "env").exists, [up])
            time.sleep(_SETTLE_SECONDS)
            parts = {_role(c): pss_megabytes(c.pid) for c in psutil.Process(up.pid).children()}
            parts["the supervisor"] = pss_megabytes(up.pid, descendants=False)
        finally:
            up.stop(timeout=40)
    yield Figure("an idle worker host (PSS)", parts["worker"], "MB", at_most=160)
    yield Figure("idle `callboard up --workers 1` (PSS)", sum(parts.values()), "MB")
    for role, megabytes in parts.items():
        yield Figure(f"  of which {role}", megabytes, "MB")


def _role(process: psutil.Process) -> str:
    words = process.cmdline()
    return words[words.index("callboard") + 1] if "callboard" in words else process.name()
