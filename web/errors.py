"""Turns whatever a route raises into one `CallboardError`, in its protocol's envelope."""

import errno
import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from flask import Flask, Response, request
from redis import RedisError
from werkzeug.exceptions import HTTPException, MethodNotAllowed, RequestEntityTooLarge

from callboard.common import limits
from callboard.common.errors import (
    CallboardError,
    Overloaded,
    RateLimited,
    Unauthorized,
    Unavailable,
)
from callboard.common.text import quoted
from callboard.store.outages import is_outage
from web.bodies import discard_unread_after, has_stalled

log = logging.getLogger(__name__)

_RETRY_AFTER_SECONDS = 1


class Refusal(NamedTuple):
    status: int
    code: str
    message: str
    cause: Exception


Envelope = Callable[[Refusal], Response]


def install(app: Flask, envelopes: Mapping[str, Envelope]) -> None:
    """`envelopes` maps a path's prefix to its protocol's error shape; the first match wins."""

    def handle(error: Exception) -> Response:
        refusal = explain(error)
        envelope = next(e for prefix, e in envelopes.items() if request.path.startswith(prefix))
        response = envelope(refusal)
        if not has_stalled(error):
            discard_unread_after(response)
        if response.status_code == Unauthorized.status:
            response.headers.setdefault("WWW-Authenticate", "Bearer")
        if isinstance(error, MethodNotAllowed):
            response.headers["Allow"] = ", ".join(error.valid_methods or ())
        if isinstance(error, RateLimited):
            response.headers["Retry-After"] = str(error.retry_after)
        return with_retry_advice(response)

    app.register_error_handler(Exception, handle)
    app.register_error_handler(HTTPException, handle)  # flask-smorest has one of its own


def with_retry_advice(response: Response) -> Response:
    if response.status_code in (Unavailable.status, Overloaded.status):
        response.headers.setdefault("Retry-After", str(_RETRY_AFTER_SECONDS))
    return response


def explain(error: Exception) -> Refusal:
    if isinstance(error, CallboardError):
        return Refusal(error.status, error.code, str(error), error)
    if has_stalled(error):
        message = f"no more of the request's body came for {limits.BODY_PAUSE_SECONDS} s"
        return Refusal(408, "request_timeout", message, error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        log.warning("web.disk_full", extra={"path": request.path})
        message = "the server's temporary folder is full; try again shortly"
        return Refusal(Unavailable.status, Unavailable.code, message, error)
    if isinstance(error, HTTPException):
        code = error.name.lower().replace(" ", "_")
        message = f"{error.name.lower()}: {request.method} {quoted(request.path)}"
        if isinstance(error, RequestEntityTooLarge):
            message += f" takes {_body_limits()}"
        return Refusal(error.code or 500, code, message, error)
    if server := _unreachable_server(error):
        log.warning("server.unreachable", extra={"server": server, "error": error})
        return Refusal(Unavailable.status, Unavailable.code, f"{server} can't be reached", error)
    log.error("request.crashed", exc_info=error, extra={"path": request.path})
    return Refusal(500, "internal", "internal error; the server's log has the cause", error)


def _body_limits() -> str:
    """Werkzeug does not say which one was passed."""
    whole, field = request.max_content_length or 0, request.max_form_memory_size or 0
    return (
        f"up to {limits.spell_bytes(whole)}, and in a form {request.max_form_parts} fields "
        f"of {limits.spell_bytes(field)} each"
    )


def _unreachable_server(error: Exception) -> str | None:
    if is_outage(error):
        return "MongoDB"
    return "Redis" if isinstance(error, RedisError) else None
