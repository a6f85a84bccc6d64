"""One submission as the zip that is stored, hashed and graded."""

import hashlib
import json
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO, NamedTuple

from callboard.common import archives, limits
from callboard.common.archives import Archive
from callboard.common.errors import TooLarge
from callboard.common.ids import digest
from callboard.formats.submissions.handins import Handin
from callboard.formats.submissions.records import BOUNDS
from callboard.formats.submissions.tidying import Files, Tidier, without_copy_number


class Written(NamedTuple):
    notes: list[str]  # on what was changed
    original: str  # a hash of the files before that


def usual_names(handins: Iterable[Handin]) -> set[str]:
    """What the class calls its files, where the LMS may have numbered someone's second upload."""
    names = {name for handin in handins if handin.lms for name in handin.files}
    return {name for name in names if name == without_copy_number(name)}


def write_zip(
    download: Archive,
    handin: Handin,
    out: IO[bytes],
    expected: Collection[str] = (),
    usual: Collection[str] = (),
) -> Written:
    """A refusal concerns this hand-in alone."""
    check_size([download.files[stored].size for stored in handin.files.values()])
    with tempfile.TemporaryDirectory(prefix="callboard-") as scratch:
        files = _copied(download, handin, Path(scratch))
        original = _digest(files)
        tidier = Tidier(expected, usual, Path(scratch))
        if not handin.is_tidy:
            files = tidier.tidy(files)
        check_size([path.stat().st_size for path in files.values()])
        archives.zip_files(files, out)
    with archives.open_archive(out, BOUNDS, "the submission"):  # as a worker will open it
        out.seek(0)
    return Written(tidier.notes, original)


def _digest(files: Files) -> str:
    hashes = {}
    for name, path in files.items():
        with path.open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(json.dumps(hashes, sort_keys=True))[:32]


def _copied(download: Archive, handin: Handin, scratch: Path) -> Files:
    files = {}
    for number, (name, stored) in enumerate(handin.files.items()):
        files[name] = path = scratch / str(number)
        with path.open("wb") as copy:
            copy.writelines(download.chunks(stored))
        path.chmod(0o700 if download.files[stored].executable else 0o600)
    return files


def check_size(sizes: list[int]) -> None:
    if len(sizes) > BOUNDS.max_entries:
        raise TooLarge(f"the submission has more than the limit of {BOUNDS.max_entries} files")
    if sum(sizes) > BOUNDS.max_bytes:
        limit = limits.spell_bytes(BOUNDS.max_bytes)
        raise TooLarge(f"the submission is over the limit of {limit}")
