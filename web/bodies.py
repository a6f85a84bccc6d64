"""Reading request bodies, within stated limits."""

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge

from callboard import limits
from callboard.errors import TooLarge


def read_body() -> bytes:
    """The whole body. A route that takes more than the default sets `max_content_length`."""
    limit = request.max_content_length or limits.JSON_BODY_BYTES
    too_large = TooLarge(f"the request body is over the limit of {limits.spell_bytes(limit)}")
    try:
        body = request.get_data(cache=False)
        # A chunked body has no length to check first; it is cut at the limit.
        if request.content_length is None and len(body) >= limit:
            raise too_large
    except RequestEntityTooLarge:
        raise too_large from None
    return body
