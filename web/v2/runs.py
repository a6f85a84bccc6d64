from typing import Any

from marshmallow import Schema, fields

from callboard.access.viewers import OPERATOR
from callboard.common.documents import Json
from callboard.common.schemas import Text
from callboard.jobs import cancelling, priorities, runs
from callboard.jobs.runs import RunRequest, RunRequestSchema, RunWithProgress
from callboard.protocol.job_states import Phase, Priority, RunState
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.runs import Run
from web.audit import recorded
from web.auth import caller, needs, viewer
from web.context import now, send, sent, store
from web.v2.base import Blueprint, PageQuery, Word, page_of

blueprint = Blueprint("runs", "Runs of an assignment: a pre job, the students' jobs, a post job.")


class PriorityLevel(Word):
    """Dumps a stored level as its word."""

    def _serialize(self, value: Any, attr: Any, obj: Any, **kwargs: Any) -> str:
        return priorities.BY_LEVEL[value].value


class RunSummarySchema(Schema):
    id = fields.String(attribute="_id", required=True)
    course = fields.String(required=True)
    assignment = fields.String(required=True)
    state = Word(RunState, required=True)
    phase = Word(Phase, required=True)
    priority = PriorityLevel(Priority, required=True)
    regrade = fields.Boolean(dump_default=False, required=True)
    students = fields.Integer(attribute="sizes.student", required=True)
    created_at = fields.DateTime(required=True)
    finished_at = fields.DateTime(required=True, allow_none=True)


class ProgressSchema(Schema):
    queued = fields.Integer(required=True)
    running = fields.Integer(required=True)
    finished = fields.Integer(required=True)
    total = fields.Integer(required=True, metadata={"description": "Later phases included."})


class RunSchema(RunSummarySchema):
    jobs = fields.Nested(ProgressSchema, required=True)


class RunQuery(PageQuery):
    course = Text()
    assignment = Text()
    state = Word(RunState)


@blueprint.route("/courses/<course>/assignments/<assignment>/runs", methods=["POST"])
@needs(Scope.SUBMIT)
@blueprint.arguments(RunRequestSchema)
@blueprint.response(201, RunSchema)
def submit_run(request: RunRequest, course: str, assignment: str) -> RunWithProgress:
    """Start a run."""
    run_id = sent(runs.submit(store(), course, assignment, request, now=now()))
    return runs.with_progress(store(), runs.get(store(), run_id, viewer(Scope.SUBMIT, course)))


@blueprint.route("/runs")
@blueprint.arguments(RunQuery, location="query")
@blueprint.response(200, page_of(RunSummarySchema))
def list_runs(query: Json) -> Page[Run]:
    """List runs, newest first."""
    return runs.listing(store(), viewer(Scope.QUERY, query.pop("course", None)), **query)


@blueprint.route("/runs/<run_id>")
@blueprint.response(200, RunSchema)
def get_run(run_id: str) -> RunWithProgress:
    """Read a run's state and progress."""
    return runs.with_progress(store(), runs.get(store(), run_id, viewer(Scope.QUERY)))


@blueprint.route("/runs/<run_id>/cancel", methods=["POST"])
@blueprint.response(200, RunSchema)
@recorded("run.cancel")
def cancel_run(run_id: str) -> RunWithProgress:
    """End a run: its waiting jobs at once, and its running ones by killing them."""
    runs.get(store(), run_id, viewer(Scope.ADMIN))
    send(cancelling.cancel_run(store(), run_id, caller().name, now=now()))
    return runs.with_progress(store(), runs.get(store(), run_id, OPERATOR))
