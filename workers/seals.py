"""Tells whether a cache entry's files are still as they were made.

Their sizes and times are compared at each use. They are hashed again if those differ, after a
reboot, since nothing here is synced to disk, and now and then, since a disk can rot in silence.
Files that were added, such as Python's bytecode, are no damage.
"""

import hashlib
import json
import os
import stat
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from callboard.common import limits
from callboard.common.ids import random_id

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass
class _Record:
    id: str  # of this filling, which tells it from the next
    names: list[str]
    contents: str  # their hash
    looks: str  # the hash of their sizes and times
    hashed_at: float


class Seal:
    def __init__(self, entry: Path, record: _Record) -> None:
        self.content = entry / "content"
        self._entry = entry
        self._record = record

    @classmethod
    def make(cls, entry: Path) -> Self:
        content = entry / "content"
        names = [str(path.relative_to(entry)) for path in (content, *content.rglob("*"))]
        looks = _looks(entry, names)
        seal = cls(entry, _Record(random_id(), names, _contents(entry, names), looks, time.time()))
        seal._write()
        return seal

    @classmethod
    def read(cls, entry: Path) -> Self | None:
        with suppress(OSError, ValueError, TypeError):
            return cls(entry, _Record(**json.loads((entry / "seal").read_bytes())))
        return None

    def is_intact(self) -> bool:
        record = self._record
        try:
            looks = _looks(self._entry, record.names)
            is_recent = 0 <= time.time() - record.hashed_at < limits.CACHE_REREAD_SECONDS
            if looks == record.looks and is_recent:
                return True
            stored = Seal.read(self._entry)
            if not stored or stored._record.id != record.id:
                return False  # another user found it damaged, and has filled it again
            if _contents(self._entry, record.names) != record.contents:
                return False
        except OSError:
            return False
        record.looks, record.hashed_at = looks, time.time()
        with suppress(OSError):  # on a full disk it is only hashed again
            self._write()
        return True

    def _write(self) -> None:
        draft = self._entry / f"seal-{random_id()}"
        try:
            draft.write_text(json.dumps(asdict(self._record)))
            draft.replace(self._entry / "seal")
        finally:
            draft.unlink(missing_ok=True)


def _looks(entry: Path, names: list[str]) -> str:
    seen: list[object] = [_boot_id()]
    for name in names:
        info = os.lstat(f"{entry}/{name}")
        times = () if stat.S_ISDIR(info.st_mode) else (info.st_size, info.st_ctime_ns)
        seen.append((info.st_ino, info.st_mode, *times))
    return hashlib.sha256(repr(seen).encode()).hexdigest()


def _contents(entry: Path, names: list[str]) -> str:
    seen: list[object] = []
    for path in (entry / name for name in names):
        seen.append(mode := path.lstat().st_mode)
        if stat.S_ISLNK(mode):
            seen.append(str(path.readlink()))
        elif stat.S_ISREG(mode):
            with path.open("rb") as file:
                seen.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashlib.sha256(repr(seen).encode()).hexdigest()


def _boot_id() -> str:
    return _BOOT_ID.read_text() if _BOOT_ID.exists() else ""
