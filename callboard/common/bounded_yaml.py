"""Parsing YAML from outside. Aliases of aliases let a few lines stand for gigabytes."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from callboard.common import limits
from callboard.common.errors import TooLarge


def load(text: str, loader: type[yaml.BaseLoader | yaml.SafeLoader], what: str) -> Any:
    if "*" in text:
        for _ in checked(yaml.parse(text, loader), what):
            pass
    return yaml.load(text, loader)


def checked(events: Iterable[Any], what: str) -> Iterator[Any]:
    """A parser's events, up to an alias that makes the document too large.

    A size is the number of events and of characters in their values.
    """
    written, added = 0, 0.0
    sizes: dict[str | None, float] = {}  # by anchor
    opened: list[tuple[str | None, float]] = []  # each collection's anchor, and where it began
    for event in events:
        size = 1 + len(getattr(event, "value", ""))
        written += size
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = size
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, written + added))
            sizes[event.anchor] = math.inf  # an alias within it would repeat it for ever
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = written + added - start
        elif isinstance(event, yaml.AliasEvent):
            added += sizes.get(event.anchor, 0)
            if added > limits.MIB + limits.YAML_ALIAS_GROWTH * written:
                raise TooLarge(
                    f"{what} repeats too much by aliases, such as *{event.anchor}: they may add "
                    f"1 MiB, and {limits.YAML_ALIAS_GROWTH} times the file's size"
                )
        yield event
