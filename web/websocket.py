"""The server's end of a WebSocket, on the connection that gunicorn hands to a request.

Built on wsproto itself, since Flask's WebSocket extensions answer pings without telling of them.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any, NoReturn

from flask import Request, Response
from wsproto import ConnectionType, WSConnection, events
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import LocalProtocolError, RemoteProtocolError

from callboard.common.errors import Invalid

_READ_BYTES = 256 * 1024
_GOODBYE_SECONDS = 5


class WebSocket:
    """One thread receives; any may send."""

    def __init__(self, request: Request, *, max_bytes: int, max_silence: float) -> None:
        """Accept the request's handshake. From then on, its only reply is `hang_up()`."""
        self._protocol = WSConnection(ConnectionType.SERVER)
        headers = [(name.encode(), value.encode("latin-1")) for name, value in request.headers]
        try:
            self._protocol.initiate_upgrade_connection(headers, "/")
        except (RemoteProtocolError, LocalProtocolError) as error:
            raise Invalid(f"this route takes a WebSocket handshake: {error}") from None
        self._socket: socket.socket = request.environ["gunicorn.socket"]
        self._socket.settimeout(max_silence)
        self._max_bytes = max_bytes
        self._sending = threading.Lock()
        self._send(events.AcceptConnection())

    def receive(self) -> Iterator[bytes | None]:
        """Each message until the connection ends, and `None` for each ping."""
        message = bytearray()
        for event in self._events():
            if isinstance(event, events.Ping):
                self._send(event.response())
                yield None
            elif isinstance(event, events.CloseConnection):
                self._send(event.response())
                return
            elif isinstance(event, events.Message):
                message += event.data.encode() if isinstance(event.data, str) else event.data
                if len(message) > self._max_bytes:
                    self.close(CloseReason.MESSAGE_TOO_BIG, "message too big")
                    return
                if event.message_finished:
                    yield bytes(message)
                    message.clear()

    def send(self, text: str) -> None:
        self._send(events.TextMessage(text))

    def close(self, code: int, reason: str) -> None:
        """Say why the connection ends, unless that has been said."""
        self._send(events.CloseConnection(code, reason))

    def hang_up(self) -> Response:
        """Read what is still coming first: a reset could destroy the close frame on its way."""
        deadline = time.monotonic() + _GOODBYE_SECONDS
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            self._socket.settimeout(_GOODBYE_SECONDS)
            while self._socket.recv(_READ_BYTES) and time.monotonic() < deadline:
                pass
        return _HungUp()

    def _events(self) -> Iterator[events.Event]:
        with contextlib.suppress(OSError):
            while data := self._socket.recv(_READ_BYTES):
                self._protocol.receive_data(data)
                yield from self._protocol.events()

    def _send(self, event: events.Event) -> None:
        """Never fails: a broken connection is the receiver's to notice."""
        with self._sending, contextlib.suppress(LocalProtocolError, OSError):
            try:
                self._socket.sendall(self._protocol.send(event))
            except OSError:
                self._socket.shutdown(socket.SHUT_RDWR)


class _HungUp(Response):
    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise StopIteration  # gunicorn's sign to close the connection with no HTTP reply
