"""Reading zip and tar files that anyone may have made, and writing zips that repeat exactly."""

import functools
import lzma
import os
import re
import shutil
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from callboard.common import limits, tars, zips
from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import quoted

_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    IndexError,
    NotImplementedError,
    OSError,
    OverflowError,
    RecursionError,
    ValueError,
)
_LITTER = re.compile(r"(^|/)(__MACOSX(/|$)|\.DS_Store$|\._[^/]*$)")
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_UNICODE_PATH_FIELD = 0x7075
_PART_BYTES = 255  # of one folder's or file's name, on Linux
_PATH_FOLDERS = limits.ARCHIVE_PATH_BYTES // 2  # the most that one path can name


@dataclass(frozen=True)
class Bounds:
    """The most that an archive may unpack to."""

    max_bytes: int
    max_entries: int
    skip_links: bool = False  # instead of refusing: students zip their virtual environments


@dataclass(frozen=True)
class Entry:
    """A file or folder. `name` is relative, joined by `/`, and stays inside the archive."""

    name: str
    size: int
    is_folder: bool
    executable: bool
    open: Callable[[], IO[bytes] | None]
    is_plain: bool = True  # neither a link nor a device


class Archive:
    """A zip or tar whose names and sizes have passed the checks."""

    def __init__(self, what: str, entries: list[Entry]) -> None:
        self.what = what
        # Of a repeated name the last counts, in its own place: a compressed tar can't go back.
        last = {entry.name: entry for entry in entries if not entry.is_folder}
        self.files = {it.name: it for it in entries if last.get(it.name) is it}
        self.folders = [entry.name for entry in entries if entry.is_folder]

    def chunks(self, name: str) -> Iterator[bytes]:
        """A file's bytes. Neither format yields more than the size that it declared."""
        with _damage_named(self.what):
            source = self.files[name].open()
            assert source is not None
            with source:
                yield from iter(lambda: source.read(limits.MIB), b"")

    def read(self, name: str, max_bytes: int) -> bytes:
        if self.files[name].size > max_bytes:
            raise TooLarge(
                f"{quoted(name)} in {self.what} is over the limit of "
                f"{limits.spell_bytes(max_bytes)}"
            )
        return b"".join(self.chunks(name))

    def unpack(self, destination: Path) -> None:
        """Write everything into a folder that holds no links."""
        destination.mkdir(parents=True, exist_ok=True)
        for folder in self.folders:
            (destination / folder).mkdir(parents=True, exist_ok=True)
        for name, entry in self.files.items():
            target = destination / name
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as out:
                out.writelines(self.chunks(name))
            target.chmod(0o755 if entry.executable else 0o644)
        for folder, _, _ in os.walk(destination):  # whatever the umask: a job is another user
            Path(folder).chmod(0o755)


@contextmanager
def open_archive(
    source: Path | IO[bytes], bounds: Bounds, what: str = "the archive"
) -> Iterator[Archive]:
    """A zip, or a tar with any compression, told apart by content. `what` names it in errors.

    macOS's litter (`__MACOSX`, `.DS_Store`, `._*`) is left out.
    """
    with ExitStack() as stack:
        file = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
        with _damage_named(what):
            entries = _bounded(_entries(file, stack, bounds, what), bounds, what)
        check_tree(entries, bounds, what)
        yield Archive(what, entries)


def unpack(
    source: Path | IO[bytes], destination: Path, bounds: Bounds, what: str = "the archive"
) -> None:
    with open_archive(source, bounds, what) as archive:
        archive.unpack(destination)


@contextmanager
def _damage_named(what: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise Invalid(f"{what} is corrupt: {' '.join(str(error).split())}") from None


def _entries(file: IO[bytes], stack: ExitStack, bounds: Bounds, what: str) -> Iterator[Entry]:
    # A tar is tried first: one that ends with a zip inside it also passes for a zip.
    if tar := tars.open_tar(file):
        return _tar_entries(stack.enter_context(tar), what)
    if is_zip(file, what):
        # `ZipFile` would list them all first.
        _check_count(zips.count_entries(file, bounds.max_entries), bounds, what)
        size = file.seek(0, os.SEEK_END)
        return _zip_entries(stack.enter_context(zipfile.ZipFile(file)), size, what)
    raise Invalid(f"{what} is not a zip or tar file, or is cut short")


def is_zip(source: Path | IO[bytes], what: str) -> bool:
    with _damage_named(what):
        return zipfile.is_zipfile(source)


def _check_count(count: int, bounds: Bounds, what: str) -> None:
    if count > bounds.max_entries:
        raise TooLarge(f"{what} holds more than the limit of {bounds.max_entries} files")


def _tar_entries(tar: tars.Tar, what: str) -> Iterator[Entry]:
    for member in tar.checked_members():
        name = checked_name(_decoded(member.name.encode("utf-8", "surrogateescape")), what)
        is_plain = member.isfile() or member.isdir()
        opener = functools.partial(tar.extractfile, member)
        yield Entry(name, member.size, member.isdir(), bool(member.mode & 0o100), opener, is_plain)


def _zip_entries(zipped: zipfile.ZipFile, size: int, what: str) -> Iterator[Entry]:
    if sum(info.compress_size for info in zipped.infolist()) > size:
        raise Invalid(f"{what} is corrupt: its files overlap")
    for info in zipped.infolist():
        given = _zip_name(info)
        name, mode = checked_name(given, what), info.external_attr >> 16
        # `zip` marks what it read from a pipe as a FIFO.
        is_plain = stat.S_IFMT(mode) in (0, stat.S_IFREG, stat.S_IFDIR, stat.S_IFIFO)
        if info.flag_bits & _ENCRYPTED:
            raise Invalid(f"{what} is locked with a password")
        opener = functools.partial(zips.open_member, zipped, info)
        is_folder = given.endswith(("/", "\\"))
        yield Entry(name, info.file_size, is_folder, bool(mode & 0o100), opener, is_plain)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 without saying so, or put it in a field beside a legacy name."""
    if info.flag_bits & _UTF8_NAME:
        return info.filename
    extra = memoryview(info.extra)
    while len(extra) >= 4:
        kind, length = struct.unpack("<HH", extra[:4])
        if kind == _UNICODE_PATH_FIELD and length > 5:
            return _decoded(bytes(extra[9 : 4 + length]))
        extra = extra[4 + length :]
    return _decoded(info.orig_filename.encode("cp437"))


def _decoded(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("cp437")


def checked_name(name: str, what: str) -> str:
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    if ".." in parts or (parts and re.match(r"[/\\]|[A-Za-z]:[/\\]", name)):
        raise Invalid(f"{quoted(name)} in {what} escapes its folder")
    longest = max((len(part.encode()) for part in parts), default=0)
    if "\0" in name or longest > _PART_BYTES or len(name.encode()) > limits.ARCHIVE_PATH_BYTES:
        raise Invalid(f"{quoted(name)} in {what} is too long for a file's name, or holds NUL")
    return "/".join(parts)


def _bounded(entries: Iterable[Entry], bounds: Bounds, what: str) -> list[Entry]:
    kept, size = [], 0
    for count, entry in enumerate(entries, 1):
        size += entry.size
        _check_count(count, bounds, what)
        if size > bounds.max_bytes:
            limit = limits.spell_bytes(bounds.max_bytes)
            raise TooLarge(f"{what} unpacks to more than the limit of {limit}")
        if not entry.is_plain and not bounds.skip_links:
            raise Invalid(
                f"{quoted(entry.name)} in {what} is a link or a device; "
                "only files and folders may be"
            )
        if entry.name and entry.is_plain and not _LITTER.search(entry.name):
            kept.append(entry)
    return kept


def check_tree(entries: list[Entry], bounds: Bounds, what: str) -> None:
    """No name is both a file's and a folder's. Folders count even if they have no entry."""
    files = {entry.name for entry in entries if not entry.is_folder}
    checked = {""}
    for entry in entries:
        folder = entry.name if entry.is_folder else entry.name.rpartition("/")[0]
        while folder not in checked:
            if folder in files:
                raise Invalid(f"{quoted(folder)} in {what} is both a file and a folder")
            checked.add(folder)
            folder = folder.rpartition("/")[0]
        if len(checked) > bounds.max_entries + _PATH_FOLDERS:
            raise TooLarge(f"{what} holds more than the limit of {bounds.max_entries} folders")


def name_of(path: Path | str) -> str:
    """A name on this machine's disk as text, even if it is not UTF-8."""
    return _decoded(os.fsencode(path))


def files_in(folder: Path, skip: Iterable[str] = ()) -> dict[str, Path]:
    """A folder's files by relative name. A link to a file counts as that file.

    Files and folders whose name is in `skip` are left out, at any depth.
    """
    skipped, found = set(skip), {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in skipped]
        for path in (Path(parent, name) for name in names if name not in skipped):
            name = name_of(path.relative_to(folder))
            if path.is_file() and not _LITTER.search(name):
                found[name] = path
    return found


def zip_files(files: Mapping[str, Path], out: IO[bytes], *, compress: bool = True) -> None:
    """The same names, contents and exec bits give the same bytes, and so the same hash."""
    with zipfile.ZipFile(out, "w") as zipped:
        for name, path in sorted(files.items()):
            status = path.stat()
            info = zipfile.ZipInfo(name)
            info.file_size = status.st_size
            info.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
            info.external_attr = (stat.S_IFREG | (0o755 if status.st_mode & 0o100 else 0o644)) << 16
            with path.open("rb") as source, zipped.open(info, "w") as target:
                shutil.copyfileobj(source, target, limits.MIB)
