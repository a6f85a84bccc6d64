"""An upload that has arrived whole, in a temporary file that an offloaded rule can read."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.formparser import MultiPartParser

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge
from callboard.store import files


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
        with self.path.open("rb") as body, ExitStack() as stack:
            yield {filename: body} if self.boundary is None else _form(body, self.boundary, stack)


def _form(body: IO[bytes], boundary: str, stack: ExitStack) -> dict[str, IO[bytes]]:
    def new_part(*_: object, **__: object) -> IO[bytes]:
        return stack.enter_context(SpooledTemporaryFile(limits.MIB))

    parser = MultiPartParser(new_part, max_form_parts=limits.SUBMISSION_FILES + limits.FORM_FIELDS)
    try:
        _, found = parser.parse(body, boundary.encode(), None)
    except RequestEntityTooLarge:
        most = limits.SUBMISSION_FILES
        raise TooLarge(f"the submission has more than the limit of {most} files") from None
    except ValueError:
        raise Invalid("the form is malformed, or is cut short") from None
    named = [(part.filename, part.stream) for _, part in found.items(multi=True) if part.filename]
    if len(uploads := dict(named)) < len(named):
        raise Invalid("two of the files have the same name")
    return uploads
