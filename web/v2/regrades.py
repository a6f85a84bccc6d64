from marshmallow import Schema, fields
from marshmallow.validate import Length

from callboard.access.viewers import OPERATOR
from callboard.common import limits
from callboard.common.documents import Json, pack
from callboard.common.schemas import Text
from callboard.grading import regrades
from callboard.grading.regrade_selection import Selection
from callboard.grading.regrades import Change, RegradeRequest, SelectedWork
from callboard.jobs import runs
from callboard.jobs.runs import RunWithProgress
from callboard.protocol.job_states import Status, Version
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from web.audit import recording
from web.auth import viewer
from web.context import now, offload, sent, store
from web.v2.base import Blueprint, PageQuery, Word, page_of
from web.v2.runs import RunSchema

blueprint = Blueprint("regrades", "Grading the same work again, and what that changed.")


def _names(description: str) -> fields.List[str]:
    few = Length(max=limits.REGRADE_NAMES)
    return fields.List(Text(), validate=few, metadata={"description": description})


class SelectionSchema(Schema):
    runs = _names("Their work, however often it has been regraded since.")
    course = Text(allow_none=True)
    assignment = Text(allow_none=True)
    students = _names("Ids or, for a pipeline's jobs, `VARIABLE=value`.")
    statuses = fields.List(Word(Status), validate=Length(max=len(Status)))
    workers = _names("Work with any attempt on one of these. They get none of the regrade.")


class RegradeSchema(SelectionSchema):
    autograder = Word(Version, load_default=Version.SAME)
    idempotency_key = Text(load_default=None, validate=Length(min=1))


class VerdictSchema(Schema):
    job = fields.String(required=True)
    status = Word(Status, required=True)
    success = fields.Boolean(required=True)
    score = fields.Float(required=True, allow_none=True)


class SelectedWorkSchema(Schema):
    students = fields.List(fields.String(), required=True)
    before = fields.Nested(VerdictSchema, required=True)


class ChangeSchema(SelectedWorkSchema):
    after = fields.Nested(VerdictSchema, required=True, allow_none=True)
    changed = fields.Boolean(
        required=True, metadata={"description": "`after` differs from `before`, and replaces it."}
    )


@blueprint.route("/regrades", methods=["POST"])
@blueprint.arguments(RegradeSchema)
@blueprint.response(201, RunSchema)
def start_regrade(body: Json) -> RunWithProgress:
    """Grade the selected work of one assignment again, in a new run."""
    staff = viewer(Scope.ADMIN, body.get("course"))
    key, autograder = body.pop("idempotency_key"), body.pop("autograder")
    request = RegradeRequest(Selection(**body), autograder, key)
    with recording("run.regrade", pack({name: each for name, each in body.items() if each})):
        run_id = sent(offload(regrades.start, request, staff, now=now()))
    return runs.with_progress(store(), runs.get(store(), run_id, OPERATOR))


@blueprint.route("/regrades/preview", methods=["POST"])
@blueprint.arguments(SelectionSchema)
@blueprint.response(200, page_of(SelectedWorkSchema))
def preview_regrade(body: Json) -> Page[SelectedWork]:
    """Show what a regrade would grade again, on one page. Nothing is graded."""
    staff = viewer(Scope.ADMIN, body.get("course"))
    return Page(offload(regrades.preview, Selection(**body), staff), None)


@blueprint.route("/runs/<run_id>/changes")
@blueprint.arguments(PageQuery, location="query")
@blueprint.response(200, page_of(ChangeSchema))
def list_changes(query: Json, run_id: str) -> Page[Change]:
    """List a regrade's results beside those that stood before."""
    run = runs.get(store(), run_id, viewer(Scope.ADMIN))
    return regrades.changes(store(), run, query["cursor"])
