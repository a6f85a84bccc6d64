"""Signs deliveries as the Standard Webhooks specification says, and posts them."""

import base64
import hmac
from collections.abc import Callable
from datetime import datetime

from callboard import __version__
from callboard.common import http_calls, limits
from callboard.common.errors import CallboardError
from callboard.settings import webhook_addresses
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
        headers, body = _headers(hook["secret"], delivery, now), delivery["body"].encode()
        answer = http_calls.call("POST", address, headers, body, seconds=limits.WEBHOOK_SECONDS)
    except CallboardError as error:
        return str(error)
    return None if 200 <= answer.status < 300 else f"answered {answer.status}"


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
