"""Trying an assignment's autograder on the fleet, with its solution and an empty submission.

A check is a run whose jobs are trials: they are nobody's work, and give no grade.
"""

from datetime import datetime
from typing import TypedDict

from callboard.common.documents import pack
from callboard.common.ids import digest
from callboard.common.messages import Outcome
from callboard.courses import assignments, course_settings
from callboard.formats.submissions import solutions
from callboard.grading import autograders, results
from callboard.jobs import jobs, phases, queue, runs
from callboard.protocol.job_states import JobState, Phase, Priority, RunState
from callboard.store import Store
from callboard.store.records.courses import Assignment
from callboard.store.records.jobs import Job
from callboard.store.records.runs import RosterEntry, Run


class Trial(TypedDict):
    name: str  # `solution` or `empty submission`
    job: str
    status: str  # its job's, or that job's state while it has none
    score: float | None
    max_score: float | None
    problem: str  # how the result is not what it should be
    waiting_for: str | None  # why no worker can start it


class Check(TypedDict):
    run: str
    is_sound: bool | None  # None until it has finished
    trials: list[Trial]


def start(store: Store, course: str, name: str, *, now: datetime) -> Outcome[str]:
    """Gives its run's id: that of the one under way, if there is one."""
    course_settings.require_open(store, course)
    assignment = assignments.get(store, course, name)
    autograder, config = autograders.of(assignment), assignments.config_of(assignment)
    if (last := _last_run(store, assignment)) and last["state"] == RunState.RUNNING:
        return Outcome(last["_id"], [])
    # As a proof, a solution that fell short would bar every worker, and show no test.
    solution = config["autograder"].pop("solution", None)
    tried = [solutions.as_submission(solution, autograder)] if solution else []
    tried.append(solutions.empty_submission(autograders.keeper(store, course, now)))
    received_at = now.isoformat(timespec="milliseconds")
    entries: list[RosterEntry] = [
        {"env": {}, "submission": it | {"received_at": received_at}, "trial": True} for it in tried
    ]
    roster = {Phase.STUDENT: entries, Phase.PRE: [], Phase.POST: []}
    key = _key(assignment) + (last["_id"] if last else "")
    run = runs.new_run(course, name, pack(config), roster, key, key, now, Priority.STUDENT)
    run["check"] = True
    del run["unannounced"]
    return runs.start(store, run, now=now)


def latest(store: Store, course: str, name: str) -> Check | None:
    """That of the present autograder and solution, if they have had one."""
    if (run := _last_run(store, assignments.get(store, course, name))) is None:
        return None
    found = store.jobs.find({"run": run["_id"]}, sort=[("_id", 1)])
    trials = [_trial(store, job) for job in list(found)]
    is_sound = run["state"] == RunState.COMPLETE and not any(it["problem"] for it in trials)
    is_running = run["state"] == RunState.RUNNING
    return {"run": run["_id"], "is_sound": None if is_running else is_sound, "trials": trials}


def _key(assignment: Assignment) -> str:
    """What the idempotency keys of its checks start with."""
    config = assignments.config_of(assignment)
    if "autograder" in config:
        config["autograder"].pop("final", None)
    return f"check {digest(pack([assignment['name'], config]))[:24]} "


def _last_run(store: Store, assignment: Assignment) -> Run | None:
    keys = {"$gte": _key(assignment), "$lt": _key(assignment) + "~"}
    theirs = {"course": assignment["course"], "idempotency_key": keys}
    return store.runs.find_one(theirs, phases.WITHOUT_ROSTER, sort=[("idempotency_key", -1)])


def _trial(store: Store, job: Job) -> Trial:
    is_solution = jobs.student_ids(job) == [solutions.AUTHOR.id]
    trial: Trial = {
        "name": "solution" if is_solution else "empty submission",
        "job": job["_id"],
        "status": job["state"],
        "score": None,
        "max_score": job["autograder"]["max_score"],
        "problem": "",
        "waiting_for": queue.waiting_for(store, job),
    }
    if job["state"] != JobState.FINISHED:
        return trial
    result = results.result_of(store, job)
    return trial | {
        "status": result["status"],
        "score": result["score"],
        "max_score": result["max_score"],
        "problem": solutions.shortfall(result) if is_solution else solutions.excess(result),
    }
