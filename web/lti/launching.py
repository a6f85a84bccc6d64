"""A launch. It leaves the LMS's frame at its first step, since a frame may get no cookies."""

from flask import Blueprint, make_response, redirect, request, url_for
from werkzeug.wrappers import Response

from callboard.common.errors import Forbidden, Invalid
from callboard.common.text import quoted
from callboard.lti import entering, launches, platforms, ties, tool
from callboard.lti.claims import Launch
from callboard.lti.launches import Login
from callboard.protocol.roles import Role
from callboard.store.records.lti import Tie
from callboard.store.records.people import Enrolment
from web.context import now, store
from web.lti import pages
from web.sign_in.entering import attempt, enter_as, site

blueprint = Blueprint("launching", __name__)

_FIELDS = ("iss", "client_id", "login_hint", "lti_message_hint")


@blueprint.route("/login", methods=["GET", "POST"])
def begin() -> Response:
    said = {name: request.values[name] for name in _FIELDS if request.values.get(name)}
    if not {"iss", "login_hint"} <= said.keys():
        raise Invalid("this address is for an LMS, which must send iss and login_hint")
    platform = platforms.calling(store(), said["iss"], said.get("client_id"))
    if request.headers.get("Sec-Fetch-Dest") != "document" and "own_window" not in request.form:
        return make_response(pages.render("framed.html", fields=said))
    login, ours = Login.begin(platform), tool.addresses(site())["launch_url"]
    hints = said["login_hint"], said.get("lti_message_hint")
    url = launches.authorization_url(platform, login, ours, *hints)
    return pages.with_login(redirect(url, 303), login)


@blueprint.post("/launch")
def finish() -> Response:
    if error := request.form.get("error"):
        raise Forbidden(f"the LMS did not say who you are: {quoted(error)}")
    with attempt():
        login = pages.login()
        launch = launches.finish(store(), login, request.form.get("id_token", ""), now=now())
    if tie := ties.find(store(), launch):
        return enter(login, launch, tie)
    ties.require_instructor(launch)
    return pages.go_on("tying", login, launch)


def enter(login: Login, launch: Launch, tie: Tie) -> Response:
    person = entering.enter(store(), tie, launch, now=now())
    if launch.choosing:
        return pages.go_on("choosing", login, launch)
    to = _landing(person, launch.assignment).removeprefix(request.script_root)
    return pages.without_login(enter_as([person], to), login)


def _landing(person: Enrolment, assignment: str) -> str:
    course, is_student = person["course"], person["role"] == Role.STUDENT
    if assignment:
        page = "student.assignment" if is_student else "dashboard.courses.grades.show"
        return url_for(page, course=course, assignment=assignment)
    if is_student:
        return url_for("student.home")
    return url_for("dashboard.courses.home.show", course=course)
