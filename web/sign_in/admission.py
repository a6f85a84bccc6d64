"""The check on every request for a page. Each sets `g.csrf`, and all but one `g.caller`."""

from collections.abc import Callable

from flask import g, request

from callboard.access import sessions
from callboard.access.tokens import Caller
from callboard.common.errors import Forbidden
from web.context import now, store
from web.sign_in import cookies, forms


def admit_staff() -> None:
    _admit(sessions.identify)


def admit_anyone() -> None:
    """For students' pages. Staff who view as a student are that student, and can only look."""
    _admit(sessions.identify_viewed)
    if g.caller.viewed_by and request.method not in ("GET", "HEAD"):
        raise Forbidden("you are viewing as a student, and can change nothing of theirs")


def admit_as_themselves() -> None:
    """Anyone who has signed in, whomever they view as."""
    _admit(sessions.identify_anyone)


def admit_strangers() -> None:
    _admit(None)


def _admit(identify: Callable[..., Caller] | None) -> None:
    g.csrf = forms.csrf_for(cookies.secret())
    if identify:
        g.caller = identify(store(), cookies.secret(), now=now())
    forms.check()
