"""An assignment's grades: reading, exporting, regrading and publishing them."""

from flask import Blueprint, g, request
from marshmallow import Schema, fields
from marshmallow.validate import OneOf
from werkzeug.wrappers import Response

from callboard.common import schemas
from callboard.common.errors import Invalid
from callboard.courses import policy_edits, roster
from callboard.grading import breakdowns, class_reports, grades, regrades
from callboard.grading.git import review
from callboard.grading.regrade_selection import Selection
from callboard.grading.regrades import RegradeRequest
from callboard.grading.terms import Column
from callboard.protocol.grade_states import GradeState
from callboard.protocol.job_states import Version
from web.audit import recorded, recording
from web.context import now, offload, sent, store
from web.dashboard import pages
from web.dashboard.courses.common import ASSIGNMENT, chosen_students, render, see
from web.dashboard.regrades import WITHOUT_SCORE

blueprint = Blueprint("grades", __name__, url_prefix=ASSIGNMENT)


class _Regrade(Schema):
    key = schemas.Text(required=True)  # so that a double click starts one run
    who = schemas.Text(required=True, validate=OneOf(["everyone", "selected", "unscored"]))
    updated_at = fields.AwareDateTime(load_default=None)


class _Publish(Schema):
    published = fields.Boolean(required=True)


@blueprint.get("")
def show(course: str, assignment: str) -> str:
    state, which = pages.word("state", GradeState), chosen_students()
    return render(
        "grades.html",
        column=Column.of(g.assignment),
        updated_at=g.assignment["updated_at"],
        # First, so that a page which says that nobody is pending has no pending row.
        overview=offload(class_reports.overview, course, assignment),
        lines=offload(grades.listing, course, assignment, pages.cursor(), which=which, state=state),
        states=list(GradeState),
        fetches_to_see=review.count_needing_attention(store(), course, assignment, now=now()),
        sections=roster.sections(store(), course),
    )


@blueprint.get("/grades.csv")
def export(course: str, assignment: str) -> Response:
    per_test = bool(pages.text("per_test"))
    text = offload(breakdowns.grades_csv, course, assignment, None, per_test)
    name = f"{course}-{assignment}{'-by-test' * per_test}.csv"
    return pages.attachment(text.encode(), pages.CSV, name)


@blueprint.post("/regrade")
@recorded("run.regrade")
def regrade(course: str, assignment: str) -> Response:
    form = pages.form(_Regrade)
    students = request.form.getlist("student") if form["who"] == "selected" else []
    if form["who"] == "selected" and not students:
        raise Invalid("nobody is selected; tick the students to regrade in the list")
    statuses = WITHOUT_SCORE if form["who"] == "unscored" else []
    selection = Selection([], course, assignment, students, statuses)
    asked, seen = RegradeRequest(selection, Version.CURRENT, form["key"]), form["updated_at"]
    run_id = sent(offload(regrades.start, asked, pages.staff(), updated_at=seen, now=now()))
    return pages.see("dashboard.regrades.changes", run_id=run_id)


@blueprint.post("/publish")
def publish(course: str, assignment: str) -> Response:
    published = pages.form(_Publish)["published"]
    action = "assignment.publish" if published else "assignment.unpublish"
    with recording(action, f"{course}/{assignment}"):
        policy_edits.publish(store(), course, assignment, published, now=now())
    return see("grades.show")
