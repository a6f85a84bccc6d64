"""Sign-in links. No secret is stored, so only the reply that makes them can show them."""

from flask import Blueprint, request
from werkzeug.wrappers import Response

from callboard.common.errors import Conflict
from callboard.courses import roster_links
from callboard.formats.gradebooks.mail_merge import links_table
from web.audit import recorded
from web.auth import caller, needs_instructor
from web.context import now, offload, store
from web.dashboard import pages
from web.dashboard.courses.common import COURSE, render
from web.sign_in.entering import site

blueprint = Blueprint("links", __name__, url_prefix=f"{COURSE}/roster")


@blueprint.post("/links")
@needs_instructor
@recorded("roster.link")
def for_students(course: str) -> Response:
    replace, maker = request.form.get("who") == "all", caller().as_maker(course)
    made = offload(roster_links.make, course, site(), replace=replace, maker=maker, now=now())
    if not made.items:
        raise Conflict("no student is without a link that works")
    table = links_table(each._asdict() for each in made.items)
    return pages.attachment(table, pages.CSV, f"{course}-links.csv")


@blueprint.post("/link")
@needs_instructor
@recorded("roster.link")
def for_one(course: str) -> str:
    named, maker = [request.form.get("id", "")], caller().as_maker(course)
    (made,) = roster_links.make(store(), course, site(), named, maker=maker, now=now()).items
    return render("link.html", made=made)
