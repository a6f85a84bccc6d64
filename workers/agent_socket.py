"""How consumers call the agent, which alone holds the worker's state.

A call is one line of JSON over a unix socket in the worker's folder. That is the cwd of both
ends, which keeps the socket's path short however deep the folder lies.
"""

import json
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_SOCKET = Path("agent.sock")


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN


@contextmanager
def serving(commands: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):  # the consumer was stopped meanwhile
                for line in self.rfile:
                    command, arguments = json.loads(line)
                    self.wfile.write(_line(commands[command](*arguments)))

    _SOCKET.unlink(missing_ok=True)
    with _Server(str(_SOCKET), Handler) as server:
        _SOCKET.chmod(0o600)
        threading.Thread(target=server.serve_forever, name="agent-socket", daemon=True).start()
        try:
            yield
        finally:
            _SOCKET.unlink(missing_ok=True)


def call(command: str, *arguments: Any, timeout: float | None = None) -> Any:
    """Without a `timeout`, it blocks for as long as the agent takes."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(str(_SOCKET))
        connection.sendall(_line([command, arguments]))
        with connection.makefile("rb") as replies:
            return json.loads(replies.readline())


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"
