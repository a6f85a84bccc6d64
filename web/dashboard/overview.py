from flask import Blueprint

from callboard.status.overview import overview
from web.context import now, store
from web.dashboard import pages

blueprint = Blueprint("overview", __name__)


@blueprint.get("/")
def show() -> str:
    return pages.render("overview.html", status=overview(store(), pages.staff(), now=now()))
