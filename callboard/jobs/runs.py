"""Submitting runs, and reading them."""

import logging
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from marshmallow import Schema, fields, post_load
from marshmallow.validate import Length
from pymongo.errors import DuplicateKeyError

from callboard.common import limits
from callboard.common.documents import pack, unpack
from callboard.common.errors import Conflict, Invalid, NotFound, TooLarge, Unavailable
from callboard.common.ids import digest, time_ordered_id
from callboard.common.messages import Outcome
from callboard.common.schemas import Text
from callboard.common.text import quoted
from callboard.courses import assignments
from callboard.formats.submissions.records import identity
from callboard.jobs import phases, priorities
from callboard.protocol.job_states import JobState, Phase, Priority, RunState
from callboard.store import Doc, Store, count_by, within
from callboard.store.paging import Cursor, Page, page
from callboard.webhooks.hooks import UNANNOUNCED

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunRequest:
    students_env: list[dict[str, Any]]
    pre_processing_env: dict[str, Any] | None = None
    post_processing_env: dict[str, Any] | None = None
    idempotency_key: str | None = None
    priority: Priority = Priority.BULK
    submissions: list[Doc] | None = None  # for an autograder, in place of `students_env`

    def fingerprint(self) -> str:
        return pack({**vars(self), "submissions": list(map(identity, self.submissions or []))})


class RunRequestSchema(Schema):
    students_env = fields.List(
        fields.Dict(),
        required=True,
        validate=Length(max=limits.RUN_STUDENTS),
        metadata={"description": "One job for each entry, with these variables."},
    )
    pre_processing_env = fields.Dict(allow_none=True)
    post_processing_env = fields.Dict(allow_none=True)
    idempotency_key = Text(
        allow_none=True,
        validate=Length(min=1),
        metadata={"description": "Sent again with the same request, it gives the same run."},
    )
    priority = fields.Enum(
        Priority,
        by_value=True,
        allow_none=True,
        metadata={"description": "Default: `student` for a run of one student, else `bulk`."},
    )

    @post_load
    def _as_request(self, data: dict[str, Any], **_: Any) -> RunRequest:
        priority = data.pop("priority", None) or priorities.usual(len(data["students_env"]))
        return RunRequest(**data, priority=priority)


class EnvWithoutPipeline(Invalid):
    """Variables were given for a phase that the assignment does not have."""

    def __init__(self, phase: Phase) -> None:
        pipeline = assignments.PIPELINES[phase]
        super().__init__(f"{phase}_processing_env was given, but the assignment has no {pipeline}")
        self.phase = phase


def submit(
    store: Store, course: str, assignment: str, request: RunRequest, *, now: datetime
) -> Outcome[str]:
    """Store a run and queue its first phase. Gives the run's id."""
    found = assignments.get(store, course, assignment)
    run = new_run(found, _roster(unpack(found["config"]), request), now, request.priority)
    run["idempotency_key"] = request.idempotency_key or run["_id"]
    run["request_hash"] = digest(f"{assignment}/{request.fingerprint()}")
    return start(store, run, now=now)


def start(store: Store, run: Doc, *, now: datetime) -> Outcome[str]:
    """Store a `new_run` that has been given its `idempotency_key` and `request_hash`."""
    try:
        store.runs.insert_one(run)
    except DuplicateKeyError:
        run_id = _submitted_before(store, run)
        return Outcome(run_id, phases.advance(store, run_id, now=now))
    log.info("run.submitted", extra={"run": run["_id"], "course": run["course"]})
    return Outcome(run["_id"], phases.fill(store, run, now=now))


def new_run(
    assignment: Doc,
    roster: dict[Phase, list[Doc]],
    now: datetime,
    priority: Priority = Priority.BULK,
) -> Doc:
    packed_roster = pack(roster, "the roster", limits.ROSTER_BYTES)
    _check_total_size(assignment["config"], len(roster[Phase.STUDENT]))
    return {
        "_id": time_ordered_id(now),
        "course": assignment["course"],
        "assignment": assignment["name"],
        "config": assignment["config"],
        "roster": packed_roster,
        "sizes": {phase.value: len(entries) for phase, entries in roster.items()},
        "priority": priorities.level(priority, len(roster[Phase.STUDENT])),
        "state": RunState.RUNNING,
        "phase": Phase.PRE if roster[Phase.PRE] else Phase.STUDENT,
        "created_at": now,
        "finished_at": None,
        "checked_at": now,
        **UNANNOUNCED,
    }


def _roster(config: Doc, request: RunRequest) -> dict[Phase, list[Doc]]:
    """One entry for each job of each phase."""
    if "autograder" in config and request.submissions is None:
        raise Invalid("the assignment has an autograder, so it takes submissions, not students_env")
    students = [{"env": env} for env in request.students_env]
    students += [{"env": {}, "submission": each} for each in request.submissions or []]
    roster = {Phase.STUDENT: students}
    around = {Phase.PRE: request.pre_processing_env, Phase.POST: request.post_processing_env}
    for phase, env in around.items():
        has_pipeline = bool(config.get(assignments.PIPELINES[phase]))
        if env is not None and not has_pipeline:
            raise EnvWithoutPipeline(phase)
        roster[phase] = [{"env": env or {}}] if has_pipeline else []
    return roster


def _check_total_size(packed_config: str, students: int) -> None:
    total, limit = len(packed_config) * students, limits.RUN_STAGE_BYTES
    if total > limit:
        raise TooLarge(
            f"the configuration, copied for {students} students, takes "
            f"{limits.spell_bytes(total)}; the limit is {limits.spell_bytes(limit)}"
        )


def _submitted_before(store: Store, repeat: Doc) -> str:
    same_key = {"course": repeat["course"], "idempotency_key": repeat["idempotency_key"]}
    first = store.runs.find_one(same_key, {"request_hash": True})
    if first is None:  # never acknowledged, and rolled back by a failover since the insert
        raise Unavailable("MongoDB changed its primary; send the run again")
    if first["request_hash"] != repeat["request_hash"]:
        raise Conflict(
            f"idempotency key {quoted(repeat['idempotency_key'])} was used for run "
            f"{first['_id']}, with a different request"
        )
    return str(first["_id"])


def get(store: Store, run_id: str, courses: list[str] | None) -> Doc:
    """A run without its roster. One of another course is as unknown as one that never was."""
    run = store.runs.find_one({"_id": run_id, **within(courses)}, phases.WITHOUT_ROSTER)
    if run is None:
        raise NotFound(f"there is no run {quoted(run_id)}")
    return run


def with_progress(store: Store, run: Doc) -> Doc:
    """The run, with how many of its jobs are in each state."""
    counts = {
        state.value: store.jobs.count_documents({"run": run["_id"], "state": state})
        for state in JobState
    }
    return {**run, "jobs": {**counts, "total": sum(run["sizes"].values())}}


def finished_jobs(store: Store, run_ids: list[str]) -> Counter[str]:
    """How many each of these runs has, in one query that reads only an index."""
    theirs = {"run": {"$in": run_ids}, "state": JobState.FINISHED}
    return count_by(store.jobs, theirs, "run")


def listing(
    store: Store,
    courses: list[str] | None,
    cursor: Cursor,
    *,
    assignment: str | None = None,
    state: RunState | None = None,
) -> Page:
    filters = {"assignment": assignment, "state": state}
    query = within(courses) | {name: value for name, value in filters.items() if value}
    return page(store.runs, query, cursor, projection=phases.WITHOUT_ROSTER, newest_first=True)
