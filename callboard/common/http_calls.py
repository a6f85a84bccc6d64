"""One call to someone else's server, which ends in time whatever that server does."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from callboard.common import limits
from callboard.common.errors import Unavailable


@dataclass(frozen=True)
class Address:
    secure: bool
    host: str
    port: int
    target: str  # the path and the query


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict[str, str]
    body: bytes


def call(
    method: str,
    address: Address,
    headers: Mapping[str, str],
    body: bytes | None,
    *,
    seconds: float,
    most_bytes: int = 0,
) -> Answer:
    """It follows no redirect and uses no proxy. With no `most_bytes`, the body is left unread."""
    try:
        answer = _exchange(method, address, headers, body, seconds, most_bytes)
    except TimeoutError:
        raise Unavailable(f"no answer within {seconds:g} s") from None
    except HTTPException as error:  # its text may quote whatever listens there
        raise Unavailable(f"the answer was not HTTP ({type(error).__name__})") from None
    except ssl.SSLCertVerificationError as error:
        raise Unavailable(f"its certificate is refused: {error.verify_message}") from None
    except OSError as error:
        raise Unavailable(error.strerror or str(error)) from None
    if 300 <= answer.status < 400:
        raise Unavailable(f"answered {answer.status}, and redirects are not followed")
    if len(answer.body) > most_bytes:
        raise Unavailable(f"the answer is over {limits.spell_bytes(most_bytes)}")
    return answer


def _exchange(
    method: str,
    address: Address,
    headers: Mapping[str, str],
    body: bytes | None,
    seconds: float,
    most_bytes: int,
) -> Answer:
    connect = HTTPSConnection if address.secure else HTTPConnection
    connection = connect(address.host, address.port, timeout=seconds)
    overdue = threading.Event()
    connected = None  # the connection lets go of its socket once an answer has begun

    def hang_up() -> None:
        """The socket's own time-out starts afresh with every byte that trickles in."""
        overdue.set()
        if open_socket := connected or connection.sock:
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(seconds, hang_up)
    timer.start()
    try:
        connection.connect()
        connected = connection.sock
        if overdue.is_set():  # there was no socket to hang up on
            raise TimeoutError
        connection.request(method, address.target, body, headers)
        with connection.getresponse() as reply:
            content = reply.read(most_bytes + 1) if most_bytes else b""
            named = {name: reply.getheader(name, "") for name in reply.headers}
            return Answer(reply.status, named, content)
    finally:
        timer.cancel()
        connection.close()
        if overdue.is_set():
            raise TimeoutError
