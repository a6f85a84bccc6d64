"""Reading request bodies, within stated limits."""

import json
from typing import Any

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge

from callboard import limits
from callboard.errors import Invalid, TooLarge


class MalformedJson(Invalid):
    """The body is not JSON at all, which some protocols word in their own way."""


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


def parse_json(body: bytes | str) -> Any:
    """JSON whatever the `Content-Type`, as `curl -d` sends it."""
    try:
        value = json.loads(body, parse_constant=_refuse_constant)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise MalformedJson(f"the body is not valid JSON: {error}") from None
    _check_depth(value)
    return value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [child for it in nested for child in (it.values() if isinstance(it, dict) else it)]
    raise _too_deep()


def _too_deep() -> Invalid:
    return Invalid(f"the body's JSON is nested more than {limits.JSON_DEPTH} deep")
