"""An autograder's zip as a folder whose scripts run, even if it was saved or zipped on Windows.

A script may also be a test's data, so it is changed only where the whole autograder shows the harm.
"""

import stat
from codecs import BOM_UTF8
from pathlib import Path
from typing import IO

from callboard.common import archives, limits
from callboard.formats.autograders.manifest import MANIFEST
from callboard.formats.autograders.spec import (
    AUTOLAB_MAKEFILE,
    BOUNDS,
    GRADESCOPE_ENTRY,
    GRADESCOPE_SETUP,
)

_NEVER_DATA = (GRADESCOPE_ENTRY, GRADESCOPE_SETUP, AUTOLAB_MAKEFILE, MANIFEST)


def unpack_bundle(bundle: IO[bytes], folder: Path) -> None:
    archives.unpack(bundle, folder, BOUNDS)
    files = archives.files_in(folder).values()
    lost_modes = not any(path.stat().st_mode & stat.S_IXUSR for path in files)
    from_windows = any(_starts_as_on_windows(path) for path in files if path.name in _NEVER_DATA)
    for path in filter(_is_script, files):
        is_entry = path.name == GRADESCOPE_ENTRY
        if is_entry or lost_modes:
            path.chmod(0o755)
        if is_entry or (from_windows and _starts_as_on_windows(path)):
            _mend(path)


def _is_script(path: Path) -> bool:
    if path.name == GRADESCOPE_ENTRY or path.suffix in (".sh", ".bash"):
        return True
    return _first_line(path).removeprefix(BOM_UTF8).startswith(b"#!")


def _starts_as_on_windows(path: Path) -> bool:
    line = _first_line(path)
    return line.startswith(BOM_UTF8) or line.endswith(b"\r\n")


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(limits.KIB)


def _mend(path: Path) -> None:
    if path.stat().st_size <= limits.CONFIG_BYTES:
        script = path.read_bytes()
        if b"\0" not in script:  # else it carries an archive
            path.write_bytes(script.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n"))
