"""Staff's look at the course as one of its students sees it."""

from flask import Blueprint, request
from werkzeug.wrappers import Response

from callboard.access import sessions
from callboard.courses import roster
from callboard.protocol.scopes import Scope
from web.audit import recording
from web.auth import needs
from web.context import now, store
from web.dashboard.pages import see
from web.sign_in import cookies

blueprint = Blueprint("viewing", __name__)


@blueprint.post("/courses/<course>/view-as")
@needs(Scope.ADMIN)
def begin(course: str) -> Response:
    student = roster.enrolled(store(), course, request.form.get("student", ""))
    with recording("student.view", f"{course}/roster/{student['id']}"):
        sessions.view_as(store(), cookies.secret(), student)
    return see("student.home")


@blueprint.post("/stop-viewing")
def stop() -> Response:
    """Leads back to the dashboard's page of that student."""
    viewed = sessions.identify_viewed(store(), cookies.secret(), now=now())
    sessions.stop_viewing(store(), cookies.secret())
    if not viewed.viewed_by:
        return see("dashboard.overview.show")
    (student,) = viewed.people
    return see("dashboard.courses.students.show", course=student["course"], student=student["id"])
