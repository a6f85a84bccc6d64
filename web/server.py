"""gunicorn with gevent.

The master never imports the app: it stays small, and gevent patches each worker process before
pymongo and redis are loaded there.
"""

import gc
import logging
import os
import socket
import sys
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger

from callboard.common import limits
from callboard.common.errors import CallboardError
from callboard.processes import die_with_parent, open_files
from callboard.processes.ports import url_of
from callboard.processes.tls import KeyPair
from web.process import Process
from web.tls import RenewingContext

log = logging.getLogger(__name__)


class _OurLogs(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        self.error_log.propagate = True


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


def serve(listener: socket.socket, processes: int, tls: KeyPair | None = None) -> None:
    """Serve on a bound socket until SIGTERM."""
    open_files.allow_many()
    log.info("web.listening", extra={"url": url_of(listener, "https" if tls else "http")})
    master = os.getpid()
    options = {
        "bind": f"fd://{listener.detach()}",
        "workers": processes,
        "worker_class": Process,
        "worker_connections": limits.WEB_CONNECTIONS,
        # Longer than a proxy's or a worker's idle time, so that we rarely close a connection
        # just as a request sets out on it.
        "keepalive": 75,
        "timeout": 120,
        "graceful_timeout": 5,  # an event stream may never end by itself
        "limit_request_line": 8190,
        "control_socket_disable": True,
        "logger_class": _OurLogs,
        "post_fork": lambda _arbiter, _worker: die_with_parent.die_with(master),
    }
    if tls:
        tls.context()  # a wrong file is refused here, and not by every process for ever
        options |= {
            "certfile": str(tls.cert),
            "ssl_context": lambda _cfg, _own: RenewingContext(tls),
        }
    gc.freeze()  # or each process's first collection would copy the pages that it shares with us
    _Server(options).run()
