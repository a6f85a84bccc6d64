"""Sends the messages that rules return."""

import logging
import time
from collections.abc import Iterable
from functools import singledispatch
from typing import Self

from celery import Celery
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from callboard.common.messages import (
    DeliveriesDue,
    FilesDue,
    JobChanged,
    LmsTurn,
    LookupDue,
    Message,
    ModelArrival,
    ModelStep,
    Nudge,
    Tickets,
)
from tasks import model_steps
from tasks.app import connect_redis, make_app
from tasks.names import (
    CONTROL_QUEUE,
    FETCH_COMMIT,
    LMS_TURN,
    LOOK_UP_COMMIT,
    NUDGE,
    RECEIVE_MODEL,
    SEND_DELIVERIES,
    TICKET,
    pool_queue,
    private_queue,
)
from tasks.notices import Notices

log = logging.getLogger(__name__)

# Celery's result backend reports a lost connection as a RuntimeError.
BROKER_ERRORS = (OperationalError, RedisError, RuntimeError, OSError)

_SLOW_SECONDS = 0.9  # just under the shortest time-out
_REST_SECONDS = 3


class Dispatcher:
    def __init__(self, app: Celery, redis: Redis) -> None:
        self.app = app
        self.redis = redis
        self.notices = Notices(redis)
        self._resting_until = 0.0

    @classmethod
    def connect(cls, broker_url: str) -> Self:
        return cls(make_app(broker_url, fail_fast=True), connect_redis(broker_url))

    def send(self, messages: Iterable[Message]) -> None:
        """Never fails for want of Redis: the record is stored, and a sweep sends what is due."""
        started = time.monotonic()
        if started < self._resting_until:
            return
        try:
            for message in messages:
                _send(message, self)
        except BROKER_ERRORS as error:
            log.warning("messages.unsent", extra={"error": error})
            # Or a frozen Redis would add its time-out to every claim and report.
            if (failed := time.monotonic()) - started > _SLOW_SECONDS:
                self._resting_until = failed + _REST_SECONDS


@singledispatch
def _send(message: Message, via: Dispatcher) -> None:
    raise TypeError(f"nothing sends {message!r}")


@_send.register
def _send_tickets(message: Tickets, via: Dispatcher) -> None:
    queue = pool_queue(message.pool)
    for _ in range(message.count - via.redis.llen(queue)):
        via.app.send_task(TICKET, queue=queue, ignore_result=True)


@_send.register
def _send_nudge(message: Nudge, via: Dispatcher) -> None:
    via.app.send_task(NUDGE, queue=private_queue(message.worker), ignore_result=True)


@_send.register
def _send_model_step(message: ModelStep, via: Dispatcher) -> None:
    model_steps.send(message, via.app)


@_send.register
def _send_job_changed(message: JobChanged, via: Dispatcher) -> None:
    via.notices.post(message)


@_send.register
def _send_deliveries_due(message: DeliveriesDue, via: Dispatcher) -> None:
    via.app.send_task(SEND_DELIVERIES, [message.webhook], ignore_result=True)


@_send.register
def _send_lms_turn(message: LmsTurn, via: Dispatcher) -> None:
    via.app.send_task(LMS_TURN, [message.tie], queue=CONTROL_QUEUE, ignore_result=True)


@_send.register
def _send_model_arrival(message: ModelArrival, via: Dispatcher) -> None:
    via.app.send_task(RECEIVE_MODEL, [message.version], queue=CONTROL_QUEUE, ignore_result=True)


@_send.register
def _send_lookup_due(message: LookupDue, via: Dispatcher) -> None:
    via.app.send_task(LOOK_UP_COMMIT, [message.fetch], queue=CONTROL_QUEUE, ignore_result=True)


@_send.register
def _send_files_due(message: FilesDue, via: Dispatcher) -> None:
    via.app.send_task(FETCH_COMMIT, [message.fetch], queue=CONTROL_QUEUE, ignore_result=True)
