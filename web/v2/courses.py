from marshmallow import Schema, fields

from callboard.access import courses
from callboard.common.documents import Json
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.courses import Course
from web.audit import recording
from web.auth import caller, needs
from web.context import now, store
from web.v2.base import Blueprint, PageQuery, page_of

blueprint = Blueprint("courses", "Courses, which own assignments, runs and tokens.")


class CreatedCourse(Course):
    token: str


class CourseSchema(Schema):
    name = fields.String(attribute="_id", required=True)
    created_at = fields.DateTime(required=True)


class NewCourseSchema(Schema):
    name = fields.String(required=True)


class CreatedCourseSchema(CourseSchema):
    token = fields.String(required=True, metadata={"description": "Shown only this once."})


@blueprint.route("/courses", methods=["POST"])
@needs(Scope.OPERATOR)
@blueprint.arguments(NewCourseSchema)
@blueprint.response(201, CreatedCourseSchema)
def create_course(body: Json) -> CreatedCourse:
    """Create a course, with its first admin token."""
    with recording("course.create", body["name"]):
        course, secret = courses.create(store(), body["name"], now=now())
    return {**course, "token": secret}


@blueprint.route("/courses")
@blueprint.arguments(PageQuery, location="query")
@blueprint.response(200, page_of(CourseSchema))
def list_courses(query: Json) -> Page[Course]:
    """List the courses that the token reaches."""
    return courses.listing(store(), caller().viewer(Scope.QUERY), query["cursor"])
