"""A regrade is a new run of work that has been graded. It changes no earlier job."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cache, partial
from itertools import groupby
from typing import TypedDict

from callboard.access.viewers import Viewer
from callboard.common import limits
from callboard.common.documents import pack, unpack
from callboard.common.errors import Conflict, Invalid, TooLarge
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.courses import assignments, course_settings
from callboard.grading import regrade_history, regrade_selection, run_entries
from callboard.grading.regrade_selection import Selected, Selection, Work
from callboard.jobs import jobs, phases, runs
from callboard.protocol.job_states import JobState, Phase, Version
from callboard.store import Store
from callboard.store.paging import Cursor, Page, page
from callboard.store.records.courses import Config
from callboard.store.records.jobs import Job, Regrade, Verdict
from callboard.store.records.runs import RosterEntry, Run, RunRoster

_AROUND = (Phase.PRE, Phase.POST)


@dataclass(frozen=True)
class RegradeRequest:
    selection: Selection
    autograder: Version = Version.SAME
    idempotency_key: str | None = None


class SelectedWork(TypedDict):
    students: list[str]
    before: Verdict  # the result that counts until a regrade replaces it


class Change(SelectedWork):
    after: Verdict | None  # once its job has finished
    changed: bool  # `after` differs from `before`, and replaces it


def start(
    store: Store,
    request: RegradeRequest,
    viewer: Viewer,
    *,
    updated_at: datetime | None = None,
    now: datetime,
) -> Outcome[str]:
    """Gives the new run's id. `updated_at` names the assignment that the caller saw as current."""
    fingerprint = pack(asdict(request))
    # Sent again later, the request would select other work: its own results have come in.
    if run_id := _started_before(store, request.idempotency_key, fingerprint, viewer):
        return Outcome(run_id, phases.advance(store, run_id, now=now))
    selected = regrade_selection.select(store, request.selection, viewer)
    course_settings.require_open(store, selected.course)
    if not selected.works:
        raise Conflict("no finished job matches the selection, so there is nothing to regrade")
    if len(selected.works) > limits.RUN_STUDENTS:
        raise TooLarge(f"a regrade takes at most {limits.RUN_STUDENTS} jobs; select fewer")
    if (
        updated_at
        and request.autograder == Version.CURRENT
        and updated_at != assignments.updated_at(store, selected.course, selected.assignment)
    ):
        raise Conflict(
            f"assignment {quoted(selected.assignment)} has been replaced since the regrade was "
            "confirmed, so nothing was done"
        )
    return _start(store, selected, request, fingerprint, now)


def start_selected(
    store: Store, selected: Selected, autograder: Version, key: str, *, now: datetime
) -> Outcome[str]:
    """A regrade that Callboard itself asks for, on any worker."""
    course_settings.require_open(store, selected.course)
    return _start(store, selected, RegradeRequest(Selection(), autograder, key), key, now)


def _start(
    store: Store, selected: Selected, request: RegradeRequest, fingerprint: str, now: datetime
) -> Outcome[str]:
    config, roster = _plan(store, selected, request)
    named = selected.course, selected.assignment
    run = runs.new_run(*named, config, roster, request.idempotency_key, fingerprint, now)
    run["regrade"] = True
    return runs.start(store, run, now=now)


def preview(store: Store, selection: Selection, viewer: Viewer) -> list[SelectedWork]:
    """What a regrade would grade again, each with the result that stands now."""
    return [
        {
            "students": jobs.student_ids(work.matched),
            "before": _verdict(regrade_history.counted(work.gradings)),
        }
        for work in regrade_selection.select(store, selection, viewer).works
    ]


def changes(store: Store, run: Run, cursor: Cursor) -> Page[Change]:
    """Each of a regrade's jobs, with the result that stood before it."""
    if not run.get("regrade"):
        raise Conflict(f"run {run['_id']} is not a regrade")
    regraded = {"run": run["_id"], "phase": Phase.STUDENT}
    found = page(store.jobs, regraded, cursor, projection=jobs.WITHOUT_BULK)
    return Page([_change(store, job) for job in found.items], found.next)


def _started_before(store: Store, key: str | None, fingerprint: str, viewer: Viewer) -> str | None:
    if key is None:
        return None
    # Naming the courses lets the index serve the operator too.
    reached = {"course": {"$in": store.courses.distinct("_id", viewer.filter("_id"))}}
    for run in store.runs.find({**reached, "idempotency_key": key}, phases.WITHOUT_ROSTER):
        if run["request_hash"] == runs.request_hash(run["assignment"], fingerprint):
            return run["_id"]
    return None


def _plan(store: Store, selected: Selected, request: RegradeRequest) -> tuple[str, RunRoster]:
    """The new run's configuration and roster."""
    config_of = cache(partial(phases.packed_config, store))
    holders: dict[str, str] = {}  # one run for each distinct configuration
    entries: list[RosterEntry] = []
    around = set()
    for work, entry, source in _with_entries(store, selected.works):
        around.add(pack({phase: source[phase] for phase in _AROUND}))
        holder = entry.pop("config_of", work.matched["run"])
        entry.pop("receipt", None)
        if request.autograder is Version.SAME:
            entry["config_of"] = holders.setdefault(config_of(holder), holder)
        same = [work.matched] if request.autograder is Version.SAME else work.gradings
        regrade = link(work, final=any(map(regrade_history.is_final, same)))
        entries.append({**entry, "regrade": regrade, "barred": request.selection.workers})
    run_entries.renew_dates(store, selected.course, selected.assignment, entries)
    for config, holder in holders.items():
        if not unpack(config)[assignments.PIPELINES[Phase.STUDENT]]:
            raise Conflict(f"run {holder} was imported with no stages; use the current autograder")
    # An imported run may have outlived its assignment, so that is read only if it is needed.
    config = next(iter(holders)) if holders else _current_config(store, selected, entries)
    return config, {Phase.STUDENT: entries, **_around(unpack(config), around)}


def _with_entries(store: Store, works: list[Work]) -> Iterator[tuple[Work, RosterEntry, RunRoster]]:
    """Each work with its entry in its job's roster, and that roster. One is held at a time."""
    in_order = sorted(works, key=lambda work: work.matched["run"])
    for run_id, of_run in groupby(in_order, key=lambda work: work.matched["run"]):
        (run,) = store.runs.find({"_id": run_id}, ["roster"])
        roster = phases.roster_of(run)
        for work in of_run:
            yield work, roster[Phase.STUDENT][work.matched["index"]], roster


def _current_config(store: Store, selected: Selected, entries: list[RosterEntry]) -> str:
    assignment = assignments.get(store, selected.course, selected.assignment)
    takes_files = "autograder" in assignments.config_of(assignment)
    if any(("submission" in entry) != takes_files for entry in entries):
        now_is = "an autograder" if takes_files else "a pipeline"
        raise Conflict(
            f"assignment {quoted(assignment['name'])} is {now_is} now, which can't grade this "
            "work; regrade it with the same autograder"
        )
    return assignment["config"]


def _around(config: Config, packed_sources: set[str]) -> RunRoster:
    """Pre and post jobs run again as they did: they fetch what is graded, and publish it."""
    needed = [phase for phase in _AROUND if assignments.pipeline_of(config, phase)]
    if len(packed_sources) > 1:
        raise Invalid("the selected runs differ in their pre or post jobs; regrade one at a time")
    (source,) = map(unpack, packed_sources)
    return {phase: (source[phase] or [{"env": {}}]) if phase in needed else [] for phase in _AROUND}


def link(work: Work, *, final: bool) -> Regrade:
    regrade: Regrade = {
        "first_job": regrade_history.first_job(work.matched),
        "round": regrade_history.round_of(work.gradings[-1]) + 1,
        "before": _verdict(regrade_history.counted(work.gradings)),
    }
    return {**regrade, "final": True} if final else regrade


def _change(store: Store, job: Job) -> Change:
    before = job["regrade"]["before"]
    after = _verdict(job) if job["state"] == JobState.FINISHED else None
    differs = after is not None and {**before, "job": job["_id"]} != after
    changed = differs and (regrade_history.ran_well(job) or _fails_first_final(store, job))
    return {"students": jobs.student_ids(job), "before": before, "after": after, "changed": changed}


def _fails_first_final(store: Store, job: Job) -> bool:
    """Such an error does replace a score: the one from before the final autograder."""
    if not regrade_history.has_failed_final([job]):
        return False
    before = store.jobs.find_one({"_id": job["regrade"]["before"]["job"]}, ["regrade"])
    return before is not None and not regrade_history.is_final(before)


def _verdict(job: Job) -> Verdict:
    result = jobs.result(job)
    return Verdict(
        job=job["_id"],
        status=result["status"],
        success=result["success"],
        score=result.get("score"),
    )
