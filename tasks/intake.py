"""What a consumer takes from Redis, where anyone with the broker's address may have put anything.

Celery exits on an entry that it can't read, and sends on whatever callbacks a message names. So
each message is made anew from the few parts that Callboard's own have, and the rest is dropped.
"""

# mypy: allow-untyped-calls

import base64
import logging
from collections.abc import Callable
from contextlib import suppress
from queue import Empty
from typing import Any

from celery.worker.consumer import Consumer
from kombu.transport import redis, virtual
from kombu.utils import json
from marshmallow import EXCLUDE, Schema, fields
from redis import RedisError

from callboard.common.ids import random_id
from tasks.names import SETTLE_REPLICAS

log = logging.getLogger(__name__)


class _HeadersSchema(Schema):
    class Meta:
        unknown = EXCLUDE

    task = fields.String(required=True)
    id = fields.String(required=True)
    expires = fields.AwareDateTime(allow_none=True)
    ignore_result = fields.Boolean()
    group = fields.String(allow_none=True)
    group_index = fields.Integer(allow_none=True)


_HEADERS = _HeadersSchema()
_BODY = fields.Tuple((fields.List(fields.Raw()), fields.Dict(), fields.Dict()))


def _rebuilt(entry: Any) -> dict[str, Any]:
    headers = _HEADERS.dump(_HEADERS.load(entry["headers"]))
    if headers["task"].startswith("celery."):
        raise ValueError("Celery's built-in tasks would run or send any other")
    body: Any = _BODY.deserialize(json.loads(base64.b64decode(entry["body"])))
    arguments, keywords, canvas = body
    chord = canvas.get("chord") if headers["task"] == SETTLE_REPLICAS else None
    return {
        "body": json.dumps([arguments, keywords, {"chord": chord}]),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": headers,
        "properties": {"delivery_tag": random_id(), "delivery_info": {}},
    }


class _Message(virtual.Message):
    def __init__(self, payload: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(_rebuilt(payload), *arguments, **options)


class _Channel(redis.Channel):
    Message = _Message
    do_restore = False  # what it holds when it stops, a sweep or a heartbeat repeats

    def basic_consume(
        self, queue: str, no_ack: bool, callback: Callable[[Any], None], *tag: Any, **options: Any
    ) -> None:
        def hand_over(message: _Message) -> None:
            try:
                callback(message)
            except Exception:
                if not message.acknowledged:  # or it would hold one of the threads' places for ever
                    message.ack()
                raise

        super().basic_consume(queue, no_ack, hand_over, *tag, **options)

    def close(self) -> None:
        """Its last wait may yet bring a message, which goes back for another consumer."""
        if self._in_poll:
            self._in_poll = False
            with suppress(Exception):  # however broken the connection is, it must close
                if taken := self.client.parse_response(self.client.connection, "BRPOP"):
                    self.client.rpush(*taken)
        super().close()

    def _brpop_read(self, **options: Any) -> Any:
        # Private, so kombu's minor version is pinned: no public hook covers an entry's decoding.
        try:
            return super()._brpop_read(**options)
        except (Empty, RedisError, OSError):  # `Empty` is a wait that ended with no message
            raise
        except Exception as error:  # whatever reading the entry, or handing it to a task, raised
            log.warning("message.dropped", extra={"error": type(error).__name__})
            return None


class WaryConsumer(Consumer):  # type: ignore[misc]
    def ensure_connected(self, conn: Any) -> Any:
        conn.transport.Channel = _Channel
        return super().ensure_connected(conn)
