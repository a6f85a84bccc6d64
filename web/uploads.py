"""An upload that has arrived whole, in a temporary file that an offloaded rule can read."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from werkzeug.datastructures import FileStorage, MultiDict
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
        if self.boundary is None:
            with self.path.open("rb") as body:
                yield {filename: body}
        else:
            with self.parts() as parts:
                yield by_name(part for _, part in parts.items(multi=True))

    @contextmanager
    def parts(self) -> Iterator[MultiDict[str, FileStorage]]:
        """A form's files, by the field that they were chosen in."""
        with ExitStack() as stack:
            yield self._parsed(lambda: stack.enter_context(SpooledTemporaryFile(limits.MIB)))[1]

    def fields(self) -> dict[str, str]:
        """A form's other fields. Its files are passed over."""
        with Path(os.devnull).open("w+b") as nowhere:
            return self._parsed(lambda: nowhere)[0].to_dict()

    def _parsed(
        self, new_part: Callable[[], IO[bytes]]
    ) -> tuple[MultiDict[str, str], MultiDict[str, FileStorage]]:
        most = limits.SUBMISSION_FILES
        parser = MultiPartParser(
            lambda *_, **__: new_part(),
            max_form_memory_size=limits.FORM_FIELD_BYTES,
            max_form_parts=most + limits.FORM_FIELDS,
        )
        try:
            with self.path.open("rb") as body:
                return parser.parse(body, (self.boundary or "").encode(), None)
        except RequestEntityTooLarge:
            field = limits.spell_bytes(limits.FORM_FIELD_BYTES)
            raise TooLarge(
                f"the form has more than the limit of {most} files, or a field of over {field}"
            ) from None
        except ValueError:
            raise Invalid("the form is malformed, or is cut short") from None


def by_name(parts: Iterable[FileStorage]) -> dict[str, IO[bytes]]:
    """Without the nameless part that a browser sends for a field where nothing was chosen."""
    named = [(part.filename, part.stream) for part in parts if part.filename]
    if len(uploads := dict(named)) < len(named):
        raise Invalid("two of the files have the same name")
    return uploads
