"""Submitting runs, and reading them."""

import logging
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from marshmallow import Schema, fields, post_load
from marshmallow.validate import Length
from pymongo.errors import DuplicateKeyError

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.documents import Json, pack
from callboard.common.errors import Conflict, Invalid, NotFound, TooLarge, Unavailable
from callboard.common.ids import digest, time_ordered_id
from callboard.common.messages import Outcome
from callboard.common.schemas import Text
from callboard.common.text import quoted
from callboard.courses import assignments, course_settings
from callboard.formats.submissions.records import Submission, identity
from callboard.jobs import phases, priorities
from callboard.protocol.job_states import JobState, Phase, Priority, RunState, Status
from callboard.store import Store, count_by
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.courses import Config
from callboard.store.records.runs import RosterEntry, Run, RunRoster

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunRequest:
    students_env: list[Json]
    pre_processing_env: Json | None = None
    post_processing_env: Json | None = None
    idempotency_key: str | None = None
    priority: Priority = Priority.BULK
    submissions: list[Submission] | None = None  # for an autograder, in place of `students_env`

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
    def _as_request(self, data: Json, **_: Any) -> RunRequest:
        priority = data.pop("priority", None) or priorities.usual(len(data["students_env"]))
        return RunRequest(**data, priority=priority)


class RunWithProgress(Run):
    jobs: dict[str, int]  # by state, and their `total`


class EnvWithoutPipeline(Invalid):
    """Variables were given for a phase that the assignment does not have."""

    def __init__(self, phase: Phase) -> None:
        pipeline = assignments.PIPELINES[phase]
        super().__init__(f"{phase}_processing_env was given, but the assignment has no {pipeline}")
        self.phase = phase


class KeyReused(Conflict):
    """An idempotency key came again, with a different request."""


class TurnTaken(Conflict):
    """Another run was stored first with one of the same `turns`."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"run {run['_id']} has taken that turn")
        self.run = run


def submit(
    store: Store, course: str, assignment: str, request: RunRequest, *, now: datetime
) -> Outcome[str]:
    """Store a run and queue its first phase. Gives the run's id."""
    found = assignments.get(store, course, assignment)
    course_settings.require_open(store, course)
    roster = _roster(assignments.config_of(found), request)
    key, fingerprint = request.idempotency_key, request.fingerprint()
    run = new_run(
        course, assignment, found["config"], roster, key, fingerprint, now, request.priority
    )
    return start(store, run, now=now)


def start(store: Store, run: Run, *, now: datetime) -> Outcome[str]:
    try:
        store.runs.insert_one(run)
    except DuplicateKeyError:
        run_id = _submitted_before(store, run)
        return Outcome(run_id, phases.advance(store, run_id, now=now))
    log.info("run.submitted", extra={"run": run["_id"], "course": run["course"]})
    return Outcome(run["_id"], phases.fill(store, run, now=now))


def new_run(
    course: str,
    assignment: str,
    packed_config: str,
    roster: RunRoster,
    idempotency_key: str | None,
    fingerprint: str,
    now: datetime,
    priority: Priority = Priority.BULK,
) -> Run:
    has_submissions = any("submission" in entry for entry in roster[Phase.STUDENT])
    most = limits.RUN_SUBMISSIONS_BYTES if has_submissions else limits.ROSTER_BYTES
    packed_roster = pack(roster, "the roster", most)
    _check_total_size(packed_config, len(roster[Phase.STUDENT]))
    run_id = time_ordered_id(now)
    return {
        "_id": run_id,
        "course": course,
        "assignment": assignment,
        "idempotency_key": idempotency_key or run_id,
        "request_hash": request_hash(assignment, fingerprint),
        "config": packed_config,
        "roster": packed_roster,
        "sizes": {phase.value: len(entries) for phase, entries in roster.items()},
        "priority": priorities.level(priority, len(roster[Phase.STUDENT])),
        "state": RunState.RUNNING,
        "phase": Phase.PRE if roster[Phase.PRE] else Phase.STUDENT,
        "created_at": now,
        "finished_at": None,
        "checked_at": now,
        "unannounced": True,
    }


def request_hash(assignment: str, fingerprint: str) -> str:
    return digest(f"{assignment}/{fingerprint}")


def _roster(config: Config, request: RunRequest) -> RunRoster:
    """One entry for each job of each phase."""
    if not config["student_pipeline"]:
        raise Conflict("the assignment has neither an autograder nor a pipeline yet")
    if "autograder" in config and request.submissions is None:
        raise Invalid("the assignment has an autograder, so it takes submissions, not students_env")
    students: list[RosterEntry] = [{"env": env} for env in request.students_env]
    students += [{"env": {}, "submission": each} for each in request.submissions or []]
    roster = {Phase.STUDENT: students}
    around = {Phase.PRE: request.pre_processing_env, Phase.POST: request.post_processing_env}
    for phase, env in around.items():
        has_pipeline = bool(assignments.pipeline_of(config, phase))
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


def _submitted_before(store: Store, repeat: Run) -> str:
    same_key = {"course": repeat["course"], "idempotency_key": repeat["idempotency_key"]}
    first = store.runs.find_one(same_key, {"request_hash": True})
    if first is None and "turns" in repeat:
        same_turn = {"turns.id": {"$in": [turn["id"] for turn in repeat["turns"]]}}
        if other := store.runs.find_one(same_turn, ["turns"]):
            raise TurnTaken(other)
    if first is None:  # never acknowledged, and rolled back by a failover since the insert
        raise Unavailable("MongoDB changed its primary; send the run again")
    if first["request_hash"] != repeat["request_hash"]:
        raise KeyReused(
            f"idempotency key {quoted(repeat['idempotency_key'])} was used for run "
            f"{first['_id']}, with a different request"
        )
    return first["_id"]


def get(store: Store, run_id: str, viewer: Viewer) -> Run:
    """A run without its roster. One of another course is as unknown as one that never was."""
    run = store.runs.find_one({"_id": run_id, **viewer.filter()}, phases.WITHOUT_ROSTER)
    if run is None:
        raise NotFound(f"there is no run {quoted(run_id)}")
    return run


def with_progress(store: Store, run: Run) -> RunWithProgress:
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


def unusual_endings(store: Store, run_ids: list[str]) -> dict[str, Counter[str]]:
    """For each run, how many jobs ended with each status but `graded`. Reads only an index."""
    unusual = [status for status in Status if status is not Status.GRADED]
    theirs = {"run": {"$in": run_ids}, "result.success": False, "result.status": {"$in": unusual}}
    alike = {"_id": {"run": "$run", "status": "$result.status"}, "jobs": {"$sum": 1}}
    groups: list[Any] = list(store.jobs.aggregate([{"$match": theirs}, {"$group": alike}]))
    found: dict[str, Counter[str]] = {run_id: Counter() for run_id in run_ids}
    for group in groups:
        found[group["_id"]["run"]][group["_id"]["status"]] = group["jobs"]
    return found


def listing(
    store: Store,
    viewer: Viewer,
    cursor: Cursor,
    *,
    assignment: str | None = None,
    state: RunState | None = None,
) -> Page[Run]:
    filters = {"assignment": assignment, "state": state}
    query = viewer.filter() | {name: value for name, value in filters.items() if value}
    return page(store.runs, query, cursor, projection=phases.WITHOUT_ROSTER, newest_first=True)
