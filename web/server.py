"""gunicorn with gevent.

The master never imports the app: it stays small, and gevent patches each worker process before
pymongo and redis are loaded there.
"""

import contextlib
import logging
import os
import socket
import sys
import threading
import time
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger
from gunicorn.workers.ggevent import GeventWorker

from callboard import tether
from callboard.errors import CallboardError
from callboard.local import open_files
from callboard.local.ports import url_of

log = logging.getLogger(__name__)

CONNECTIONS = 10_000  # of each process; every open event stream holds one
_STOP_CHECK_SECONDS = 0.1
_IDLE_SECONDS = 0.5  # on a connection that was used since, the next request may be on its way


class _OurLogs(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        self.error_log.propagate = True


class _Process(GeventWorker):  # type: ignore[misc]
    """On a stop, gunicorn tells no connection, and waits even for the idle ones."""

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
        try:
            super().handle_request(name, request, client, address)
        finally:
            self._idle_since[client] = time.monotonic()

    def _watch_for_stop(self) -> None:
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
    with contextlib.suppress(OSError), client.dup() as copy:  # it may have ended already
        copy.shutdown(socket.SHUT_RDWR)


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, options: dict[str, object]) -> None:
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            if name in self.cfg.settings:  # older releases have no control socket
                self.cfg.set(name, value)

    def load(self) -> object:
        from web.wsgi import load as load_app

        try:
            return load_app()
        except CallboardError as error:
            log.error("web.not_started", extra={"error": error})
            sys.exit(Arbiter.APP_LOAD_ERROR)  # the master stops, rather than trying for ever


def serve(listener: socket.socket, processes: int) -> None:
    """Serve on a bound socket until SIGTERM."""
    open_files.allow_many()
    log.info("web.listening", extra={"url": url_of(listener)})
    master = os.getpid()
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": processes,
        "worker_class": _Process,
        "worker_connections": CONNECTIONS,
        # Longer than a proxy's or a worker's idle time, so that we rarely close a connection
        # just as a request sets out on it.
        "keepalive": 75,
        "timeout": 120,
        "graceful_timeout": 5,  # an event stream may never end by itself
        "limit_request_line": 8190,
        "control_socket_disable": True,
        "logger_class": _OurLogs,
        "post_fork": lambda _arbiter, _worker: tether.die_with(master),
    }
    _Server(options).run()
