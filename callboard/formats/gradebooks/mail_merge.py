"""Sign-in links as a table for a mail merge."""

from collections.abc import Iterable, Mapping
from typing import Any

from callboard.formats.gradebooks.tables import write_table


def links_table(links: Iterable[Mapping[str, Any]]) -> bytes:
    """With a byte order mark, without which Word and Excel misread accented names."""
    rows = [
        [it["id"], it["name"], it["email"], it["url"], str(it["expires_at"])[:10]] for it in links
    ]
    return write_table([["id", "name", "email", "link", "expires"], *rows]).encode("utf-8-sig")
