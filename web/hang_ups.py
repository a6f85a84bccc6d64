"""Whether a caller is still there, for a route that makes it wait."""

import socket
from collections.abc import Callable
from functools import partial
from wsgiref.types import WSGIEnvironment

_ESTABLISHED = 1  # the first byte of Linux's `tcp_info` is the connection's state


def watch(environ: WSGIEnvironment) -> Callable[[], bool]:
    """Gives a check of whether the caller has hung up. It reads nothing, so it works under TLS."""
    return partial(_has_hung_up, environ.get("gunicorn.socket"))


def _has_hung_up(connection: socket.socket | None) -> bool:
    if connection is None:
        return False
    try:
        return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] != _ESTABLISHED
    except (OSError, AttributeError):  # not TCP, or not Linux
        return False
