"""The files and folders that a student names, as one upload."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from callboard.common import archives
from callboard.common.errors import Invalid
from callboard.formats.submissions import downloads, packing

# Tools make these, and they are often larger than any submission may be.
_NOT_THEIR_WORK = (".venv", "venv", "node_modules")


@contextmanager
def as_upload(named: Sequence[Path]) -> Iterator[tuple[str, IO[bytes]]]:
    """One file as it is, or else a zip, with its name."""
    files = _gathered([Path(os.path.abspath(path)) for path in named])  # noqa: PTH100 (keeps links)
    if not files:
        raise Invalid("there are no files to hand in")
    packing.check_size([path.stat().st_size for path in files.values()])
    if len(named) == 1 and not named[0].is_dir():
        ((name, path),) = files.items()
        with path.open("rb") as content:
            yield name, content
        return
    with tempfile.TemporaryFile() as zipped:
        archives.zip_files(files, zipped)
        zipped.seek(0)
        yield "submission.zip", zipped


def _gathered(paths: list[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    base = _base(paths)
    for path in paths:
        found = downloads.own_files(path, _NOT_THEIR_WORK).values() if path.is_dir() else [path]
        files |= {archives.name_of(file.relative_to(base).as_posix()): file for file in found}
    return files


def _base(paths: list[Path]) -> Path:
    """Names keep their folders from the present one down, since `src/main.c` may be asked for."""
    if all(path.is_relative_to(Path.cwd()) for path in paths):
        return Path.cwd()
    return Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
