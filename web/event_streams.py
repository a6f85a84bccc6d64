"""The framing of server-sent events."""

import json
from typing import Any

MEDIA_TYPE = "text/event-stream"
HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
COMMENT = ":\n\n"  # keeps proxies from closing a quiet stream, and finds out a reader who left


def event(name: str, data: Any, event_id: str | None = None) -> str:
    """As JSON the data is one line, whatever it holds."""
    id_line = "" if event_id is None else f"id: {event_id}\n"
    return f"{id_line}event: {name}\ndata: {json.dumps(data)}\n\n"
