"""One request in a web process: wait for its answer, and send again what a dead replica held."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import Empty

from pymongo.errors import PyMongoError

from callboard.common.errors import (
    CallboardError,
    NotFound,
    Overloaded,
    PredictionFailed,
    TimedOut,
    Unavailable,
)
from callboard.common.text import quoted
from callboard.predictions.exchange import FULL, Exchange, Pending
from callboard.predictions.recent import Recent
from callboard.predictions.routes import Route, Target
from callboard.protocol import prediction_wire as wire
from callboard.protocol.prediction_wire import Answer, Form, Request, Source

log = logging.getLogger(__name__)

MAX_RUNS = 3
_LOOK_AGAIN_SECONDS = 0.25
_REDIS_PATIENCE_SECONDS = 5  # enough to ride out its restart
_ALWAYS_QUEUED = 8  # for each replica, however slow the last answers were


class Abandoned(CallboardError):
    """The caller hung up. Nobody reads this; it is only counted."""

    code = "abandoned"
    status = 499


class Rerouted(Exception):
    """The request was taken out of a queue that nothing serves any more."""


@dataclass(slots=True, eq=False)
class Call:
    exchange: Exchange
    routes: Recent[Route]
    route: Route
    body: bytes
    form: Form
    version: int | None  # the one that the caller named
    timeout: float
    deadline: float
    caller_has_gone: Callable[[], bool]
    pace: float  # a replica's recent seconds for one request
    runs: int = 0  # how often a replica has begun it
    first_version: int = 0  # the one that it first went to, once that is known
    awaits_fallback: bool = False  # for a replica of the last good version to start
    was_rescued: bool = False  # it failed, and a second opinion answered it
    # The versions whose replicas died while they ran it, and that have not answered it since.
    crashed_versions: set[int] = field(default_factory=set)

    def ask(self, target: Target) -> tuple[Source, Answer]:
        route = self.route
        request = Request(self.exchange.new_id(), self.form, False, self.timeout, self.body)
        pending = Pending(request, route.model_id, route.queue(target))
        self.exchange.push(pending)
        try:
            return self._await(pending, target)
        finally:
            self.exchange.forget(pending)

    def reread_route(self, max_age: float = _LOOK_AGAIN_SECONDS) -> bool:
        """Says whether the model is still there."""
        try:
            route = self.routes.get(self.route.name, max_age)
        except NotFound:
            return False
        except PyMongoError:
            return True
        if is_same := route.model_id == self.route.model_id:
            self.route = route
        return is_same

    def _await(self, pending: Pending, target: Target) -> tuple[Source, Answer]:
        while (left := self.deadline - time.monotonic()) > 0:
            try:
                source, answer = pending.inbox.get(timeout=min(left, _LOOK_AGAIN_SECONDS))
            except Empty:
                self._look_again(pending, target)
                continue
            if answer.outcome == FULL:
                self._shed(pending)
            elif answer.outcome in (wire.LOST, wire.RETURNED):
                was_running = answer.outcome == wire.LOST
                if source and was_running:  # with no source, it was a host or Redis that died
                    self.crashed_versions.add(source.version)
                self._resend(pending, was_running=was_running)
            elif source is not None:
                self.crashed_versions.discard(source.version)
                self.runs += 1
                return source, answer
        self.exchange.give_up(pending)
        cause = "" if self.route.ready_count(self.version) else "; it has no ready replica"
        model = quoted(self.route.name)
        raise TimedOut(f"model {model} did not answer within {self.timeout:g} s{cause}")

    def _resend(self, pending: Pending, *, was_running: bool) -> None:
        self.runs += was_running
        if self.runs >= MAX_RUNS:
            name = self.route.name
            log.warning("prediction.given_up", extra={"model": name, "losses": self.runs})
            raise PredictionFailed(
                f"{self.runs} replicas of model {quoted(name)} died while they held this "
                "request, or Redis lost it, so it is not sent again"
            )
        pending.request = pending.request._replace(alone=pending.request.alone or was_running)
        self.exchange.push(pending)

    def _look_again(self, pending: Pending, target: Target) -> None:
        """Ends a wait that has become hopeless. What a replica has taken, it may finish."""
        outage = self.exchange.outage
        if outage and time.monotonic() - outage.since > _REDIS_PATIENCE_SECONDS:
            raise Unavailable(outage.cause)
        if self.caller_has_gone():
            self.exchange.give_up(pending)
            raise Abandoned("the caller hung up")
        if not (self.reread_route() and self._reaches(target)) and self.exchange.withdraw(pending):
            raise Rerouted
        if replicas := self.route.ready_count(target.version):
            turns = pending.position / (1 if target.replica else replicas)
            if turns > _ALWAYS_QUEUED and turns * self.pace > self.timeout:
                self._shed(pending)

    def _reaches(self, target: Target) -> bool:
        if self.awaits_fallback and target.version == self.route.model.fallback:
            return True
        return self.route.reaches(target, insist=self.awaits_fallback or self.version is not None)

    def _shed(self, pending: Pending) -> None:
        if self.exchange.withdraw(pending):
            raise Overloaded(
                f"model {quoted(self.route.name)} has {pending.position - 1} requests waiting; "
                "try again shortly, or add replicas"
            )
        pending.position = 1  # a replica has it
