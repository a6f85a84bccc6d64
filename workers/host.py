"""A worker host's identity, and the folder in which it keeps it."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from callboard.common.errors import Conflict

KEY = "key"  # the file in its folder


@dataclass(frozen=True)
class Host:
    id: str
    directory: Path
    slots: int
    labels: dict[str, str]
    hostname: str
    allow_network: bool = False
    allow_privileged: bool = False
    offline_installs: bool = False
    model_memory: int | None = None  # bytes for replicas; by default all that the machine has

    def stamp(self, name: str) -> None:
        """A worker opens no port, so probes read the times of these files."""
        with suppress(OSError):  # a full disk must not stop heartbeats
            (self.directory / name).touch()


@contextmanager
def occupy(directory: Path) -> Iterator[str]:
    """Make the folder this process's own, and its cwd. Gives the key that is kept there.

    Only one process can hold the folder, so one that shows the key is the same worker, restarted.
    """
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(directory / KEY, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"a worker is already running in {directory}") from None
        if not (key := file.read().strip()):
            file.write(key := secrets.token_hex(16))
            file.flush()
        os.chdir(directory)
        yield key
