"""An upload that has arrived whole, in a temporary file that an offloaded rule can read."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from werkzeug.datastructures import FileStorage, MultiDict

from callboard.common.errors import Invalid
from callboard.store import files
from web.multipart import Form, read_form


@dataclass(frozen=True)
class Upload:
    path: Path
    received_at: datetime  # when its last byte came
    boundary: str | None  # if it is a form

    def __iter__(self) -> Iterator[bytes]:
        with self.path.open("rb") as body:
            yield from files.chunks_of(body)

    @contextmanager
    def opened(self, filename: str) -> Iterator[dict[str, IO[bytes]]]:
        """A form's files by name. Any other body is one file, called `filename`."""
        if self.boundary is None:
            with self.path.open("rb") as body:
                yield {filename: body}
        else:
            with self.parts() as parts:
                yield by_name(part for _, part in parts.items(multi=True))

    @contextmanager
    def parts(self) -> Iterator[MultiDict[str, FileStorage]]:
        """A form's files, by the field that they were chosen in."""
        with TemporaryFile() as scratch:
            yield self._form(scratch).files

    def fields(self) -> dict[str, str]:
        """A form's other fields. Its files are passed over."""
        with Path(os.devnull).open("w+b") as nowhere:
            return self._form(nowhere).fields.to_dict()

    def _form(self, scratch: IO[bytes]) -> Form:
        with self.path.open("rb") as body:
            return read_form(body, self.boundary or "", scratch)


def by_name(parts: Iterable[FileStorage]) -> dict[str, IO[bytes]]:
    """Without the nameless part that a browser sends for a field where nothing was chosen."""
    named = [(part.filename, part.stream) for part in parts if part.filename]
    if len(uploads := dict(named)) < len(named):
        raise Invalid("two of the files have the same name")
    return uploads
