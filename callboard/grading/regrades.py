"""A regrade is a new run of work that has been graded. It changes no earlier job."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cache, partial
from itertools import groupby

from callboard.common import limits
from callboard.common.documents import pack, unpack
from callboard.common.errors import Conflict, Invalid, TooLarge
from callboard.common.ids import digest
from callboard.common.messages import Outcome
from callboard.common.text import quoted
from callboard.courses import assignments
from callboard.grading import regrade_history, regrade_selection
from callboard.grading.regrade_selection import Selected, Selection, Work
from callboard.jobs import jobs, phases, runs
from callboard.protocol.job_states import JobState, Phase, Version
from callboard.store import Doc, Store, within
from callboard.store.paging import Cursor, Page, page

_AROUND = (Phase.PRE, Phase.POST)


@dataclass(frozen=True)
class RegradeRequest:
    selection: Selection
    autograder: Version = Version.SAME
    idempotency_key: str | None = None


def start(
    store: Store, request: RegradeRequest, courses: list[str] | None, *, now: datetime
) -> Outcome[str]:
    """Gives the new run's id."""
    fingerprint = pack(asdict(request))
    # Sent again later, the request would select other work: its own results have come in.
    if run_id := _started_before(store, request.idempotency_key, fingerprint, courses):
        return Outcome(run_id, phases.advance(store, run_id, now=now))
    selected = regrade_selection.select(store, request.selection, courses)
    if not selected.works:
        raise Conflict("no finished job matches the selection, so there is nothing to regrade")
    if len(selected.works) > limits.RUN_STUDENTS:
        raise TooLarge(f"a regrade takes at most {limits.RUN_STUDENTS} jobs; select fewer")
    config, roster = _plan(store, selected, request)
    assignment = {"course": selected.course, "name": selected.assignment, "config": config}
    run = runs.new_run(assignment, roster, now)
    run |= {
        "idempotency_key": request.idempotency_key or run["_id"],
        "request_hash": digest(f"{assignment['name']}/{fingerprint}"),
        "regrade": True,
    }
    return runs.start(store, run, now=now)


def preview(store: Store, selection: Selection, courses: list[str] | None) -> list[Doc]:
    """What a regrade would grade again, each with the result that stands now."""
    return [
        {
            "students": jobs.student_ids(work.matched),
            "before": _verdict(regrade_history.standing(work.gradings)),
        }
        for work in regrade_selection.select(store, selection, courses).works
    ]


def changes(store: Store, run: Doc, cursor: Cursor) -> Page:
    """Each of a regrade's jobs, with the result that stood before it."""
    if not run.get("regrade"):
        raise Conflict(f"run {run['_id']} is not a regrade")
    regraded = {"run": run["_id"], "phase": Phase.STUDENT}
    found = page(store.jobs, regraded, cursor, projection=jobs.WITHOUT_BULK)
    return Page(list(map(_change, found.items)), found.next)


def _started_before(
    store: Store, key: str | None, fingerprint: str, courses: list[str] | None
) -> str | None:
    if key is None:
        return None
    reached = within(store.courses.distinct("_id") if courses is None else courses)
    for run in store.runs.find({**reached, "idempotency_key": key}, phases.WITHOUT_ROSTER):
        if run["request_hash"] == digest(f"{run['assignment']}/{fingerprint}"):
            return str(run["_id"])
    return None


def _plan(
    store: Store, selected: Selected, request: RegradeRequest
) -> tuple[str, dict[Phase, list[Doc]]]:
    """The new run's configuration and roster."""
    config_of = cache(partial(phases.packed_config, store))
    holders: dict[str, str] = {}  # one run for each distinct configuration
    entries, around = [], set()
    for work, entry, source in _with_entries(store, selected.works):
        around.add(pack({phase: source[phase] for phase in _AROUND}))
        holder = entry.pop("config_of", work.matched["run"])
        if request.autograder is Version.SAME:
            entry["config_of"] = holders.setdefault(config_of(holder), holder)
        entries.append({**entry, "regrade": _link(work), "barred": request.selection.workers})
    for config, holder in holders.items():
        if not unpack(config)[assignments.PIPELINES[Phase.STUDENT]]:
            raise Conflict(f"run {holder} was imported with no stages; use the current autograder")
    # An imported run may have outlived its assignment, so that is read only if it is needed.
    config = next(iter(holders)) if holders else _current_config(store, selected, entries)
    return config, {Phase.STUDENT: entries, **_around(unpack(config), around)}


def _with_entries(store: Store, works: list[Work]) -> Iterator[tuple[Work, Doc, Doc]]:
    """Each work with its entry in its job's roster, and that roster. One is held at a time."""
    in_order = sorted(works, key=lambda work: work.matched["run"])
    for run_id, of_run in groupby(in_order, key=lambda work: work.matched["run"]):
        (run,) = store.runs.find({"_id": run_id}, ["roster"])
        roster = unpack(run["roster"])
        for work in of_run:
            yield work, roster[Phase.STUDENT][work.matched["index"]], roster


def _current_config(store: Store, selected: Selected, entries: list[Doc]) -> str:
    assignment = assignments.get(store, selected.course, selected.assignment)
    takes_files = "autograder" in unpack(assignment["config"])
    if any(("submission" in entry) != takes_files for entry in entries):
        now_is = "an autograder" if takes_files else "a pipeline"
        raise Conflict(
            f"assignment {quoted(assignment['name'])} is {now_is} now, which can't grade this "
            "work; regrade it with the same autograder"
        )
    return str(assignment["config"])


def _around(config: Doc, packed_sources: set[str]) -> dict[Phase, list[Doc]]:
    """Pre and post jobs run again as they did: they fetch what is graded, and publish it."""
    needed = [phase for phase in _AROUND if config.get(assignments.PIPELINES[phase])]
    if len(packed_sources) > 1:
        raise Invalid("the selected runs differ in their pre or post jobs; regrade one at a time")
    (source,) = map(unpack, packed_sources)
    return {phase: (source[phase] or [{"env": {}}]) if phase in needed else [] for phase in _AROUND}


def _link(work: Work) -> Doc:
    return {
        "first_job": regrade_history.first_job(work.matched),
        "round": regrade_history.round_of(work.gradings[-1]) + 1,
        "before": _verdict(regrade_history.standing(work.gradings)),
    }


def _change(job: Doc) -> Doc:
    before = job["regrade"]["before"]
    after = _verdict(job) if job["state"] == JobState.FINISHED else None
    differs = after is not None and {**before, "job": job["_id"]} != after
    changed = differs and regrade_history.ran_well(job)
    return {"students": jobs.student_ids(job), "before": before, "after": after, "changed": changed}


def _verdict(job: Doc) -> Doc:
    result = job["result"]
    return {"job": job["_id"], **{key: result.get(key) for key in ("status", "success", "score")}}
