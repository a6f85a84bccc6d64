"""Broadway's token checks: each failure is a 401, in its order and its words."""

from flask import g, request

from callboard.access import courses, tokens
from callboard.access.tokens import Caller
from callboard.common.errors import NotFound, Unauthorized
from callboard.compat.broadway import graders
from callboard.protocol.scopes import Scope
from callboard.store.records.workers import Worker
from web.context import store

_NOBODY = Caller("nobody", frozenset())


def require(scope: Scope, course: str | None = None) -> None:
    caller = _caller()
    allowed = caller.may(scope, course)
    # A course's own token proves that the course exists.
    if course and (caller.is_operator or not allowed):
        try:
            courses.get(store(), course)
        except NotFound:
            raise Unauthorized("course not found") from None
    if not allowed:
        raise Unauthorized("invalid token")
    g.caller = caller


def known_grader(worker_id: str) -> Worker:
    try:
        return graders.get(store(), worker_id)
    except NotFound:
        raise Unauthorized("worker not found") from None


def _caller() -> Caller:
    words = request.headers.get("Authorization", "").split(" ")
    if len(words) != 2 or words[0] != "Bearer":
        raise Unauthorized("invalid token format")
    try:
        return tokens.identify(store(), words[1])
    except Unauthorized:
        return _NOBODY
