"""An autograder's folder or archive, as the zip that is stored and hashed."""

import shutil
from pathlib import Path
from typing import IO

from callboard.common import archives
from callboard.formats.autograders.recognition import recognise
from callboard.formats.autograders.spec import BOUNDS, Autograder, Overrides

_NOT_PART_OF_IT = (".git", ".venv", "__pycache__")


def write_bundle(source: Path, out: IO[bytes]) -> None:
    if source.is_dir():
        archives.zip_folder(source, out, skip=_NOT_PART_OF_IT)
    else:
        with source.open("rb") as archive:
            shutil.copyfileobj(archive, out)
    out.seek(0)


def read_bundle(bundle: IO[bytes], what: str, overrides: Overrides) -> Autograder:
    with archives.open_archive(bundle, BOUNDS, what) as archive:
        for name in archive.files:  # damage is found now, not by every job
            for _ in archive.chunks(name):
                pass
        return recognise(archive, overrides)
