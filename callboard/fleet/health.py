"""What decides whether a worker may be given work. Pure: each method changes only the object.

A failure starts a cooldown, the cooldown ends in probation, and a job that goes well ends that.
Healthy time then forgives the failures one by one.
"""

import dataclasses
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from callboard.common import limits
from callboard.common.documents import Json, from_document, to_document
from callboard.fleet import cooldown
from callboard.protocol.worker_states import DISK, Departure, Event, WorkerStatus
from callboard.settings import CooldownRange
from callboard.store.records.workers import HistoryLine, Worker

UNLISTED = "the discovery script no longer lists its host"


@dataclass
class Failure:
    key: str  # the lease, replica or incarnation that failed; each is recorded once
    at: datetime
    why: str
    work: list[str]  # what the worker was doing, any of which may prove to be the cause
    counted: bool = False  # it lengthens the next cooldown
    answered: bool = False  # a job has gone well on the worker since
    struck_for: str | None = None  # the work that was found to be the cause


@dataclass
class Drain:
    incarnation: str
    deadline: datetime
    own_wish: bool  # it was told to stop, so no operator can call it back
    began_at: datetime | None = None  # when the deadline was set
    spare: bool = False  # the fleet is shrinking


@dataclass
class Health:
    """It is stored as the `health` of a worker's record."""

    failures: list[Failure] = field(default_factory=list)  # oldest first
    cooling_until: datetime | None = None
    probation: bool = False  # one job at a time
    healthy_since: datetime | None = None  # set while there are failures to forgive
    drain: Drain | None = None
    listed: bool | None = None  # `None` until the discovery script names its host
    listed_slots: int | None = None
    hand_back_at: datetime | None = None  # when a draining worker loses its jobs
    problems: dict[str, str] = field(default_factory=dict)  # by self-check
    flag: str | None = None  # why its outcomes look wrong beside the fleet's
    # What happened since it was read; saving appends these to the stored history.
    events: list[HistoryLine] = field(default_factory=list)

    @classmethod
    def of(cls, worker: Worker) -> Self:
        return from_document(worker["health"], cls)

    def stored(self) -> Json:
        doc: Json = to_document(self)
        del doc["events"]
        return doc

    @property
    def counted(self) -> list[Failure]:
        return [failure for failure in self.failures if failure.counted]

    @property
    def status(self) -> WorkerStatus:
        if self.drain or self.listed is False:
            return WorkerStatus.DRAINING
        if self.cooling_until or DISK in self.problems:
            return WorkerStatus.COOLING
        return WorkerStatus.ACTIVE

    @property
    def reason(self) -> str | None:
        """Why the status is not `active`."""
        if self.drain and self.drain.spare:
            return "the fleet no longer needs it"
        if self.drain:
            return "it was told to stop" if self.drain.own_wish else "an operator drained it"
        if self.listed is False:
            return UNLISTED
        return self.counted[-1].why if self.cooling_until else self.problems.get(DISK)

    def note(self, event: Event, why: str, now: datetime) -> None:
        self.events.append(history_line(event, why, now))

    def fail(self, failure: Failure, bounds: CooldownRange) -> None:
        """During a cooldown a failure is kept as evidence, but neither counts nor extends it."""
        if any(known.key == failure.key for known in self.failures):
            return
        counts = not self.cooling_until and not failure.struck_for
        self.failures.append(dataclasses.replace(failure, counted=counts))
        if len(alike := [f for f in self.failures if f.counted == counts]) > limits.FAILURES_KEPT:
            self.failures.remove(alike[0])
        if counts:
            count = len(self.counted)
            rest = cooldown.delay(count, bounds, cooldown.jitter_for(failure.key))
            self.cooling_until, self.probation, self.healthy_since = failure.at + rest, True, None
            why = f"for {rest.total_seconds():.3g} s, after failure {count}: {failure.why}"
            self.note(Event.COOLED, why, failure.at)

    def end_cooldown(self, why: str, now: datetime) -> None:
        if self.cooling_until:
            self.cooling_until = None
            self.note(Event.RETURNED, why, now)

    def pass_trial(self, started_at: datetime, now: datetime) -> None:
        """A job went well. That answers only the failures from before it began."""
        for failure in self.failures:
            failure.answered |= failure.at <= started_at
        if self.probation and all(failure.answered for failure in self.counted):
            self.probation = False
            self.note(Event.RECOVERED, "a job went well", now)

    def strike(self, work: str, since: datetime, now: datetime) -> None:
        """`work` is to blame for its failures after `since`, so they and their cooldown go."""
        before = self.counted
        for failure in self.failures:
            if work in failure.work and failure.at > since and not failure.struck_for:
                failure.counted, failure.struck_for = False, work
        if len(self.counted) < len(before):
            self.note(Event.CLEARED, f"{work} fails on other workers too", now)
            if not before[-1].counted:
                self.end_cooldown("its failure was struck off", now)
                self.probation = not all(failure.answered for failure in self.counted)

    def set_problems(self, problems: dict[str, str], now: datetime) -> None:
        for check in sorted(problems.keys() - self.problems.keys()):
            self.note(Event.CHECK_FAILED, f"{check}: {problems[check]}", now)
        for check in sorted(self.problems.keys() - problems.keys()):
            self.note(Event.CHECK_PASSED, check, now)
        self.problems = problems

    def hand_back_by(self, deadline: datetime) -> None:
        self.hand_back_at = min(deadline, self.hand_back_at or deadline)

    def handed_back(self, deadline: datetime) -> None:
        if self.hand_back_at == deadline:
            self.hand_back_at = None

    def catch_up(self, worker: Worker, bounds: CooldownRange, now: datetime) -> None:
        """Apply what follows from time, and from the worker's coming and going."""
        if self.drain and not (worker["alive"] and worker["incarnation"] == self.drain.incarnation):
            self.drain = None
        if self.status is not WorkerStatus.DRAINING:
            self.hand_back_at = None
        if self.cooling_until and self.cooling_until <= now:
            self.end_cooldown("its cooldown is over", now)
        if worker["slots"] == 0:
            self.probation = False  # it will never have a job to prove itself by
        self._forgive(worker["alive"], bounds, now)

    def next_check(self, bounds: CooldownRange) -> datetime | None:
        forgiving = self.healthy_since and self.healthy_since + cooldown.forgiven_after(bounds)
        return min(filter(None, [self.cooling_until, self.hand_back_at, forgiving]), default=None)

    def _forgive(self, alive: bool, bounds: CooldownRange, now: datetime) -> None:
        if not alive or self.probation or self.cooling_until:
            self.healthy_since = None
            return
        since, period = self.healthy_since or now, cooldown.forgiven_after(bounds)
        while self.counted and since + period <= now:
            self.failures.remove(self.counted[0])
            since += period
        self.healthy_since = since if self.counted else None


def history_line(event: Event | Departure, why: str, now: datetime) -> HistoryLine:
    return {"at": now, "event": event, "why": why}
