from typing import Literal

from flask import Blueprint, Response
from werkzeug.wrappers import Response as Reply

from callboard.common import limits
from callboard.common.errors import Invalid
from callboard.common.text import cut_middle, quoted
from callboard.courses import assignments
from callboard.formats.autograders.feedback import StaffView
from callboard.grading import overrides, results
from callboard.grading.git import review
from callboard.jobs import cancelling, jobs, queue
from callboard.protocol.job_states import JobState
from callboard.status import readings
from callboard.store.records.courses import Override
from callboard.store.records.jobs import Job, Output
from web.audit import recorded
from web.auth import caller
from web.context import now, send, store
from web.dashboard import pages
from web.log_streams import log_stream

blueprint = Blueprint("jobs", __name__, url_prefix="/jobs")


@blueprint.get("/<job_id>")
def show(job_id: str) -> str:
    job = jobs.get(store(), job_id, pages.staff())
    graded: StaffView | None = None
    log: Output = {"stdout": "", "stderr": ""}
    if job["state"] == JobState.FINISHED:
        graded = results.result_of(store(), job) if "submission" in job else None
        log = graded or jobs.log_of(store(), job)
    if chosen := _chosen_attempt():
        log = jobs.log_of(store(), job, chosen)
    attempt = job["attempts"][chosen - 1] if chosen else jobs.deciding_attempt(job)
    shown = {name: cut_middle(log[name], limits.SHOWN_LOG_BYTES) for name in ("stdout", "stderr")}
    return pages.render(
        "job.html",
        job=job,
        updated_at=assignments.updated_at(store(), job["course"], job["assignment"]),
        graded=graded,
        commit=review.commit_of(store(), job),
        log=shown,
        chosen=chosen,
        logged=attempt,
        is_log_awaited=attempt is not None and jobs.is_log_awaited(store(), attempt, now=now()),
        overrides=_overrides(job),
        superseded=results.superseded(store(), job),
        outlook=readings.outlook(store(), job, limit=limits.COUNTED_LIVE, now=now()),
        farthest=limits.COUNTED_LIVE,
        waiting_for=queue.waiting_for(store(), job),
        shown_characters=limits.SHOWN_LOG_BYTES,
    )


@blueprint.get("/<job_id>/<any(stdout, stderr):stream>.txt")
def whole_log(job_id: str, stream: Literal["stdout", "stderr"]) -> Response:
    log = jobs.log_of(store(), jobs.get(store(), job_id, pages.staff()), _chosen_attempt())
    return Response(log[stream], mimetype="text/plain")


@blueprint.get("/<job_id>/stream")
def live_log(job_id: str) -> Response:
    jobs.get(store(), job_id, pages.staff())
    return log_stream(job_id)


@blueprint.post("/<job_id>/cancel")
@recorded("job.cancel")
def cancel(job_id: str) -> Reply:
    job = jobs.get(store(), job_id, pages.staff())
    send(cancelling.cancel_job(store(), job, caller().name, now=now()))
    return pages.see(".show", job_id=job_id)


def _chosen_attempt() -> int | None:
    number = pages.text("attempt")
    if number and not (number.isdecimal() and int(number)):
        raise Invalid(f"attempt can't be {quoted(number)}")
    return int(number) if number else None


def _overrides(job: Job) -> list[Override]:
    work = job["course"], job["assignment"]
    by_student = (overrides.in_force(store(), *work, each) for each in jobs.student_ids(job))
    return [] if "trial" in job else list(filter(None, by_student))
