"""A web process's way to its models: route a request, see it answered, and count what happened."""

import json
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import NamedTuple

from redis import Redis, RedisError

from callboard.access import tokens
from callboard.common import limits
from callboard.common.clock import utcnow
from callboard.common.errors import (
    CallboardError,
    Conflict,
    Forbidden,
    NotFound,
    Overloaded,
    PredictionFailed,
)
from callboard.common.messages import Message
from callboard.common.text import listed
from callboard.models import catalog
from callboard.models.rollout.answers import Run, Verdict
from callboard.predictions import lost_requests, second_opinions, stats, token_rates
from callboard.predictions.calls import Call, Rerouted
from callboard.predictions.exchange import Exchange
from callboard.predictions.recent import Recent
from callboard.predictions.reporter import Reporter
from callboard.predictions.routes import Route
from callboard.predictions.second_opinions import Budget
from callboard.protocol import prediction_wire as wire
from callboard.protocol.model_specs import ModelSpec
from callboard.protocol.prediction_wire import Answer, Form, Source
from callboard.protocol.scopes import Scope
from callboard.store import Store

log = logging.getLogger(__name__)

_CHORE_SECONDS = 0.4
_CHANGING_SECONDS = 0.1  # how long a route is trusted while it is about to change
_MOST_MODELS_KEPT = 10_000
_NOBODY = Source("", 0)


class Prediction(NamedTuple):
    version: int
    worker: str
    body: bytes  # JSON, unless the request's form was `TENSORS`
    tokens: int
    truncated: list[int] | None = None  # the places of the texts that were cut, if it is known


class Predictor:
    """Safe to share between threads. Its own threads start with its first request."""

    def __init__(
        self,
        store: Store,
        redis: Redis,
        send: Callable[[Iterable[Message]], None] = lambda messages: None,
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._settings = store.settings
        self._redis = redis
        self._callers = Recent(lambda secret: tokens.identify(store, secret))
        self._routes = Recent(lambda name: Route(catalog.named(store, name)))
        self._exchange = Exchange(redis, store.settings.predict_queue)
        self._recorder = stats.Recorder()
        self._reporter = Reporter(store, self._exchange.sender, send, clock)
        self._paces: dict[str, float] = {}  # a replica's seconds for one request, by model
        self._budgets: dict[str, Budget] = defaultdict(Budget)
        self._calls: set[Call] = set()
        self._waiting_bytes = 0
        self._started = False
        self._lock = threading.Lock()

    def admit(self, secret: str, name: str | None = None) -> tokens.Caller:
        """Refuses a token that may not predict, or not with the model of this name."""
        if not (caller := self._callers.get(secret)).may(Scope.PREDICT):
            (caller := self._callers.get(secret, max_age=0)).require(Scope.PREDICT)
        if name is not None and not caller.may_call(name):
            raise Forbidden(f"this token may call only {listed(caller.models)}")
        return caller

    def admit_call(self, secret: str, name: str) -> None:
        """As `admit`, and it counts towards the token's rate. Once for each prediction."""
        if (caller := self.admit(secret, name)).rate:
            with self.counting_refusals(name):
                token_rates.charge(self._redis, caller, caller.rate)

    def route(self, name: str, version: int | None = None) -> Route:
        """Refuses a model or a version that does not serve."""
        route = self._routes.get(name)
        if route.is_changing:
            route = self._routes.get(name, max_age=_CHANGING_SECONDS)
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

    @contextmanager
    def counting_refusals(self, name: str) -> Iterator[None]:
        """For a protocol's own checks before `predict`, so that the model's figures have them."""
        try:
            yield
        except CallboardError as error:
            self._count_refusal(name, error)
            raise

    def predict(
        self,
        name: str,
        body: bytes,
        *,
        form: Form = Form.JSON,
        version: int | None = None,
        timeout: float | None = None,
        caller_has_gone: Callable[[], bool] = lambda: False,
    ) -> Prediction:
        timeout = timeout or self._settings.predict_timeout
        try:
            route = self.route(name, version)
            call = Call(
                self._exchange,
                self._routes,
                route,
                body,
                form,
                version,
                timeout,
                time.monotonic() + timeout,
                caller_has_gone,
                self._paces.get(route.model_id, 0),
            )
            self._enter(call)
        except CallboardError as error:
            if form is not Form.DESCRIBE:
                self._count_refusal(name, error)
            raise
        try:
            source, answer = self._answer(call)
        except CallboardError as error:
            self._count(call, error.code, _NOBODY)
            raise
        finally:
            self._leave(call)
        self._count(call, answer.outcome, source)
        if answer.outcome != wire.OK:
            raise _error(call.route, source, answer)
        if not source.replica and form is Form.JSON:
            _refuse_ignored_options(call, source)
        return Prediction(
            source.version, source.worker, answer.body, answer.tokens, answer.truncated
        )

    def close(self) -> None:
        self._exchange.close()

    def _enter(self, call: Call) -> None:
        with self._lock:
            if self._waiting_bytes + len(call.body) > limits.PREDICT_WAITING_BYTES:
                held = limits.spell_bytes(self._waiting_bytes)
                raise Overloaded(f"{held} of predictions are already waiting; try again shortly")
            self._waiting_bytes += len(call.body)
            self._calls.add(call)
        if not self._started:
            self._start()

    def _leave(self, call: Call) -> None:
        with self._lock:
            self._waiting_bytes -= len(call.body)
            self._calls.remove(call)
        for version in call.crashed_versions:
            self._reporter.record(call.route.model, Run("", version, Verdict.CRASHED))

    def _answer(self, call: Call) -> tuple[Source, Answer]:
        source, answer = self._first_answer(call)
        if call.form is Form.DESCRIBE:
            return source, answer
        if answer.outcome != wire.OK:
            budget = self._budgets[call.route.model_id]
            verdict, rescue = second_opinions.seek(call, source, answer.outcome, budget)
            error = answer.body[: limits.TEXT_LENGTH].decode(errors="replace")
            self._report(call, source, verdict, error)
            if rescue is None:
                return source, answer
            source, answer = rescue
            call.was_rescued = True
        self._report(call, source, Verdict.ANSWERED)
        return source, answer

    def _first_answer(self, call: Call) -> tuple[Source, Answer]:
        while True:
            target = call.route.target(call.version)
            call.first_version = target.version or 0
            try:
                source, answer = call.ask(target)
            except Rerouted:
                call.route = self.route(call.route.name, call.version)
                continue
            call.first_version = source.version
            if source.version not in call.route.ready:  # a canary, say, that is news here
                call.reread_route(_CHANGING_SECONDS)
            return source, answer

    def _report(self, call: Call, source: Source, verdict: Verdict, error: str = "") -> None:
        replica = source.replica or _sole(call.route.could_be(source))
        self._reporter.record(call.route.model, Run(replica, source.version, verdict, error))

    def _count(self, call: Call, outcome: str, source: Source) -> None:
        if call.form is Form.DESCRIBE:
            return
        model_id, seconds = call.route.model_id, time.monotonic() - call.deadline + call.timeout
        sample = stats.Sample(
            outcome, source.worker, seconds, source.seconds, call.first_version, call.was_rescued
        )
        self._recorder.record(model_id, sample)
        if outcome == wire.OK:
            pace = self._paces.get(model_id, source.seconds)
            self._paces[model_id] = 0.8 * pace + 0.2 * source.seconds

    def _count_refusal(self, name: str, error: CallboardError) -> None:
        with suppress(NotFound):
            model_id = self._routes.get(name).model_id
            self._recorder.record(model_id, stats.Sample(error.code, "", 0.0, 0.0))
            self._start()

    def _start(self) -> None:
        with self._lock:
            must_start, self._started = not self._started, True
        if must_start:
            self._exchange.start()
            # Apart, so that a slow MongoDB does not delay the search for lost requests.
            for work in (self._do_chores, self._keep_reporting):
                threading.Thread(target=work, name="predictions", daemon=True).start()

    def _do_chores(self) -> None:
        while not self._exchange.closed.wait(_CHORE_SECONDS):
            with suppress(RedisError):  # the exchange's reader logs an outage
                self._recorder.flush(self._redis)
            with suppress(RedisError):
                lost_requests.find(self._redis, self._exchange)
            for by_model in (self._paces, self._budgets):
                if len(by_model) > _MOST_MODELS_KEPT:
                    by_model.clear()

    def _keep_reporting(self) -> None:
        while not self._exchange.closed.wait(_CHORE_SECONDS):
            with self._lock:
                calls = list(self._calls)
            try:
                self._reporter.flush(calls)
            except Exception:  # without reports, no model would scale or be judged
                log.exception("prediction.report_crashed")


def _error(route: Route, source: Source, answer: Answer) -> CallboardError:
    kind = CallboardError.by_code.get(answer.outcome, PredictionFailed)
    message = answer.body.decode(errors="replace")
    if kind is PredictionFailed:
        replica = _sole(route.could_be(source))
        who = f"replica {replica}" if replica else "a replica"
        message += f"; from {who} of version {source.version}, on worker {source.worker}"
    return kind(message)


def _refuse_ignored_options(call: Call, source: Source) -> None:
    """The last release's text models answer as if these options had not been given."""
    version = call.route.versions.get(source.version)
    given = json.loads(call.body) if version and "tokenizer" in version.spec else None
    if isinstance(given, dict) and (given.get("truncate") is False or given.get("prompt_name")):
        raise Conflict(
            f'the release of worker {source.worker} has neither "truncate" nor "prompt_name"; '
            "upgrade it"
        )


def _sole(replicas: list[str]) -> str:
    return replicas[0] if len(replicas) == 1 else ""
