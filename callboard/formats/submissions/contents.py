"""What is in a submission's zip: for its receipt, and for the warning about missing files."""

import hashlib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import IO, TypedDict

from callboard.common import archives, limits
from callboard.common.archives import Archive
from callboard.formats.submissions.records import BOUNDS


class ListedFile(TypedDict):
    name: str
    size: int  # in bytes
    sha256: str


class Contents(TypedDict):
    files: list[ListedFile]  # the shallowest first, up to `RECEIPT_FILES`
    more_files: int


def of(zipped: IO[bytes], expected: Iterable[str]) -> tuple[Contents, list[str]]:
    """With those of `expected` that it lacks. It leaves the zip at its start."""
    with archives.open_archive(zipped, BOUNDS, "the submission") as archive:
        names = sorted(archive.files, key=lambda name: (name.count("/"), name))
        listed = [_listed(archive, name) for name in names[: limits.RECEIPT_FILES]]
    zipped.seek(0)
    return {"files": listed, "more_files": len(names) - len(listed)}, _lacking(names, expected)


def _listed(archive: Archive, name: str) -> ListedFile:
    digest = hashlib.sha256()
    for chunk in archive.chunks(name):
        digest.update(chunk)
    return {"name": name, "size": archive.files[name].size, "sha256": digest.hexdigest()}


def _lacking(names: list[str], expected: Iterable[str]) -> list[str]:
    """An autograder may ask for a folder."""
    paths = set(map(PurePosixPath, names))
    present = paths.union(*(path.parents for path in paths))
    return [name for name in expected if PurePosixPath(name) not in present]
