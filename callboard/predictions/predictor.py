"""A web process's way to its models: ask, wait, and send again what a dead replica held."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from queue import Empty
from typing import NamedTuple

from pymongo.errors import PyMongoError
from redis import Redis, RedisError

from callboard.access import tokens
from callboard.common import limits
from callboard.common.errors import (
    CallboardError,
    NotFound,
    Overloaded,
    PredictionFailed,
    TimedOut,
    Unavailable,
)
from callboard.common.text import quoted
from callboard.models import catalog
from callboard.predictions import lost_requests, stats
from callboard.predictions.exchange import FULL, Exchange, Pending
from callboard.predictions.recent import Recent
from callboard.predictions.routes import Route
from callboard.protocol import prediction_wire as wire
from callboard.protocol.model_specs import ModelSpec
from callboard.protocol.prediction_wire import Answer, Form, Request, Source
from callboard.protocol.scopes import Scope
from callboard.store import Store

log = logging.getLogger(__name__)

MAX_RESENDS = 2
_LOOK_AGAIN_SECONDS = 0.25
_CHORE_SECONDS = 0.4
_REDIS_PATIENCE_SECONDS = 5  # enough to ride out its restart
_ALWAYS_QUEUED = 8  # for each replica, however slow the last answers were
_MOST_PACES_KEPT = 10_000


class Prediction(NamedTuple):
    version: int
    worker: str
    body: bytes  # JSON, unless the request's form was `TENSORS`
    tokens: int


class _Rerouted(Exception):
    """The request was taken out of a queue that nothing serves any more."""


class Predictor:
    """Safe to share between threads. Its own threads start with its first request."""

    def __init__(self, store: Store, redis: Redis) -> None:
        self._settings = store.settings
        self._redis = redis
        self._callers = Recent(lambda secret: tokens.identify(store, secret))
        self._routes = Recent(lambda name: Route.of(catalog.named(store, name)))
        self._exchange = Exchange(redis, store.settings.predict_queue)
        self._recorder = stats.Recorder()
        self._paces: dict[str, float] = {}  # a replica's seconds for one request, by model
        self._waiting_bytes = 0
        self._started = False
        self._lock = threading.Lock()

    def admit(self, secret: str) -> None:
        """Refuses a token that may not predict."""
        if not self._callers.get(secret).may(Scope.PREDICT):
            self._callers.get(secret, max_age=0).require(Scope.PREDICT)

    def route(self, name: str, version: int | None = None) -> Route:
        """Refuses a model or a version that does not serve."""
        route = self._routes.get(name)
        if not route.serves(version):
            route = self._routes.get(name, max_age=0)
            if not route.serves(version):
                raise route.refusal(version)
        return route

    def spec(self, name: str, runtimes: Collection[str], version: int | None = None) -> ModelSpec:
        """Also refuses a model of another runtime, which the caller's protocol can't speak to."""
        route = self.route(name, version)
        try:
            return route.spec(version, runtimes)
        except CallboardError:
            self._routes.get(name, max_age=0)
            return self.route(name, version).spec(version, runtimes)

    def predict(
        self,
        name: str,
        body: bytes,
        *,
        form: Form = Form.JSON,
        version: int | None = None,
        timeout: float | None = None,
    ) -> Prediction:
        timeout = timeout or self._settings.predict_timeout
        started = time.monotonic()
        while True:
            route = self.route(name, version)
            request = Request(self._exchange.new_id(), form, False, timeout, body)
            pending = Pending(request, route.model_id, wire.queue_key(route.model_id, version))
            try:
                source, answer = self._ask(pending, route, version, started + timeout)
            except _Rerouted:
                continue
            except CallboardError as error:
                self._record(pending, error.code, Source("", 0), started)
                raise
            self._record(pending, answer.outcome, source, started)
            if answer.outcome != wire.OK:
                kind = CallboardError.by_code.get(answer.outcome, PredictionFailed)
                raise kind(answer.body.decode(errors="replace"))
            return Prediction(source.version, source.worker, answer.body, answer.tokens)

    def close(self) -> None:
        self._exchange.close()

    def _ask(
        self, pending: Pending, route: Route, version: int | None, deadline: float
    ) -> tuple[Source, Answer]:
        size = len(pending.request.body)
        with self._lock:
            if self._waiting_bytes + size > limits.PREDICT_WAITING_BYTES:
                held = limits.spell_bytes(self._waiting_bytes)
                raise Overloaded(f"{held} of predictions are already waiting; try again shortly")
            self._waiting_bytes += size
            must_start, self._started = not self._started, True
        try:
            if must_start:
                self._exchange.start()
                threading.Thread(target=self._do_chores, name="predictions", daemon=True).start()
            self._exchange.push(pending)
            return self._await(pending, route, version, deadline)
        finally:
            self._exchange.forget(pending)
            with self._lock:
                self._waiting_bytes -= size

    def _await(
        self, pending: Pending, route: Route, version: int | None, deadline: float
    ) -> tuple[Source, Answer]:
        losses = 0
        while (left := deadline - time.monotonic()) > 0:
            try:
                source, answer = pending.inbox.get(timeout=min(left, _LOOK_AGAIN_SECONDS))
            except Empty:
                route = self._look_again(pending, route, version)
                continue
            if answer.outcome == FULL:
                self._shed(pending, route)
            elif answer.outcome in (wire.LOST, wire.RETURNED):
                losses += answer.outcome == wire.LOST
                self._resend(pending, route, losses)
            elif source is not None:
                return source, answer
        self._exchange.withdraw(pending)
        cause = "" if route.ready_count(version) else "; it has no ready replica"
        limit = pending.request.timeout
        raise TimedOut(f"model {quoted(route.name)} did not answer within {limit:g} s{cause}")

    def _resend(self, pending: Pending, route: Route, losses: int) -> None:
        if losses > MAX_RESENDS:
            log.warning("prediction.given_up", extra={"model": route.name, "losses": losses})
            raise PredictionFailed(
                f"{losses} replicas of model {quoted(route.name)} died while they held this "
                "request, or Redis lost it, so it is not sent again"
            )
        pending.request = pending.request._replace(alone=losses > 0)
        self._exchange.push(pending)

    def _look_again(self, pending: Pending, route: Route, version: int | None) -> Route:
        """Ends a wait that has become hopeless. What a replica has taken, it may finish."""
        outage = self._exchange.outage
        if outage and time.monotonic() - outage.since > _REDIS_PATIENCE_SECONDS:
            raise Unavailable(outage.cause)
        try:
            route = self._routes.get(route.name, max_age=_LOOK_AGAIN_SECONDS)
            is_served = route.model_id == pending.model_id and route.serves(version)
        except NotFound:
            is_served = False
        except PyMongoError:
            is_served = True
        if not is_served and self._exchange.withdraw(pending):
            raise _Rerouted
        if replicas := route.ready_count(version):
            turns = pending.position / replicas
            wait = turns * self._paces.get(pending.model_id, 0)
            if turns > _ALWAYS_QUEUED and wait > pending.request.timeout:
                self._shed(pending, route)
        return route

    def _shed(self, pending: Pending, route: Route) -> None:
        if self._exchange.withdraw(pending):
            raise Overloaded(
                f"model {quoted(route.name)} has {pending.position - 1} requests waiting; "
                "try again shortly, or add replicas"
            )
        pending.position = 1  # a replica has it

    def _record(self, pending: Pending, outcome: str, source: Source, started: float) -> None:
        if pending.request.form is Form.DESCRIBE:
            return
        sample = stats.Sample(outcome, source.worker, time.monotonic() - started, source.seconds)
        self._recorder.record(pending.model_id, sample)
        if outcome == wire.OK:
            pace = self._paces.get(pending.model_id, source.seconds)
            self._paces[pending.model_id] = 0.8 * pace + 0.2 * source.seconds

    def _do_chores(self) -> None:
        while not self._exchange.closed.wait(_CHORE_SECONDS):
            with suppress(RedisError):  # the exchange's reader logs an outage
                self._recorder.flush(self._redis)
            with suppress(RedisError):
                lost_requests.find(self._redis, self._exchange)
            if len(self._paces) > _MOST_PACES_KEPT:
                self._paces.clear()
