"""What web processes report of a model's requests, and what that says of replicas and versions."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from callboard.common.messages import Outcome
from callboard.models.desired_state import Watch
from callboard.models.records import Demand, Model, Replica
from callboard.models.rollout import autoscaling, failures, watch
from callboard.models.rollout.finalize import change
from callboard.protocol.replica_reports import Fault
from callboard.store import Store

_STRIKES_TO_BE_SICK = 5
_FORGIVEN_BY_AN_ANSWER = 0.25  # so a replica is sick only if it fails over a fifth of its requests


class Verdict(Enum):
    ANSWERED = auto()
    EXCUSED = auto()  # the input was at fault
    FAILED = auto()  # no other replica answered it, and no other version was there to try
    REPLICAS_FAULT = auto()  # another replica of its version answered it
    VERSIONS_FAULT = auto()  # another version answered it
    CRASHED = auto()  # a replica died while it ran it, and no other of its version answered it


FAULTS = (Verdict.REPLICAS_FAULT, Verdict.VERSIONS_FAULT)
_AGAINST_A_VERSION = (Verdict.FAILED, Verdict.VERSIONS_FAULT, Verdict.CRASHED)


class Run(NamedTuple):
    """One replica's try at one request."""

    replica: str  # its id; empty if that is not known
    version: int
    verdict: Verdict
    error: str = ""


@dataclass
class Report:
    """One web process's, since its last."""

    sender: str
    runs: Counter[Run] = field(default_factory=Counter)
    requests: int = 0  # waiting or running now
    awaits_fallback: bool = False  # one of them waits for a replica of the last good version


def submit(store: Store, model_id: str, report: Report, *, now: datetime) -> Outcome[Model]:
    return change(store, model_id, lambda model: hear(model, report, now), now=now)


def hear(model: Model, report: Report, now: datetime) -> None:
    """Pure. `reconcile` then acts on it."""
    if (wanted := model.wanted) is None:
        return
    model.called_at = now
    autoscaling.note_demand(model, Demand(report.sender, report.requests, now))
    replicas = {replica.id: replica for replica in model.live_replicas if not replica.sick}
    errors = {}
    # Answers first, or those from before a replica fell ill would cancel its strikes.
    for run, count in sorted(report.runs.items(), key=lambda item: item[0].verdict.value):
        _count_for_version(model, run, count)
        if replica := replicas.get(run.replica):
            _count_for_replica(replica, run.verdict, count)
            errors[replica.id] = run.error
        if wanted.watch and run.version == wanted.version and (replica or not run.replica):
            _count_for_watch(wanted.watch, run, count, now)
    if wanted.watch and report.awaits_fallback:
        wanted.watch.doubted_at = now
        wanted.watch.recalled |= all(r.version != model.fallback for r in model.live_replicas)
    if watch.verdict(model, wanted) is None:
        for replica_id, error in errors.items():
            if replicas[replica_id].strikes >= _STRIKES_TO_BE_SICK:
                _find_sick(model, replicas[replica_id], error, now)


def _count_for_version(model: Model, run: Run, count: int) -> None:
    for version in model.versions:
        if version.number == run.version:
            version.answered += count * (run.verdict is Verdict.ANSWERED)
            version.failed += count * (run.verdict in _AGAINST_A_VERSION)
            version.faults += count * (run.verdict is Verdict.VERSIONS_FAULT)


def _count_for_replica(replica: Replica, verdict: Verdict, count: int) -> None:
    if verdict is Verdict.ANSWERED:
        replica.has_answered = True
        replica.strikes = max(0.0, replica.strikes - count * _FORGIVEN_BY_AN_ANSWER)
    elif verdict in FAULTS:
        replica.strikes += count


def _count_for_watch(watched: Watch, run: Run, count: int, now: datetime) -> None:
    if run.verdict is Verdict.ANSWERED:
        watched.answered += count
    elif run.verdict is Verdict.CRASHED:
        watched.crashed += count
    elif run.verdict in (Verdict.FAILED, Verdict.VERSIONS_FAULT):
        watched.failed += count
        watched.doubted_at = now
        if run.verdict is Verdict.VERSIONS_FAULT:
            suspect = run.replica or "unknown"
            watched.faults[suspect] = watched.faults.get(suspect, 0) + count
        if run.verdict is Verdict.VERSIONS_FAULT or not watched.faults:
            watched.error = run.error


def _find_sick(model: Model, replica: Replica, error: str, now: datetime) -> None:
    replica.sick = True
    reason = f"replica {replica.id} failed requests that others answered: {error}"
    failures.record(model, replica, Fault.VERSION, reason, now)
    if model.wanted and model.wanted.watch:
        model.wanted.watch.faults.pop(replica.id, None)  # they were its own, not its version's
