"""Runs the operator's discovery or scale script, which may fail, hang or print without end."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from callboard.common import hostfile, limits
from callboard.common.decoding import decode
from callboard.common.errors import Invalid, TimedOut, TooLarge
from callboard.common.text import quoted
from callboard.processes.supervisor import dying_with_parent
from callboard.settings import environment_without_secrets

_WATCH_SECONDS = 0.1
_COMPLAINT_BYTES = 300


def command_for(script: str, kind: str = "discovery") -> list[str]:
    """The path of a program, or a line for the shell. A mistyped path is refused at start-up."""
    if os.path.isfile(script):  # noqa: PTH113 - `Path` raises on a line too long for a name
        if not os.access(script, os.X_OK):
            raise Invalid(f"the {kind} script {quoted(script)} is not executable")
        return ["/bin/sh", "-c", shlex.quote(str(Path(script).absolute()))]
    if shlex.quote(script) == script and not shutil.which(script):
        raise Invalid(f"there is no {kind} script {quoted(script)}")
    return ["/bin/sh", "-c", script]


def ask(
    command: list[str], timeout: float = limits.DISCOVERY_SECONDS, *, told: str = ""
) -> hostfile.Hosts:
    """The names that it prints. It can read `told` from its standard input."""
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(told.encode())
        given.seek(0)
        if status := _run(command, given, out, err, timeout):
            err.seek(max(0, err.seek(0, os.SEEK_END) - _COMPLAINT_BYTES))
            complaint = " ".join(err.read().decode(errors="replace").split())
            raise Invalid(f"it exited with status {status}: {complaint}".removesuffix(": "))
        out.seek(0)
        return hostfile.parse(decode(out.read(), "its output"))


def _run(
    command: list[str], given: IO[bytes], out: IO[bytes], err: IO[bytes], timeout: float
) -> int:
    give_up_at = time.monotonic() + timeout
    with subprocess.Popen(
        dying_with_parent(command),
        stdin=given,
        stdout=out,
        stderr=err,
        env=environment_without_secrets(),
        start_new_session=True,
    ) as process:
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_WATCH_SECONDS)
                if any(os.fstat(f.fileno()).st_size > limits.HOSTFILE_BYTES for f in (out, err)):
                    raise TooLarge(f"it printed over {limits.spell_bytes(limits.HOSTFILE_BYTES)}")
                if process.returncode is not None:
                    return process.returncode
                if time.monotonic() >= give_up_at:
                    raise TimedOut(f"it did not end within {timeout:g} s")
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
