"""Time, processes and the network, with all that can go wrong in them.

An operation is one request, task or pass of sweeps. It runs the real rules in a greenlet, so it can
be stopped at any database call: for good, or while other operations run.
"""

import heapq
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count

from greenlet import getcurrent, greenlet
from pymongo.errors import AutoReconnect

from callboard.common.errors import CallboardError
from callboard.common.messages import JobChanged
from callboard.settings import CooldownRange, Settings
from callboard.store import Store
from callboard.upkeep import clock_steps

SETTINGS = Settings(
    pull_allowance=20,
    drain_deadline=15,
    cooldown_range=CooldownRange(6, 24),
    webhook_hosts="lms.example",
)
_START = datetime(2026, 1, 1, 23, 59, 20, tzinfo=UTC)  # so that a new day begins in the storm
CALL_TIMEOUT = 6
NO_ANSWER = object()
_MILLISECOND = timedelta(milliseconds=1)

# The chance of each fault, wherever it could strike. A history has about half of the kinds.
RATES = {
    "crash": 0.03,
    "write unconfirmed": 0.01,
    "stall before a write": 0.15,
    "stall before a read": 0.03,
    "request lost": 0.05,
    "request late": 0.05,
    "request doubled": 0.05,
    "reply lost": 0.07,
    "reply late": 0.05,
    "message lost": 0.4,
    "message late": 0.2,
    "message doubled": 0.2,
    "host error": 0.25,
    "job hangs": 0.1,
    "load fails": 0.15,
    "load hangs": 0.1,
    "webhook refused": 0.3,
    "shortage": 0.4,
    "LMS slow": 0.3,
    "LMS request late": 0.3,
    "LMS reply lost": 0.3,
}


class Killed(BaseException):
    """Raised by every database call of a process that has crashed."""


@dataclass(slots=True)
class Operation:
    name: str
    now: datetime  # as the rule was told it
    seconds: float  # the true time, then
    began: int  # the step
    facts: dict  # what the checker may know of it
    writes: int = 0
    killed: bool = False
    is_moving_timers: bool = False


_idle = []  # greenlets, which cost more to make than most operations do to run


def _serve(work):
    while True:
        with suppress(Killed, AutoReconnect):
            work()
        work = None  # so that an idle greenlet keeps no history alive
        _idle.append(getcurrent())
        work = getcurrent().parent.switch()


class World:
    def __init__(self, seed, make_database):
        self.random = random.Random(seed)
        self.start = _START
        self.seconds = 0.0  # the true time, which never steps
        self.steps_of_clock = []  # when each came, in true seconds
        self.is_blurred = False  # a stall has met a step, so that a deadline may have come early
        self.visibility = "visible"  # of the scores that autograders give
        self.steps = 0
        self.trace = []
        self.reached = Counter()
        self.api_up = True
        self.rates = {}
        self.operation = None
        self.in_flight = 0  # requests on their way, and operations that have stalled
        # Set by `History`, which knows everyone.
        self.changed = self.after_step = self.deliver = self.rival = None
        self.store = Store(make_database(self), SETTINGS)
        self._agenda = []
        self._order = count()
        self._last_delivered = -1
        self._zero = _START  # what the server's clock would have said at the start
        self._shown = self._shown_at = None  # what it said when it was last read, and when
        self._steps_followed = 0

    @property
    def now(self):
        """By the server's clock."""
        if self._shown_at != self.seconds:
            self._shown = self._zero + _MILLISECOND * int(self.seconds * 1000)
            self._shown_at = self.seconds
        return self._shown

    def step_clock(self, gap):
        self._zero, self._shown_at = self._zero + gap, None
        self.steps_of_clock.append(self.seconds)

    def skip(self, span):
        """Time in which nothing happens."""
        self.seconds += span.total_seconds()

    def clock(self):
        """As `WatchedClock`: after a step, the timers are moved before a rule sees the time."""
        while self._steps_followed < (steps := len(self.steps_of_clock)):
            self.note_time()
            self._steps_followed = steps
        return self.now

    def note_time(self):
        clock_steps.follow(self.store, lambda: self.now)

    def read_clock(self):
        """For the operation that is running, which goes by this time from here on."""
        now = self.clock() if self.steps_of_clock else self.now
        self.operation.now, self.operation.seconds = now, self.seconds
        return now

    def start_faults(self):
        self.rates = {name: rate for name, rate in RATES.items() if self.random.random() < 0.6}

    def strikes(self, fault):
        if fault in self.rates and self.random.random() < self.rates[fault]:
            self.note(fault)
            return True
        return False

    def note(self, what, *details):
        self.reached[what] += 1
        self.trace.append((self.seconds, what, *details))

    def story(self):
        return [" ".join([f"{seconds:8.3f}", *what]).rstrip() for seconds, *what in self.trace]

    def after(self, seconds, action, *args):
        heapq.heappush(self._agenda, (self.seconds + seconds, next(self._order), action, args))

    def run_for(self, seconds):
        end = self.seconds + seconds
        while self._agenda and self._agenda[0][0] <= end:
            self.seconds, _, action, args = heapq.heappop(self._agenda)
            action(*args)
        self.seconds = end

    def delay(self):
        """Mostly short, and now and then longer than a worker may be silent."""
        return self.random.random() * self.random.choice((0.1, 0.1, 2, 2, 2, 8, 8, 25))

    # Operations

    def perform(self, name, body, **facts):
        """Begin `body(now)` in web or control."""
        operation = Operation(name, self.now, self.seconds, self.steps + 1, facts)
        process = _idle.pop() if _idle else greenlet(_serve)
        self._step(operation, process, lambda: body(self.read_clock()))

    def _step(self, operation, process, *work):
        self.steps += 1
        self.operation = operation
        self.trace.append((self.seconds, "run", operation.name, operation.facts.get("worker", "")))
        process.switch(*work)
        self.operation = None
        self.after_step()

    def reading(self):
        if "stall before a read" in self.rates or (self.operation and self.operation.killed):
            self.may_stall("stall before a read")

    def writing(self):
        self.may_stall("stall before a write")
        self._may_crash()

    def wrote(self):
        if self.operation:
            self.operation.writes += 1
            if self.strikes("write unconfirmed"):
                raise AutoReconnect("the write was made, and its answer lost")

    def _may_crash(self):
        if self.operation and self.operation.writes and self.strikes("crash"):
            self.operation.killed = True
            raise Killed

    def may_stall(self, fault):
        if (operation := self.operation) and operation.killed:
            raise Killed
        if operation and self.strikes(fault):
            self.after(0, self.rival, operation)
            self.after(self.delay(), self._step, operation, getcurrent())
            self.in_flight += 1
            getcurrent().parent.switch()
            self.in_flight -= 1
            is_overtaken = self.steps_of_clock and self.steps_of_clock[-1] > operation.seconds
            self.is_blurred |= bool(is_overtaken or operation.is_moving_timers)

    # Redis

    def send(self, messages):
        if messages:
            self._may_crash()
        for message in messages:
            if type(message) is JobChanged or self.strikes("message lost"):
                continue  # streams are not simulated
            for _ in range(1 + self.strikes("message doubled")):
                delay = self.delay() if self.strikes("message late") else 0.01
                self.after(delay, self._arrive, next(self._order), message)

    def _arrive(self, number, message):
        if number < self._last_delivered:
            self.note("message reordered")
        self._last_delivered = max(number, self._last_delivered)
        self.deliver(message)

    # HTTP

    def call_until_answered(self, name, route, **facts):
        """For a request with an idempotency key."""

        def hear(reply):
            if reply is NO_ANSWER:
                self.call_until_answered(name, route, **facts)

        self.call(name, route, hear, **facts)

    def call(self, name, route, hear=lambda _: None, **facts):
        """`route(now)` gives an `Outcome`. `hear` gets its value, a refusal or `NO_ANSWER`."""
        waiting = [hear]

        def answer(reply):
            if waiting:
                waiting.pop()(reply)

        def serve(now):
            try:
                reply, messages = route(now)
            except CallboardError as refusal:
                reply, messages = refusal, []
                self.note(f"{name}: {type(refusal).__name__}")
            self.send(messages)
            if not self.strikes("reply lost"):
                self.after(self.delay() if self.strikes("reply late") else 0.005, answer, reply)

        def arrive():
            self.in_flight -= 1
            if self.api_up:
                self.perform(name, serve, **facts)

        self.after(CALL_TIMEOUT, answer, NO_ANSWER)
        if not self.strikes("request lost"):
            delays = [self.delay() if self.strikes("request late") else 0.005]
            delays += [self.delay()] if self.strikes("request doubled") else []
            for delay in delays:
                self.in_flight += 1
                self.after(delay, arrive)
