"""Judges a history that has been given time to settle. It sees no process and no database."""

import json
import re
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from tests.chaos import grader_rules, webhook_rules
from tests.chaos import history as saw

# What a client may be told while things are broken.
_ANY_CALL = {"unavailable"}
_PREDICTION = {"timed_out", "overloaded", "not_serving"}
_GIVEN_UP = "died while they held this request"
# A worker may be benched while it is sick, or until the last job that met the sickness has ended.
_SICKNESSES = {"slow", "short-of-disk", "short-of-memory", "damaged-cache"}
_AFTERMATH = timedelta(seconds=20)
# Any fault but a student's may take a worker away from its jobs, or from a starting replica.
_WENT_MISSING = re.compile("stopped sending heartbeats|was restarted|died or left")
# A Broadway grader can't say what it holds, so a job that never reached it has to become overdue.
_GRADER_WENT_MISSING = re.compile("stopped sending heartbeats|connection closed|sent no result")
_GRADERS_AFTERMATH = timedelta(seconds=70)
_FAILOVERS = {"kill-mongod", "freeze-mongod", "kill-replica-set", "step-down"}
_UNCOMMITTED = timedelta(seconds=1)


class Violation(NamedTuple):
    rule: str
    detail: str

    def __str__(self):
        return f"{self.rule}: {self.detail}"


def check(history):
    found = (Violation(name, detail) for name, rule in RULES.items() for detail in rule(history))
    return list(dict.fromkeys(found))


def _lost_runs(history):
    sizes = {}
    for event in history.of(saw.Submitted, saw.RunRead):
        if isinstance(event, saw.Submitted):
            sizes[event.run] = len(event.deserved)
        elif event.state is None:
            yield f"run {event.run} was acknowledged, and then not found"
        elif event.state == "complete" and len(event.jobs) != sizes[event.run]:
            yield f"run {event.run} is complete with {len(event.jobs)} of {sizes[event.run]} jobs"
    for log in history.of(saw.LogRead):
        if log.stored != log.printed:
            yield f"job {log.job} printed {log.printed!r}, but its log has {log.stored!r}"


def _lost_model_changes(history):
    versions, generation = set(), 0
    for event in history.of(saw.VersionAdded, saw.DeployBegun, saw.ModelRead):
        if isinstance(event, saw.VersionAdded):
            if event.version in versions:
                yield f"version {event.version} was given out twice"
            versions.add(event.version)
            continue
        if isinstance(event, saw.ModelRead) and (gone := versions - set(event.versions)):
            yield f"the versions {sorted(gone)} were acknowledged, and then not found"
        if event.generation < generation:
            yield f"the model went back from generation {generation} to {event.generation}"
        generation = event.generation


def _nothing_lost(history):
    yield from _lost_runs(history)
    yield from _lost_model_changes(history)
    yield from grader_rules.results_kept(history)


def _one_run(history):
    acknowledged = {(event.key, event.run) for event in history.of(saw.Submitted)}
    for key, count in Counter(key for key, _ in acknowledged).items():
        if count > 1:
            yield f"the key {key} gave {count} runs"
    for listing in history.of(saw.RunsListed):
        for run in sorted(set(listing.runs) - {run for _, run in acknowledged}):
            yield f"run {run} exists, but no reply named it"


def _one_result(history):
    shown = {}
    failovers = [fault.since for fault in history.of(saw.Injected) if fault.kind in _FAILOVERS]
    for read in history.of(saw.RunRead):
        for job in read.jobs:
            before = shown.get(job.id, job.result)
            if before != job.result and not _was_rolled_back(before, job.result, failovers):
                yield f"job {job.id} had the result {before}, and then {job.result}"
            if job.result:
                shown[job.id] = job.result
            if any(ending not in ("host_error", "opinion") for ending in job.attempts[:-1]):
                yield f"job {job.id} was tried again though its attempts are {job.attempts}"
    yield from grader_rules.one_result(history)


def _was_rolled_back(before, after, failovers):
    """A read can show a write that a failover then undoes. It was not acknowledged, so its worker
    sends the same report again, and only the time differs.
    """
    if not failovers:
        return False
    first = json.loads(before)
    at = datetime.fromisoformat(first["at"])
    is_same = after is None or json.loads(after) | {"at": first["at"]} == first
    return is_same and any(abs(at - since) <= _UNCOMMITTED for since in failovers)


def _verdicts(history):
    deserved = {event.run: event.deserved for event in history.of(saw.Submitted)}
    for read in history.of(saw.RunRead):
        # A phase's jobs may be listed while they are still being stored, but in their order.
        for job, right in zip(read.jobs, deserved[read.run], strict=False):
            if right and job.verdict not in (None, right):
                yield job, right


def _is_a_zero(verdict):
    return verdict.score == 0 or (not verdict.success and verdict.status != "host_error")


def _right_results(history):
    for job, right in _verdicts(history):
        if not _is_a_zero(job.verdict):
            yield f"job {job.id} deserved {right}, and got {job.result}"
    yield from (why for given, why in _wrong_scores(history) if given != 0)
    yield from grader_rules.true_results(history)


def _no_undeserved_zero(history):
    for job, right in _verdicts(history):
        if _is_a_zero(job.verdict):
            yield f"job {job.id} deserved {right}, and got {job.result}"
    yield from (why for given, why in _wrong_scores(history) if given == 0)


def _wrong_scores(history):
    for it in history.of(saw.FinalScore):
        if it.given != it.earned:
            yield (
                it.given,
                f"{it.student} earned {it.earned} in {it.assignment}, and has {it.given}",
            )


def _no_undeserved_cooldown(history):
    faults = history.of(saw.Injected)
    for benched in history.of(saw.Benched):
        if not any(_explains(fault, benched) for fault in faults):
            yield f"worker {benched.worker} was healthy at {benched.at:%X}, yet: {benched.why}"


def _explains(fault, benched):
    is_grader = benched.worker.startswith(grader_rules.GRADER)
    aftermath = _GRADERS_AFTERMATH if is_grader else _AFTERMATH
    if not fault.since <= benched.at <= fault.until + aftermath:
        return False
    if (_GRADER_WENT_MISSING if is_grader else _WENT_MISSING).search(benched.why):
        return not fault.kind.startswith("greedy")
    if fault.kind == "kill-podman":
        return fault.target == f"podman-{benched.worker}"
    return fault.kind in _SICKNESSES and fault.target == benched.worker


def _nothing_stuck(history):
    last = {read.run: read for read in history.of(saw.RunRead)}
    for run in (event.run for event in history.of(saw.Submitted)):
        if (read := last.get(run)) is None:
            yield f"run {run} could never be read"
        elif read.state not in ("complete", None) or not all(job.result for job in read.jobs):
            open_jobs = [job.id for job in read.jobs if not job.result]
            yield f"run {run} is {read.state}, and the jobs {open_jobs} have no result"
    for read in history.of(saw.ModelRead)[-1:]:
        if read.state != "DEPLOYED":
            yield f"the model is {read.state}"
    for event in history.of(saw.Stalled):
        yield f"waited in vain for {event.what}"


def _right_predictions(history):
    marks = {event.version: event.mark for event in history.of(saw.VersionAdded)}
    for event in history.of(saw.Predicted):
        if event.output != {"asked": event.asked, "mark": marks.get(event.version)}:
            yield f"version {event.version} answered {event.asked} with {event.output}"


def _no_internal_error(history):
    for event in history.of(saw.Refused):
        excusable = event.code in _PREDICTION or _GIVEN_UP in event.message
        if event.code not in _ANY_CALL and not (event.call == "predict" and excusable):
            yield f"{event.call} was refused with {event.code}: {event.message}"
    for event in history.of(saw.Crashed):
        yield f"{event.process}: {event.how}"
    yield from grader_rules.no_internal_error(history)


def _nothing_leaked(history):
    return [event.what for event in history.of(saw.Leaked)]


RULES = {
    "lost": _nothing_lost,
    "double run": _one_run,
    "double result": _one_result,
    "wrong result": _right_results,
    "undeserved zero": _no_undeserved_zero,
    "undeserved cooldown": _no_undeserved_cooldown,
    "stuck": _nothing_stuck,
    "wrong prediction": _right_predictions,
    "unfit job": grader_rules.fitting_jobs,
    "missed event": webhook_rules.none_missed,
    "wrong event": webhook_rules.all_true,
    "internal error": _no_internal_error,
    "leak": _nothing_leaked,
}
