"""Ids and secrets: random ones, and those derived from something else."""

import hashlib
import secrets
from datetime import datetime


def random_id() -> str:
    """24 hex digits, never reused."""
    return secrets.token_hex(12)


def time_ordered_id(now: datetime) -> str:
    """Shaped like an ObjectId, as Broadway's clients expect, and ordered to the millisecond."""
    return f"{int(now.timestamp()):08x}{now.microsecond // 1000:03x}{secrets.token_hex(7)[:13]}"


def id_after(last: str, now: datetime) -> str:
    """Ordered after `last`, even in the same millisecond or after the clock was set back."""
    return max(time_ordered_id(now), f"{int(last or '0', 16) + 1 + secrets.randbits(32):024x}")


def new_token() -> str:
    return "cb_" + secrets.token_urlsafe(24)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()
