"""The list of courses, and a course's assignments and gradebook."""

from flask import Blueprint
from marshmallow import Schema
from werkzeug.wrappers import Response

from callboard.access import courses
from callboard.common import limits
from callboard.common.schemas import Text
from callboard.courses import assignments, course_settings, policy_edits, roster
from callboard.grading import course_gradebook
from callboard.grading.terms import Column
from callboard.protocol.scopes import Scope
from callboard.store.paging import Cursor
from web.audit import recording
from web.auth import needs
from web.context import now, offload, store
from web.dashboard import pages
from web.dashboard.courses.common import COURSE, chosen_students, render, see

blueprint = Blueprint("home", __name__)


class _Named(Schema):
    name = Text(required=True)


class _NewCourse(_Named):
    time_zone = Text(load_default=course_settings.DEFAULT_ZONE)


@blueprint.get("")
def listing() -> str:
    found = courses.listing(store(), pages.staff(), pages.cursor())
    return pages.render(
        "courses/courses.html",
        courses=found,
        sizes={each["_id"]: roster.count(store(), each["_id"]) for each in found.items},
        zones=course_settings.time_zones(),
    )


@blueprint.post("")
@needs(Scope.OPERATOR)
def create() -> Response:
    form = pages.filled_in(_NewCourse())
    with recording("course.create", form["name"]):
        course_settings.create(store(), **form, now=now())
    return see("home.show", course=form["name"])


@blueprint.get(COURSE)
def show(course: str) -> str:
    found = assignments.listing(store(), course, Cursor(pages.text("after"), limits.PAGE_ITEMS))
    return render(
        "course.html",
        columns=sorted(map(Column.of, found.items), key=lambda column: column.place),
        following=found.next,
        students=roster.count(store(), course),
    )


@blueprint.post(f"{COURSE}/assignments")
def add_assignment(course: str) -> Response:
    """One that exists is left as it is."""
    name = pages.filled_in(_Named())["name"]
    with recording("policy.edit", f"{course}/{name}"):
        policy_edits.edit(store(), course, name, {}, now=now())
    return see("setup.show", assignment=name)


@blueprint.get(f"{COURSE}/gradebook")
def gradebook(course: str) -> str:
    rows = offload(course_gradebook.page, course, pages.cursor(), chosen_students())
    return render("gradebook.html", rows=rows, sections=roster.sections(store(), course))


@blueprint.get(f"{COURSE}/gradebook.csv")
def export(course: str) -> Response:
    text = offload(course_gradebook.as_csv, course)
    return pages.attachment(text.encode(), pages.CSV, f"{course}-gradebook.csv")
