"""Moves a run through its phases. Every step may be repeated, by anyone, at any time."""

import logging
from collections import defaultdict
from datetime import datetime

from callboard.common.documents import pack, unpack
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.courses.assignments import final_of, pipeline_of, version_of
from callboard.formats.autograders import spec as autograder_spec
from callboard.formats.submissions.records import Submission, ungraded
from callboard.jobs import queue
from callboard.protocol import abilities, stages
from callboard.protocol.job_states import UNFINISHED, JobState, Phase, RunState
from callboard.store import Query, Store, insert_missing, submission_records
from callboard.store.records.courses import Config, ConfiguredAutograder
from callboard.store.records.jobs import JobAutograder, JobExtras, NewJob
from callboard.store.records.runs import RosterEntry, Run, RunRoster
from callboard.webhooks import hooks

log = logging.getLogger(__name__)

WITHOUT_ROSTER = {"roster": False, "config": False}
_ORDER = list(Phase)
_BATCH = 200


def job_id(run_id: str, phase: Phase, index: int) -> str:
    """Derived, so that queueing a phase twice makes no second job. A run's jobs sort in order."""
    return f"{digest(run_id)[:17]}{_ORDER.index(phase)}{index:06x}"


def advance(store: Store, run_id: str, *, now: datetime) -> list[Message]:
    """Do whatever the run's jobs call for: nothing, the next phase, or the end."""
    is_busy = store.jobs.find_one({"run": run_id, **UNFINISHED}, ["_id"])
    return [] if is_busy else _move_on(store, run_id, now)


def _move_on(store: Store, run_id: str, now: datetime) -> list[Message]:
    run = store.runs.find_one({"_id": run_id, "state": RunState.RUNNING})
    if run is None:
        return []
    phase = Phase(run["phase"])
    finished = {"run": run_id, "state": JobState.FINISHED, "phase": phase}
    if store.jobs.count_documents(finished) < run["sizes"][phase]:
        return fill(store, run, now=now)
    if phase is not Phase.STUDENT and store.jobs.find_one({**finished, "result.success": False}):
        return _end(store, run, RunState.FAILED, now)
    later = [after for after in _ORDER[_ORDER.index(phase) + 1 :] if run["sizes"][after]]
    if not later:
        return _end(store, run, RunState.COMPLETE, now)
    if not store.runs.update_one(_still(run), {"$set": {"phase": later[0]}}).matched_count:
        return []
    return fill(store, {**run, "phase": later[0]}, now=now)


def fill(store: Store, run: Run, *, now: datetime) -> list[Message]:
    """Queue the jobs of the run's present phase."""
    phase = Phase(run["phase"])
    if not run["sizes"][phase]:
        return advance(store, run["_id"], now=now)
    # A regrade's entries may each name the run whose configuration they keep.
    by_holder = defaultdict(list)
    for index, entry in enumerate(roster_of(run)[phase]):
        if not entry.get("deleted"):
            is_final = "regrade" in entry and entry["regrade"].get("final", False)
            by_holder[entry.get("config_of"), is_final].append((index, entry))
    messages: list[Message] = []
    for (holder, is_final), entries in by_holder.items():
        config = unpack(packed_config(store, holder) if holder else run["config"])
        messages += _enqueue(store, run, final_of(config) if is_final else config, entries, now)
    return messages


def roster_of(run: Run) -> RunRoster:
    roster: RunRoster = unpack(run["roster"])
    return roster


def packed_config(store: Store, run_id: str) -> str:
    (run,) = store.runs.find({"_id": run_id}, ["config"])
    return run["config"]


def _enqueue(
    store: Store, run: Run, config: Config, entries: list[tuple[int, RosterEntry]], now: datetime
) -> list[Message]:
    needs = abilities.join(
        [
            *stages.needs(pipeline_of(config, run["phase"])),
            *abilities.from_labels(config.get("labels", {})),
            *_autograder_needs(config),
        ]
    )
    _record_submissions(store, run, config, entries)
    is_news = not any("trial" in entry for _, entry in entries)
    mark = hooks.job_mark(store, run["course"]) if is_news else {}
    jobs = (_new_job(run, config, index, entry, mark, now) for index, entry in entries)
    messages = queue.enqueue(store, jobs, run["course"], needs, run["priority"], now=now)
    if is_news and not mark:
        hooks.mark_missed(store, [run])
    return messages


def _record_submissions(
    store: Store, run: Run, config: Config, entries: list[tuple[int, RosterEntry]]
) -> None:
    """Before their jobs, so that none is ever without its own."""
    made = []
    for index, entry in entries:
        if "submission" in entry and "regrade" not in entry and "trial" not in entry:
            submission, due = entry["submission"], config["autograder"]["spec"]["due"]
            receipt = entry.get("receipt") or submission_records.receipt(submission, due)
            names = run["course"], run["assignment"], run["_id"]
            first_job = job_id(run["_id"], Phase(run["phase"]), index)
            made += submission_records.records(*names, first_job, submission, receipt)
    if made:
        insert_missing(store.submissions, made)


def _autograder_needs(config: Config) -> set[str]:
    if "autograder" not in config:
        return set()
    return {abilities.FILES, *autograder_spec.needs(config["autograder"]["spec"])}


def _new_job(
    run: Run, config: Config, index: int, entry: RosterEntry, mark: JobExtras, now: datetime
) -> NewJob:
    phase = Phase(run["phase"])
    new_id = job_id(run["_id"], phase, index)
    below = {**(config.get("env") or {}), "GRADING_RUN_ID": run["_id"]}
    above = {**entry["env"], "GRADING_JOB_ID": new_id}
    merged = [
        {**stage, "env": {**below, **(stage.get("env") or {}), **above}}
        for stage in pipeline_of(config, phase)
    ]
    job: NewJob = {
        **mark,
        "_id": new_id,
        "assignment": run["assignment"],
        "run": run["_id"],
        "phase": phase,
        "index": index,
        "stages": pack(merged),
        "state": JobState.QUEUED,
        "attempts": [],
        "result": None,
    }
    if "regrade" in entry:
        job["regrade"] = entry["regrade"]
    if "trial" in entry:
        job["trial"] = True
    if entry.get("barred"):
        job["barred"] = entry["barred"]
    if "submission" not in entry:
        return job
    return _with_submission(job, _autograder(run, config["autograder"]), entry["submission"], now)


def _autograder(run: Run, configured: ConfiguredAutograder) -> JobAutograder:
    autograder: JobAutograder = {
        "file": configured["file"],
        "spec": pack(autograder_spec.for_workers(configured["spec"])),
        "max_score": configured["spec"]["max_score"],
        "version": version_of(run["course"], run["assignment"], configured),
    }
    if solution := configured.get("solution"):
        autograder["solution"] = solution
    return autograder


def _with_submission(
    job: NewJob, autograder: JobAutograder, submission: Submission, now: datetime
) -> NewJob:
    """One that has no file to grade is finished from the start."""
    job["submission"] = submission
    job["autograder"] = autograder
    if submission["file"] is None:
        why = ungraded(submission)
        job["state"], job["finished_at"] = JobState.FINISHED, now
        job["result"] = {
            "status": why["status"],
            "detail": why["detail"],
            "success": False,
            "stages": pack([]),
            "worker": None,
            "log": None,
            "score": None,
            "possible": None,
            "grade": None,
        }
    return job


def _still(run: Run) -> Query:
    return {"_id": run["_id"], "state": RunState.RUNNING, "phase": run["phase"]}


def _end(store: Store, run: Run, state: RunState, now: datetime) -> list[Message]:
    ended = {"state": state, "finished_at": now, "checked_at": None}
    if store.runs.update_one(_still(run), {"$set": ended}).matched_count:
        log.info("run.ended", extra={"run": run["_id"], "state": state})
    return []


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Finish what a crash between two writes left undone. A run is checked once an interval."""
    due = {"checked_at": {"$lte": now - store.settings.interval}}
    found = store.runs.find(due, {"_id": True}, sort=[("checked_at", 1)], limit=_BATCH)
    if not (ids := [run["_id"] for run in found]):
        return []
    # Before a deadline each waiting upload is a run, so the busy ones are checked together.
    busy = store.jobs.distinct("run", {"run": {"$in": ids}, **UNFINISHED})
    store.runs.update_many({"_id": {"$in": busy}, **due}, {"$set": {"checked_at": now}})
    messages: list[Message] = []
    for run_id in (each for each in ids if each not in busy):
        messages += _move_on(store, run_id, now)
        store.runs.update_one({"_id": run_id, **due}, {"$set": {"checked_at": now}})
    return messages
