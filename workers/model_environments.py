"""A Python model's `requirements.txt`, installed by the builder that autograders use."""

import hashlib
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from callboard.common.decoding import decode
from callboard.formats.autograders.spec import REQUIREMENTS
from workers.autograding.environments import Environments

# An included file, a folder of wheels, or a package by its path.
_NAMES_A_FILE = re.compile(
    r"^\s*(\.|-[rcef]|--(requirement|constraint|editable|find-links))"
    r"|file:|^[^@#\s]*(/|\.whl|\.zip|\.tar)",
    re.MULTILINE,
)


class ModelEnvironments:
    def __init__(self, builder: Callable[[], Environments]) -> None:
        """`builder` is called late: a worker that only serves needs no sandbox until then."""
        self._builder = builder

    @contextmanager
    def python_for(self, folder: Path, zip_sha256: str) -> Iterator[Path]:
        """The interpreter for the model in `folder`. Raises `NotInstalled`.

        Versions with the same requirements share one, unless those name files of the model's.
        """
        text = decode((folder / REQUIREMENTS).read_bytes(), REQUIREMENTS)
        # An install that outlasts its replica goes on, and the next replica finds it done.
        never = threading.Event()
        with tempfile.TemporaryDirectory(prefix="callboard-requirements-") as empty:
            if _NAMES_A_FILE.search(text):
                key, source = zip_sha256, folder
            else:
                key, source = hashlib.sha256(text.encode()).hexdigest(), Path(empty)
            with self._builder().get(key, source, never, [text]) as environment:
                yield environment / "bin" / "python"
