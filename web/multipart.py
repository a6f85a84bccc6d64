"""Reading a form with files, in little memory and with one open file however many it has."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any, cast

from werkzeug.datastructures import FileStorage, MultiDict
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.sansio.multipart import Data, Epilogue, Field, File, MultipartDecoder, NeedData

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge

_PIECE_BYTES = 64 * limits.KIB


@dataclass
class Form:
    fields: MultiDict[str, str] = field(default_factory=MultiDict)
    files: MultiDict[str, FileStorage] = field(default_factory=MultiDict)


class _Part(io.RawIOBase):
    """One file's stretch of the file that holds them all."""

    def __init__(self, whole: IO[bytes], start: int, end: int) -> None:
        self._whole, self._start, self._size, self._at = whole, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        self._whole.seek(self._start + self._at)
        data = self._whole.read(max(0, min(len(buffer), self._size - self._at)))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def read_form(body: IO[bytes], boundary: str, scratch: IO[bytes]) -> Form:
    """Its files' contents go to `scratch`, and can be read for as long as that is open."""
    form, text, start, end = Form(), bytearray(), 0, 0
    for part, piece in _within_limits(_events(body, boundary)):
        if isinstance(part, File):
            end += scratch.write(piece.data)
            if not piece.more_data:
                content, start = cast(IO[bytes], _Part(scratch, start, end)), end
                form.files.add(part.name or "", FileStorage(content, part.filename))
        else:
            text += piece.data
            if not piece.more_data:
                form.fields.add(part.name or "", text.decode(errors="replace"))
                text.clear()
    return form


def _within_limits(events: Iterator[object]) -> Iterator[tuple[Field | File, Data]]:
    """Each piece of data, with the part that it belongs to."""
    files = fields = text = 0
    for event in events:
        if isinstance(event, Field | File):
            part = event
            has_name = isinstance(part, File) and bool(part.filename)
            files, fields = files + has_name, fields + (not has_name)
            text += len(part.headers["Content-Disposition"])
        elif isinstance(event, Data):
            text += len(event.data) if isinstance(part, Field) else 0
            _check(files, fields, text)
            yield part, event


def _check(files: int, fields: int, text: int) -> None:
    if files > limits.SUBMISSION_FILES:
        raise TooLarge(f"the form has more than the limit of {limits.SUBMISSION_FILES} files")
    if fields > limits.FORM_FIELDS:
        raise TooLarge(f"the form has more than the limit of {limits.FORM_FIELDS} other fields")
    if text > limits.FORM_TEXT_BYTES:
        limit = limits.spell_bytes(limits.FORM_TEXT_BYTES)
        raise TooLarge(f"the form's fields and names are over the limit of {limit}")


def _events(body: IO[bytes], boundary: str) -> Iterator[object]:
    decoder = MultipartDecoder(boundary.encode(), max_form_memory_size=limits.MIB)
    try:
        while not isinstance(event := decoder.next_event(), Epilogue):
            if isinstance(event, NeedData):
                decoder.receive_data(body.read(_PIECE_BYTES) or None)
            else:
                yield event
    except (ValueError, RequestEntityTooLarge):  # the latter if a part's headers have no end
        raise Invalid("the form is malformed, or is cut short") from None
