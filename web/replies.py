"""gunicorn sends a reply's head and its body apart, so the client is woken twice for it."""

from types import SimpleNamespace
from typing import Any

from gunicorn.http import wsgi

_LARGEST_JOINED = 64 * 1024  # beyond this, the copy costs more than a second packet


class _Reply(wsgi.Response):  # type: ignore[misc]
    sock: Any

    def write(self, piece: bytes) -> None:
        if self.headers_sent or len(piece) > _LARGEST_JOINED:
            super().write(piece)
            return
        parts: list[bytes] = []
        connection, self.sock = self.sock, SimpleNamespace(sendall=parts.append)
        try:
            super().write(piece)
        finally:
            self.sock = connection
        connection.sendall(b"".join(parts))


def join_heads_to_bodies() -> None:
    """For this process. gunicorn has no setting for it."""
    wsgi.Response = _Reply
