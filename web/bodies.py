"""Reading request bodies, within stated limits."""

import contextlib
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from flask import Response, g, request
from werkzeug.exceptions import ClientDisconnected

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import quoted
from web.context import now
from web.uploads import Upload

SMALL_BYTES = 64 * limits.KIB  # under every route's limit
_PIECE_BYTES = 64 * limits.KIB
_BODY = "the request body"
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def read_body() -> bytes:
    """The whole body. A route that takes more than the default sets `max_content_length`."""
    length = request.content_length
    if length is not None and length <= SMALL_BYTES:
        return read_small(request.input_stream, length)
    return b"".join(body_chunks(_limit()))


def read_small(stream: IO[bytes], length: int) -> bytes:
    """Not through `request.stream`, whose buffers cost more than parsing such a body does."""
    try:
        body = stream.read(length)
    except OSError:
        raise ClientDisconnected from None
    if len(body) < length:
        raise ClientDisconnected
    return body


def note_arrival() -> None:
    if request.method != "GET":
        g.arrived_at = now()


@contextlib.contextmanager
def received(limit: int) -> Iterator[Upload]:
    """The body in a temporary file, stamped at its last byte and before any work on it.

    The time that it lay unread, while we looked up its sender, is not the sender's.
    """
    began = now()
    unread = began - g.get("arrived_at", began)
    is_form = request.mimetype == "multipart/form-data"
    boundary = request.mimetype_params.get("boundary", "") if is_form else None
    with tempfile.NamedTemporaryFile(prefix="callboard-") as file:
        file.writelines(body_chunks(limit, "the upload"))
        file.flush()
        yield Upload(Path(file.name), now() - unread, boundary)


def has_stalled(error: BaseException) -> bool:
    """Whether the client sent nothing for `BODY_PAUSE_SECONDS`, which `web.process` enforces."""
    return isinstance(error, ClientDisconnected) and isinstance(error.__context__, TimeoutError)


def _limit() -> int:
    return request.max_content_length or limits.JSON_BODY_BYTES


def discard_unread_after(response: Response) -> None:
    """Most clients send their whole body before they read a refusal, and gunicorn would throw it
    away a KiB at a time, copying its buffer for each."""
    stream = request.input_stream

    def discard() -> None:
        with contextlib.suppress(OSError):  # gunicorn closes a connection whose read failed
            while stream.read(limits.MIB):
                _let_others_run()

    if "gunicorn.socket" in request.environ and (request.content_length or 0) > SMALL_BYTES:
        response.call_on_close(discard)


def read_inflated() -> bytes:
    """As `read_body`, for the protocols whose clients may compress what they send."""
    return b"".join(inflated_chunks(_limit()))


def inflated_chunks(limit: int) -> Iterator[bytes]:
    """The body a piece at a time, with `limit` applied to what it inflates to."""
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise Invalid(f"the Content-Encoding {quoted(encoding)} is not one of gzip and deflate")
    chunks = body_chunks(limit)
    try:
        yield from chunks if encoding == "identity" else _within(limit, _inflated(chunks), _BODY)
    except zlib.error as error:
        raise Invalid(f"the body is not valid {encoding}: {error}") from None


def body_chunks(limit: int, what: str = _BODY) -> Iterator[bytes]:
    """The body a piece at a time. One that breaks off raises, and is not taken for a whole."""
    if (request.content_length or 0) > limit:
        raise _too_large(what, limit)
    request.max_content_length = limit + 1  # a chunked body is cut there, with no error
    return _within(limit, _pieces(), what)


def _pieces() -> Iterator[bytes]:
    size = 0
    while piece := request.stream.read(_PIECE_BYTES):
        size += len(piece)
        yield piece
    if size < (request.content_length or 0):
        raise ClientDisconnected


def _within(limit: int, chunks: Iterator[bytes], what: str) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise _too_large(what, limit)
        yield chunk
        if size // limits.MIB > (size - len(chunk)) // limits.MIB:
            _let_others_run()


def _let_others_run() -> None:
    """gevent switches only when a read must wait, and with a fast client none does."""
    time.sleep(0.0001)


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    is_empty = True
    for chunk in chunks:
        is_empty = False
        while chunk:
            if inflater.eof:  # gzip may have several members
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            yield inflater.decompress(chunk, _PIECE_BYTES)
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    yield inflater.flush()
    if not (inflater.eof or is_empty):
        raise zlib.error("it is cut short")


def _too_large(what: str, limit: int) -> TooLarge:
    return TooLarge(f"{what} is over the limit of {limits.spell_bytes(limit)}")
