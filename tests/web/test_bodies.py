import gzip
import io
import random

import pytest
from werkzeug.exceptions import ClientDisconnected

from callboard.common import limits
from callboard.common.errors import Invalid, TooLarge
from web.bodies import read_body, read_inflated

LIMIT = limits.JSON_BODY_BYTES


def arriving(app, data, length, **environ):
    """A request as gunicorn hands it over. One with no `length` came in chunks."""
    context = app.test_request_context(method="POST")
    context.request.environ |= {"wsgi.input_terminated": True, **environ}
    context.request.environ["wsgi.input"] = io.BytesIO(data)
    if length is not None:
        context.request.environ["CONTENT_LENGTH"] = str(length)
    return context


@pytest.mark.parametrize("size", [0, 10, 64 * limits.KIB + 1, LIMIT])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_up_to_the_limit_is_read_whole(app, size, is_chunked):
    data = random.Random(size).randbytes(size)
    with arriving(app, data, None if is_chunked else size):
        assert read_body() == data


@pytest.mark.parametrize("length", [None, LIMIT + 1])
def test_one_byte_more_is_refused(app, length):
    with arriving(app, bytes(LIMIT + 1), length), pytest.raises(TooLarge):
        read_body()


@pytest.mark.parametrize("length", [10, 100 * limits.KIB])
def test_a_body_that_breaks_off_is_not_taken_for_a_shorter_one(app, length):
    with arriving(app, bytes(length - 1), length), pytest.raises(ClientDisconnected):
        read_body()


def test_every_member_of_a_gzip_body_is_read(app):
    parts = [b"first", bytes(200_000), b"", b"last"]
    data = b"".join(map(gzip.compress, parts))
    with arriving(app, data, len(data), HTTP_CONTENT_ENCODING="gzip"):
        assert read_inflated() == b"".join(parts)


def test_junk_after_a_gzip_body_is_refused(app):
    data = gzip.compress(b"first") + b"junk"
    with (
        arriving(app, data, len(data), HTTP_CONTENT_ENCODING="gzip"),
        pytest.raises(Invalid, match="not valid gzip"),
    ):
        read_inflated()
