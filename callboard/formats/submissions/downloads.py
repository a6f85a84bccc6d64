"""Opening a folder or an archive of submissions, without unpacking it."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from callboard.common import archives, limits
from callboard.common.archives import Archive, Bounds, Entry
from callboard.common.errors import Invalid
from callboard.formats.submissions.layouts import ARCHIVE_SUFFIX
from callboard.formats.submissions.records import BOUNDS

_DOWNLOAD = Bounds(limits.DOWNLOAD_BYTES, limits.DOWNLOAD_FILES, skip_links=True)
_NEVER_GRADED = (".git", "__pycache__")


@contextmanager
def open_download(source: Path | IO[bytes], what: str) -> Iterator[Archive]:
    if isinstance(source, Path) and source.is_dir():
        yield Archive(what, [entry for top in source.iterdir() for entry in _entries(top)])
    elif archives.is_zip(source, what):
        with archives.open_archive(source, _DOWNLOAD, what) as archive:
            yield archive
    else:  # a compressed tar would be read from its start again for each student
        with tempfile.TemporaryDirectory(prefix="callboard-") as scratch:
            archives.unpack(source, Path(scratch), _DOWNLOAD, what)
            with open_download(Path(scratch), what) as unpacked:
                yield unpacked


@contextmanager
def open_uploads(uploads: Mapping[str, IO[bytes]]) -> Iterator[Archive]:
    """One student's files, by the names that their browser gave."""
    what = "the submission"
    with tempfile.TemporaryDirectory(prefix="callboard-") as scratch:
        saved = _saved(uploads, Path(scratch), what)
        entries = [_file_entry(name, path) for name, path in saved.items()]
        if not any(entry.size for entry in entries):
            raise Invalid(f"{what} is empty: check that you have saved your work")
        archives.check_tree(entries, BOUNDS, what)
        yield Archive(what, entries)


@contextmanager
def as_one_archive(uploads: Mapping[str, IO[bytes]], what: str) -> Iterator[IO[bytes]]:
    """What a browser sent: an archive as it is, and loose files as a zip."""
    if not uploads:
        raise Invalid(f"choose a file as {what}")
    if len(uploads) == 1 and ARCHIVE_SUFFIX.search(name := next(iter(uploads))):
        yield uploads[name]
        return
    with (
        tempfile.TemporaryDirectory(prefix="callboard-") as scratch,
        tempfile.TemporaryFile() as zipped,
    ):
        archives.zip_files(_saved(uploads, Path(scratch), what), zipped)
        zipped.seek(0)
        yield zipped


def _saved(uploads: Mapping[str, IO[bytes]], folder: Path, what: str) -> dict[str, Path]:
    saved = {}
    for number, (given, content) in enumerate(uploads.items()):
        with (path := folder / str(number)).open("wb") as copy:
            shutil.copyfileobj(content, copy)
        if name := archives.checked_name(given, what):
            saved[name] = path
    return saved


@contextmanager
def as_one_file(source: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """A file as it is, or a folder as a zip, with its name."""
    with tempfile.TemporaryFile() if source.is_dir() else source.open("rb") as content:
        if source.is_dir():
            archives.zip_files(own_files(source), content)
            content.seek(0)
        yield "submission.zip" if source.is_dir() else archives.name_of(source.name), content


def own_files(folder: Path, skip: Iterable[str] = ()) -> dict[str, Path]:
    """A student's files. Their links may not fetch a classmate's work, or the grader's files."""
    return {
        name: path
        for name, path in archives.files_in(folder, (*_NEVER_GRADED, *skip)).items()
        if not path.is_symlink() or path.resolve().is_relative_to(path.parent.resolve())
    }


def _entries(top: Path) -> Iterator[Entry]:
    name = archives.name_of(top.name)
    if top.is_file():
        yield _file_entry(name, top)
    elif top.is_dir() and name != "__MACOSX":
        yield Entry(name, 0, is_folder=True, executable=False, open=lambda: None)
        for inner, path in own_files(top).items():
            yield _file_entry(f"{name}/{inner}", path)


def _file_entry(name: str, path: Path) -> Entry:
    status = path.stat()
    return Entry(name, status.st_size, False, bool(status.st_mode & 0o100), lambda: path.open("rb"))
