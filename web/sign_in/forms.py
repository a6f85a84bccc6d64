"""Telling our forms from another site's. Ours carry a value derived from the cookie."""

import functools
import hmac
from collections.abc import Callable, Mapping

from flask import current_app, g, request

from callboard.common.errors import Forbidden
from callboard.common.ids import digest
from web.bodies import SMALL_BYTES, received
from web.context import View, offload
from web.offloaded import form_fields
from web.sign_in import cookies
from web.uploads import Upload

_NOT_OURS = "the form is out of date, or came from another site; reload and try again"
_TAKING_UPLOADS: set[View] = set()


def csrf_for(secret: str) -> str:
    return digest(f"csrf/{secret}")


def is_own_site() -> bool:
    """A sibling host can plant a cookie that it knows, so the browser's word counts too."""
    return request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"


def carries(fields: Mapping[str, str], csrf: str) -> bool:
    return hmac.compare_digest(digest(fields.get("csrf", "")), digest(csrf))


def check() -> None:
    if request.method != "POST":
        return
    if not (cookies.secret() and is_own_site()):
        raise Forbidden(_NOT_OURS)
    if current_app.view_functions.get(request.endpoint or "") not in _TAKING_UPLOADS:
        _check_fields(request.form)


def takes_upload(limit: int) -> Callable[[View], View]:
    """For a form with files, which is too large to parse here. Goes just below the route.

    The view gets `upload` and its other `fields`, once those have shown that the form is ours.
    """

    def decorate(view: View) -> View:
        @functools.wraps(view)
        def with_upload(**path: str) -> object:
            with received(limit) as upload:
                fields = _fields_of(upload) if upload.boundary else {}
                _check_fields(fields)
                return view(upload, fields, **path)

        _TAKING_UPLOADS.add(with_upload)
        return with_upload

    return decorate


def _fields_of(upload: Upload) -> dict[str, str]:
    """A small form is read here, so that a hand-in waits for an offload process only once."""
    is_small = upload.path.stat().st_size <= SMALL_BYTES
    return upload.fields() if is_small else offload(form_fields, upload)


def _check_fields(fields: Mapping[str, str]) -> None:
    if not carries(fields, g.csrf):
        raise Forbidden(_NOT_OURS)
