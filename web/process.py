"""gunicorn's process that serves requests, taught to start slowly and to stop quickly."""

import contextlib
import socket
import threading
import time
from typing import Any

import gevent
from gunicorn.workers.ggevent import GeventWorker

from callboard.common import limits

_BODY_HEADERS = ("CONTENT-LENGTH", "TRANSFER-ENCODING")
_NOTIFY_SECONDS = 1
_STOP_CHECK_SECONDS = 0.1
_IDLE_SECONDS = 0.5  # on a connection that was used since, the next request may be on its way


class Process(GeventWorker):  # type: ignore[misc]
    def load_wsgi(self) -> None:
        """The master kills a silent process, and an upgrade or a new index may take long."""
        reassuring = gevent.spawn(self._keep_notifying)
        try:
            super().load_wsgi()
        finally:
            reassuring.kill()

    def run(self) -> None:
        self._idle_since: dict[socket.socket, float] = {}
        threading.Thread(target=self._watch_for_stop, daemon=True).start()
        super().run()

    def handle(self, listener: Any, client: socket.socket, address: Any) -> None:
        self._idle_since[client] = time.monotonic()
        try:
            super().handle(listener, client, address)
        finally:
            del self._idle_since[client]

    def handle_request(self, name: Any, request: Any, client: socket.socket, address: Any) -> None:
        del self._idle_since[client]
        # Only with a body: a WebSocket may rightly be silent.
        if any(key in _BODY_HEADERS and value != "0" for key, value in request.headers):
            client.settimeout(limits.BODY_PAUSE_SECONDS)
        try:
            super().handle_request(name, request, client, address)
        finally:
            with contextlib.suppress(OSError):  # it may have been closed
                client.settimeout(None)
            self._idle_since[client] = time.monotonic()

    def _keep_notifying(self) -> None:
        while True:
            self.notify()
            gevent.sleep(_NOTIFY_SECONDS)

    def _watch_for_stop(self) -> None:
        """On a stop, gunicorn tells no connection, and waits even for the idle ones."""
        while self.alive:
            time.sleep(_STOP_CHECK_SECONDS)
        self.wsgi.extensions["callboard"].hub.stop()
        while True:
            for client, since in list(self._idle_since.items()):
                if time.monotonic() - since >= _IDLE_SECONDS:
                    _hang_up(client)
            time.sleep(_STOP_CHECK_SECONDS)


def _hang_up(client: socket.socket) -> None:
    """Through a copy, so that the socket's reader sees an end, where gevent would raise in it."""
    with (
        contextlib.suppress(OSError),  # it may have ended already
        socket.fromfd(client.fileno(), client.family, client.type) as copy,  # TLS has no `dup`
    ):
        copy.shutdown(socket.SHUT_RDWR)
