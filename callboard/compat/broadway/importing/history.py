"""Copies runs with their jobs and logs, a batch at a time.

A run is written last, so one that is here is here whole, and the next import finishes one that
was cut short.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import count
from typing import Any, NamedTuple

from callboard.common import limits
from callboard.common.text import cut_middle
from callboard.compat.broadway import results
from callboard.compat.broadway.importing import configs, jobs, runs, source
from callboard.compat.broadway.importing.documents import BroadwayJob, BroadwayRun, Unchecked
from callboard.compat.broadway.importing.source import Source
from callboard.compat.broadway.importing.tally import Tally
from callboard.compat.broadway.importing.target import Target
from callboard.protocol.job_states import RunState
from callboard.store.records.courses import Config
from callboard.store.records.jobs import Log
from callboard.store.records.runs import Run

_BATCH = 1000  # runs and jobs together


class _Finished(NamedTuple):
    job: BroadwayJob
    run: BroadwayRun
    at: datetime


class History:
    def __init__(
        self, origin: Source, target: Target, tally: Tally, latest: dict[str, Config], requeue: bool
    ) -> None:
        self._origin = origin
        self._target = target
        self._tally = tally
        self._latest = latest  # each assignment's configuration
        self._requeue = requeue
        self._run_ids = [run["_id"] for run in origin.runs.find({}, ["_id"], sort=[("_id", 1)])]
        # Each is struck out when it is dealt with, which leaves the orphans.
        self._job_ids = source.ids_by(origin.jobs, "grading_run_id")
        self._log_ids = source.ids_by(origin.logs, "grading_job_id")
        self.courses: set[str] = set()
        self.latest_offset = timedelta(0)

    def copy(self, on_progress: Callable[[int, int], None]) -> None:
        done = 0
        for run_ids in self._batches():
            self._copy_batch(run_ids)
            done += len(run_ids)
            on_progress(done, len(self._run_ids))
        for job_id in (job_id for ids in self._job_ids.values() for job_id in ids):
            self._tally.skip("job", job_id, "its run is missing or was not taken")
        for log_id in (log_id for ids in self._log_ids.values() for log_id in ids):
            self._tally.skip("log", log_id, "its job is missing, unfinished or was not taken")

    def _batches(self) -> Iterator[list[Any]]:
        batch, size = [], 0
        for run_id in self._run_ids:
            batch.append(run_id)
            size += 1 + len(self._job_ids.get(str(run_id), ()))
            if size >= _BATCH:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _copy_batch(self, run_ids: list[Any]) -> None:
        here = self._target.runs([str(run_id) for run_id in run_ids])
        job_ids = [job_id for run_id in run_ids for job_id in self._job_ids.get(str(run_id), ())]
        stored_jobs = {job["_id"]: job for job in source.fetch(self._origin.jobs, job_ids)}
        records, finished = [], []
        for stored in source.fetch(self._origin.runs, run_ids):
            with self._tally.skipping_if_bad("run", stored["_id"]):
                run = runs.read(stored, self._target.now)
                its_jobs = self._read_jobs(run, stored_jobs)
                if record := self._new_record(run, its_jobs, here.get(run["_id"])):
                    finished += self._settle_unfinished(run, its_jobs, record)
                    records.append(record)
                self._job_ids.pop(run["_id"], None)
                self.courses.add(run["course"])
                self.latest_offset = run["offset"]
        self._copy_finished({each.job["_id"]: each for each in finished})
        self._target.put_runs(records, replacing=here)

    def _read_jobs(self, run: BroadwayRun, stored_jobs: dict[Any, Unchecked]) -> list[BroadwayJob]:
        """In the order of their ids, which is the roster's. One that is skipped keeps its place."""
        found = []
        places: defaultdict[str, Iterator[int]] = defaultdict(count)
        for job_id in self._job_ids.get(run["_id"], ()):
            if stored := stored_jobs.get(job_id):
                index = next(places[str(stored.get("type"))])
                with self._tally.skipping_if_bad("job", job_id):
                    found.append(jobs.read(stored, run, index))
        return found

    def _new_record(
        self, run: BroadwayRun, its_jobs: list[BroadwayJob], here: Run | None
    ) -> Run | None:
        """`None` if the run is here. Only one that an earlier import closed is written again."""
        config = configs.of_run(run, its_jobs, self._latest.get(run["assignment_id"]))
        record = runs.record(run, its_jobs, config, requeue=self._requeue, now=self._target.now)
        new = not here or (here.get("stranded") and here["request_hash"] != record["request_hash"])
        self._tally.count("run", new=bool(new))
        (self._tally.copied if new else self._tally.present)["job"] += len(its_jobs)
        if not new:
            finished = [job["_id"] for job in its_jobs if job["finished_at"]]
            self._tally.present["log"] += sum(bool(self._log_ids.pop(id_, ())) for id_ in finished)
            return None
        if here or record["state"] is RunState.RUNNING:
            self._target.forget_closed_jobs(run["_id"])
        for why in runs.repairs(run, record, has_config=run["assignment_id"] in self._latest):
            self._tally.repair("run", run["_id"], why)
        return record

    def _settle_unfinished(
        self, run: BroadwayRun, its_jobs: list[BroadwayJob], record: Run
    ) -> list[_Finished]:
        """Requeue or close them. Gives the others."""
        finished, waiting = [], []
        for job in its_jobs:
            if job["finished_at"]:
                finished.append(_Finished(job, run, job["finished_at"]))
            elif record["state"] is RunState.RUNNING and jobs.can_run(job):
                waiting.append(jobs.waiting(job, run, self._target.now))
                self._tally.repair("job", job["_id"], "left unfinished; requeued")
            else:
                self._target.add("jobs", jobs.closed(job, run, self._target.now))
                self._tally.repair("job", job["_id"], "left unfinished; closed as cancelled")
        self._target.enqueue(record, waiting)
        return finished

    def _copy_finished(self, finished: dict[str, _Finished]) -> None:
        log_ids = [log_id for job_id in finished for log_id in self._log_ids.pop(job_id, ())]
        for log in source.fetch(self._origin.logs, log_ids):
            if each := finished.pop(str(log["grading_job_id"]), None):
                self._copy_log(each.job["_id"], each.at, log)
                self._target.add("jobs", jobs.finished(*each, log))
            else:
                self._tally.skip("log", log["_id"], "its job has an earlier log")
        for each in finished.values():
            self._target.add("jobs", jobs.finished(*each, None))
            self._tally.repair("job", each.job["_id"], "has no log; it reads as empty")

    def _copy_log(self, job_id: str, at: datetime, log: Unchecked) -> None:
        whole = list(results.output(log).values())
        stdout, stderr = (cut_middle(text, limits.LOG_BYTES) for text in whole)
        if [stdout, stderr] != whole:
            limit = limits.spell_bytes(limits.LOG_BYTES)
            self._tally.repair("log", log["_id"], f"over {limit}; cut in the middle")
        entry = Log(_id=job_id, job=job_id, stdout=stdout, stderr=stderr, written_at=at)
        self._target.add("logs", entry, len(stdout) + len(stderr))
        self._tally.count("log", new=True)
