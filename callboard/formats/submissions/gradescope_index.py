"""Who handed in each folder of a Gradescope export.

The index also holds every result of every attempt, so it is read one record at a time.
"""

import re
import tempfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import yaml

from callboard.common import bounded_yaml
from callboard.common.errors import Invalid

INDEX = "submission_metadata.yml"

Submitter = tuple[str, ...]  # student id, name, email

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_index(chunks: Iterable[bytes]) -> dict[str, tuple[list[Submitter], datetime | None]]:
    """Each folder's submitters and time."""
    with tempfile.TemporaryFile() as index:
        index.writelines(chunks)
        index.seek(0)
        try:
            events = bounded_yaml.checked(yaml.parse(index, _LOADER), INDEX)
            return {
                folder: (
                    list(map(_submitter, record.get(":submitters") or [])),
                    _time(record.get(":created_at") or ""),
                )
                for folder, record in _Events(events).top_pairs()
            }
        except (yaml.YAMLError, AttributeError, TypeError, KeyError, RecursionError) as error:
            why = " ".join(str(error).split())
            raise Invalid(f"{INDEX} is not as Gradescope writes it: {why}") from None


class _Events:
    """Builds values with every scalar as text, so that `:sid: 007` keeps its zeros."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Any] = {}

    def top_pairs(self) -> Iterator[tuple[Any, Any]]:
        if any(isinstance(event, yaml.MappingStartEvent) for event in self._events):
            yield from self._pairs()

    def _pairs(self) -> Iterator[tuple[Any, Any]]:
        items = self._items()
        return zip(items, items, strict=True)

    def _items(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._value(event)

    def _value(self, event: Any) -> Any:
        value: Any
        if isinstance(event, yaml.AliasEvent):
            return self._anchors[str(event.anchor)]
        if isinstance(event, yaml.ScalarEvent):
            value = "" if event.value in ("~", "null") and not event.style else event.value
        elif isinstance(event, yaml.MappingStartEvent):
            value = dict(self._pairs())
        else:
            value = list(self._items())
        if event.anchor:
            self._anchors[event.anchor] = value
        return value


def _submitter(record: dict[str, str]) -> Submitter:
    return tuple(record.get(key, "").strip() for key in (":sid", ":name", ":email"))


def _time(text: str) -> datetime | None:
    try:
        when = datetime.fromisoformat(re.sub(r" (Z|[-+][\d:]+)$", r"\1", text))
    except ValueError:
        return None
    return when if when.tzinfo else when.replace(tzinfo=UTC)
