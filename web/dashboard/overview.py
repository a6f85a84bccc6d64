from flask import Blueprint
from werkzeug.wrappers import Response

from callboard.status.overview import overview
from web.auth import caller
from web.context import now, store
from web.dashboard import pages
from web.health import redis_answers

blueprint = Blueprint("overview", __name__)


@blueprint.get("/")
def show() -> Response | str:
    if not caller().is_staff:
        return pages.see("student.home")
    status = overview(store(), pages.staff(), redis_answers=redis_answers(), now=now())
    return pages.render("overview.html", status=status)


@blueprint.get("/outages")
def outages() -> str:
    """The banner alone, for a page that is paused or has nothing else left to update."""
    return pages.render("outages.html")
