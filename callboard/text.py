"""Users' names, text and JSON, made safe to store and to quote."""

import json
import re
import secrets
from collections.abc import Collection
from datetime import datetime
from typing import Any

from callboard import limits
from callboard.errors import Invalid, TooLarge

NAME_PATTERN = r"\w[-\w.]*|-[-\w]*"
_NAME = re.compile(NAME_PATTERN)
_MOST_LISTED = 20


def random_id() -> str:
    """24 hex digits, never reused."""
    return secrets.token_hex(12)


def time_ordered_id(now: datetime) -> str:
    """Shaped like an ObjectId, as Broadway's clients expect, and ordered to the millisecond."""
    return f"{int(now.timestamp()):08x}{now.microsecond // 1000:03x}{secrets.token_hex(7)[:13]}"


def new_token() -> str:
    return "cb_" + secrets.token_urlsafe(24)


def checked_name(what: str, name: str) -> str:
    """The name of a course, assignment, worker or model, fit for a path, a key and a queue."""
    if len(name) > limits.NAME_LENGTH or not _NAME.fullmatch(name):
        raise Invalid(
            f"{what} {quoted(name)} must be 1 to {limits.NAME_LENGTH} letters, digits, "
            "'-', '_' or '.', and can't start with '.'"
        )
    return name


def quoted(text: str) -> str:
    """Someone's text inside a one-line message."""
    return repr(text if len(text) <= 80 else text[:79] + "…")


def listed(names: Collection[str]) -> str:
    """Some people's or things' names inside a one-line message."""
    shown = ", ".join(map(quoted, sorted(names)[:_MOST_LISTED]))
    return f"{shown} and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else shown


def storable(text: str) -> str:
    """The text with lone surrogates replaced: JSON can carry them, UTF-8 and MongoDB can't."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def cut_middle(text: str, max_bytes: int) -> str:
    """Storable text of at most `max_bytes`. Both ends stay: verdicts are printed last."""
    data = text.encode("utf-8", "replace")
    if len(data) <= max_bytes:
        return data.decode()
    keep = max(0, max_bytes - len(cut_mark(len(data)))) // 2
    head, tail = data[:keep], data[len(data) - keep :]
    mark = cut_mark(len(data) - 2 * keep)
    return head.decode(errors="ignore") + mark + tail.decode(errors="ignore")


def cut_mark(dropped_bytes: int) -> str:
    return f"\n[... callboard cut {dropped_bytes} bytes here ...]\n"


def pack(value: Any, what: str = "the value", max_bytes: int | None = None) -> str:
    """Users' JSON as text for storing.

    As a document it would lose keys with `.`, `$` or NUL, huge integers and lone surrogates.
    """
    text = json.dumps(value, separators=(",", ":"))
    if max_bytes is not None and len(text) > max_bytes:
        raise TooLarge(
            f"{what} takes {limits.spell_bytes(len(text))} as JSON; "
            f"the limit is {limits.spell_bytes(max_bytes)}"
        )
    return text


def unpack(text: str) -> Any:
    return json.loads(text)
