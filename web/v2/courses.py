from marshmallow import Schema, fields

from callboard.access import courses
from callboard.common.documents import Json
from callboard.common.schemas import Text, about
from callboard.courses import course_settings
from callboard.protocol.scopes import Scope
from callboard.store.paging import Page
from callboard.store.records.courses import Course
from web.audit import recorded, recording
from web.auth import caller, needs
from web.context import now, store
from web.v2.base import Blueprint, PageQuery, page_of

blueprint = Blueprint("courses", "Courses, which own assignments, runs and tokens.")


class CreatedCourse(Course):
    token: str


class CourseSchema(Schema):
    name = fields.String(attribute="_id", required=True)
    created_at = fields.DateTime(required=True)
    time_zone = fields.String(required=True, dump_default=course_settings.DEFAULT_ZONE)
    slip_days = fields.Integer(required=True, dump_default=0)
    archived_at = fields.DateTime(required=True, allow_none=True, dump_default=None)


class CourseChangesSchema(Schema):
    time_zone = Text(metadata=about("Such as `America/Chicago`. Stored dates don't move."))
    slip_days = fields.Integer(strict=True, metadata=about("Each student's, for the whole term."))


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


@blueprint.route("/courses/<course>")
@needs(Scope.QUERY)
@blueprint.response(200, CourseSchema)
def get_course(course: str) -> Course:
    """Read a course's settings."""
    return courses.get(store(), course)


@blueprint.route("/courses/<course>", methods=["PATCH"])
@needs(Scope.ADMIN)
@blueprint.arguments(CourseChangesSchema)
@blueprint.response(200, CourseSchema)
@recorded("course.edit")
def edit_course(changes: Json, course: str) -> Course:
    """Change only the settings that are given."""
    return course_settings.edit(store(), course, **changes)


@blueprint.route("/courses/<course>/archive", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.response(200, CourseSchema)
@recorded("course.archive")
def archive_course(course: str) -> Course:
    """Take no more work or changes. Everything can still be read, exported and deleted."""
    return course_settings.archive(store(), course, now=now())


@blueprint.route("/courses/<course>/unarchive", methods=["POST"])
@needs(Scope.ADMIN)
@blueprint.response(200, CourseSchema)
@recorded("course.unarchive")
def unarchive_course(course: str) -> Course:
    """Take work and changes again."""
    return course_settings.unarchive(store(), course)
