"""Every write of an import, so that a dry run is sure to make none."""

from collections.abc import Container
from datetime import datetime
from itertools import groupby
from typing import TypeAlias

from callboard.access import tokens
from callboard.common import limits
from callboard.common.documents import unpack
from callboard.jobs import queue
from callboard.protocol import abilities, stages
from callboard.protocol.scopes import Scope
from callboard.store import Store, insert_missing
from callboard.store.records.courses import Assignment, Course
from callboard.store.records.jobs import Job, Log, NewJob
from callboard.store.records.runs import Run
from callboard.store.records.workers import Worker

_HELD_BYTES = 16 * limits.MIB
# Each before what refers to it.
_WRITE_ORDER = ("courses", "assignments", "workers", "logs", "jobs", "runs")
_Record: TypeAlias = Course | Assignment | Worker | Log | Job | Run


class Target:
    def __init__(self, store: Store, *, dry_run: bool, now: datetime) -> None:
        self.store = store
        self.now = now
        self._dry_run = dry_run
        self._held: dict[str, list[_Record]] = {name: [] for name in _WRITE_ORDER}
        self._held_bytes = 0

    def runs(self, run_ids: list[str]) -> dict[str, Run]:
        found = self.store.runs.find({"_id": {"$in": run_ids}}, ["stranded", "request_hash"])
        return {run["_id"]: run for run in found}

    def add(self, collection: str, document: _Record, size: int = 0) -> None:
        """Written by the next `flush`, unless its id is taken."""
        if self._dry_run:
            return
        self._held[collection].append(document)
        self._held_bytes += size
        if self._held_bytes >= _HELD_BYTES:
            self.flush()

    def flush(self) -> None:
        for collection, documents in self._held.items():
            if documents:
                insert_missing(self.store.db[collection], documents)
                documents.clear()
        self._held_bytes = 0

    def put_course(self, name: str, secrets: list[tuple[Scope, str]]) -> None:
        """The mark comes last. It keeps a later import from bringing back a revoked token."""
        if self._dry_run:
            return
        created = {"$setOnInsert": {"created_at": self.now}}
        self.store.courses.update_one({"_id": name}, created, upsert=True)
        for scope, secret in secrets:
            tokens.grant(self.store, secret, scope, name, now=self.now)
        self.store.courses.update_one({"_id": name}, {"$set": {"imported_at": self.now}})

    def put_runs(self, records: list[Run], *, replacing: Container[str]) -> None:
        for record in records:
            if record["_id"] not in replacing:
                self.add("runs", record)
        self.flush()
        for record in records:
            if record["_id"] in replacing and not self._dry_run:
                self.store.runs.replace_one({"_id": record["_id"], "stranded": True}, record)

    def forget_closed_jobs(self, run_id: str) -> None:
        if not self._dry_run:
            self.store.jobs.delete_many({"run": run_id, "stranded": True})

    def enqueue(self, run: Run, jobs: list[NewJob]) -> None:
        """No message is sent: the sweeps send tickets for whatever waits."""
        if self._dry_run:
            return
        for needs, alike in groupby(jobs, _needs):
            queue.enqueue(self.store, alike, run["course"], needs, run["priority"], now=self.now)


def _needs(job: NewJob) -> str:
    return abilities.join(stages.needs(unpack(job["stages"])))
