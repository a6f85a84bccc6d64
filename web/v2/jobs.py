from marshmallow import Schema, fields
from marshmallow.validate import Range

from callboard.access.viewers import OPERATOR
from callboard.common.documents import Json
from callboard.common.schemas import Text
from callboard.grading import results
from callboard.grading.results import Superseded
from callboard.jobs import cancelling, jobs, queue, runs
from callboard.jobs.waits import Outlook
from callboard.protocol.job_states import JobState, Phase, Status
from callboard.protocol.scopes import Scope
from callboard.status import readings
from callboard.store.paging import Page
from callboard.store.records.jobs import Job
from web.audit import recorded
from web.auth import caller, viewer
from web.context import now, send, store
from web.v2.base import Blueprint, Packed, PageQuery, Word, page_of
from web.v2.grade_shapes import SupersededSchema
from web.v2.submission_shapes import SubmissionSchema

blueprint = Blueprint("jobs", "A run's jobs, with their attempts, results and logs.")


class JobWithOutlook(Job, Outlook):
    waiting_for: str | None
    superseded: list[Superseded]


class AttemptSchema(Schema):
    worker = fields.String(required=True)
    started_at = fields.DateTime(required=True)
    finished_at = fields.DateTime(dump_default=None, required=True, allow_none=True)
    status = Word(Status, dump_default=None, required=True, allow_none=True)
    detail = fields.String(dump_default="", required=True)
    score = fields.Float(
        allow_none=True,
        metadata={"description": "Only of an opinion, and null without the admin's token."},
    )


class ResultSchema(Schema):
    status = Word(Status, required=True)
    success = fields.Boolean(required=True, metadata={"description": "Every stage exited 0."})
    score = fields.Float(
        dump_default=None,
        required=True,
        allow_none=True,
        metadata={"description": "Hidden tests included, so null without the admin's token."},
    )
    detail = fields.String(required=True)
    worker = fields.String(required=True, allow_none=True)
    stages = Packed(required=True, metadata={"type": "array", "items": {"type": "object"}})


class JobSummarySchema(Schema):
    id = fields.String(attribute="_id", required=True)
    course = fields.String(required=True)
    assignment = fields.String(required=True)
    run = fields.String(required=True)
    phase = Word(Phase, required=True)
    index = fields.Integer(required=True, metadata={"description": "Its place in the roster."})
    state = Word(JobState, required=True)
    queued_at = fields.DateTime(required=True)
    finished_at = fields.DateTime(dump_default=None, required=True, allow_none=True)
    attempts = fields.List(fields.Nested(AttemptSchema), required=True)
    regrade_of = fields.String(
        attribute="regrade.first_job", metadata={"description": "The same work's first job."}
    )
    submission = fields.Nested(SubmissionSchema)
    max_score = fields.Float(
        attribute="autograder.max_score",
        allow_none=True,
        metadata={"description": "What its autograder states, if anything."},
    )
    unconfirmed = fields.Function(
        lambda job: "unconfirmed" in job,
        required=True,
        metadata={"type": "boolean", "description": "No proven worker has given its result."},
    )
    result = fields.Nested(ResultSchema, dump_default=None, required=True, allow_none=True)


class JobSchema(JobSummarySchema):
    waiting_for = fields.String(
        required=True, allow_none=True, metadata={"description": "Why no worker will take it."}
    )
    position = fields.Integer(
        required=True, allow_none=True, metadata={"description": "Waiting jobs that go before it."}
    )
    expected_wait = fields.Float(
        required=True, allow_none=True, metadata={"description": "Seconds until it starts."}
    )
    superseded = fields.List(
        fields.Nested(SupersededSchema),
        required=True,
        metadata={"description": "Whose grade it does not give. Empty without the admin's token."},
    )


class LogSchema(Schema):
    stdout = fields.String(required=True)
    stderr = fields.String(required=True)
    removed = fields.Boolean(metadata={"description": "Present if retention has removed it."})


class LogQuery(Schema):
    attempt = fields.Integer(validate=Range(1), metadata={"description": "Counted from 1."})


class JobQuery(PageQuery):
    state = Word(JobState)
    status = Word(Status)
    worker = Text(metadata={"description": "Jobs with any attempt on this worker."})


@blueprint.route("/runs/<run_id>/jobs")
@blueprint.arguments(JobQuery, location="query")
@blueprint.response(200, page_of(JobSummarySchema))
def list_jobs(query: Json, run_id: str) -> Page[Job]:
    """List a run's jobs, in the order of its phases and roster."""
    runs.get(store(), run_id, viewer(Scope.QUERY))
    found = jobs.listing(store(), run_id, viewer(Scope.QUERY), **query)
    return Page(results.with_lateness(store(), found.items), found.next)


@blueprint.route("/jobs/<job_id>")
@blueprint.response(200, JobSchema)
def get_job(job_id: str) -> JobWithOutlook:
    """Read a job."""
    reached = viewer(Scope.QUERY)
    (job,) = results.with_lateness(store(), [jobs.get(store(), job_id, reached)])
    superseded = results.superseded(store(), job) if reached.is_staff_of(job["course"]) else []
    outlook = readings.outlook(store(), job, now=now())
    return {
        **job,
        "waiting_for": queue.waiting_for(store(), job),
        "superseded": superseded,
        **outlook,
    }


@blueprint.route("/jobs/<job_id>/log")
@blueprint.arguments(LogQuery, location="query")
@blueprint.response(200, LogSchema)
def get_log(query: Json, job_id: str) -> jobs.ShownLog:
    """Read what a finished job printed."""
    return jobs.log_of(store(), jobs.get(store(), job_id, viewer(Scope.ADMIN)), **query)


@blueprint.route("/jobs/<job_id>/cancel", methods=["POST"])
@blueprint.response(200, JobSummarySchema)
@recorded("job.cancel")
def cancel_job(job_id: str) -> Job:
    """End a job, and kill it if it is running. One that has a result already is refused."""
    job = jobs.get(store(), job_id, viewer(Scope.ADMIN))
    send(cancelling.cancel_job(store(), job, caller().name, now=now()))
    return jobs.get(store(), job_id, OPERATOR)
