"""What a route needs of its process: the store, the time, and a way to send messages."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

from flask import Flask, current_app

from callboard.common.clock import utcnow
from callboard.common.messages import Message, Outcome
from callboard.compat.broadway.shortcuts import Shortcuts
from callboard.predictions.predictor import Predictor
from callboard.store import Store
from callboard.upkeep.heartbeat_calls import HeartbeatCalls
from tasks.dispatch import Dispatcher
from web.following import Following
from web.hub import Hub
from web.offload import Call, Pool

P = ParamSpec("P")
T = TypeVar("T")
View = Callable[..., Any]  # a route's function


@dataclass(frozen=True)
class Services:
    store: Store
    dispatcher: Dispatcher
    clock: Callable[[], datetime] = utcnow
    pool: Pool | None = None  # without one, offloaded rules run in this process

    @cached_property
    def shortcuts(self) -> Shortcuts:
        return Shortcuts(self.store)

    @cached_property
    def heartbeat_calls(self) -> HeartbeatCalls:
        return HeartbeatCalls(self.store)

    @cached_property
    def hub(self) -> Hub:
        return Hub(self.dispatcher.redis)

    @cached_property
    def following(self) -> Following:
        return Following(self.store, self.hub)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.store, self.dispatcher.redis, self.dispatcher.send, self.clock)


def services() -> Services:
    return services_of(current_app)


def services_of(app: Flask) -> Services:
    found: Services = app.extensions["callboard"]
    return found


def store() -> Store:
    return services().store


def now() -> datetime:
    return services().clock()


def offload(rule: Callable[Concatenate[Store, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """`rule(store(), ...)` in another process, for work that grows with what users bring.

    The rule, its arguments and its answer are pickled, so give it an `Upload` and not a stream.
    """
    call, pool = Call(rule, args, kwargs), services().pool
    return pool.run(call) if pool else call(store())


def send(messages: Iterable[Message]) -> None:
    services().dispatcher.send(messages)


def sent(outcome: Outcome[T]) -> T:
    """A rule's answer, once its messages are on their way."""
    send(outcome.messages)
    return outcome.value
