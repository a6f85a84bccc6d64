"""The programs that Callboard stands on: from PATH, or else installed once from conda-forge."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from callboard.common.errors import Unavailable
from callboard.processes.supervisor import python_module


class _Package(NamedTuple):
    spec: str
    by_hand: str
    too_old: str | None = None  # matches what `--version` prints


# MongoDB 8 can't read 7.0's files, and refuses to start on some kernels.
MONGODB_RELEASE = "7.0"

_DONE = ".complete"
_PACKAGES = {
    "mongod": _Package(
        f"mongodb {MONGODB_RELEASE}.*", "install MongoDB 7 or newer, or set CALLBOARD_MONGODB_URL"
    ),
    "redis-server": _Package(
        "redis-server 8.*",
        "install redis-server 7 or newer, or set CALLBOARD_BROKER_URL",
        too_old=r" v=[0-6]\.",
    ),
    "bwrap": _Package(
        "bubblewrap >=0.8",
        "install bubblewrap 0.8 or newer, which needs Linux",
        too_old=r"bubblewrap 0\.[0-7]\.",
    ),
}


def find(name: str) -> Path:
    """The path of `mongod`, `redis-server` or `bwrap`. Raises `Unavailable`, with advice."""
    return present(name) or installed(name)


def present(name: str) -> Path | None:
    """Its path, if that takes no download. One that is too old is passed over."""
    for folder in os.get_exec_path():
        if (found := shutil.which(name, path=folder or ".")) and not _is_too_old(name, found):
            return Path(found).absolute()
    return _prefix(name) / "bin" / name if (_prefix(name) / _DONE).exists() else None


def installed(name: str) -> Path:
    """Callboard's own copy of a program, which is downloaded the first time."""
    prefix = _prefix(name)
    done = prefix / _DONE
    if not done.exists():
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with prefix.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not done.exists():  # whoever held the lock may have done it
                    _install(name, prefix, lock.fileno())
                    done.touch()
        except OSError as error:
            raise _not_installed(name, f"{error.filename}: {error.strerror}") from None
    return prefix / "bin" / name


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "callboard"


def _is_too_old(name: str, path: str) -> bool:
    if not (too_old := _PACKAGES[name].too_old):
        return False
    answer = subprocess.run([path, "--version"], capture_output=True, text=True)
    return bool(re.search(too_old, answer.stdout))


def _prefix(name: str) -> Path:
    return cache_folder() / "programs" / name


def _install(name: str, prefix: Path, lock: int) -> None:
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
    print(f"Installing {name} from conda-forge into {prefix} (once)", file=sys.stderr, flush=True)
    installer = subprocess.run(
        python_module("callboard.processes.conda", _PACKAGES[name].spec, prefix, cache_folder()),
        stdout=subprocess.PIPE,
        text=True,
        pass_fds=[lock],  # if we are killed, nobody installs beside an installer that lives on
    )
    if installer.returncode != 0:
        cause = installer.stdout.strip() or f"the installer ended with {installer.returncode}"
        raise _not_installed(name, cause)


def _not_installed(name: str, cause: str) -> Unavailable:
    state = "on PATH is too old" if shutil.which(name) else "is not on PATH"
    return Unavailable(
        f"{name} {state} and could not be installed from conda-forge ({cause}); "
        + _PACKAGES[name].by_hand
    )
