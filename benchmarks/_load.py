"""Many clients calling one model over HTTP."""

import itertools
import json
import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from benchmarks.harness import timed
from callboard.local.system import System


class Load:
    """Clients on raw sockets in one thread, so that they take little of the cores under test."""

    def __init__(self, url: str, token: str, *payloads: object) -> None:
        """The payloads are sent in turn, over and over."""
        parts = urlsplit(url)
        self._address = (parts.hostname, parts.port)
        head = (
            f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
            f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        )
        self._requests = itertools.cycle(
            f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()
            for body in map(json.dumps, payloads)
        )

    def rate(self, clients: int, requests: int) -> float:
        return 1000 * requests / timed(lambda: self.run(clients, requests))()

    def run(self, clients: int, requests: int) -> list[float]:
        """The seconds that each request took. A client sends its next on reading a reply."""
        latencies: list[float] = []
        sent_at, replies = {}, {}

        def send(client: socket.socket) -> None:
            sent_at[client], replies[client] = time.perf_counter(), b""
            client.sendall(next(self._requests))

        with ExitStack() as stack, selectors.DefaultSelector() as selector:
            for _ in range(clients):
                client = stack.enter_context(socket.create_connection(self._address))
                selector.register(client, selectors.EVENT_READ, client)
                send(client)
            while len(latencies) < requests:
                ready = selector.select(60)
                assert ready, "no reply in a minute"
                for client in (key.data for key, _ in ready):
                    data = client.recv(65536)
                    assert data, "the server hung up"
                    replies[client] += data
                    if _is_whole(replies[client]):
                        latencies.append(time.perf_counter() - sent_at[client])
                        if len(latencies) + clients <= requests:
                            send(client)
        return latencies


def _is_whole(reply: bytes) -> bool:
    head, blank_line, body = reply.partition(b"\r\n\r\n")
    if not blank_line or len(body) < int(head.lower().partition(b"content-length:")[2].split()[0]):
        return False
    assert head.startswith(b"HTTP/1.1 200"), reply
    return True


@contextmanager
def deployed(
    system: System, name: str, source: str, payload: object, **options: object
) -> Iterator[Load]:
    models = system.client.models
    models.add(name, source, **options)
    models.deploy(name)
    assert models.wait(name)["state"] == "DEPLOYED"
    url = f"{system.url}/api/v2/models/{name}/predict"
    yield Load(url, system.env["CALLBOARD_TOKEN"], payload)
    models.undeploy(name)
