"""What the API and the dashboard share of inviting and removing machines."""

from datetime import datetime

from flask import request

from callboard.common.errors import Conflict
from callboard.upkeep import machine_access
from tasks import redis_users
from web.context import now, send, store


def public_url() -> str | None:
    """Where other machines reach the API over TLS, if they can."""
    is_tls = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
    as_called = f"https://{request.host}{request.script_root}" if is_tls else None
    return store().settings.public_url or as_called


def required_public_url() -> str:
    if url := public_url():
        return url
    raise Conflict(
        "other machines join over TLS; start `callboard up --public HOST`, "
        "or set CALLBOARD_PUBLIC_URL where web runs behind a proxy"
    )


def remove(worker_id: str, joined_at: datetime | None = None) -> None:
    messages = machine_access.remove(store(), worker_id, joined_at=joined_at, now=now())
    redis_users.synchronise(store())
    send(messages)
