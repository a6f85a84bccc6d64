"""One of Broadway's runs as one of ours."""

from collections import Counter
from datetime import datetime

from bson import ObjectId

from callboard.common import limits
from callboard.common.documents import Json, pack
from callboard.common.ids import digest
from callboard.common.text import checked_name
from callboard.compat.broadway import state_names
from callboard.compat.broadway.importing import source
from callboard.compat.broadway.importing.documents import BroadwayJob, BroadwayRun, Unchecked
from callboard.courses.assignments import pipeline_of
from callboard.jobs import priorities
from callboard.protocol.job_states import Phase, Priority, RunState
from callboard.store.records.courses import Config
from callboard.store.records.runs import Run, RunRoster

_ENDED = {state_names.COMPLETE: RunState.COMPLETE, state_names.FAILED: RunState.FAILED}
_ORDER = list(Phase)


def names(key: object) -> tuple[str, str]:
    """The course and the assignment in `<course>/<assignment>`. Raises `Invalid`."""
    course, _, assignment = str(key).partition("/")
    return checked_name("course", course), checked_name("assignment", assignment)


def read(stored: Unchecked, now: datetime) -> BroadwayRun:
    """The run, checked, with its dates in UTC. Raises `Invalid`."""
    run = source.RUN.read(stored)
    course, assignment = names(run["assignment_id"])
    offset = source.zone_offset(run["_id"], run["started_at"])
    made_at = run["_id"].generation_time if isinstance(run["_id"], ObjectId) else now
    return {
        **run,
        "_id": checked_name("run id", str(run["_id"])),
        "course": course,
        "assignment": assignment,
        "started_at": run["started_at"] - offset if run["started_at"] else made_at,
        "finished_at": run["finished_at"] and run["finished_at"] - offset,
        "offset": offset,
    }


def has_ended(run: BroadwayRun) -> bool:
    return run["state"] in _ENDED


def _fingerprint(run: BroadwayRun, jobs: list[BroadwayJob], *, requeue: bool) -> str:
    """Differs once Broadway has gone on with the run, or the import is asked for something else."""
    unfinished = [job["_id"] for job in jobs if not job["finished_at"]]
    return digest(pack([run["state"], len(jobs), unfinished, requeue]))


def envs(run: BroadwayRun, phase: Phase) -> list[Json]:
    """The variables that the run gave to each job of the phase."""
    only = run["pre_processing_env"] if phase is Phase.PRE else run["post_processing_env"]
    return run["students_env"] if phase is Phase.STUDENT else [only]


def _roster(run: BroadwayRun, jobs: list[BroadwayJob], config: Config) -> RunRoster:
    """A regrade finds each job's entry by its index, so none may be without one."""
    roster: RunRoster = {}
    for phase in Phase:
        places = max((job["index"] + 1 for job in jobs if job["phase"] is phase), default=0)
        has_phase = phase is Phase.STUDENT or places or pipeline_of(config, phase)
        given = envs(run, phase) if has_phase else []
        roster[phase] = [{"env": env} for env in given + [{}] * (places - len(given))]
    return roster


def record(
    run: BroadwayRun, jobs: list[BroadwayJob], config: Config, *, requeue: bool, now: datetime
) -> Run:
    """Our document for the run. With `requeue`, one with work left goes on from where it stood."""
    made = Counter(job["phase"] for job in jobs)
    roster = _roster(run, jobs, config)
    phase = max(made, key=_ORDER.index, default=Phase.PRE if roster[Phase.PRE] else Phase.STUDENT)
    # Our ids are derived and Broadway's are not, so a phase that has begun must never look short.
    to_come = {
        each: len(roster[each])
        for each in _ORDER[_ORDER.index(phase) :]
        if not made[each] and not has_ended(run)
    }
    state = _state(run, jobs, to_come)
    stranded = state is None or any(not job["finished_at"] for job in jobs)
    can_go_on = all(pipeline_of(config, each) for each, size in to_come.items() if size)
    goes_on = stranded and requeue and can_go_on
    to_come = to_come if goes_on else {}
    ended_at = _ended_at(run, jobs) if state else now
    ours: Run = {
        "_id": run["_id"],
        "course": run["course"],
        "assignment": run["assignment"],
        "idempotency_key": run["_id"],
        "request_hash": _fingerprint(run, jobs, requeue=requeue),
        "config": pack(config, "its configuration", limits.CONFIG_BYTES),
        "roster": pack(roster, "its roster", limits.ROSTER_BYTES),
        "sizes": {each.value: made[each] or to_come.get(each, 0) for each in Phase},
        "priority": priorities.LEVELS[Priority.BULK],
        "phase": phase,
        "created_at": run["started_at"],
        "state": RunState.RUNNING if goes_on else state or RunState.CANCELLED,
        "finished_at": None if goes_on else ended_at,
        "checked_at": now if goes_on else None,
    }
    if stranded and not goes_on:
        ours["stranded"] = True
    if ours["state"] is RunState.CANCELLED:
        ours["cancelled_by"] = "the import"
    return ours


def _state(run: BroadwayRun, jobs: list[BroadwayJob], to_come: dict[Phase, int]) -> RunState | None:
    """How the run ended, whether or not Broadway noticed. `None` if it has work left."""
    if has_ended(run):
        return _ENDED[run["state"]]
    if not all(job["finished_at"] for job in jobs):
        return None
    if any(job["phase"] is not Phase.STUDENT and not job["success"] for job in jobs):
        return RunState.FAILED
    return None if any(to_come.values()) else RunState.COMPLETE


def _ended_at(run: BroadwayRun, jobs: list[BroadwayJob]) -> datetime:
    last = max([run["started_at"], *(job["finished_at"] for job in jobs if job["finished_at"])])
    return run["finished_at"] or last


def repairs(run: BroadwayRun, ours: Run, *, has_config: bool) -> list[str]:
    """How our document differs from what Broadway had."""
    found = []
    if ours["state"] is RunState.RUNNING:
        found.append("has work left; taken up again")
    elif not has_ended(run):
        found.append(f"never ended; closed as {ours['state']}")
    if not has_config:
        found.append("its configuration is gone; rebuilt from its jobs")
    if 0 < ours["sizes"][Phase.STUDENT] < len(run["students_env"]):
        found.append("some of its students have no job; counted without them")
    return found
