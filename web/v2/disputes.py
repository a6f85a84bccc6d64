from marshmallow import Schema, fields
from marshmallow.validate import Range, Regexp

from callboard.common import limits
from callboard.common.documents import Json
from callboard.common.schemas import Number, Text
from callboard.grading import evidence, overrides
from callboard.jobs import jobs
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page, page_of_list
from callboard.store.records.courses import Override
from callboard.store.records.gradebook import Adjustment
from callboard.store.records.jobs import Job
from web.audit import recording
from web.auth import caller, needs, viewer
from web.context import now, offload, store
from web.v2.base import Blueprint, PageQuery, page_of
from web.v2.hosts import RecipeSchema
from web.v2.jobs import LogSchema
from web.v2.submission_shapes import TestSchema
from web.v2.submissions import ASSIGNMENT

blueprint = Blueprint("disputes", "How a job was graded, and scores that staff set by hand.")


class HashedFileSchema(Schema):
    name = fields.String(required=True)
    size = fields.Integer(required=True)
    sha256 = fields.String(required=True)


class ImageSchema(Schema):
    image = fields.String(required=True)
    digest = fields.String(required=True, allow_none=True)


class EvidenceSchema(Schema):
    submission_sha256 = fields.String(required=True, allow_none=True)
    files = fields.List(fields.Nested(HashedFileSchema), required=True)
    files_removed = fields.Boolean(required=True, metadata={"description": "By retention."})
    autograder_sha256 = fields.String(required=True, allow_none=True)
    images = fields.List(fields.Nested(ImageSchema), required=True)
    tests = fields.List(fields.Nested(TestSchema), required=True)
    log = fields.Nested(LogSchema, required=True, allow_none=True)


class NewDecisionSchema(Schema):
    student = Text(required=True)
    reason = Text(required=True, validate=Regexp(r"\s*\S", error="Must say why."))


class DecisionSchema(NewDecisionSchema):
    by = fields.String(required=True)
    at = fields.DateTime(required=True)


class NewOverrideSchema(NewDecisionSchema):
    score = Number(
        required=True,
        allow_none=True,
        validate=Range(-limits.POINTS, limits.POINTS),
        metadata={"description": "Null goes back to the autograder's score."},
    )


class OverrideSchema(NewOverrideSchema, DecisionSchema):
    pass


class NewAdjustmentSchema(NewDecisionSchema):
    points = Number(required=True, validate=Range(-limits.POINTS, limits.POINTS))


class AdjustmentSchema(NewAdjustmentSchema, DecisionSchema):
    pass


class DecisionQuery(PageQuery):
    student = Text(load_default=None)


@blueprint.route("/jobs/<job_id>/evidence")
@blueprint.response(200, EvidenceSchema)
def get_evidence(job_id: str) -> evidence.Evidence:
    """The hashes of what a job graded and graded with, its tests and its log."""
    return offload(evidence.of, jobs.get(store(), job_id, viewer(Scope.ADMIN)))


@blueprint.route("/jobs/<job_id>/recipe")
@blueprint.response(200, RecipeSchema)
def get_recipe(job_id: str) -> Job:
    """The job exactly as its worker was given it, to run again elsewhere."""
    return evidence.replayable(jobs.get(store(), job_id, viewer(Scope.ADMIN)))


@blueprint.route(f"{ASSIGNMENT}/overrides", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(NewOverrideSchema)
@blueprint.response(201, OverrideSchema)
def override_score(body: Json, course: str, assignment: str) -> Override:
    """Set a student's score by hand. It stands over later results, until it is withdrawn."""
    with recording("score.override", f"{course}/{assignment}/{body['student']}"):
        return overrides.decide(store(), course, assignment, **body, by=caller().name, now=now())


@blueprint.route(f"{ASSIGNMENT}/overrides")
@needs(Scope.ADMIN)
@blueprint.arguments(DecisionQuery, location="query")
@blueprint.response(200, page_of(OverrideSchema))
def list_overrides(query: Json, course: str, assignment: str) -> Page[Override]:
    """List every override and withdrawal, newest first."""
    decisions = overrides.history(store(), course, assignment, query["student"])
    return page_of_list(decisions, "_id", query["cursor"])


@blueprint.route(f"{ASSIGNMENT}/adjustments", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.arguments(NewAdjustmentSchema)
@blueprint.response(201, AdjustmentSchema)
def adjust_score(body: Json, course: str, assignment: str) -> Adjustment:
    """Add points to a student's score after penalties, or take some off."""
    with recording("score.adjust", f"{course}/{assignment}/{body['student']}"):
        return overrides.adjust(store(), course, assignment, **body, by=caller().name, now=now())


@blueprint.route(f"{ASSIGNMENT}/adjustments")
@needs(Scope.ADMIN)
@blueprint.arguments(DecisionQuery, location="query")
@blueprint.response(200, page_of(AdjustmentSchema))
def list_adjustments(query: Json, course: str, assignment: str) -> Page[Adjustment]:
    """List every adjustment, newest first."""
    decisions = overrides.adjustments(store(), course, assignment, query["student"])
    return page_of_list(decisions, "_id", query["cursor"])
