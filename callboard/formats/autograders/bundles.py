"""An autograder's folder or archive, as the zip that is stored and hashed."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from callboard.common import archives
from callboard.common.errors import Invalid, TooLarge
from callboard.formats.autograders import prairielearn
from callboard.formats.autograders.recognition import recognise
from callboard.formats.autograders.spec import BOUNDS, Autograder, Overrides

# With what macOS leaves about, and the links to nowhere that Emacs uses as locks.
_NOT_PART_OF_IT = re.compile(r"\.git|\.venv|__pycache__|__MACOSX|\.DS_Store|\.[_#].*")


def write_bundle(source: Path, out: IO[bytes]) -> None:
    if source.is_dir():
        archives.zip_files(_files(source), out)
    else:
        with source.open("rb") as archive:
            shutil.copyfileobj(archive, out)
    out.seek(0)


def _files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name, path in {**prairielearn.shared_by_course(folder), "": folder}.items():
        for count, (inner, file) in enumerate(_walk(name, path, ()), 1):
            if count > BOUNDS.max_entries:
                raise TooLarge(f"{path} holds more than the limit of {BOUNDS.max_entries} files")
            if file.is_file():
                files[inner] = file
    return files


def _walk(name: str, path: Path, above: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
    """A link counts as what it leads to, since only this machine has that."""
    if not path.exists():
        raise Invalid(f"{path} is a link to {path.readlink()}, which does not exist")
    yield name, path
    if path.is_dir():
        real = path.resolve()
        if any(folder.is_relative_to(real) for folder in above):
            raise Invalid(f"{path} is a link to a folder that holds it")
        for child in sorted(path.iterdir()):
            if not _NOT_PART_OF_IT.fullmatch(child.name):
                inner = f"{name}/{archives.name_of(child.name)}".lstrip("/")
                yield from _walk(inner, child, (*above, real))


def read_bundle(bundle: IO[bytes], what: str, overrides: Overrides) -> Autograder:
    with archives.open_archive(bundle, BOUNDS, what) as archive:
        for name in archive.files:  # damage is found now, not by every job
            for _ in archive.chunks(name):
                pass
        return recognise(archive, overrides)
