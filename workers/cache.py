"""A worker's copies of stored files, verified and keyed by hash.

Several processes may share a folder. An entry is pinned by a shared lock on `HASH.pin`, which
the kernel lets go when its holder dies, and is filled under an exclusive one on `HASH.fill`.
"""

import fcntl
import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from urllib3.exceptions import HTTPError

from callboard.client.transport import Transport, path
from callboard.common import archives, limits
from callboard.common.errors import CallboardError, Invalid, Unavailable
from callboard.common.text import quoted
from callboard.protocol.file_refs import FileRef
from workers.seals import Seal

_ANY_PACKAGE = archives.Bounds(limits.MODEL_UNPACKED_BYTES, limits.UNPACKED_ENTRIES)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_log = logging.getLogger(__name__)


class Cache:
    """Entries that nobody is using go, least recently used first, once it passes `max_bytes`."""

    def __init__(self, directory: Path, *, max_bytes: int = limits.WORKER_CACHE_BYTES) -> None:
        self._directory = directory.absolute()
        self._max_bytes = max_bytes
        directory.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def entry(self, key: str, fill: Callable[[Path], None]) -> Iterator[Path]:
        """What `fill` made at the path that it was given, to read until the block ends.

        If that has been damaged since, it is made again.
        """
        with self._sealed(key, fill) as seal:
            yield seal.content

    @contextmanager
    def unchanged_entry(self, key: str, fill: Callable[[Path], None]) -> Iterator[Path]:
        """As `entry`, but it raises at the end if the files were damaged during the block."""
        with self._sealed(key, fill) as seal:
            yield seal.content
            if not seal.is_intact():
                raise CallboardError(f"{seal.content} was damaged while it was in use")

    @contextmanager
    def _sealed(self, key: str, fill: Callable[[Path], None]) -> Iterator[Seal]:
        entry = self._directory / key
        self._directory.mkdir(parents=True, exist_ok=True)  # someone may have removed it
        with _locked(entry.with_suffix(".pin"), fcntl.LOCK_SH):
            with _locked(entry.with_suffix(".fill"), fcntl.LOCK_EX):
                found = _sound_seal(entry)
                seal = found or _fill(entry, fill)
            os.utime(entry.with_suffix(".pin"))
            if not found:
                self._evict(self._max_bytes)
            yield seal

    def empty(self) -> None:
        """Remove all that is not in use."""
        self._evict(0)

    def _evict(self, down_to: int) -> None:
        entries = []
        for pin in self._directory.glob("*.pin"):
            with suppress(FileNotFoundError):  # another process is evicting too
                entries.append((pin.stat().st_mtime_ns, pin, _size(pin.with_suffix(""))))
        excess = sum(size for _, _, size in entries) - down_to
        for _, pin, size in sorted(entries):
            if (excess > 0 or size == 0) and _remove_unless_pinned(pin):
                excess -= size


class FileCache(Cache):
    def __init__(
        self, directory: Path, transport: Transport, *, max_bytes: int = limits.WORKER_CACHE_BYTES
    ) -> None:
        super().__init__(directory, max_bytes=max_bytes)
        self._transport = transport

    @contextmanager
    def unpacked(self, file: FileRef) -> Iterator[Path]:
        """The folder that an archive unpacks to, to read until the block ends."""

        def fill(folder: Path) -> None:
            archive = folder.with_name("archive")
            with archive.open("wb") as out:
                self.download(file, out)
            archives.unpack(archive, folder, _ANY_PACKAGE)
            archive.unlink()

        with self.entry(_hash(file), fill) as entry:
            yield entry

    def discard(self, file: FileRef) -> bool:
        """Remove what an archive was unpacked to. False if that is in use."""
        return _remove_unless_pinned(self._directory / f"{_hash(file)}.pin")

    def download(self, file: FileRef, out: IO[bytes]) -> None:
        """Verified, and not kept."""
        digest = hashlib.sha256()
        response = self._transport.open("GET", path("files", file["id"]))
        try:
            for chunk in response.stream(limits.MIB):
                digest.update(chunk)
                out.write(chunk)
        except HTTPError as error:
            raise Unavailable(f"the download of file {file['id']} broke off: {error}") from None
        finally:
            response.close()
        if digest.hexdigest() != file["sha256"]:
            # Not `Invalid`, which would blame the file's author for what happened on its way here.
            raise CallboardError(
                f"file {file['id']} is corrupt: its SHA-256 is {digest.hexdigest()}, "
                f"not {file['sha256']}"
            )


def _hash(file: FileRef) -> str:
    if not _SHA256.fullmatch(sha256 := file["sha256"]):
        raise Invalid(f"{quoted(sha256)} is not a SHA-256")
    return sha256


def _sound_seal(entry: Path) -> Seal | None:
    seal = Seal.read(entry)
    if seal and not seal.is_intact():
        _log.warning("cache.damaged", extra={"entry": entry})
        return None
    return seal


def _fill(entry: Path, fill: Callable[[Path], None]) -> Seal:
    """An entry appears whole or not at all."""
    partial = entry.with_suffix(".partial")
    for stale in (partial, entry):
        shutil.rmtree(stale, ignore_errors=True)
    partial.mkdir()
    try:
        fill(partial / "content")
        size = sum(file.stat().st_size for file in archives.files_in(partial).values())
        (partial / "size").write_text(str(max(size, 4 * limits.KIB)))
        partial.rename(entry)
        return Seal.make(entry)  # with none, it is filled again
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _size(entry: Path) -> int:
    """0 for one that was never filled."""
    try:
        return int((entry / "size").read_text())
    except (FileNotFoundError, ValueError):
        return 0


def _remove_unless_pinned(pin: Path) -> bool:
    with suppress(BlockingIOError), _locked(pin, fcntl.LOCK_EX | fcntl.LOCK_NB):
        _remove(pin.with_suffix(""))
        return True
    return False


def _remove(entry: Path) -> None:
    partial = entry.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    with suppress(FileNotFoundError):
        entry.rename(partial)
    shutil.rmtree(partial, ignore_errors=True)
    entry.with_suffix(".fill").unlink(missing_ok=True)
    entry.with_suffix(".pin").unlink()


@contextmanager
def _locked(lock: Path, how: int) -> Iterator[None]:
    while True:
        with lock.open("a") as held:
            fcntl.flock(held, how)
            if os.fstat(held.fileno()).st_nlink:  # else it was evicted while we waited
                yield
                return
