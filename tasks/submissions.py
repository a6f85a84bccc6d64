"""`callboard.submit_run`, for any Celery client.

Whoever may write to the `submit` queue is not trusted with more. A Celery consumer would run any
task that a message names, and forward its callbacks, so this queue has a reader of its own that
takes the keyword arguments and ignores the rest. It logs no part of a message: each holds a token.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from celery import Celery
from celery.backends.base import Backend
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
from tasks.background import Background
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
    def read(_: str) -> None:
        try:
            _read(app, partial(_answer, app.backend, store, dispatcher))
        except Exception as error:  # Redis dropped, or junk came; the text may quote a token
            log.warning("submissions.interrupted", extra={"error": type(error).__name__})
            if isinstance(error, BROKER_ERRORS):
                time.sleep(1)

    readers = Background(SUBMIT_RUN, read)
    for number in range(_READERS):
        readers.repeat(f"reader {number}", pause=0)


def _read(app: Celery, answer: Callable[[Message], None]) -> None:
    with (
        app.connection_for_read() as connection,
        connection.Consumer([app.amqp.queues[SUBMIT_QUEUE]], on_message=answer, no_ack=True),
    ):
        while True:
            with suppress(TimeoutError):
                connection.drain_events(timeout=1)


def _answer(backend: Backend, store: Store, dispatcher: Dispatcher, message: Message) -> None:
    task_id = message.headers.get("id")
    if not isinstance(task_id, str):
        raise Invalid("the message has no task id")
    try:
        result = submit_run(store, dispatcher, _arguments(message))
    except PyMongoError as error:
        if not is_outage(error):
            raise
        _refuse(backend, task_id, Unavailable("MongoDB can't be reached"))
    except CallboardError as error:
        _refuse(backend, task_id, error)
    else:
        backend.mark_as_done(task_id, result)


def _refuse(backend: Backend, task_id: str, error: CallboardError) -> None:
    # The sender looks the class up in this module, and every release has it under its public name.
    stored = backend.prepare_exception(error) | {"exc_module": "callboard.client"}
    backend.mark_as_failure(task_id, stored)


def _arguments(message: Message) -> Any:
    if message.headers.get("task") != SUBMIT_RUN:
        raise Invalid(f"the queue '{SUBMIT_QUEUE}' takes only the task {SUBMIT_RUN}")
    if len(message.body) > limits.JSON_BODY_BYTES:
        raise TooLarge(f"the message is over {limits.spell_bytes(limits.JSON_BODY_BYTES)}")
    match parse_json(message.body):
        case [[], dict(arguments), *_]:
            return arguments
    raise Invalid(f"{SUBMIT_RUN} takes keyword arguments only")
