"""Students' pages, at `/me`."""

from flask import Blueprint, Flask

from callboard.common.errors import NotFound

_blueprint = Blueprint("student", __name__, url_prefix="/me")


def register(app: Flask) -> None:
    app.register_blueprint(_blueprint)


@_blueprint.get("")
def home() -> str:
    raise NotFound("students' pages are not served yet")


@_blueprint.get("/<course>/<assignment>")
def assignment(course: str, assignment: str) -> str:
    raise NotFound("students' pages are not served yet")
