import dataclasses

from flask import Response

from callboard.common.documents import Json
from callboard.formats.autograders.feedback import StaffView, StudentView
from callboard.grading import breakdowns, course_gradebook, grades, results, student_work
from callboard.grading.course_gradebook import GradebookPage
from callboard.grading.grade_lines import GradeLine
from callboard.grading.student_work import Standing
from callboard.jobs import jobs
from callboard.protocol.grade_states import GradeState
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from web.auth import needs, viewer
from web.bodies import read_body
from web.context import now, offload, store
from web.offloaded import filled_gradebook, left_out_csv
from web.v2 import grade_shapes as shapes
from web.v2.base import Blueprint, page_of
from web.v2.submission_shapes import FeedbackQuery, StaffViewSchema, StudentViewSchema
from web.v2.submissions import ASSIGNMENT

blueprint = Blueprint("grades", "Scores, feedback and exports.")

_TEXT = {"type": "string"}


@blueprint.route(f"{ASSIGNMENT}/grades")
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.GradePageQuery, location="query")
@blueprint.response(200, page_of(shapes.GradeSchema))
def list_grades(query: Json, course: str, assignment: str) -> Page[GradeLine]:
    """List every student's grade."""
    per_test, run_id = query.pop("per_test"), query.pop("run")
    if query["student"] is None:
        page = offload(grades.listing, course, assignment, run_id=run_id, **query)
    else:
        page = grades.listing(store(), course, assignment, run_id=run_id, **query)
    if per_test:
        return dataclasses.replace(page, items=list(offload(breakdowns.with_tests, page.items)))
    return page


@blueprint.route(f"{ASSIGNMENT}/tally")
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.StudentsQuery, location="query")
@blueprint.response(200, shapes.GradeTallySchema)
def tally_grades(query: Json, course: str, assignment: str) -> dict[GradeState, int]:
    """Count the students who are graded, pending, in error and missing."""
    return offload(grades.tally, course, assignment, **query)


@blueprint.route(f"{ASSIGNMENT}/standing")
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.StudentQuery, location="query")
@blueprint.response(200, shapes.StandingSchema)
def get_standing(query: Json, course: str, assignment: str) -> Standing:
    """One student's grade, dates and quota, and what each of their submissions is worth."""
    return student_work.standing(store(), course, assignment, **query, now=now())


@blueprint.route("/courses/<course>/gradebook")
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.CoursePageQuery, location="query")
@blueprint.response(200, shapes.GradebookPageSchema)
def list_gradebook(query: Json, course: str) -> GradebookPage:
    """List every student's grades on all the course's assignments."""
    return offload(course_gradebook.page, course, **query)


@blueprint.route("/courses/<course>/gradebook.csv")
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.StudentsQuery, location="query")
@blueprint.response(200, _TEXT, content_type="text/csv")
def export_gradebook(query: Json, course: str) -> Response:
    """The same, as plain CSV with a column for each assignment."""
    return Response(offload(course_gradebook.as_csv, course, **query), mimetype="text/csv")


@blueprint.route(f"{ASSIGNMENT}/grades.csv")
@needs(Scope.ADMIN)
@blueprint.arguments(shapes.ExportQuery, location="query")
@blueprint.response(200, _TEXT, content_type="text/csv")
def export_grades(query: Json, course: str, assignment: str) -> Response:
    """Every student's grade, as plain CSV."""
    text = offload(breakdowns.grades_csv, course, assignment, query["run"], query["per_test"])
    return Response(text, mimetype="text/csv")


@blueprint.route(f"{ASSIGNMENT}/gradebook", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.doc(requestBody={"required": True, "content": {"text/csv": {"schema": _TEXT}}})
@blueprint.arguments(shapes.GradebookQuery, location="query")
@blueprint.response(200, _TEXT, content_type="text/csv")
def fill_gradebook(query: Json, course: str, assignment: str) -> Response:
    """Fill in the body, an LMS's gradebook or grading worksheet. Nothing is stored."""
    asked = course, assignment, query["run"], read_body(), query["column"]
    if query["left_out"]:
        return Response(offload(left_out_csv, *asked), mimetype="text/csv")
    filled, media_type = offload(filled_gradebook, *asked)
    return Response(filled, content_type=media_type)


@blueprint.route("/jobs/<job_id>/result")
@blueprint.response(200, StaffViewSchema)
def get_result(job_id: str) -> StaffView:
    """A graded submission's whole result, with hidden tests and the log."""
    return results.result_of(store(), jobs.get(store(), job_id, viewer(Scope.ADMIN)))


@blueprint.route("/jobs/<job_id>/feedback")
@blueprint.arguments(FeedbackQuery, location="query")
@blueprint.response(200, StudentViewSchema)
def get_feedback(query: Json, job_id: str) -> StudentView:
    """The result as its student may see it."""
    reached = viewer(Scope.ADMIN if query["published"] else Scope.QUERY)
    return results.feedback_of(store(), job_id, reached, **query, now=now())
