"""Signs deliveries as the Standard Webhooks specification says, and posts them."""

import base64
import contextlib
import hmac
import socket
import ssl
import threading
from collections.abc import Callable
from datetime import datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from callboard import __version__
from callboard.common import limits
from callboard.common.errors import CallboardError
from callboard.settings import webhook_addresses
from callboard.settings.webhook_addresses import Address
from callboard.store import Store
from callboard.store.records.webhooks import Delivery, Webhook
from callboard.webhooks import deliveries, hooks


def send_due(store: Store, hook_id: str, clock: Callable[[], datetime]) -> None:
    """Try each of one webhook's due deliveries. It takes as long as the receiver does."""
    while delivery := deliveries.take(store, hook_id, now=clock()):
        hook = store.webhooks.find_one({"_id": hook_id})
        if hook is None:  # it was removed while its deliveries were being stored
            hooks.remove(store, hook_id)
            return
        deliveries.record(store, delivery, _try(store, hook, delivery, clock()), now=clock())


def _try(store: Store, hook: Webhook, delivery: Delivery, now: datetime) -> str | None:
    """Why the receiver did not accept it, if it did not."""
    try:
        # Checked each time, since the operator may have withdrawn the host.
        address = webhook_addresses.allowed(hook["url"], store.settings.webhook_hosts)
        status = _post(address, _headers(hook["secret"], delivery, now), delivery["body"].encode())
    except TimeoutError:
        return f"no answer within {limits.WEBHOOK_SECONDS:g} s"
    except HTTPException as error:  # its text may quote whatever listens there
        return f"the answer was not HTTP ({type(error).__name__})"
    except ssl.SSLCertVerificationError as error:
        return f"its certificate is refused: {error.verify_message}"
    except (CallboardError, OSError) as error:
        return getattr(error, "strerror", None) or str(error)
    if 300 <= status < 400:
        return f"answered {status}, and redirects are not followed"
    return None if 200 <= status < 300 else f"answered {status}"


def _headers(secret: str, delivery: Delivery, now: datetime) -> dict[str, str]:
    key = base64.b64decode(secret.removeprefix(hooks.SECRET_PREFIX))
    timestamp = str(int(now.timestamp()))
    signed = f"{delivery['_id']}.{timestamp}.{delivery['body']}".encode()
    return {
        "Content-Type": "application/json",
        "User-Agent": f"callboard/{__version__}",
        "webhook-id": delivery["_id"],
        "webhook-timestamp": timestamp,
        "webhook-signature": "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode(),
    }


def _post(address: Address, headers: dict[str, str], body: bytes) -> int:
    """The answer's status. `http.client` follows no redirect and uses no proxy."""
    connect = HTTPSConnection if address.secure else HTTPConnection
    connection = connect(address.host, address.port, timeout=limits.WEBHOOK_SECONDS)
    overdue = threading.Event()

    def hang_up() -> None:
        """The socket's own time-out starts afresh with every byte that trickles in."""
        overdue.set()
        if open_socket := connection.sock:
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(limits.WEBHOOK_SECONDS, hang_up)
    timer.start()
    try:
        connection.connect()
        if overdue.is_set():  # there was no socket to hang up on
            raise TimeoutError
        connection.request("POST", address.target, body, headers)
        with connection.getresponse() as answer:
            return answer.status
    finally:
        timer.cancel()
        connection.close()
        if overdue.is_set():
            raise TimeoutError
