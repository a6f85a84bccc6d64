"""`callboard.submit_run`, for any Celery client.

Whoever may write to the `submit` queue is not trusted with more. A Celery consumer would run any
task that a message names, and forward its callbacks, so this queue has a reader of its own that
takes the keyword arguments and ignores the rest. It logs no part of a message: each holds a token.
"""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from celery import Celery
from kombu.message import Message
from marshmallow import INCLUDE, Schema, fields
from pymongo.errors import PyMongoError

from callboard.access import tokens
from callboard.common import limits, schemas
from callboard.common.clock import utcnow
from callboard.common.errors import CallboardError, Invalid, TooLarge, Unavailable
from callboard.common.strict_json import parse_json
from callboard.jobs import runs
from callboard.protocol.scopes import Scope
from callboard.store import Store
from callboard.store.outages import is_outage
from tasks.dispatch import BROKER_ERRORS, Dispatcher
from tasks.names import SUBMIT_QUEUE, SUBMIT_RUN

log = logging.getLogger(__name__)

_READERS = 2


class _AddressSchema(Schema):
    """The arguments that the HTTP route takes from its path and header."""

    class Meta:
        unknown = INCLUDE

    course = schemas.Text(required=True)
    assignment = schemas.Text(required=True)
    token = fields.String(required=True)


def submit_run(store: Store, dispatcher: Dispatcher, arguments: Any) -> dict[str, str]:
    body = schemas.load(_AddressSchema(), arguments)
    course, assignment = body.pop("course"), body.pop("assignment")
    tokens.identify(store, body.pop("token")).require(Scope.SUBMIT, course)
    request = schemas.load(runs.RunRequestSchema(), body)
    run_id, messages = runs.submit(store, course, assignment, request, now=utcnow())
    dispatcher.send(messages)
    return {"run_id": run_id}


def start(app: Celery, store: Store, dispatcher: Dispatcher) -> None:
    for _ in range(_READERS):
        reader = _Reader(app, store, dispatcher)
        threading.Thread(target=reader.run, name="submissions", daemon=True).start()


class _Reader:
    def __init__(self, app: Celery, store: Store, dispatcher: Dispatcher) -> None:
        self._app = app
        self._store = store
        self._dispatcher = dispatcher

    def run(self) -> None:
        while True:
            try:
                self._read()
            except Exception as error:  # Redis dropped, or the entry was no message at all
                log.warning("submissions.interrupted", extra={"error": type(error).__name__})
                if isinstance(error, BROKER_ERRORS):
                    time.sleep(1)

    def _read(self) -> None:
        queue = self._app.amqp.queues[SUBMIT_QUEUE]
        with (
            self._app.connection_for_read() as connection,
            connection.Consumer([queue], on_message=self._answer, no_ack=True),
        ):
            while True:
                with suppress(TimeoutError):
                    connection.drain_events(timeout=1)

    def _answer(self, message: Message) -> None:
        task_id = message.headers.get("id")
        if not isinstance(task_id, str):
            raise Invalid("the message has no task id")
        backend = self._app.backend
        try:
            result = submit_run(self._store, self._dispatcher, _arguments(message))
        except PyMongoError as error:
            if not is_outage(error):
                raise
            backend.mark_as_failure(task_id, Unavailable("MongoDB can't be reached"))
        except CallboardError as error:
            backend.mark_as_failure(task_id, error)
        else:
            backend.mark_as_done(task_id, result)


def _arguments(message: Message) -> Any:
    if message.headers.get("task") != SUBMIT_RUN:
        raise Invalid(f"the queue '{SUBMIT_QUEUE}' takes only the task {SUBMIT_RUN}")
    if len(message.body) > limits.JSON_BODY_BYTES:
        raise TooLarge(f"the message is over {limits.spell_bytes(limits.JSON_BODY_BYTES)}")
    match parse_json(message.body):
        case [[], dict(arguments), *_]:
            return arguments
    raise Invalid(f"{SUBMIT_RUN} takes keyword arguments only")
