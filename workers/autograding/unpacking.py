"""An autograder's zip as a folder whose scripts run, wherever they were saved."""

from codecs import BOM_UTF8
from pathlib import Path
from typing import IO

from callboard import archives, limits
from callboard.autograders.spec import BOUNDS, GRADESCOPE_ENTRY


def unpack_bundle(bundle: IO[bytes], folder: Path) -> None:
    archives.unpack(bundle, folder, BOUNDS)
    for path in filter(_is_script, archives.files_in(folder).values()):
        # Saved and zipped on Windows, it has lost its mode and gained carriage returns.
        path.chmod(0o755)
        if path.stat().st_size <= limits.CONFIG_BYTES:
            path.write_bytes(_with_unix_line_ends(path.read_bytes()))


def _is_script(path: Path) -> bool:
    if path.name == GRADESCOPE_ENTRY or path.suffix in (".sh", ".bash"):
        return True
    with path.open("rb") as file:
        return file.read(len(BOM_UTF8) + 2).removeprefix(BOM_UTF8).startswith(b"#!")


def _with_unix_line_ends(script: bytes) -> bytes:
    """The first line decides: further down, a script may carry an archive or a test's data."""
    script = script.removeprefix(BOM_UTF8)
    is_from_windows = script.partition(b"\n")[0].endswith(b"\r") and b"\0" not in script
    return script.replace(b"\r\n", b"\n") if is_from_windows else script
