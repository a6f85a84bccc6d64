"""The folder of `callboard up`: its lock, the tokens that it made, and its `env` file."""

import contextlib
import fcntl
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from callboard.common.errors import Conflict
from callboard.common.ids import new_token
from callboard.common.private_files import write_private
from callboard.settings import variable

ENV_SETTINGS = ("url", "token", "cluster_token", "mongodb_url", "broker_url", "ca_file")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Own the folder. The kernel frees the lock however its holder ends."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = (folder / "lock").read_text().strip()
            raise Conflict(
                f"another `callboard up` (process {holder}) is using {folder}; "
                "stop it, or choose another folder with --dir"
            ) from None
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


def kept_token(folder: Path, name: str) -> str:
    """The folder's token of this name, made the first time that it is asked for."""
    path = folder / name
    token = path.read_text().strip() if path.exists() else ""
    if not token:
        token = new_token()
        write_private(path, token + "\n")
    return token


@contextlib.contextmanager
def env_file(folder: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """`folder/env` exists for as long as the system is ready, so scripts can wait for it."""
    names = [name for name in map(variable, ENV_SETTINGS) if env.get(name)]
    write_private(folder / "env", "".join(f"{name}={shlex.quote(env[name])}\n" for name in names))
    try:
        yield folder / "env"
    finally:
        remove_env_file(folder)


def remove_env_file(folder: Path) -> None:
    (folder / "env").unlink(missing_ok=True)
