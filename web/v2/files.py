from itertools import chain

from flask import Response

from callboard.common.errors import Forbidden
from callboard.protocol.scopes import Scope
from callboard.store import files
from callboard.upkeep import machine_access
from web.auth import caller
from web.context import store
from web.v2.base import BINARY, Blueprint

blueprint = Blueprint("files", "Stored files: model packages, autograders and submissions.")


@blueprint.route("/files/<file_id>")
@blueprint.response(200, BINARY, content_type="application/octet-stream")
def download_file(file_id: str) -> Response:
    """Download a file. Workers, the operator and the admin of the course that owns it may."""
    who = caller()
    file = files.get(store(), file_id)
    staff = who.viewer(Scope.ADMIN)
    is_own = staff.is_operator or file["owner"] in map(files.course_owner, staff.courses)
    if who.machine:
        machine_access.check_file(store(), who.machine["_id"], file_id)
    elif not (is_own or who.may(Scope.CLUSTER)):
        raise Forbidden("this needs the operator's token, or an admin's of the file's course")
    chunks = files.chunks_of(files.reader(store(), file))
    first = next(chunks, b"")  # an error before any byte is sent must come here, to be explained
    return Response(
        chain([first], chunks),
        content_type="application/octet-stream",
        headers={"Content-Length": str(file["size"]), "ETag": f'"{file["sha256"]}"'},
    )
