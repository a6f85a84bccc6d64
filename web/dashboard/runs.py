from flask import Blueprint
from werkzeug.wrappers import Response

from callboard.courses import assignments
from callboard.grading import breakdowns, summaries
from callboard.jobs import cancelling, jobs, runs, waits
from callboard.protocol.job_states import JobState, RunState, Status
from callboard.store.paging import Page
from callboard.store.records.jobs import Job
from web.audit import recorded
from web.auth import caller
from web.context import now, offload, send, store
from web.dashboard import pages

blueprint = Blueprint("runs", __name__, url_prefix="/runs")

_UNFINISHED = [JobState.QUEUED, JobState.RUNNING]


@blueprint.get("")
def listing() -> str:
    state = pages.word("state", RunState)
    found = runs.listing(
        store(), pages.staff(), pages.cursor(), assignment=pages.text("assignment"), state=state
    )
    under_way = [run["_id"] for run in found.items if run["state"] == RunState.RUNNING]
    finished = runs.finished_jobs(store(), under_way)
    endings = runs.unusual_endings(store(), [run["_id"] for run in found.items])
    return pages.render(
        "runs.html", runs=found, finished=finished, endings=endings, states=list(RunState)
    )


@blueprint.get("/<run_id>")
def show(run_id: str) -> str:
    run = runs.with_progress(store(), runs.get(store(), run_id, pages.staff()))
    return pages.render(
        "run.html",
        run=run,
        updated_at=assignments.updated_at(store(), run["course"], run["assignment"]),
        endings=runs.unusual_endings(store(), [run_id])[run_id],
        waiting_for=waits.run_waiting_for(store(), run_id),
        summary=summaries.of_run(store(), run),
        jobs=_chosen_jobs(run_id),
        statuses=[*_UNFINISHED, *Status],
    )


def _chosen_jobs(run_id: str) -> Page[Job]:
    """One menu holds the states of unfinished jobs and the statuses of finished ones."""
    is_state = pages.text("status") in _UNFINISHED
    return jobs.listing(
        store(),
        run_id,
        pages.staff(),
        pages.cursor(),
        state=pages.word("status", JobState) if is_state else None,
        status=None if is_state else pages.word("status", Status),
        worker=pages.text("worker"),
        student=pages.text("student"),
    )


@blueprint.get("/<run_id>/grades.csv")
def export(run_id: str) -> Response:
    run = runs.get(store(), run_id, pages.staff())
    per_test = bool(pages.text("per_test"))
    text = offload(breakdowns.grades_csv, run["course"], run["assignment"], run_id, per_test)
    name = f"{run['course']}-{run['assignment']}-run-{run_id}{'-by-test' * per_test}.csv"
    return pages.attachment(text.encode(), pages.CSV, name)


@blueprint.post("/<run_id>/cancel")
@recorded("run.cancel")
def cancel(run_id: str) -> Response:
    runs.get(store(), run_id, pages.staff())
    send(cancelling.cancel_run(store(), run_id, caller().name, now=now()))
    return pages.see(".show", run_id=run_id)
