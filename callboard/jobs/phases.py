"""Moves a run through its phases. Every step may be repeated, by anyone, at any time.

Most jobs end without asking whether their phase is over. Its last job is queued as the closer,
which does ask, and if it ends before the others it makes one of them the closer.
"""

import logging
from collections import defaultdict
from datetime import datetime

from callboard.common.documents import pack, unpack
from callboard.common.ids import digest
from callboard.common.messages import Message
from callboard.courses.assignments import PIPELINES
from callboard.formats.submissions.records import ungraded
from callboard.jobs import queue
from callboard.protocol import abilities, stages
from callboard.protocol.job_states import UNFINISHED, JobState, Phase, RunState
from callboard.store import Doc, Store
from callboard.webhooks import hooks

log = logging.getLogger(__name__)

WITHOUT_ROSTER = {"roster": False, "config": False}
NOT_CLOSER = {"closer": False}  # a job that lacks the field is one
_ORDER = list(Phase)
_BATCH = 200


def job_id(run_id: str, phase: Phase, index: int) -> str:
    """Derived, so that queueing a phase twice makes no second job. A run's jobs sort in order."""
    return f"{digest(run_id)[:17]}{_ORDER.index(phase)}{index:06x}"


def advance(store: Store, run_id: str, *, now: datetime) -> list[Message]:
    """Do whatever the run's jobs call for: nothing, the next phase, or the end."""
    is_busy = store.jobs.find_one({"run": run_id, **UNFINISHED}, ["_id"])
    return [] if is_busy else _move_on(store, run_id, now)


def close(store: Store, run_id: str, *, now: datetime) -> list[Message]:
    """As `advance`, when a job has ended that may have been the closer.

    Not at other times: the next in line would become one, and each would then hand it on.
    """
    return [] if _leave_to_a_closer(store, run_id) else _move_on(store, run_id, now)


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


def _leave_to_a_closer(store: Store, run_id: str) -> bool:
    """Whether an unfinished job is left, which will `close` when it ends."""
    while job := store.jobs.find_one({"run": run_id, **UNFINISHED}, ["closer"]):
        if job.get("closer", True):
            return True
        still = {"_id": job["_id"], **UNFINISHED}
        if store.jobs.update_one(still, {"$unset": {"closer": True}}).matched_count:
            return True
    return False


def fill(store: Store, run: Doc, *, now: datetime) -> list[Message]:
    """Queue the jobs of the run's present phase."""
    phase = Phase(run["phase"])
    if not run["sizes"][phase]:
        return advance(store, run["_id"], now=now)
    # A regrade's entries may each name the run whose configuration they keep.
    by_holder = defaultdict(list)
    for index, entry in enumerate(unpack(run["roster"])[phase]):
        by_holder[entry.get("config_of")].append((index, entry))
    messages: list[Message] = []
    for holder, entries in by_holder.items():
        config = unpack(packed_config(store, holder) if holder else run["config"])
        messages += _enqueue(store, run, config, entries, now)
    return messages


def packed_config(store: Store, run_id: str) -> str:
    (run,) = store.runs.find({"_id": run_id}, ["config"])
    return str(run["config"])


def _enqueue(
    store: Store, run: Doc, config: Doc, entries: list[tuple[int, Doc]], now: datetime
) -> list[Message]:
    phase = Phase(run["phase"])
    pipeline = config[PIPELINES[phase]]
    needs = abilities.join(
        [
            *stages.needs(pipeline),
            *abilities.from_labels(config.get("labels", {})),
            *([abilities.FILES] if "autograder" in config else []),
        ]
    )
    mark = hooks.job_mark(store, run["course"])
    closer = max((index for index, entry in entries if not _is_born_finished(entry)), default=0)
    jobs = (
        _new_job(run, config, phase, index, entry)
        | _submitted(config, entry, now)
        | (NOT_CLOSER if index < closer else {})
        | mark
        for index, entry in entries
    )
    messages = queue.enqueue(store, jobs, run["course"], needs, run["priority"], now=now)
    if not mark:
        hooks.mark_missed(store, [run])
    return messages


def _new_job(run: Doc, config: Doc, phase: Phase, index: int, entry: Doc) -> Doc:
    new_id = job_id(run["_id"], phase, index)
    below = {**(config.get("env") or {}), "GRADING_RUN_ID": run["_id"]}
    above = {**entry["env"], "GRADING_JOB_ID": new_id}
    merged = [
        {**stage, "env": {**below, **(stage.get("env") or {}), **above}}
        for stage in config[PIPELINES[phase]]
    ]
    return {
        "_id": new_id,
        "assignment": run["assignment"],
        "run": run["_id"],
        "phase": phase,
        "index": index,
        "stages": pack(merged),
        **{name: entry[name] for name in ("regrade", "barred") if entry.get(name)},
    }


def _is_born_finished(entry: Doc) -> bool:
    """So it is with a submission that has no file to grade."""
    submission = entry.get("submission")
    return submission is not None and submission["file"] is None


def _submitted(config: Doc, entry: Doc, now: datetime) -> Doc:
    """A submission's part of its job."""
    if (submission := entry.get("submission")) is None:
        return {}
    file, spec = config["autograder"]["file"], config["autograder"]["spec"]
    autograder = {"file": file, "spec": pack(spec), "max_score": spec["max_score"]}
    part = {"submission": submission, "autograder": autograder}
    if not _is_born_finished(entry):
        return part
    nothing = dict.fromkeys(("worker", "log", "score", "possible", "grade"))
    result = {**nothing, **ungraded(submission), "success": False, "stages": pack([])}
    return part | {"state": JobState.FINISHED, "result": result, "finished_at": now}


def _still(run: Doc) -> Doc:
    return {"_id": run["_id"], "state": RunState.RUNNING, "phase": run["phase"]}


def _end(store: Store, run: Doc, state: RunState, now: datetime) -> list[Message]:
    ended = {"state": state, "finished_at": now, "checked_at": None}
    if store.runs.update_one(_still(run), {"$set": ended}).matched_count:
        log.info("run.ended", extra={"run": run["_id"], "state": state})
    return []


def sweep(store: Store, *, now: datetime) -> list[Message]:
    """Finish what a crash between two writes left undone. A run is checked once an interval."""
    due = {"checked_at": {"$lte": now - store.settings.interval}}
    messages: list[Message] = []
    for run in list(store.runs.find(due, {"_id": True}, sort=[("checked_at", 1)], limit=_BATCH)):
        messages += advance(store, run["_id"], now=now)
        store.runs.update_one({"_id": run["_id"], **due}, {"$set": {"checked_at": now}})
    return messages
