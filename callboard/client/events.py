"""Reads an event stream to its `end` event, across dropped connections and restarts."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TypedDict

from urllib3.exceptions import HTTPError

from callboard.client.transport import Transport
from callboard.client.waiting import OUTAGE_SECONDS
from callboard.common.documents import Json
from callboard.common.errors import Unavailable

_RECONNECT_SECONDS = 0.5


class Event(TypedDict):
    id: str
    event: str
    data: Json  # its keys depend on `event`


def read_events(http: Transport, route: str, after: str | None) -> Iterator[Event]:
    give_up_at = 0.0  # a server that has never answered is not waited for
    while True:
        try:
            resume = {"Last-Event-ID": after} if after else {}
            with closing(http.open("GET", route, headers=resume)) as response:
                for event in _parse(response):
                    if event:
                        yield event
                        after = event["id"]
                        if event["event"] == "end":
                            return
                    # After the yield, however long the reader took.
                    give_up_at = time.monotonic() + OUTAGE_SECONDS
            raise Unavailable(f"{http.url} broke off the stream")
        except (HTTPError, Unavailable) as error:
            if time.monotonic() >= give_up_at:
                raise Unavailable(str(error)) from None
        time.sleep(_RECONNECT_SECONDS)


def _parse(lines: Iterable[bytes]) -> Iterator[Event | None]:
    """`None` for a comment. An event that was cut short never gets its blank line."""
    fields: dict[bytes, bytes] = {}
    for line in lines:
        if line != b"\n":
            name, _, value = line.partition(b": ")
            fields[name] = value.rstrip(b"\n")
        elif b"data" in fields:
            event_id, kind = fields[b"id"].decode(), fields[b"event"].decode()
            yield Event(id=event_id, event=kind, data=json.loads(fields[b"data"]))
            fields = {}
        else:
            yield None
