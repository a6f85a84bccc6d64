"""Reading request bodies, within stated limits."""

import contextlib
import socket
import zlib
from collections.abc import Iterator
from typing import IO

from flask import Response, request
from werkzeug.exceptions import ClientDisconnected

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge
from callboard.common.text import quoted

SMALL_BYTES = 64 * limits.KIB  # under every route's limit
_PIECE_BYTES = 64 * limits.KIB
_DISCARD_PAUSE_SECONDS = 30
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def read_body() -> bytes:
    """The whole body. A route that takes more than the default sets `max_content_length`."""
    length = request.content_length
    if length is not None and length <= SMALL_BYTES:
        return read_small(request.input_stream, length)
    return _whole(b"".join(_chunks(_limit())), length or 0)


def read_small(stream: IO[bytes], length: int) -> bytes:
    """Not through `request.stream`, whose buffers cost more than parsing such a body does."""
    try:
        return _whole(stream.read(length), length)
    except OSError:
        raise ClientDisconnected from None


def _whole(body: bytes, stated_length: int) -> bytes:
    if len(body) < stated_length:
        raise ClientDisconnected
    return body


def _limit() -> int:
    return request.max_content_length or limits.JSON_BODY_BYTES


def discard_unread_after(response: Response) -> None:
    """Most clients send their whole body before they read a refusal, and gunicorn would throw it
    away a KiB at a time, copying its buffer for each."""
    stream, connection = request.input_stream, request.environ.get("gunicorn.socket")

    def discard(connection: socket.socket) -> None:
        patience = connection.gettimeout()
        with contextlib.suppress(OSError):  # gunicorn closes a connection whose read failed
            connection.settimeout(_DISCARD_PAUSE_SECONDS)
            while stream.read(limits.MIB):
                pass
            connection.settimeout(patience)

    if connection and (request.content_length or 0) > SMALL_BYTES:
        response.call_on_close(lambda: discard(connection))


def read_inflated() -> bytes:
    """As `read_body`, for the protocols whose clients may compress what they send."""
    return b"".join(inflated_chunks(_limit()))


def inflated_chunks(limit: int) -> Iterator[bytes]:
    """The body a piece at a time, with `limit` applied to what it inflates to."""
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise Invalid(f"the Content-Encoding {quoted(encoding)} is not one of gzip and deflate")
    chunks = _chunks(limit)
    try:
        yield from chunks if encoding == "identity" else _within(limit, _inflated(chunks))
    except zlib.error as error:
        raise Invalid(f"the body is not valid {encoding}: {error}") from None


def _chunks(limit: int) -> Iterator[bytes]:
    if (request.content_length or 0) > limit:
        raise _too_large(limit)
    request.max_content_length = limit + 1  # a chunked body is cut there, with no error
    return _within(limit, iter(lambda: request.stream.read(_PIECE_BYTES), b""))


def _within(limit: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise _too_large(limit)
        yield chunk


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


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"the request body is over the limit of {limits.spell_bytes(limit)}")
