"""`worker join --install`: the worker as a systemd service, from the unit in `deploy/`."""

import grp
import math
import os
import pwd
import re
import shlex
import subprocess
import sys
from pathlib import Path

from callboard.common.errors import Conflict, Forbidden, Unavailable
from callboard.common.shipped import shipped
from callboard.processes.supervisor import python_module

NAME = "callboard-worker.service"
USER = "callboard"
FOLDER = Path("/var/lib/callboard")
UNITS = Path("/etc/systemd/system")
_SYSTEMD_RUNS = Path("/run/systemd/system")
_SIGN_OFF_SECONDS = 30


def prepare(directory: Path) -> None:
    """Make the service's user and folder, and check that this user can run Callboard there."""
    if os.geteuid() != 0:
        raise Forbidden(f"--install needs root: sudo {shlex.quote(sys.argv[0])} worker join ...")
    if not _SYSTEMD_RUNS.is_dir():
        raise Unavailable("--install needs systemd, which does not run this machine")
    try:
        pwd.getpwnam(USER)
    except KeyError:
        _run("useradd", "--system", "--user-group", "--home-dir", FOLDER, "-s", "/bin/false", USER)
    directory.parent.mkdir(parents=True, exist_ok=True)
    directory.mkdir(mode=0o700, exist_ok=True)
    if any(directory.iterdir()) and directory.stat().st_uid != pwd.getpwnam(USER).pw_uid:
        raise Conflict(f"{directory} holds another user's files; pass a new --dir")
    _give_to_user(directory)
    if not _user_can_run(python_module("callboard", "--version")):
        raise Conflict(
            f"the user {USER} can't run {sys.executable}, as in a private home; install "
            "Callboard in /opt/callboard, and join from there"
        )
    if not _user_can_run(["test", "-w", str(directory)]):
        raise Conflict(f"the user {USER} can't reach {directory}; pass another --dir")


def install(arguments: list[str], directory: Path, drain_deadline: float) -> str:
    """Write the unit that runs `worker start ARGUMENTS`, and start it. Says what it did."""
    _give_to_user(directory, *directory.iterdir())
    has_docker = "docker" in {group.gr_name for group in grp.getgrall()}
    (UNITS / NAME).write_text(unit(arguments, drain_deadline, has_docker=has_docker))
    _run("systemctl", "daemon-reload")
    _run("systemctl", "enable", NAME)
    _run("systemctl", "restart", NAME)
    docker = " Its user is in the group docker, which is as good as root." if has_docker else ""
    return f"Started {UNITS / NAME}.{docker} For its log: journalctl -u {NAME}"


def unit(arguments: list[str], drain_deadline: float, *, has_docker: bool) -> str:
    command = python_module("callboard", "worker", "start", *arguments)
    changes = {
        "ExecStart": " ".join(map(_quoted, command)) + " $WORKER_FLAGS",
        "EnvironmentFile": "-/etc/callboard/worker.env",  # it need not exist
        "SupplementaryGroups": "docker" if has_docker else "",
        "TimeoutStopSec": str(math.ceil(drain_deadline) + _SIGN_OFF_SECONDS),
    }
    return re.sub(
        rf"^({'|'.join(changes)})=.*",
        lambda line: f"{line[1]}={changes[line[1]]}",
        shipped(f"deploy/systemd/{NAME}").read_text(),
        flags=re.MULTILINE,
    )


def _quoted(word: str) -> str:
    """As one word of `ExecStart`, with nothing in it expanded."""
    if re.fullmatch(r"[-\w./:=]+", word):
        return word
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return '"' + escaped.replace("%", "%%").replace("$", "$$") + '"'


def _give_to_user(*paths: Path) -> None:
    user = pwd.getpwnam(USER)
    for path in paths:
        os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)


def _user_can_run(command: list[str]) -> bool:
    user = pwd.getpwnam(USER)
    try:
        done = subprocess.run(
            command, user=user.pw_uid, group=user.pw_gid, extra_groups=[], capture_output=True
        )
    except PermissionError:
        return False
    return done.returncode == 0


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        said = " ".join(done.stderr.split())
        raise Unavailable(f"`{' '.join(map(str, command))}` failed: {said}")
