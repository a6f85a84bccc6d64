"""What an LMS fetches from us."""

from flask import Blueprint

from callboard.common.documents import Json
from callboard.lti import tool
from web.context import store
from web.sign_in.entering import site

blueprint = Blueprint("configuration", __name__)


@blueprint.get("/jwks")
def keys() -> Json:
    return tool.public_keys(store())


@blueprint.get("/canvas.json")
def for_canvas() -> Json:
    return tool.for_canvas(site())
