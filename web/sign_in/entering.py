"""Sending a browser to sign in, and on its way once it has."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

from flask import redirect, request, url_for
from werkzeug.wrappers import Response

from callboard.access import sessions, sign_in_rates
from callboard.store.records.people import Enrolment
from web import joining
from web.context import now, store
from web.sign_in import cookies

OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x20\x7f]*")


def ask_to_sign_in(wanted: str) -> Response:
    """`wanted` is the path and query to which signing in then leads."""
    return redirect(url_for("dashboard.signin.form", to=None if wanted == "/" else wanted), 303)


def attempt(*, guessable: bool = False) -> AbstractContextManager[None]:
    """Goes around the check of who this is. It counts refusals, and may raise `RateLimited`."""
    address, browser = request.remote_addr or "", cookies.secret()
    return sign_in_rates.attempt(store(), address, browser, guessable=guessable, now=now())


def site() -> str:
    """The address at which people reach our pages."""
    return (joining.public_url() or request.url_root).rstrip("/")


def enter_as(
    people: Sequence[Enrolment], to: str | None = None, *, way_in: str | None = None
) -> Response:
    """Sign this browser in as these enrolments, which it has shown to be its person's."""
    return enter(sessions.begin_as(store(), people, way_in=way_in, now=now()), to)


def enter(secret: str, to: str | None) -> Response:
    """Swap the browser's session for this one. Leads `to` a path of ours, or else home."""
    is_staff = sessions.identify_anyone(store(), secret, now=now()).is_staff
    sessions.end(store(), cookies.secret())
    home = url_for("dashboard.overview.show" if is_staff else "student.home")
    target = request.script_root + to if to and OWN_PATH.fullmatch(to) else home
    return cookies.with_cookie(redirect(target, 303), secret)
