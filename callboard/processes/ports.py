"""Taking the API's port, with a plain reason when that fails."""

import errno
import socket

from callboard.common.errors import Conflict, Invalid

_LOOPBACK_OF_ANY = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def bind(host: str, port: int) -> socket.socket:
    """A bound socket that does not listen yet. Port 0 stands for any free one."""
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except (OSError, TypeError) as error:  # TypeError: a name that can't be encoded
        bound.close()
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise Conflict(f"port {port} is in use on {host}; choose another with --port") from None
        cause = getattr(error, "strerror", error)
        raise Invalid(f"can't listen on {host} port {port}: {cause}") from None
    return bound


def url_of(bound: socket.socket, scheme: str = "http") -> str:
    """Where this machine reaches the socket."""
    host, port = bound.getsockname()[:2]
    return f"{scheme}://{address(reached_at(host), port)}"


def reached_at(host: str) -> str:
    """Where this machine reaches what listens on `host`."""
    return _LOOPBACK_OF_ANY.get(host, host)


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
