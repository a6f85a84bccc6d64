"""Spares a busy HTTP grader's calls their reads, by recalling the job that it was last handed.

This is no record. Every write is conditional on what was recalled, and where that has gone stale,
or another process took the last call, the caller takes the long way through `graders`.
"""

from datetime import datetime
from typing import NamedTuple

from callboard.common import limits
from callboard.common.messages import Outcome
from callboard.compat.broadway import graders, results
from callboard.compat.broadway.results import GraderResult
from callboard.jobs import attempts, jobs, priorities
from callboard.protocol import abilities
from callboard.protocol.job_states import Status
from callboard.protocol.stages import DOCKER
from callboard.store import Store
from callboard.store.records.jobs import Job
from callboard.store.records.workers import Worker

_RUNNABLE = [DOCKER, abilities.join(graders.ABILITIES)]
_MOST_GRADERS = 1000
_LARGEST_STAGES = 16 * limits.KIB


class HandOut(NamedTuple):
    grader: Worker
    job: Job


class Shortcuts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: dict[str, HandOut] = {}

    def knows(self, worker_id: str) -> bool:
        return worker_id in self._last

    def remember(self, grader: Worker, job: Job) -> HandOut:
        grader = {**grader, "bulk_passed_over": priorities.passed_over_after(grader, job)}
        if len(self._last) >= _MOST_GRADERS:
            self._last.clear()
        if len(job["stages"]) <= _LARGEST_STAGES:
            self._last[grader["_id"]] = HandOut(grader, job)
        return HandOut(grader, job)

    def poll(self, worker_id: str, *, now: datetime) -> Outcome[HandOut | None]:
        last = self._last.pop(worker_id, None)
        if last is None or not graders.seen_lately(last.grader, now):
            return Outcome(None, [])
        job, messages = attempts.claim_again(self._store, last.grader, _RUNNABLE, now=now)
        return Outcome(self.remember(last.grader, job) if job else None, messages)

    def finish(self, worker_id: str, result: GraderResult, *, now: datetime) -> Outcome[bool]:
        """Whether the result was taken."""
        last = self._last.get(worker_id)
        if last is None or last.job["_id"] != result["grading_job_id"]:
            return Outcome(False, [])
        report = results.as_report(result, jobs.stages_of(last.job))
        if report.status is Status.HOST_ERROR:  # it is charged before the lease is checked
            return Outcome(False, [])
        messages = attempts.finish_once(self._store, last.job, report, now=now)
        return Outcome(messages is not None, messages or [])
